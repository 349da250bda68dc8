package drill

import "github.com/resiltop/resiltop/scrape"

// measure gives a drill the figures of its guards.
func (b *baseline) measure(t *trial, d *Drill) {
	during := t.during()
	c := during.guard(t.guard.Edge)
	if c.seconds == 0 {
		return
	}
	// The first moments still have calls from before the fault.
	inner := during.between(t.began+2*t.guard.p99, during.to).guard(t.guard.Edge)
	if inner.ended == 0 {
		inner = c
	}
	d.Calls, d.FallbackShare = scrape.Known(c.arrived), inner.fallbacks.Over(scrape.Known(inner.ended)).AtMost(1)
	d.FullShare = scrape.Known(c.full / c.arrived).AtMost(1)
	for _, g := range b.openedAbove(t) {
		d.AlsoOpened = append(d.AlsoOpened, g.Edge)
	}
	if at := t.seen.guard(t.guard.Edge).openedAt; at > 0 {
		d.BreakerSeconds = scrape.Known(max(at-t.began, 0).Seconds())
	}
	d.HasBreaker, d.Amplification = c.breaker != "", c.amplification()
	usual := b.usual.guard(t.guard.Edge)
	for _, g := range b.guards.above(t.guard) {
		// Retries further up arrive as more calls, so the layers multiply.
		if above := during.guard(g.Edge).amplification(); above.Or(1) > manyRetries {
			d.Amplification = d.Amplification.Max(above).Max(c.amplification().Times(c.arrived / c.seconds / (usual.arrived / usual.seconds)))
		}
	}
	for _, g := range b.guards {
		fallbacks := func(s stretch) share { return share{s.guard(g.Edge).fallbacks.Or(0), s.guard(g.Edge).ended} }
		if now := fallbacks(during); g != t.guard && now.exceeds(fallbacks(b.usual), strictShare) {
			d.Hidden = append(d.Hidden, Hidden{g.Edge, min(now.value(), 1)})
		}
	}
}
