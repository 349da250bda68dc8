package resil

import (
	"time"

	"github.com/resiltop/resiltop/resil/internal/breaker"
)

// admission takes a new call through the stages before its first attempt. The
// guard's lock is held, except while the call waits. A stage returns nil to let
// the call go on, and otherwise the refusal.
type admission struct {
	timing
	g         *Guard
	partition string
	now       time.Duration
	waited    bool // for its turn or for a slot
}

func (ad *admission) admit(priority Priority) (*call, *verdict) {
	g := ad.g
	if ad.policy.Degrade {
		return nil, &g.refusals.degraded
	}
	answered := g.counts.answered()
	if refusal := ad.awaitTurn(); refusal != nil {
		return nil, refusal
	}
	if refusal := ad.mayStart(); refusal != nil {
		return nil, refusal
	}
	c := &call{g: g, policy: ad.policy, deadline: ad.deadline, slot: slot{priority: priority, holds: 1}}
	if refusal := ad.takeSlot(&c.slot); refusal != nil {
		return nil, refusal
	}
	if ad.waited {
		c.waited = ad.now - ad.beganAt
	}
	c.queuedTooLong = ad.waited && ad.now > ad.lateAt() && g.counts.answered() > answered
	g.retryBudget.deposit(ad.policy.Retry.Budget, ad.now)
	g.hedgeBudget.deposit(ad.policy.Hedge.Budget, ad.now)
	return c, nil
}

// awaitTurn passes the rate limit. A wait that would be too long is refused at once.
func (ad *admission) awaitTurn() *verdict {
	g := ad.g
	if g.limiter == nil {
		return nil
	}
	at := g.started.Add(ad.now)
	// Under overload every call waits the longest that it may, so that must
	// leave it a whole attempt, or else half the deadline.
	spare := max(ad.policy.Deadline-ad.policy.Timeout, ad.policy.Deadline/2)
	longest := min(ad.policy.RateLimit.Wait, spare, ad.end()-ad.now-leastTime)
	wait := untilTurn(g.limiter, at)
	if wait > max(longest, 0) {
		return &g.refusals.rate
	}
	turn := g.limiter.ReserveN(at, 1)
	if wait > 0 {
		ad.wait(turn.DelayFrom(at), nil)
		if ad.ctx.Err() != nil {
			turn.CancelAt(g.started.Add(ad.now))
		}
	}
	return nil
}

func (ad *admission) mayStart() *verdict {
	if refusal := ad.check(ad.g, ad.now); refusal != nil {
		return refusal
	}
	return ad.g.checkBreaker(ad.timeLeft(ad.now), ad.now)
}

// checkBreaker refuses an attempt for which there is no permit. The lock must be held.
func (g *Guard) checkBreaker(timeLeft, now time.Duration) *verdict {
	switch {
	case g.circuit.admits(timeLeft, now):
		return nil
	case g.circuit.admits(breaker.WholeTimeout, now):
		return &g.refusals.openToShort
	}
	return &g.refusals.open
}

// takeSlot takes the call's slot, through the queue if need be.
func (ad *admission) takeSlot(in *slot) *verdict {
	g, b := ad.g, &ad.g.bulkhead
	if b.arrive(in, ad.partition, ad.now) {
		in.virtual = g.demand.Admit(ad.now)
		return nil
	}
	g.demand.TurnAway(ad.now)
	if refusal := ad.queueFor(in); refusal != nil {
		full := refusal.outcome == rejectedFull
		if b.turnAway(in, full); full && b.limited(ad.now) {
			g.counts.limited++
		}
		return refusal
	}
	refusal := ad.mayStart()
	if refusal != nil {
		in.extra = true
		g.release(in, ad.now)
	}
	return refusal
}

func (ad *admission) queueFor(in *slot) *verdict {
	g, b := ad.g, &ad.g.bulkhead
	if !b.makeRoom(in) {
		if b.hasRoomForHigher(in, ad.now) {
			g.counts.shed++
		}
		return &g.refusals.full
	}
	w := b.enqueue(in, ad.lateAt())
	g.counts.waits++
	ad.wait(min(b.policy.Wait, ad.end()-ad.now), w.left)
	switch {
	case w.granted:
		return nil
	case w.place == nil:
		g.counts.shed++
		return &g.refusals.full
	}
	b.dequeue(w)
	if refusal := ad.check(g, ad.now); refusal != nil {
		return refusal
	}
	g.counts.countTimeout(PhaseAcquire)
	return &g.refusals.waited
}

// wait lets go of the lock for that long, or until the call is woken or its caller goes.
func (ad *admission) wait(d time.Duration, wake <-chan struct{}) {
	ad.g.unlock()
	sleep(ad.ctx, d, wake)
	ad.now, ad.waited = ad.g.lock(), true
}
