package resil

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"
)

// answerTime is the most that a server keeps back from its caller's deadline,
// so that its answer arrives before the caller gives up and retries.
const answerTime = 50 * time.Millisecond

// Limits holds the settings of a service's incoming side.
type Limits struct {
	// Timeout limits a request; the default is 30 s. A caller's deadline can
	// only shorten it.
	Timeout time.Duration
	// Rate is in requests a second. Zero means no limit.
	Rate float64
	// Burst is how many may arrive at once; the default is one second's worth.
	Burst int
	// Concurrency is the most requests that may run at once. While the service is
	// overloaded the limit is lower, and low priorities are refused first. Zero means no limit.
	Concurrency int
	// TrustCallers lets a request raise its own priority, and not only lower it.
	// It is for a service that only your own services can reach.
	TrustCallers bool
}

// Server admits the requests that a service receives. Give it to
// resilhttp.Handler or to the interceptors of resilgrpc, or call [Server.Admit]
// for another protocol.
type Server struct {
	limits      Limits
	limiter     *rate.Limiter     // nil without a rate limit
	concurrency *concurrencyLimit // nil without one
	tally       *requestTally
}

// Server returns an incoming side. A service may have several, with different
// limits; their metrics add up.
func (r *Registry) Server(l Limits) (*Server, error) {
	err := cmp.Or(checkDuration("timeout", l.Timeout), checkNumber("rate", l.Rate), checkCount("burst", l.Burst, maxCount),
		checkCount("concurrency", l.Concurrency, maxCount))
	if err != nil {
		return nil, fmt.Errorf("limiting incoming requests: %w", err)
	}
	l.Timeout = cmp.Or(l.Timeout, 30*time.Second)
	limiter := adjustLimiter(nil, RateLimit{Rate: l.Rate, Burst: cmp.Or(l.Burst, defaultBurst(l.Rate))})
	s := &Server{limits: l, limiter: limiter, tally: &r.requests}
	if l.Concurrency > 0 {
		s.concurrency = newConcurrencyLimit(l.Concurrency)
	}
	r.requests.serve(s.concurrency)
	return s, nil
}

// Arrival is what an adapter knows of a request before it runs. Every field is optional.
type Arrival struct {
	// Deadline is the caller's, unless the context already has it.
	Deadline time.Time
	// Priority is the one that the caller asks for, as [Priority.String] writes it.
	Priority string
	// Stream lifts Limits.Timeout.
	Stream bool
	// MayOpen marks a request to open a lasting connection, such as a websocket.
	// Its time limits hold only until [Request.Opened].
	MayOpen bool
	// Exempt spares the request the limits on rate and concurrency, as a health check needs.
	Exempt bool
}

// Refusal is why a request may not run: it arrived expired, the service is
// overloaded, or else it is over the rate limit.
type Refusal struct {
	Expired bool
	// Overloaded is over the limit on concurrency. The caller should not retry.
	Overloaded bool
	RetryAfter time.Duration
}

// Admit counts a request, and returns it or its refusal. The context is the
// protocol's own, which ends when the caller goes. Run the handler with
// [Request.Context], and then call [Request.End].
func (s *Server) Admit(ctx context.Context, a Arrival) (*Request, *Refusal) {
	now, deadline := time.Now(), a.Deadline
	if inherited, ok := ctx.Deadline(); ok {
		deadline = earlier(deadline, inherited)
	}
	if asked := ParsePriority(a.Priority); a.Priority != "" && (s.limits.TrustCallers || asked < PriorityOf(ctx)) {
		ctx = WithPriority(ctx, asked)
	}
	var in *slot
	refusal := s.refusal(deadline, a.Exempt, now)
	if refusal == nil && s.concurrency != nil && !a.Exempt {
		if in = s.concurrency.take(PriorityOf(ctx)); in == nil {
			refusal = &Refusal{Overloaded: true}
		}
	}
	if s.tally.arrive(refusal); refusal != nil {
		return nil, refusal
	}
	r := &Request{server: s, slot: in, arrived: now}
	var end time.Time
	if a.Stream {
		r.Opened()
	} else {
		r.timeout, end = s.limits.Timeout, now.Add(s.limits.Timeout)
	}
	if !deadline.IsZero() {
		end = earlier(end, deadline.Add(-min(deadline.Sub(now)/10, answerTime)))
	}
	r.begin(WatchDegraded(ctx), a, end)
	return r, nil
}

func (s *Server) refusal(deadline time.Time, exempt bool, now time.Time) *Refusal {
	if !deadline.IsZero() && !deadline.After(now) {
		return &Refusal{Expired: true}
	}
	if s.limiter == nil || exempt || s.limiter.Allow() {
		return nil
	}
	return &Refusal{RetryAfter: untilTurn(s.limiter, time.Now())}
}

// earlier takes the zero time for no limit.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}
