package cause

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/resil"
)

// An operator may inject a fault into a guard, as a drill does. It is the cause
// only of what it accounts for: real trouble must never pass for a drill.

// Injected is an edge that has a fault on, or has lately had, with the services that it can affect.
type Injected struct {
	*Edge
	// Above holds the services that wait for the edge's calls. Around adds all that
	// those call, whose traffic and deadlines it may have changed.
	Above, Around map[string]bool
}

// Waits reports an edge whose calls include the injected ones.
func (j *Injected) Waits(e *Edge) bool { return e == j.Edge || j.Above[e.Target] }

func injectedIn(f *measure.Fleet, e *Edge) *Injected {
	above := f.ServicesAbove(func(c *measure.Calls) bool { return c == e.Calls })
	around := f.ServicesBelow(func(c *measure.Calls) bool { return above[c.Caller] })
	for name := range above {
		around[name] = true
	}
	return &Injected{e, above, around}
}

// RealTrouble says what an edge's calls show beyond the fault that is injected into them.
type RealTrouble struct{ errors, delays bool }

// Update takes the edge's latest verdict. While there are no calls, as behind an open breaker, the last
// finding is kept.
func (r *RealTrouble) Update(e *Edge) {
	j := &e.Injection
	if !j.Known() {
		// Trouble that is there before a fault begins is real.
		r.errors, r.delays = e.inTrouble(), e.inTrouble()
		return
	}
	from := timecalc.Later(e.Health.RecentFrom(j.Steady), j.Steady)
	var with, without health.Counts
	for i := range e.Health.Parts {
		p := &e.Health.Parts[i]
		if in := e.instanceOn(p.Name); in != nil && in.Injected() {
			with = with.Plus(p.After(from))
		} else {
			without = without.Plus(p.After(from))
		}
	}
	if len(e.Health.Parts) == 0 && j.On > 0 {
		with = e.Health.After(from)
	} else if len(e.Health.Parts) == 0 {
		without = e.Health.After(from)
	}
	if with.Idle() && without.Idle() {
		return
	}
	a, b := e.beyond(with, j.Fault), e.beyond(without, resil.Fault{})
	other := j.On > 0 && j.Fault.Member != "" && slices.ContainsFunc(e.ByMember.Outliers(), func(name string) bool { return name != j.Fault.Member })
	if j.On > 0 {
		*r = RealTrouble{}
	}
	// Trouble that has been seen after the fault ended stays real.
	r.errors, r.delays = r.errors || a.errors || b.errors || other, r.delays || a.delays || b.delays || other
}

// beyond finds the trouble in some of the edge's calls that is more than the fault would give healthy
// ones.
func (e *Edge) beyond(c health.Counts, f resil.Fault) RealTrouble {
	if f.Hang {
		return RealTrouble{} // No attempt was sent.
	}
	allowed := f.Delay.Seconds() * max(1, c.Tried/max(c.Ended, 1))
	r := unusual(&e.Health, c, f.Errors, allowed)
	if e.Health.Stalled && c.Overdue > c.Spent {
		r.delays = e.Figures.OldestCallSeconds.Or(0) > 2*allowed*e.Figures.Amplification.Or(1)+3*e.Health.Baseline.P99
	}
	// A server that is left no time answers with an error, and failed attempts wait for their retries.
	r.errors = r.errors && !e.leavesNoTime(f)
	r.delays = r.delays && (f.Errors == 0 || c.Tried <= c.Ended || timingOut(c))
	return r
}

// leavesNoTime reports a delay that uses up most of the time that an attempt has.
func (e *Edge) leavesNoTime(f resil.Fault) bool {
	limit, _ := e.timeLimit()
	return f.Delay > 0 && limit > 0 && f.Delay.Seconds()+e.Health.Baseline.P99 >= 0.9*limit
}

// gaveUp counts the calls that had run out of time when their dependency ended them.
func (e *Edge) gaveUp(c health.Counts) float64 {
	if f := e.Injection.Fault; f.Errors == 0 && e.leavesNoTime(f) && !e.countsAsEvidence() {
		return max(c.TimedOut, c.Failed)
	}
	return c.TimedOut
}

// unusual finds errors and delays that are clearly more than the baseline's, after allowing for a further
// share of errors and further seconds a call.
func unusual(v *health.Verdict, c health.Counts, errorShare, seconds float64) (r RealTrouble) {
	const leastShare, leastSeconds = 0.03, 0.008
	expected := c.Tried * min(1, errorShare+min(v.Baseline.Failed, leastShare))
	extra := c.Failed - min(c.TimedOut, c.Failed) - expected
	r.errors = extra > 3*math.Sqrt(expected)+leastShare*c.Tried && (extra >= 2.5 || extra >= 0.9*c.Tried)

	usual := v.Baseline.Mean
	chance := max(usual/2, leastSeconds) + 2*max(usual, v.Baseline.P99)/math.Sqrt(max(c.Ended, 1))
	r.delays = (v.Baseline.Known || c.TimedOut > 0) && c.Mean()-usual > 2*seconds+chance || seconds == 0 && c.TimedOut > max(leastShare*c.Tried, 0.5) && c.Mean() > usual
	return r
}

