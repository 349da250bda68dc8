package resil

import (
	"context"
	"sync/atomic"
	"time"
)

type attemptKind uint8

const (
	firstAttempt attemptKind = iota
	retryAttempt
	hedgeAttempt
)

var attemptKindNames = [...]string{"first", "retry", "hedge"}

// overrunGrace is how late a function may return and still be taken to have
// heeded its context.
const overrunGrace = 100 * time.Millisecond

// attempt is one run of a function, and of whatever keeps its result open.
type attempt struct {
	// These are fixed before the function runs.
	call         *call
	parent, ctx  context.Context // the caller's and the function's
	light        *lightContext   // ctx is this, or else standard
	standard     standardContext
	slot         *slot    // nil if it runs in the slot of outer
	outer        *attempt // the attempt that it joined, if any
	owner        *attempt // whose ticket it uses
	expires      time.Duration
	inherited    time.Duration
	opening      *time.Timer // limits the opening of a stream
	kind         attemptKind
	async        bool
	stream       bool
	repeatable   bool
	repeated     bool
	boundByOuter bool
	cutShort     bool // a deadline comes before its timeout
	hurried      bool // an inherited deadline left it less than half its time, or its call was crowded

	// cut is set when a stream or a lease stalls, before ctx is cancelled.
	cut atomic.Pointer[Error]

	// These change under the guard's lock.
	holds    int32 // the caller, the function's goroutine, leases and joined calls
	leases   int32 // open ones, those of joined calls included
	running  bool  // on a goroutine of its own
	joined   bool  // a call has joined it
	finished bool  // the caller has its result, or has stopped waiting
	chosen   bool  // its success is what the caller got
	settled  bool
	pinned   bool // to one member of a cluster
	unheard  bool // see Lease.Unheard
	ticket   ticket
	verdict  verdict
	lease    *Lease
	route    *route // through a cluster
	cleanup  []context.CancelFunc
}

// ticket is the breaker's permit for one attempt. Joined calls share the
// ticket of the attempt around them, so that a single probe can hold several.
type ticket struct {
	open   bool
	permit permit
	start  time.Duration
}

// begin counts an attempt that the breaker admits. The lock must be held.
func (s *scope) begin(a *attempt, kind attemptKind, in *slot) {
	g := s.g
	now := g.tick(s.now)
	a.call, a.kind, a.slot, a.outer, a.owner = s.call, kind, in, s.outer, a
	a.holds = 1
	if in != nil {
		in.holds++
	}
	if s.async {
		a.holds++
		a.running = true
		if in != nil {
			in.running = true
		}
	}
	counted := false
	if outer := s.outer; outer != nil {
		outer.holds++
		// The first joined attempt is the one that was counted around it.
		counted, outer.joined = !outer.joined, true
		if kind != hedgeAttempt {
			a.owner = outer.owner
		}
	}
	if !counted {
		g.counts.attempts[kind]++
	}
	if !a.owner.ticket.open {
		stuckAt := later(now+overrunGrace, s.policy.Timeout)
		a.owner.ticket = ticket{open: true, permit: g.breaker.acquire(stuckAt), start: now}
	}
}

// limit works out the attempt's time limit.
func (a *attempt) limit(s *scope) {
	a.parent, a.inherited = s.ctx, s.inherited
	a.async = s.async || s.outer != nil && s.outer.async
	a.stream = s.options.has(declaredStream)
	a.repeatable = s.options.mayRetry() || s.outer != nil && s.outer.repeatable
	a.repeated = s.options.has(declaredRepeated) || s.outer != nil && s.outer.repeated

	own := s.ownTime()
	limit := min(own, s.inherited-s.now)
	a.expires = s.now + limit
	a.cutShort = limit < s.policy.Timeout
	a.hurried = limit < own/2 || s.crowded
	if a.boundByOuter = s.boundByOuter(); a.boundByOuter {
		a.cutShort, a.hurried = s.outer.cutShort, s.outer.hurried
	}
}

// finish takes the verdict on the function, corrected by what joined calls
// saw. The lock must be held.
func (a *attempt) finish(v *verdict, now time.Duration) {
	a.finished = true
	if !a.async {
		a.countOverrun(now)
	}
	if a.opening != nil {
		a.opening.Stop()
	}
	if a.verdict.outcome != success {
		*v = v.correctedBy(a.verdict)
	}
	if v.outcome != success {
		a.verdict = *v
		a.settle(now)
		v.counted = true
	} else if a.stream {
		a.opened(now)
	}
}

func (a *attempt) countOverrun(now time.Duration) {
	if now-a.expires > overrunGrace && !a.joined && !a.stream {
		a.call.g.counts.overruns++
	}
}

// opened records a stream as an attempt that succeeded, as a probe cannot wait
// for its end. If it breaks later, that is recorded as well.
func (a *attempt) opened(now time.Duration) {
	if t := &a.owner.ticket; t.open && !a.owner.unheard {
		a.call.g.punch(t, a.kind, &verdict{}, now)
	}
}

// settle reports the verdict to the metrics and the breaker, once.
func (a *attempt) settle(now time.Duration) {
	if a.settled {
		return
	}
	a.settled = true
	g, v, t := a.call.g, &a.verdict, &a.owner.ticket
	v.blamed = v.blamed && !a.repeated
	fresh := v.outcome != success && !v.counted
	if fresh {
		g.counts.countFailure(v)
		v.counted = true
	}
	switch {
	case a.owner != a && (v.outcome == success || v.outcome == canceled):
		// The function around it has the last word.
	case t.open:
		g.punch(t, a.kind, v, now)
	case a.stream && fresh && v.blamed:
		g.breaker.record(t.permit, now, true, 0)
	}
}

// punch closes a ticket.
func (g *Guard) punch(t *ticket, kind attemptKind, v *verdict, now time.Duration) {
	t.open = false
	took := now - t.start
	if v.outcome == success || v.blamed {
		g.breaker.record(t.permit, now, v.blamed, took)
	} else {
		g.breaker.giveBack(t.permit)
	}
	if v.outcome != canceled {
		g.counts.attemptTime.observe(took)
	}
	// A first attempt that lost to its hedge was slow. To leave it out would
	// pull the P95 down, round after round.
	if g.latency != nil && (v.outcome == success || v.outcome == timedOut || v.lost && kind != hedgeAttempt) {
		g.latency.observe(took)
	}
}

// drop lets go of one hold. An attempt with none left is over, and lets go of
// its slot and of the attempt that it joined. It returns the innermost attempt
// that is still held, for cancelUpTo. The lock must be held.
func (a *attempt) drop(now time.Duration) (held *attempt) {
	for ; a != nil; a = a.outer {
		if a.holds--; a.holds > 0 {
			break
		}
		g := a.call.g
		a.settle(now)
		if a.owner == a && a.ticket.open {
			g.punch(&a.ticket, a.kind, &a.verdict, now) // a joined call took a new one
		}
		if a.chosen && a.outer == nil {
			g.counts.countCall(a.verdict.outcome)
		}
		if a.slot != nil {
			g.release(a.slot, now)
		}
	}
	return a
}

// cancelUpTo ends the contexts of the attempts that drop found to be over.
func (a *attempt) cancelUpTo(held *attempt) {
	for ; a != held; a = a.outer {
		a.cancel()
		for _, cancel := range a.cleanup {
			cancel()
		}
	}
}

// abort ends an attempt whose result nobody will get.
func (a *attempt) abort(lease *Lease) {
	if lease != nil {
		lease.discard()
	}
	a.cancel()
}
