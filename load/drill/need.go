package drill

import (
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/internal/timecalc"
)

// need is the evidence of which requests need a dependency.
type need struct {
	// whole is the time under the failing fault. Quick errors can spread too, through
	// a breaker further up or through workers that wait to retry. early is the
	// first part of that time, before they could have.
	whole, early stretch
	// refusedAbove means that, after early, a breaker further up refused requests of every kind.
	refusedAbove bool
	// surplus means that, after early, more requests suffered than there are calls to the dependency.
	surplus bool
	// names come from the scenario's needed_by, and replace the other fields.
	names []string
}

func (b *baseline) needOf(failing *trial) *need {
	whole := failing.during()
	now, usual := whole.guard(failing.guard.Edge), b.usual.guard(failing.guard.Edge)
	rate := max(now.arrived/now.seconds, usual.arrived/usual.seconds)
	surplusFrom := func(t time.Duration) bool {
		calls := rate * (whole.to - t).Seconds()
		return whole.between(t, whole.to).pooled(b.rules, (*rule).breaks).bad > 1.1*calls+4*math.Sqrt(calls)
	}
	onset := whole.to
	for _, g := range b.openedAbove(failing) {
		onset = min(onset, failing.seen.guard(g.Edge).openedAt)
	}
	// A breaker that is not read shows in the calls drying up.
	if now.arrived < rate*now.seconds/2 {
		onset = min(onset, whole.from+timecalc.FromSeconds(now.arrived/rate))
	}
	refusedAbove := onset < whole.to
	// Calls piled up, and either too many requests suffered or fewer calls came: the
	// workers had run out. That cannot have been before half of the pile had come.
	pile := now.inFlight * float64(len(failing.guard.sources))
	if half := whole.from + timecalc.FromSeconds(pile/2/rate); now.inFlight > 2*usual.inFlight && (surplusFrom(whole.from) || now.arrived < 0.75*rate*now.seconds) {
		onset = min(onset, half)
	}
	early := whole
	early.requests = slices.DeleteFunc(slices.Clone(whole.requests), func(r request) bool {
		return onset < whole.to && (r.pending || r.ended >= onset) && r.due+b.p99[r.name] > onset
	})
	return &need{whole: whole, early: early, refusedAbove: refusedAbove, surplus: surplusFrom(onset)}
}

// needs reports whether some of a request are known to need the dependency.
func (b *baseline) needs(name int, evidence *need) bool {
	if evidence.names != nil {
		return slices.Contains(evidence.names, b.names[name])
	}
	return evidence.early.share(name, failed).exceeds(b.usual.share(name, failed), strictShare)
}

func (b *baseline) openedAbove(t *trial) []*guard {
	return slices.DeleteFunc(b.guards.above(t.guard), func(g *guard) bool { return t.seen.guard(g.Edge).openedAt == 0 })
}

// breakerHidesNeed reports whether a breaker further up may have failed requests that do not need the dependency.
func (b *baseline) breakerHidesNeed(failing *trial) bool {
	harms, _ := b.harms(failing, false)
	return failing.need == nil && len(b.openedAbove(failing)) > 0 && (len(harms) > 1 || b.needOf(failing).surplus)
}
