package resil

import (
	"time"

	"github.com/resiltop/resiltop/resil/internal/breaker"
)

// ticket holds the breaker's permit for one attempt, and turns the attempt's
// verdict into evidence. Joined calls share the ticket of the attempt around
// them, so that a single probe can hold several. The guard's lock protects it.
type ticket struct {
	open    bool
	unheard bool // see Lease.Unheard
	start   time.Duration
	// callerTime is the part of the attempt that was spent waiting for our own side.
	callerTime time.Duration

	permit       breaker.Permit
	member       *member // of a cluster, if the attempt went to one
	memberPermit breaker.Permit
}

// stuckAt is when a probe that starts now has outlasted its timeout.
func stuckAt(a *attempt, now time.Duration) time.Duration {
	timeout := a.call.policy.Timeout
	if a.declared&declaredSession != 0 {
		timeout = scaled(timeout, 2) // Its last wait may begin late.
	}
	return later(now+overrunGrace+1, timeout)
}

// issue opens the ticket for an attempt, or lets a joined attempt share it.
func (t *ticket) issue(a *attempt, now time.Duration) {
	b, stuck := &a.call.g.circuit.own, stuckAt(a, now)
	a.call.g.bulkhead.adaptive.enter(a.place(), now)
	if t.open {
		t.permit = b.Shorten(t.permit, a.timeLeft, stuck)
		return
	}
	*t = ticket{open: true, start: now, permit: b.Acquire(a.timeLeft, stuck), member: t.member}
}

// allows reports whether an attempt with that much time left may share the ticket.
func (t *ticket) allows(g *Guard, timeLeft, now time.Duration) bool {
	return t.permit.ShortDeadline() || t.member != nil || g.circuit.own.AdmitsDeadline(timeLeft, now)
}

// pin gives an attempt a ticket of its own, from a member that has a permit for it.
func pin(a *attempt, m *member, now time.Duration) {
	var permit breaker.Permit
	if old := a.ticket; old.open && old.member == nil {
		permit, old.open = old.permit, false
	}
	m.attempts++
	a.ticket = &a.ownTicket
	*a.ticket = ticket{
		open: true, start: now, permit: permit,
		member: m, memberPermit: m.breaker.Acquire(a.timeLeft, stuckAt(a, now)),
	}
}

// evidence says what an attempt shows about the dependency.
func (t *ticket) evidence(a *attempt, v *verdict, now time.Duration) breaker.Evidence {
	outOfTime := v.outcome == timedOut || v.late
	switch {
	case v.outcome == success:
		return breaker.Succeeded
	case v.outcome == ignored:
		return breaker.Declined
	case !v.blamed, a.declared&declaredRepeated != 0:
		return breaker.None
	case outOfTime && (a.call.queuedTooLong || t.callerTime > (now-t.start)/10):
		return breaker.None
	case !v.remote && t.callerTime > max(now-t.start, a.call.policy.Timeout/5)/2:
		return breaker.None // The dependency may well have hung up because we kept it waiting.
	case v.late:
		return breaker.Missed
	}
	return breaker.Failed
}

// record gives the evidence to the breakers and to an adaptive limit, and reports
// whether it counts against the dependency.
func (t *ticket) record(a *attempt, v *verdict, now time.Duration) (counts bool) {
	c, b, e := &a.call.g.circuit, &a.call.g.bulkhead, t.evidence(a, v, now)
	if !t.open {
		return t.handBack(c, e, 0, now) // A stream that breaks was not slow.
	}
	took := max(now-t.start-t.callerTime, 0)
	mayBeOverload := a.place().limited.leave(resultOf(e, v, t.permit.ShortDeadline()), took, now) && v.outcome == timedOut
	if b.adaptive == nil {
		return t.handBack(c, e, took, now)
	}
	defer b.dispatch(now)

	// An overload is for the limit to cure. The breaker would cut off a dependency that still serves.
	if b.adaptive.limit.Down() {
		took = 0
	} else if t.member != nil {
		mayBeOverload = false // With no sign of overload, a member's timeouts are its own.
	}
	if !mayBeOverload || c.history(now).State != breaker.Closed {
		return t.handBack(c, e, took, now)
	}
	t.handBack(c, breaker.None, 0, now)
	for range b.adaptive.timeoutsForBreaker() {
		t.handBack(c, e, took, now)
	}
	return true
}

// handBack returns the permits with their evidence.
func (t *ticket) handBack(c *circuit, e breaker.Evidence, took, now time.Duration) (counts bool) {
	if t.member == nil {
		return c.own.Record(t.permit, e, took, now)
	}
	if counts = t.member.breaker.Record(t.memberPermit, e, took, now); counts {
		t.member.failures++
	}
	c.noteChanges(&t.member.breaker, t.member.name)
	// What is wrong with one member must not stop calls to the others.
	if e != breaker.Succeeded {
		e = breaker.None
	}
	c.own.Record(t.permit, e, 0, now)
	c.followMembers(now)
	return counts
}

// close is record for the end of an attempt, which also goes into the latency figures.
func (t *ticket) close(a *attempt, v *verdict, now time.Duration) (counts bool) {
	g, took := a.call.g, now-t.start
	counts = t.record(a, v, now)
	t.open = false
	if v.outcome != canceled {
		g.counts.attemptTime.observe(took)
	}
	// A first attempt that lost to its hedge was slow. To leave it out would
	// pull the P95 down, round after round.
	if g.latency != nil && (v.outcome == success || v.outcome == timedOut || v.lost && a.kind != hedgeAttempt) {
		g.latency.observe(took)
	}
	return counts
}
