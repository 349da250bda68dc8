package cause

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/scrape"
)

// These faults lie in the settings of an edge's own guard.

// settingLead is how long before the onset a change can have been made and still be its cause.
const settingLead = 15 * time.Second

func inGuard(e *Edge, kind, evidence string) *Fault {
	c := e.Health.After(measure.SecondsBefore(e.Now, e.Window.Seconds))
	return &Fault{
		Subject: e.String(), Kind: kind, Edge: e.Edge, Evidence: evidence, specificity: 5,
		Service: e.Target, From: measure.SecondsBefore(e.Now, e.Window.Seconds), Harm: (c.Refused + c.Failed) / max(c.Seconds, 1),
	}
}

func switchedOff(e *Edge) *Fault {
	setting := "degrade"
	if !e.Any((*measure.Instance).Degraded) {
		if setting = "breaker.force"; !e.Any((*measure.Instance).ForcedOpen) {
			return nil
		}
	}
	f := inGuard(e, SwitchedOff, "by hand")
	f.is("switched off")
	f.Action = fmt.Sprintf("Reset %s when it is no longer needed.", setting)
	return f
}

func overLimit(e *Edge) *Fault {
	if e.Latest.Calls[scrape.RejectedRate].Or(0) == 0 {
		return nil
	}
	f := inGuard(e, Limited, "refuses "+measure.CallRate(&e.Window, e.Window.Calls[scrape.RejectedRate])+recentChange(e, "rate_limit."))
	f.is("over its rate limit")
	f.Action = fmt.Sprintf("Find what calls more than planned, or raise %s if %s allows it.", e.Named("rate_limit.rate", "the limit"), e.Target)
	return f
}

func smallPool(e *Edge, byLastCalls bool) *Fault {
	f := inGuard(e, Undersized, e.PoolEvidence()+recentChange(e, "bulkhead."))
	if surge := describeSurge(e); surge != "" {
		f.Evidence += "; " + surge
	}
	if byLastCalls {
		f.Evidence = "rejected " + show.Percent(e.RecentShare(scrape.RejectedFull)) + " of its last calls"
	}
	f.has("too small a pool")
	switch usual := e.Health.Baseline; {
	case !usual.Known || usual.Mean > health.Patience:
		f.has("too small a pool, or " + e.Target + " is slow")
		f.Candidates = []string{e.Target}
		f.Action = fmt.Sprintf("Check whether %s has slowed down. If it has not, enlarge the pool.", e.Target)
	case e.Pool.NearlyFull < len(e.Live)/2:
		f.Action = "Only some instances are full: check how the load is balanced, and their settings."
	default:
		f.Action = fmt.Sprintf("Raise %s, if %s can take the load: it answers as fast as ever.", e.sizeSetting(), e.Target)
	}
	return f
}

// describeSurge is "" where an edge's traffic is not known to have risen.
func describeSurge(e *Edge) string {
	if was, is, found := e.Health.Surge(); found {
		return rise{caller: e.Caller, was: was, is: is, watched: true}.String()
	}
	r, rose := riseOf(&e.Health, e.Health.RecentFrom(e.Pool.Since))
	if r.caller = e.Caller; rose && r.watched {
		return r.String()
	}
	if life := measure.SourceOf(e.Calls).Total().Rate(); !e.Health.Usual.Rate.IsKnown() && life > 0 && r.is >= 2*life {
		return fmt.Sprintf("%s calls a second, against an average of %s since %s started", show.Number(show.RoundDown(r.is, 2)), show.Number(show.RoundDown(life, 2)), e.Caller)
	}
	return ""
}

// recentChange mentions a setting of that group which changed in the last minutes.
func recentChange(e *Edge, group string) string {
	if change, found := findChange(e, e.Now.Add(-5*time.Minute), e.Now, func(setting string) bool { return strings.HasPrefix(setting, group) }); found && !change.Before.IsZero() && !raised(change) {
		return ", after " + change.String()
	}
	return ""
}

// raised reports a limit that was made looser, which explains no refusal.
func raised(change measure.Change) bool {
	was, _ := strconv.ParseFloat(change.Was, 64)
	is, _ := strconv.ParseFloat(change.Is, 64)
	return was > 0 && is > was
}

