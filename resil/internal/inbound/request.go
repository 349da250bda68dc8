package inbound

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// Request is a request that a [Server] admitted.
type Request struct {
	tally   *Tally
	ctx     context.Context
	cancel  context.CancelFunc
	unwatch func() bool
	timeout time.Duration // the server's own; zero for a stream

	retriesSpent, deadlineSpent atomic.Bool

	// These are under the tally's lock.
	ended     bool
	abandoned bool
	countedTo time.Time // from when its caller left
}

type requestKey struct{}

// Context returns the context to run the handler with.
func (r *Request) Context() context.Context { return r.ctx }

// RetriesSpent reports whether a dependency of this request is beyond help.
// If the request fails, its caller should be told not to retry.
func (r *Request) RetriesSpent() bool { return r.retriesSpent.Load() }

// DeadlineSpent reports whether the request has run out of time.
func (r *Request) DeadlineSpent() bool {
	return r.deadlineSpent.Load() || errors.Is(r.ctx.Err(), context.DeadlineExceeded)
}

// End is called once, when the handler has returned. Failed means a server error.
func (r *Request) End(failed bool) {
	r.unwatch()
	r.cancel()
	r.tally.depart(r, failed)
}

// Tell lets the context's request, if it has one, know why a call failed.
func Tell(ctx context.Context, retriesSpent, deadlineSpent bool) {
	r, ok := ctx.Value(requestKey{}).(*Request)
	if ok && retriesSpent {
		r.retriesSpent.Store(true)
	}
	if ok && deadlineSpent {
		r.deadlineSpent.Store(true)
	}
}

// Timeout returns the server's own limit for the context's request, or else 0.
func Timeout(ctx context.Context) time.Duration {
	if r, ok := ctx.Value(requestKey{}).(*Request); ok {
		return r.timeout
	}
	return 0
}
