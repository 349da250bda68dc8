package drill

import (
	"cmp"
	"fmt"
	"slices"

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
	d.Requests, doubt = b.harms(t, back.took > 0)
	for _, h := range d.Requests {
		d.Affected = append(d.Affected, h.Name)
	}
	spread := len(d.victims()) > 0
	unreached := b.unreached(t, len(d.Requests) > 0)

	// Harm that was seen stands. Its absence counts only if the drill could have shown it.
	switch {
	case (spread || back.stuck()) && t.strain != "":
		d.Verdict, d.Reason = Untested, t.strain
	case back.stuck() && unreached != "" && !d.BreakerSeconds.IsKnown() && d.Calls.Or(fewCalls) < fewCalls && !spread:
		d.Verdict, d.Reason = Untested, unreached+"; "+back.why()
	case back.stuck() && t.stalled && b.strangersFail(t):
		d.Verdict, d.Reason = Untested, "loadgen stalled and unrelated calls timed out, so the machine may be to blame; "+back.why()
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

// strangersFail reports timeouts on a guard that neither leads to the faulty one nor follows from it.
func (b *baseline) strangersFail(t *trial) bool {
	related := slices.Concat(b.above(t.guard), b.below(t.guard), []*guard{t.guard})
	return slices.ContainsFunc(b.guards, func(g *guard) bool {
		timeouts := func(s stretch) share { return share{s.guard(g.Edge).timeouts, s.guard(g.Edge).attempts} }
		return !slices.Contains(related, g) && timeouts(t.seen).exceeds(timeouts(b.usual), strictShare)
	})
}

// wantsRepeat reports harm that something else may have done, such as a stall of the whole machine.
func (b *baseline) wantsRepeat(t *trial, d *Drill) bool {
	slight := func(h Harm) bool { return h.Spread || h.Failed+h.Late < 0.5 }
	return (d.Verdict == Stuck || slices.ContainsFunc(d.Requests, slight)) && (t.stalled || b.strangersFail(t))
}

// confirm withholds a repeat's verdict if it is as doubtful as the first, and differs from it.
func (d *Drill) confirm(first *Drill) {
	again := func(name string) bool { return slices.Contains(first.victims(), name) }
	if d.Verdict != Untested && d.Verdict != first.Verdict || d.Verdict == Spread && !slices.ContainsFunc(d.victims(), again) {
		d.Verdict, d.Carrier, d.Advice = Untested, "", nil
		d.Reason = "two tries hurt different requests, while loadgen stalled or unrelated calls timed out; try again on a quieter system"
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
		return fmt.Sprintf("%s reached the guard, and a verdict takes %d; raise the rate or the step", show.Count(int(c.arrived), "call"), fewCalls)
	case !t.byCommand && b.unreadShare(t.guard.Caller) > 0:
		return fmt.Sprintf("the scraped instances of %s miss %s of the calls to it; give --scrape every instance, each with resil's middleware on all routes",
			t.guard.Caller, show.Percent(b.unreadShare(t.guard.Caller)))
	case t.byCommand && !c.badShare().exceeds(usual.badShare(), strictShare) && c.busy.Float()/c.arrived < 1.5*usual.busy.Float()/usual.arrived:
		return "the command had no effect on the calls"
	}
	return ""
}