// findChange looks between two times. An override from before the first
// snapshot may have been made at any time, and has none.
func findChange(e *Edge, from, to time.Time, matches func(setting string) bool) (measure.Change, bool) {
	for _, in := range e.Live {
		for _, c := range slices.Backward(in.Changed) {
			if matches(c.Setting) && !c.Before.Before(from) && !c.After.After(to) {
				return c, true
			}
		}
	}
	for _, in := range e.Live {
		for _, o := range in.Overrides {
			if matches(o.Setting) && !e.First.Before(from) {
				return measure.Change{Setting: o.Setting, Was: o.Configured, Is: o.Value}, true
			}
		}
	}
	return measure.Change{}, false
}

// badSetting finds a time limit under what calls usually take, or a breaker
// that a change has made trip on a healthy dependency.
func badSetting(e *Edge, s symptom) *Fault {
	f := newFault(e.String(), e.To, e, s)
	if !s.verdict.Unhealthy() && !e.wasInTrouble(s.Counts) && !timingOut(s.Counts) {
		return nil
	}
	limit, setting := e.timeLimit()
	// A server that is given a deadline answers with an error just before it.
	cutShort := s.delayed && (timingOut(s.Counts) || !s.verdict.Slow) || s.failing && limit > 0 && s.Mean() >= 0.7*limit
	var change measure.Change
	var found bool
	switch from, to := f.Since.Add(-settingLead), f.Since.Add(settingLead); {
	case cutShort:
		// The calls that it cuts off must have taken that long before.
		if limit == 0 || e.Health.BaselineQuantile(1-s.badShare()/3) < 0.85*limit {
			return nil
		}
		change, found = findChange(e, from, to, func(name string) bool { return name == setting })
		if found && !lowered(change, limit) {
			return nil
		}
		if !found && e.tookLonger(limit) && f.Since.Sub(e.First) < settingLead {
			change, found = measure.Change{Setting: setting, Is: timecalc.FromSeconds(limit).String()}, true
		}
		f.has("too short a " + setting)
		if e.Health.Baseline.Known {
			f.Evidence = cmp.Or(describeErrors(e, s.pastOnset()), "calls time out") + "; calls " + describeUsual(&e.Health)
		}
	case e.Breaker.Open > 0 && !s.verdict.Unhealthy() && s.FailedShare() < 0.5:
		change, found = findChange(e, from, to, func(name string) bool { return strings.HasPrefix(name, "breaker.") })
		found = found && !change.Before.IsZero() && s.Tried > 0
		f.has("a breaker that trips on a healthy dependency")
	}
	if !found {
		return nil
	}
	text := change.String()
	if cutShort {
		text = strings.TrimPrefix(change.Was+" -> "+change.Is, " -> ")
	}
	if f.Instances = e.Health.Outliers(); len(f.Instances) > 0 {
		text += measure.OnSome(len(f.Instances), len(e.Live)) + " (" + list(f.Instances) + ")"
	}
	return f.bySetting(change, text, e.To)
}

// unseenTimeout is for a caller that does not export its settings. Calls that
// time out sooner than healthy ones used to end show that its time limit is too short.
func unseenTimeout(e *Edge, s symptom) *Fault {
	if e.UsesResil() || !s.verdict.Failing || !e.cutShort(s) || s.Tried < measure.EnoughCalls {
		return nil
	}
	s = s.pastOnset()
	limit, timed := e.Latest.SlotTime.Quantile(0.9).Get()
	usual := s.verdict.Usual
	tooShort := limit <= 1.15*usual.P99.Or(0) && s.Mean() <= 1.1*usual.Mean.Or(0)
	if !usual.P99.IsKnown() {
		// The counters since the start are a guide only if they hold few of the timeouts.
		ever := measure.SourceOf(e.Calls).Total()
		tooShort = ever.TimedOut < ever.Tried*s.badShare()/3 && s.verdict.BaselineQuantile(1-s.badShare()/3) >= 0.85*limit
	}
	if arrive := e.To.Server == nil || e.To.Own.After(s.from).Offered >= s.Tried/2; !timed || !tooShort || !arrive {
		return nil
	}
	f := newFault(e.String(), e.To, e, s)
	f.Kind, f.specificity, f.Abrupt, f.CutsShort = Setting, 6, false, true
	f.has("too short a timeout")
	f.Evidence = fmt.Sprintf("%s, at a mean of %s; calls %s", describeErrors(e, s), show.Seconds(s.Mean()), describeUsual(s.verdict))
	f.Action = fmt.Sprintf("Look at the timeout that %s gives these calls, and at any deadline that it passes on. They are cut off sooner than %s usually answers.", e.Caller, e.Target)
	return f
}

