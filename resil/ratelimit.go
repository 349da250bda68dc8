package resil

import (
	"time"

	"golang.org/x/time/rate"
)

// adjustLimiter changes a limiter in place, so that it gets no fresh burst.
func adjustLimiter(l *rate.Limiter, p RateLimit) *rate.Limiter {
	switch {
	case p.Rate == 0:
		return nil
	case l == nil:
		return rate.NewLimiter(rate.Limit(p.Rate), p.Burst)
	}
	l.SetLimit(rate.Limit(p.Rate))
	l.SetBurst(p.Burst)
	return l
}

// untilTurn is how long the next call would have to wait.
func untilTurn(l *rate.Limiter, at time.Time) time.Duration {
	missing := max(1-l.TokensAt(at), 0)
	return scaled(time.Second, missing/float64(l.Limit()))
}
