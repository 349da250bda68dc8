package drill

import (
	"cmp"
	"fmt"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

const (
	// fewCalls is the least that must reach a guard before its fault can be called harmless.
	fewCalls = 10
	// fewRequests is the least of one name that says anything about it.
	fewRequests = 3
)

// judge gives the verdict on a trial that has ended.
func (b *baseline) judge(t *trial, back recovery) Drill {
	d := Drill{Edge: t.guard.Edge, Fault: t.fault, Affected: []string{}, Seconds: (t.healing - t.began).Seconds()}
	b.measure(t, &d)
	if back.recovered {
		d.RecoverySeconds = scrape.Known(back.took.Seconds())
	}
	var doubt string
	d.Requests, doubt = b.harms(t, t.healed+back.took)
	for _, h := range d.Requests {
		d.Affected = append(d.Affected, h.Name)
	}
	spread := len(d.victims()) > 0
	unreached := b.unreached(t, len(d.Requests) > 0)

	// Harm that was seen stands. Its absence counts only if the drill could have shown it.
	switch {
	case (spread || back.stuck()) && t.strain != "":
		d.Verdict, d.Reason = Untested, t.strain
	case back.stuck():
		d.Verdict, d.Reason = Stuck, back.why()
	case spread && (d.Calls.Or(1) > 0 || unreached == ""):
		d.Verdict, d.Reason = Spread, t.cut
	default:
		d.Verdict = Contained
		if d.Reason = cmp.Or(t.cut, unreached, doubt); d.Reason != "" {
			d.Verdict = Untested
		} else if len(d.Requests) > 0 {
			d.Verdict = Isolated
		}
	}
	for name := range b.names {
		if t.during().share(name, failed).all < fewRequests {
			d.Unseen = append(d.Unseen, b.names[name])
		}
	}
	return d
}

func (b *baseline) measure(t *trial, d *Drill) {
	during := t.during()
	c := during.guard(t.guard.Edge)
	if c.seconds == 0 {
		return
	}
	d.Calls, d.FallbackShare = scrape.Known(c.arrived), c.fallbacks.Over(scrape.Known(c.ended)).AtMost(1)
	if at := t.seen.guard(t.guard.Edge).openedAt; at > 0 {
		d.BreakerSeconds = scrape.Known(max(at-t.began, 0).Seconds())
	}
	d.HasBreaker, d.Amplification = c.breaker != "", c.amplification()
	usual := b.usual.guard(t.guard.Edge)
	for _, g := range b.above(t.guard) {
		// Retries further up arrive as more calls, so the layers multiply.
		if above := during.guard(g.Edge).amplification(); above.Or(1) > stormy {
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

// showsNeed reports whether a failing drill can serve as the evidence of which requests need the dependency.
func (b *baseline) showsNeed(t *trial, d *Drill) bool {
	if t.byCommand {
		return b.unreached(t, len(d.Requests) > 0) == ""
	}
	return d.Calls.Or(0) > 0 && t.lostOn() == ""
}

// unreached says why the fault may not have met enough calls.
func (b *baseline) unreached(t *trial, harmed bool) string {
	c, usual := t.during().guard(t.guard.Edge), b.usual.guard(t.guard.Edge)
	switch {
	case t.byCommand && (harmed || usual.seconds == 0):
		return ""
	case t.lostOn() != "":
		return t.lostOn() + " restarted or can no longer be read, so the fault may have been lost"
	case c.arrived < fewCalls && !(harmed && usual.arrived >= fewCalls): // unless the harm itself cut the calls off
		return fmt.Sprintf("only %s reached the guard, and a verdict takes %d; raise the rate or the step", show.Count(int(c.arrived), "call"), fewCalls)
	case t.byCommand && !c.badShare().exceeds(usual.badShare(), strictShare) && c.busy.Float()/c.arrived < 1.5*usual.busy.Float()/usual.arrived:
		return "the command had no effect on the calls"
	}
	return ""
}
