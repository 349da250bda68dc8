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
	unreached := b.whyUnreached(t, len(d.Requests) > 0)

	// Harm that was seen stands. Its absence counts only if the drill could have shown it.
	switch {
	case (spread || back.stuck()) && t.generator.strain != "":
		d.Verdict, d.Reason = Untested, t.generator.strain
	case back.stuck() && unreached != "" && !d.BreakerSeconds.IsKnown() && d.Calls.Or(fewCalls) < fewCalls && !spread:
		d.Verdict, d.Reason = Untested, unreached+"; "+back.why()
	case back.stuck() && b.starvation(t, back) != "":
		d.Verdict, d.Reason = Untested, back.why()+"; but "+b.starvation(t, back)+", so the machine may be short of CPU"
	case back.stuck():
		d.Verdict, d.Reason = Stuck, back.why()
	case spread && (d.Calls.Or(1) > 0 || unreached == ""):
		d.Verdict, d.Reason = Spread, t.cut
	default:
		d.Verdict = Contained
		if d.Reason = cmp.Or(t.cut, unreached, doubt); d.Reason != "" {
			d.Verdict = Untested
		} else if len(d.Requests) > 0 {
			d.Verdict, d.Reason = Isolated, t.outage
		}
	}
	for name := range b.names {
		if t.during().share(name, failed).all < fewRequests {
			d.Unseen = append(d.Unseen, b.names[name])
		}
	}
	return d
}

// unrelatedTimeouts finds a guard whose calls time out, though the fault cannot reach them.
func (b *baseline) unrelatedTimeouts(faulty *guard, s stretch) *guard {
	related := b.guards.related(faulty)
	for _, g := range b.guards {
		timeouts := func(s stretch) share { return share{s.guard(g.Edge).timeouts, s.guard(g.Edge).attempts} }
		if !slices.Contains(related, g) && timeouts(s).exceeds(timeouts(b.usual), strictShare) {
			return g
		}
	}
	return nil
}

// starvation names a sign that the system would have been unwell without the fault, when it should have been recovering.
func (b *baseline) starvation(t *trial, back recovery) string {
	late := t.lateRecovery(back)
	if g := b.unrelatedTimeouts(t.guard, late); g != nil {
		return fmt.Sprintf("calls on %s timed out too, which the fault did not touch", g.Edge)
	}
	if t.generator.stalled() && t.generator.longestRun(late.from, late.to) < min(2*back.hold, late.to-late.from) {
		return "loadgen itself kept stalling"
	}
	return ""
}

// wantsRepeat reports harm that something else may have done, such as a stall of the whole machine.
func (b *baseline) wantsRepeat(t *trial, d *Drill, back recovery) bool {
	slight := func(h Harm) bool { return h.Spread || h.Failed+h.Late < 0.5 }
	return (back.stuck() || slices.ContainsFunc(d.Requests, slight)) && (t.generator.stalled() || b.unrelatedTimeouts(t.guard, t.seen) != nil)
}

// compareWith withholds a repeat's verdict if it is as doubtful as the first, and differs from it.
func (d *Drill) compareWith(first *Drill) {
	again := func(name string) bool { return slices.Contains(first.victims(), name) }
	if d.Verdict != Untested && d.Verdict != first.Verdict || d.Verdict == Spread && !slices.ContainsFunc(d.victims(), again) {
		d.Verdict, d.Carrier, d.Advice = Untested, "", nil
		d.Reason = "two tries hurt different requests, while loadgen stalled or unrelated calls timed out; try again on a quieter system"
	}
}

// showsNeed reports whether a failing drill can serve as the evidence of which requests need the dependency.
func (b *baseline) showsNeed(t *trial, d *Drill) bool {
	if t.byCommand {
		return b.whyUnreached(t, len(d.Requests) > 0) == ""
	}
	return d.Calls.Or(0) > 0 && t.lostInstance() == ""
}

// whyUnreached says why the fault may not have met enough calls.
func (b *baseline) whyUnreached(t *trial, harmed bool) string {
	c, usual := t.during().guard(t.guard.Edge), b.usual.guard(t.guard.Edge)
	switch {
	case t.byCommand && harmed, t.byCommand && usual.seconds == 0 && (t.confirmed || b.slowedAny(t)):
		return ""
	case t.byCommand && usual.seconds == 0:
		return "nothing shows that the command had an effect: no request changed, and no source has the calls; give --scrape, or a confirm command"
	case t.lostInstance() != "":
		return t.lostInstance() + " restarted or can no longer be read, so the fault may have been lost"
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

// slowedAny reports a request of which many took far longer than nearly any does otherwise.
func (b *baseline) slowedAny(t *trial) bool {
	for name := range b.names {
		slow := func(r request) bool { return r.latency > 2*b.p99[name]+shortestStall }
		if t.during().share(name, slow).exceeds(b.usual.share(name, slow), 0.25) {
			return true
		}
	}
	return false
}
