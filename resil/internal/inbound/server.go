// Package inbound admits the requests that a service receives, whatever their
// protocol. Users know it as resil.Server, which the adapters convert back.
package inbound

import (
	"context"
	"time"

	"golang.org/x/time/rate"
)

// answerTime is the most that a server keeps back from its caller's deadline,
// so that its answer arrives before the caller gives up and retries.
const answerTime = 50 * time.Millisecond

// Server holds one set of limits.
type Server struct {
	tally   *Tally
	timeout time.Duration
	limiter *rate.Limiter // nil without a rate limit
}

// NewServer returns a server whose requests count in the tally.
func NewServer(t *Tally, timeout time.Duration, limiter *rate.Limiter) *Server {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.orphans == nil {
		t.orphans = map[*Request]struct{}{}
	}
	return &Server{tally: t, timeout: timeout, limiter: limiter}
}

// Refusal is why a request may not run: it arrived expired, or else it is over
// the rate limit.
type Refusal struct {
	Expired    bool
	RetryAfter time.Duration
}

// Admit takes a request whose context has its caller's deadline, and ends when
// the caller goes. The server's timeout does not apply to a stream.
func (s *Server) Admit(ctx context.Context, stream bool) (*Request, *Refusal) {
	deadline, inherits := ctx.Deadline()
	now := time.Now()
	if refusal := s.arrive(inherits && !deadline.After(now)); refusal != nil {
		return nil, refusal
	}
	r := &Request{tally: s.tally}
	var end time.Time
	if !stream {
		r.timeout, end = s.timeout, now.Add(s.timeout)
	}
	if inherits {
		deadline = deadline.Add(-min(deadline.Sub(now)/10, answerTime))
		if stream || deadline.Before(end) {
			end = deadline
		}
	}
	r.ctx = context.WithValue(ctx, requestKey{}, r)
	if end.IsZero() {
		r.ctx, r.cancel = context.WithCancel(r.ctx)
	} else {
		r.ctx, r.cancel = context.WithDeadline(r.ctx, end)
	}
	r.unwatch = context.AfterFunc(ctx, func() { r.tally.callerLeft(r) })
	return r, nil
}

// arrive counts a request, and perhaps refuses it.
func (s *Server) arrive(expired bool) *Refusal {
	t := s.tally
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts.Requests++
	if expired {
		t.counts.Expired++
		return &Refusal{Expired: true}
	}
	if s.limiter == nil {
		return nil
	}
	now := time.Now()
	turn := s.limiter.ReserveN(now, 1)
	if wait := turn.DelayFrom(now); wait > 0 {
		turn.CancelAt(now)
		t.counts.RateLimited++
		return &Refusal{RetryAfter: wait}
	}
	return nil
}
