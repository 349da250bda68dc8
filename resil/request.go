package resil

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/resiltop/resiltop/resil/internal/adaptive"
	"github.com/resiltop/resiltop/resil/internal/watched"
)

// Request is a request that a [Server] admitted.
type Request struct {
	server  *Server
	slot    *slot // nil without a limit on concurrency
	arrived time.Time
	timeout time.Duration // the server's own; zero for a stream

	ctx     watched.Context
	opening *time.Timer // see Arrival.MayOpen
	stop    func()

	lasting                     atomic.Bool // its duration is no latency
	retriesSpent, deadlineSpent atomic.Bool
	clientError                 atomic.Bool

	ended bool // under the lock of the tally
}

type requestKey struct{}

// begin gives the request a context that ends at end, unless that is zero.
func (r *Request) begin(caller context.Context, a Arrival, end time.Time) {
	forget := func() {}
	if !a.Deadline.IsZero() && !a.MayOpen {
		caller, forget = context.WithDeadline(caller, a.Deadline)
	}
	caller = context.WithValue(caller, requestKey{}, r)
	var cancel func()
	if a.MayOpen || end.IsZero() {
		ctx, cancelWith := context.WithCancelCause(caller)
		r.ctx.Context, cancel = ctx, func() { cancelWith(nil) }
		if !end.IsZero() {
			r.opening = time.AfterFunc(time.Until(end), func() { cancelWith(context.DeadlineExceeded) })
		}
	} else {
		r.ctx.Context, cancel = context.WithDeadline(caller, end)
	}
	unwatch := context.AfterFunc(caller, func() { r.server.tally.callerLeft(r) })
	r.stop = func() { unwatch(); cancel(); forget() }
}

// RequestOf returns the request that the context belongs to, or nil.
func RequestOf(ctx context.Context) *Request {
	r, _ := ctx.Value(requestKey{}).(*Request)
	return r
}

// Context returns the context to run the handler with. It has the request's
// priority, and a deadline a little short of the caller's.
func (r *Request) Context() context.Context { return &r.ctx }

// Timeout returns the server's own limit for the request, or 0 for a stream.
func (r *Request) Timeout() time.Duration { return r.timeout }

// Opened says that the request has become a lasting connection. If it arrived
// with MayOpen, that lifts its time limits. It no longer counts toward Limits.Concurrency.
func (r *Request) Opened() {
	r.lasting.Store(true)
	r.free(adaptive.Unknown)
	if r.opening != nil {
		r.opening.Stop()
	}
}

func (r *Request) free(result adaptive.Result) {
	if r.slot != nil {
		r.server.concurrency.free(r.slot, result)
	}
}

func (r *Request) expired() bool {
	return r.ctx.Expired() || errors.Is(context.Cause(r.ctx.Context), context.DeadlineExceeded)
}

// CutShort reports whether the request's time has run out, and its handler may
// have stopped early for that reason. The caller may still be listening, so an
// adapter must not let it take a missing or partial answer for a success.
func (r *Request) CutShort() bool { return r.ctx.Watched() && r.expired() }

// CallRanOut reports whether a guarded call of the request ran out of time. The
// handler then got an error or a fallback, so an answer after that is deliberate.
func (r *Request) CallRanOut() bool { return r.ctx.CallRanOut() }

// RetriesSpent reports whether a dependency of this request is beyond help.
// If the request fails, its caller should be told not to retry.
func (r *Request) RetriesSpent() bool { return r.retriesSpent.Load() }

// DeadlineSpent reports whether the request, or a call that failed in it, has run
// out of time. If the request fails, its caller should be told so.
func (r *Request) DeadlineSpent() bool { return r.deadlineSpent.Load() || r.expired() }

// ClientError says, before [Request.End], that the answer is a 4xx or the like.
func (r *Request) ClientError() { r.clientError.Store(true) }

// End is called once, when the handler has returned. Failed means a server
// error, which is not counted if the caller had hung up, as a hedge's loser does.
func (r *Request) End(failed bool) {
	if r.opening != nil {
		r.opening.Stop()
	}
	if failed || r.ctx.Context.Err() != nil {
		r.free(adaptive.Failed)
	} else {
		r.free(adaptive.Answered)
	}
	failed = failed && !errors.Is(context.Cause(r.ctx.Context), context.Canceled)
	r.stop()
	r.server.tally.depart(r, failed)
}

// tellRequest lets the request that made a call know how it ended. The error is
// what the caller gets, after any fallback.
func tellRequest(ctx context.Context, v *verdict, err error) {
	if v.late {
		watched.NoteCallRanOut(ctx)
	}
	if !v.spent && !v.late || err == nil || v.joined {
		return
	}
	r := RequestOf(ctx)
	if r == nil {
		return
	}
	if v.spent {
		r.retriesSpent.Store(true)
	}
	if v.late {
		r.deadlineSpent.Store(true)
	}
}
