package resil

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

// Lease keeps a call open after its function has returned, for a result that
// is still being read, such as a response body or a stream. Until it ends, the
// call keeps its slot and its context, and has no outcome.
type Lease struct {
	attempt *attempt
	close   func()

	mu              sync.Mutex
	unwatch         func() bool
	idle            *time.Timer
	quietLongEnough *time.Timer // see Unheard
	awaiting        int
	used            bool
	quiet           bool // see MayBeQuiet
	ended           bool
	cause           error // why it ended, if not at its owner's word
}

// Keep is called once, from a guarded function, with the context that it got.
// The lease ends with [Lease.End]. If the context ends first, or the guard
// drops the result for a retry or a hedge, it ends by itself and calls close.
func Keep(ctx context.Context, close func()) *Lease {
	a, ok := ctx.Value(attemptKey{}).(*attempt)
	if !ok {
		panic("resil: Keep needs the context of a guarded function")
	}
	l := &Lease{attempt: a, close: close}
	if !l.hold() {
		panic("resil: Keep must be called once, before the guarded function returns")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unwatch = context.AfterFunc(a.ctx.Context, l.expire)
	l.rearm()
	return l
}

func (l *Lease) hold() bool {
	a, g := l.attempt, l.attempt.call.g
	now := g.lock()
	defer g.unlock()
	if a.holds == 0 || a.lease != nil {
		return false
	}
	a.lease = l
	a.holds++
	a.callerTime.start(now) // Until it is awaited, the result waits for its reader.
	a.addLease()
	return true
}

// Unheard is for a stream that opens without a word from the dependency, and is
// called before the guarded function returns. The breaker then takes the stream
// for a success only once heard is called, or it has lasted for Timeout.
func (l *Lease) Unheard() (heard func()) {
	a, g := l.attempt, l.attempt.call.g
	opened := g.lock()
	a.ticket.unheard = true
	g.unlock()
	heard = sync.OnceFunc(func() {
		now := g.lock()
		defer g.unlock()
		t := a.ticket
		if t.unheard = false; t.open && !a.settled {
			t.start = min(t.start+now-opened, now) // A quiet stream is not a slow one.
			a.streamOpened(now)
		}
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended {
		// After the default idle limit, and before a probe is given up on.
		l.quietLongEnough = time.AfterFunc(later(a.call.policy.Timeout, overrunGrace/2), heard)
	}
	return heard
}

// MayBeQuiet is for a result that sends only when something happens, such as an
// event stream. It has no idle limit unless Transport.Idle is set, and to run out
// of time while reading it does not count against the dependency.
func (l *Lease) MayBeQuiet() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.quiet = true
}

// Await runs an operation that waits for the dependency, such as a read, under
// Transport.Idle. The operation must return when the function's context ends.
// Its error comes back as an [*Error] if a time limit was the cause.
func (l *Lease) Await(operation func() error) error {
	a := l.attempt
	l.mu.Lock()
	if l.awaiting++; l.awaiting == 1 {
		a.callerTime.stop(a.call.g.now())
	}
	l.used = true
	l.rearm()
	l.mu.Unlock()

	err := operation()
	if err != nil && a.ctx.Err() != nil {
		l.expire() // while this wait still counts
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.awaiting--; l.awaiting == 0 {
		a.callerTime.start(a.call.g.now())
	}
	l.rearm()
	if err != nil && l.cause != nil {
		return l.cause
	}
	return err
}

// rearm restarts the idle timer.
func (l *Lease) rearm() {
	switch limit := l.idleLimit(); {
	case limit > 0 && l.idle == nil:
		l.idle = time.AfterFunc(limit, func() { l.attempt.ctx.stall(PhaseIdle) })
	case limit > 0:
		l.idle.Reset(limit)
	case l.idle != nil:
		l.idle.Stop()
	}
}

// idleLimit is 0 for none. A stream always has one, as nothing else would end
// one that its reader has forgotten.
func (l *Lease) idleLimit() time.Duration {
	p, stream := l.attempt.call.policy, l.attempt.ctx.stream
	switch {
	case l.ended, !stream && l.awaiting == 0:
		return 0
	case !stream, l.quiet && l.awaiting > 0:
		return p.Transport.Idle
	case l.awaiting == 0:
		return p.readerPause()
	}
	return cmp.Or(p.Transport.Idle, p.Timeout)
}

// End ends the call. The error counts as it would from the function: nil is a
// success. Only the first End has any effect.
func (l *Lease) End(err error) { l.end(l.judge(err), nil) }

func (l *Lease) judge(err error) verdict {
	ctx := &l.attempt.ctx
	v := ctx.judge(err)
	if v.outcome == failure && errors.Is(ctx.Err(), context.Canceled) {
		return verdict{outcome: canceled, err: err} // the guard dropped the result
	}
	return v
}

// expire ends a lease whose context has ended. The dependency is to blame only
// if somebody was waiting for it.
func (l *Lease) expire() {
	v := l.judge(l.attempt.ctx.Err())
	cause := v.err
	l.mu.Lock()
	if !l.used {
		v = verdict{}
	}
	v.blamed = v.blamed && l.awaiting > 0
	l.mu.Unlock()
	if l.end(v, cause) {
		l.close()
	}
}

var errDiscarded = errors.New("resil: the rest of this result was dropped to make way for another attempt")

// discard ends a lease whose result another attempt replaces.
func (l *Lease) discard() {
	if l.end(verdict{outcome: canceled}, errDiscarded) {
		l.close()
	}
}

func (l *Lease) end(v verdict, cause error) (first bool) {
	a, g := l.attempt, l.attempt.call.g
	// Held until the slot is free, so that it is by the time any End returns.
	l.mu.Lock()
	if l.ended {
		l.mu.Unlock()
		return false
	}
	l.ended, l.cause = true, cause
	l.rearm()
	if l.quietLongEnough != nil {
		l.quietLongEnough.Stop()
	}
	if l.unwatch != nil {
		l.unwatch()
	}
	now := g.lock()
	// A stream that has been heard may well be quiet, unless the policy says otherwise.
	if v.outcome == timedOut && (l.quiet || a.ctx.stream && !a.ticket.open) && a.call.policy.Transport.Idle == 0 {
		v.blamed = false
	}
	brokeOff := a.chosen && (v.outcome == failure || v.outcome == timedOut)
	held := a.dropLease(v, now)
	l.mu.Unlock()
	if brokeOff {
		a.unlockAndTell(&v, now)
	} else {
		g.unlock()
	}
	a.cancelUpTo(held)
	return true
}
