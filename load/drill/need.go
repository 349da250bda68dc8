package drill

import (
	"math"
	"slices"
	"time"
)

// need is the evidence of which requests need a dependency.
type need struct {
	// whole is the time under quick errors. They can spread too, through a
	// breaker further up or through workers that wait to retry. In early, its
	// first part, they had not yet.
	whole, early stretch
	// surplus means that more requests suffered after that than call the dependency.
	surplus bool
	// names are the user's word, in place of the rest.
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
	for _, g := range b.above(failing.guard) {
		if at := failing.seen.guard(g.Edge).openedAt; at > 0 {
			onset = min(onset, at)
		}
	}
	// What the calls pile up on cannot run out before half of the pile has arrived.
	pile := now.inFlight * float64(len(failing.guard.sources))
	if half := whole.from + duration(pile/2/rate); now.inFlight > 2*usual.inFlight && surplusFrom(whole.from) {
		onset = min(onset, half)
	}
	early := whole
	early.requests = slices.DeleteFunc(slices.Clone(whole.requests), func(r request) bool {
		return onset < whole.to && (r.pending || r.ended >= onset) && r.due+b.p99[r.name] > onset
	})
	return &need{whole: whole, early: early, surplus: surplusFrom(onset)}
}
