package resil

import (
	"context"
	"time"

	"github.com/resiltop/resiltop/resil/internal/breaker"
)

type attemptKind uint8

const (
	firstAttempt attemptKind = iota
	retryAttempt
	hedgeAttempt
)

var attemptKindNames = [...]string{"first", "retry", "hedge"}

// overrunGrace is how late a function may return and still be taken to have
// obeyed its context.
const overrunGrace = 100 * time.Millisecond

// attempt is one run of a function, and of whatever keeps its result open. It
// is over when the last hold on it is dropped.
type attempt struct {
	// These are fixed before the function runs.
	call       *call
	ctx        attemptContext
	slot       *slot      // nil if it runs in the slot of outer
	outer      *attempt   // the attempt that it joined, if any
	fault      *injection // that it must pass before its function runs, if any
	timeLeft   time.Duration
	number     int32
	kind       attemptKind
	declared   declaration
	async      bool // it, or an attempt around it, has a goroutine of its own
	repeatable bool // it, or an attempt around it, may be retried

	callerTime stopwatch

	// These change under the guard's lock.
	holds             int32 // the caller, the function's goroutine, leases and joined calls
	leases            int32 // open ones, those of joined calls included
	running           bool  // on a goroutine of its own
	joined            bool  // a call has joined it
	joinedByExclusive bool  // as by a query, which saw all that the dependency did
	finished          bool  // the caller has its result, or has stopped waiting
	chosen            bool  // its success is what the caller got
	settled           bool
	verdict           verdict
	joinedOutcome     outcome // of the latest joined call
	ticket            *ticket // ownTicket, or that of outer
	ownTicket         ticket
	lease             *Lease
	route             *route // through a cluster
	cleanup           []context.CancelFunc
}

// The methods down to cancelUpTo need the guard's lock.

// place is the slot that the attempt runs in.
func (a *attempt) place() *slot {
	for a.slot == nil {
		a = a.outer
	}
	return a.slot
}

func (a *attempt) setRunning(running bool) {
	a.running = running
	if a.slot != nil {
		a.slot.running = running
	}
}

// noteJoined takes note of how a call that joined the attempt ended.
func (a *attempt) noteJoined(v verdict) {
	// A function may cancel some of its calls and still do its job.
	if a.joinedOutcome = v.outcome; v.outcome != canceled {
		a.verdict = v
	}
}

// finish takes the verdict on the function, corrected by what joined calls saw.
func (a *attempt) finish(v *verdict, now time.Duration) {
	a.finished = true
	a.ctx.opened()
	if !a.async {
		a.countOverrun(now)
	}
	if a.verdict.outcome != success {
		*v = v.correctedBy(a.verdict)
	} else if a.joinedByExclusive && a.leases == 0 {
		*v = v.notFromDependency()
	}
	if v.outcome != success {
		a.verdict = *v
		a.settle(now)
		v.counted = true
	} else if a.ctx.stream {
		a.streamOpened(now)
	}
}

func (a *attempt) countOverrun(now time.Duration) {
	if now-a.ctx.expires > overrunGrace && !a.joined && !a.ctx.stream {
		a.call.g.counts.overruns++
	}
}

// streamOpened records a stream as an attempt that succeeded, as a probe cannot
// wait for its end. If it breaks later, that is recorded as well.
func (a *attempt) streamOpened(now time.Duration) {
	if a.ticket.open && !a.ticket.unheard {
		a.ticket.close(a, &verdict{}, now)
	}
}

// settle reports the verdict to the metrics and the breaker, once.
func (a *attempt) settle(now time.Duration) {
	if a.settled {
		return
	}
	a.settled = true
	v, t := &a.verdict, a.ticket
	t.callerTime += a.callerTime.read(now)
	fresh, counts := v.outcome != success && !v.counted, false
	switch {
	case t != &a.ownTicket && (v.outcome == success || v.outcome == canceled):
		// The function around it has the last word.
	case t.open:
		counts = t.close(a, v, now)
	case !fresh || t.evidence(a, v, now) != breaker.Failed:
		// A stream may last as long as its caller allows.
	case a.ctx.stream:
		counts = t.record(a, v, now)
	default:
		counts = true // A call beside it has used the ticket.
	}
	if fresh {
		a.call.g.counts.countFailure(v, counts)
		v.counted = true
	}
}

// drop lets go of one hold. An attempt with none left is over, and lets go of
// its slot and of the attempt that it joined. It returns the innermost attempt
// that is still held, for cancelUpTo.
func (a *attempt) drop(now time.Duration) (held *attempt) {
	for ; a != nil; a = a.outer {
		if a.holds--; a.holds > 0 {
			break
		}
		g := a.call.g
		a.settle(now)
		if a.ownTicket.open {
			a.ownTicket.close(a, &a.verdict, now) // a joined call opened it again
		}
		if a.chosen && a.outer == nil {
			g.counts.countCall(a.verdict.outcome)
		}
		if a.declared&declaredExclusive != 0 {
			a.place().lent = false
		}
		if a.slot != nil {
			g.release(a.slot, now)
		}
	}
	return a
}

// addLease keeps the results of the attempt, and of those around it, usable.
func (a *attempt) addLease() {
	for ; a != nil; a = a.outer {
		a.leases++
		a.ctx.opened()
	}
}

// dropLease is drop for the hold of a lease or a session, which ended so.
func (a *attempt) dropLease(v verdict, now time.Duration) (held *attempt) {
	if v.outcome != success && !a.settled {
		a.verdict = v
		a.settle(now)
	}
	for around := a; around != nil; around = around.outer {
		around.leases--
		if around != a && a.chosen && !around.settled && around.verdict.outcome == success {
			around.noteJoined(a.verdict)
		}
	}
	return a.drop(now)
}

// cancelUpTo ends the contexts of the attempts that drop found to be over. The
// lock must not be held.
func (a *attempt) cancelUpTo(held *attempt) {
	for ; a != held; a = a.outer {
		a.ctx.cancel()
		for _, cancel := range a.cleanup {
			cancel()
		}
	}
}

// onEnd has cancel called when the attempt is over.
func (a *attempt) onEnd(cancel context.CancelFunc) {
	a.call.g.lock()
	defer a.call.g.unlock()
	a.cleanup = append(a.cleanup, cancel)
}

// abort ends an attempt whose result nobody will get.
func (a *attempt) abort(lease *Lease) {
	if lease != nil {
		lease.discard()
	}
	a.ctx.cancel()
}
