package resil

import (
	"cmp"
	"fmt"
	"time"

	"github.com/resiltop/resiltop/resil/internal/inbound"
)

// Limits holds the settings of a service's incoming side.
type Limits struct {
	// Timeout limits a request; the default is 30 s. A caller's deadline can
	// only shorten it.
	Timeout time.Duration
	// Rate is in requests a second. Zero means no limit.
	Rate float64
	// Burst is how many may arrive at once; the default is one second's worth.
	Burst int
}

// Server admits the requests that a service receives. Give it to
// resilhttp.Handler, or to the interceptors of resilgrpc.
type Server inbound.Server

// Server returns an incoming side. A service may have several, with different
// limits; their metrics add up.
func (r *Registry) Server(l Limits) (*Server, error) {
	err := cmp.Or(checkDuration("timeout", l.Timeout), checkNumber("rate", l.Rate), checkCount("burst", l.Burst, maxCount))
	if err != nil {
		return nil, fmt.Errorf("limiting incoming requests: %w", err)
	}
	limiter := adjustLimiter(nil, RateLimit{Rate: l.Rate, Burst: cmp.Or(l.Burst, defaultBurst(l.Rate))})
	return (*Server)(inbound.NewServer(&r.requests, cmp.Or(l.Timeout, 30*time.Second), limiter)), nil
}

func (r *Registry) collectRequests(p page) {
	c, serving := r.requests.Read()
	if !serving {
		return
	}
	p.add(requestsFamily, float64(c.Requests))
	p.add(requestErrorsFamily, float64(c.Errors))
	p.add(requestsRefusedFamily, float64(c.Expired), "expired")
	p.add(requestsRefusedFamily, float64(c.RateLimited), "rate")
	p.add(abandonedFamily, float64(c.Abandoned))
	p.add(abandonedSecondsFamily, c.AbandonedSeconds)
}

// tellRequest lets the request that made a failed call know why it failed.
func (s *scope) tellRequest() {
	if v := &s.verdict; s.outer == nil && (v.spent || v.late) {
		inbound.Tell(s.ctx, v.spent, v.late)
	}
}