// timeLimit is the tightest on any instance, in seconds, with its name.
func (e *Edge) timeLimit() (seconds float64, setting string) {
	for _, in := range e.Live {
		if p := in.Policy; p != nil {
			if p.Timeout > 0 && (seconds == 0 || p.Timeout.Seconds() < seconds) {
				seconds, setting = p.Timeout.Seconds(), "timeout"
			}
			if p.Deadline > 0 && (seconds == 0 || p.Deadline.Seconds() < seconds) {
				seconds, setting = p.Deadline.Seconds(), "deadline"
			}
		}
	}
	return seconds, setting
}

// timeLimitJustRaised reports an edge whose recent timeouts may be those of a limit that it no longer has.
// Calls that hang under the new one speak for themselves.
func (e *Edge) timeLimitJustRaised() bool {
	limit, setting := e.timeLimit()
	change, found := findChange(e, e.Now.Add(-10*time.Second), e.Now, func(name string) bool { return name == setting })
	return found && !e.Health.Stalled && !change.Before.IsZero() && !lowered(change, limit) && e.Health.After(change.Before.Add(e.Now.Sub(e.StepBegan()))).TimedOut == 0
}

// tookLonger reports attempts since the start that today's limit would not have allowed.
func (e *Edge) tookLonger(limit float64) bool {
	var longer, all float64
	for _, in := range e.Live {
		h := in.Total.AttemptTime
		for i, n := range h.Buckets {
			if all += n; i > 0 && h.Bounds[i-1] > 1.1*limit+0.002 {
				longer += n
			}
		}
	}
	return longer >= max(5, 0.02*all)
}

// cutShortAbove finds a time limit further up that has been lowered, and now
// ends these calls sooner than they usually do.
func cutShortAbove(e *Edge, s symptom) *Fault {
	if !e.cutShort(s) {
		return nil
	}
	f := newFault("", e.To, e, s)
	for queue, seen := slices.Clone(e.From.In), map[*Edge]bool{e: true}; len(queue) > 0; queue = queue[1:] {
		above := queue[0]
		if seen[above] {
			continue
		}
		seen[above], queue = true, append(queue, above.From.In...)
		itsSymptom := above.symptom(s.from)
		if own := cmp.Or(badSetting(above, itsSymptom), unseenTimeout(above, itsSymptom)); own != nil {
			return own
		}
		limit, setting := above.timeLimit()
		change, found := findChange(above, f.Since.Add(-settingLead), f.Since.Add(settingLead), func(name string) bool { return name == setting })
		if found && lowered(change, limit) && limit < 2*max(above.Health.Baseline.P99, s.verdict.Baseline.P99) {
			f.Subject, f.Edge, f.Service = above.String(), above.Edge, above.Target
			f.has("too short a " + setting)
			f.Evidence = fmt.Sprintf("it is passed on, and ends the calls of %s, which %s", e.Edge, describeUsual(s.verdict))
			return f.bySetting(change, change.Was+" -> "+change.Is, e.To)
		}
	}
	return nil
}

// cutShort reports calls that run out of time although they are no slower than usual.
func (e *Edge) cutShort(s symptom) bool {
	return s.delayed && !s.verdict.Slow && (timingOut(s.Counts) || e.wasInTrouble(s.Counts)) && s.Mean() <= 1.2*s.verdict.Baseline.Mean
}

func lowered(change measure.Change, limit float64) bool {
	was, err := time.ParseDuration(change.Was)
	return err != nil || was == 0 || was.Seconds() > limit
}

// bySetting completes a fault whose cause is a change.
func (f *Fault) bySetting(change measure.Change, text string, dependency *Service) *Fault {
	f.Kind, f.specificity, f.Abrupt = Setting, 6, false
	f.CutsShort = change.Setting == "timeout" || change.Setting == "deadline"
	f.Action = fmt.Sprintf("Put %s back to %s.", change.Setting, change.Was)
	if change.Was == "" {
		f.Action = fmt.Sprintf("Raise %s over what the calls to %s usually take.", change.Setting, dependency.Name)
	}
	if dependency.Own.Worst().Slow || dependency.loweredLimit() != "" {
		f.Candidates, f.Caveat = []string{dependency.Name}, dependency.Name+" has slowed too"
		f.Action += " Then look at " + dependency.Name + "."
	}
	f.Is, f.Was = f.Is+": "+text, f.Was+": "+text
	return f
}