// injected removes from an edge's symptom what an injected fault accounts for. If nothing is left, it
// returns that fault.
func (b *Blame) injected(e *Edge, s symptom) (*Fault, symptom) {
	if len(b.injections) == 0 || !s.delayed && !s.failing || e.declined(s) {
		return nil, s
	}
	began := newFault("", e.To, e, s).Since
	if e.Injection.Known() && e.mayExplain(began) {
		rest := s
		if rest.failing, rest.delayed = s.failing && e.BeyondInjection.errors, s.delayed && e.BeyondInjection.delays; !rest.failing && !rest.delayed {
			return byInjection(e, s), s
		}
		return nil, rest
	}
	for _, j := range b.injections {
		tookItsTime := j.Around[e.Caller] && !j.Waits(e) && j.Injection.Delays() && j.Injection.Affects(b.now) && e.cutShort(s)
		if (tookItsTime || j.Around[e.Caller] && j.onlyAftereffects(s) && (j.Waits(e) || e.cutShort(s))) && j.mayExplain(began) && !began.Before(j.earliest()) {
			return j.fault(s), s
		}
	}
	return nil, s
}

// injectedBelow is the same for what a service answers.
func (b *Blame) injectedBelow(service *Service, s symptom) *Fault {
	for _, j := range b.injections {
		if began := s.verdict.Since; j.Above[service.Name] && j.onlyAftereffects(s) && j.mayExplain(began) && !began.Before(j.earliest()) {
			return j.fault(s)
		}
	}
	return nil
}

// injectedFillsPool finds an injected delay that explains a full pool. Either the delay is much of the
// time for which calls hold their slots, or it has just ended and released all its calls at once.
func (b *Blame) injectedFillsPool(e *Edge) *Fault {
	for _, j := range b.injections {
		f := j.Injection.Fault
		holds := j.Waits(e) && j.Injection.Affects(b.now) && !j.BeyondInjection.delays && (f.Hang || f.Delay.Seconds() > e.Figures.MeanSeconds.Or(0)/4)
		sinceEnd := j.Injection.On == 0 && !e.Pool.Since.Before(measure.SecondsBefore(j.Injection.Until, 1.5*e.Latest.Seconds))
		if holds || sinceEnd && j.Around[e.Caller] && j.Injection.Delays() && !e.Pool.LastOngoing.After(j.Injection.Steady) {
			return j.fault(symptom{delayed: true})
		}
	}
	return nil
}

// mayExplain is false for trouble that began well after the edge's fault had ended.
func (e *Edge) mayExplain(began time.Time) bool {
	return e.Injection.On > 0 || e.justAfterInjection() || !began.After(e.Injection.Steady.Add(measure.TripShownFor))
}

// justAfterInjection holds while the detector still has every step since the fault ended.
func (e *Edge) justAfterInjection() bool { return e.Now.Sub(e.Injection.Steady) < 30*time.Second }

// justInjectedBelow finds an injected delay that has just begun to hold the workers of a service.
// It takes a few reads before the sums can show a second fault in the service itself.
func (b *Blame) justInjectedBelow(below, f *Fault) bool {
	const fewReads = 2 * health.Patience * float64(time.Second)
	return below.Injected && !f.FromStart && b.now.Sub(f.Since) < time.Duration(fewReads)
}

// earliest allows for a verdict's onset, which chance can put a little early.
func (j *Injected) earliest() time.Time { return j.Injection.Since.Add(-settingLead) }

// onlyAftereffects reports calls that have been well, or absent, since the fault ended. Only their
// verdict, or an open breaker, is left of it.
func (j *Injected) onlyAftereffects(s symptom) bool {
	if j.Injection.Affects(j.Now) || j.BeyondInjection != (RealTrouble{}) && j.inTrouble() {
		return false
	}
	return !s.verdict.Stalled && unusual(s.verdict, s.verdict.After(timecalc.Later(s.from, j.Injection.Steady)), 0, 0) == RealTrouble{}
}

// fault is for trouble that shows on another edge, or in a service.
func (j *Injected) fault(shown symptom) *Fault {
	s := j.symptom(time.Time{})
	if !s.delayed && !s.failing {
		s.delayed, s.failing = shown.delayed, shown.failing
	}
	return byInjection(j.Edge, s)
}

// byInjection blames the dependency, as its callers would, unless some of them have no fault on.
func byInjection(e *Edge, s symptom) *Fault {
	j := &e.Injection
	f := newFault(e.Target, e.To, e, s)
	state := f.Kind
	if slices.ContainsFunc(e.To.In, func(other *Edge) bool { return !other.Injection.Known() }) {
		f.Subject, f.Kind = e.String(), Link
	}
	// A real fault with the same subject takes its place when the two are merged.
	f.Injected, f.specificity = true, -1
	if f.Since.Before(j.Since) {
		f.Since, f.FromStart = j.Since, false
	}
	if j.Fault.On() {
		f.Evidence = fmt.Sprintf("%s in %s%s; %s", j.Settings(), e.Caller, e.InjectedOn(), f.Evidence)
	}
	f.is(state + " because of an injected fault")
	f.Action = e.InjectedAction()
	if j.On == 0 {
		f.Is += " that has ended"
		f.Action = "Wait for its effects to pass: a breaker stays open until its probes succeed. Trouble that goes on will be shown as real."
	}
	return f
}

// InjectedOn writes " on 1 of 3 instances" for a fault that is on.
func (e *Edge) InjectedOn() string {
	if e.Injection.On == 0 {
		return ""
	}
	return measure.OnSome(e.Injection.On, len(e.Live))
}

// InjectedAction says what to do about a fault that is on.
func (e *Edge) InjectedAction() string {
	return fmt.Sprintf("The fault is in the guard that %s has for %s, and ends by itself. To end it now, set fault=off there with resiltop tune.", e.Caller, e.Dependency)
}

// countsAsEvidence is false for an edge whose trouble is only injected, and so says nothing of its
// dependency or its caller.
func (e *Edge) countsAsEvidence() bool {
	return len(e.Live) > 0 && (!e.Injection.Known() || e.BeyondInjection != RealTrouble{} || e.Injection.On == 0 && !e.justAfterInjection() && !e.inTrouble())
}
