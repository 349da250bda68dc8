package drill

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/resiltop/resiltop/internal/show"
)

const (
	// spreadHarm ends a fault that harms this share of the requests that it has spread to: its verdict is in.
	spreadHarm = 0.5
	// spreadTime is how long the fault lasts even so, to show who else suffers and what carries it.
	spreadTime = 5 * time.Second
	// totalOutage is the share of every request from which a fault has nobody left to spread to.
	totalOutage = 0.9
)

// step leaves flows the time to take all their steps.
func (b *baseline) step(plan *Plan) time.Duration { return plan.step() + slices.Max(b.think) }

// longest lets a fault outlast the step, until its calls or their users have given up.
func (b *baseline) longest(plan *Plan, g *guard, fault Fault) time.Duration {
	if fault == Failing {
		return b.step(plan)
	}
	wait := min(cmp.Or(g.deadline, b.timeout), max(b.timeout, 3*plan.step()))
	return max(b.step(plan), slices.Max(b.think)+wait+plan.hold())
}

// endFault reports whether a fault should end now. If that is before its time, it tells the trial why.
func (b *baseline) endFault(plan *Plan, t *trial) bool {
	// It is asked at each read, so the nearest one is the time.
	lasted, spread := t.seen.to-t.began, b.spreadTo(t)
	hasLasted := func(d time.Duration) bool { return lasted+plan.Interval()/2 >= d }
	waitedOut := t.waitedOut(plan.hold() + slices.Max(b.think))
	switch all, victims := b.harmNow(t, nil, plan.hold()), b.harmNow(t, spread, plan.hold()); {
	case hasLasted(b.longest(plan, t.guard, t.fault)), hasLasted(b.step(plan)) && (len(spread) > 0 || waitedOut):
	case plan.MaxHarm > 0 && all > plan.MaxHarm:
		t.cut = fmt.Sprintf("after %s, %s of requests failed or were late, and the harm limit is %s", show.Lasted(lasted), show.Percent(all), show.Percent(plan.MaxHarm))
	case len(spread) > 0 && victims > spreadHarm && hasLasted(spreadTime):
		t.cut = fmt.Sprintf("after %s, %s of the requests that it had spread to failed or were late", show.Lasted(lasted), show.Percent(victims))
	case plan.MaxHarm == 0 && hasLasted(spreadTime) && waitedOut && b.isTotalOutage(t, plan.hold()):
		t.outage = fmt.Sprintf("after %s, over %s of every request failed or was late", show.Lasted(lasted), show.Percent(totalOutage))
	default:
		return false
	}
	return true
}

// isTotalOutage is false while the fault may yet change how the system recovers:
// while the breaker has yet to open, or retries may be building up a backlog.
func (b *baseline) isTotalOutage(t *trial, hold time.Duration) bool {
	for name := range b.names {
		if b.harmNow(t, []int{name}, hold) <= totalOutage {
			return false
		}
	}
	own := t.during().guard(t.guard.Edge)
	return (own.breaker == "" || own.openedAt > 0) && own.amplification().Or(1) <= manyRetries
}

// harmNow is the share that suffers of the requests of these names, or without any of all.
// Failures show among those that have just ended, and lateness among those that have just had their time.
func (b *baseline) harmNow(t *trial, names []int, hold time.Duration) (harm float64) {
	within := make([]time.Duration, len(b.names))
	for name := range within {
		within[name] = b.within(b.eased(name, timeoutRoom))
	}
	now, known := t.seen.to, t.seen.to-slices.Max(within)-slices.Max(b.think)
	late := func(r request) bool { return r.failed || r.latency > within[r.name] }
	for _, sh := range []share{
		t.seen.endedSince(max(t.began, now-hold)).among(names, failed),
		t.seen.between(max(t.began, known-hold), known).among(names, late),
	} {
		if sh.all >= fewCalls {
			harm = max(harm, sh.value())
		}
	}
	return harm
}

// estimate is how long the drills take on a system that recovers as its settings say, and at worst.
func (b *baseline) estimate(plan *Plan, targets []target) (usual, most time.Duration) {
	usual, most = b.step(plan), b.step(plan)
	var pauses time.Duration
	for _, g := range b.guards {
		pauses += min(g.openFor, longestOpen)
	}
	for _, t := range targets {
		if t.refusal != nil {
			continue
		}
		g := b.guards.find(t.edge)
		longest := b.longest(plan, g, t.fault)
		most += longest + max(plan.Recovery, plan.usualRecovery()+min(pauses, longestOpen)) + plan.hold()
		usual += min(longest, max(b.step(plan), b.timeout+plan.hold())) + plan.hold() + 2*plan.Interval()
		if t.fault != Slow {
			usual += min(g.openFor, longestOpen) / 2
		}
	}
	return usual, most
}
