package measure

import (
	"cmp"
	"strings"
	"time"

	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape"
)

// injectionKept is how long after its end a fault can still be the cause of anything.
const injectionKept = 10 * time.Minute

// Injection follows the faults that an operator injects into an edge's guard.
// The zero value has seen none.
type Injection struct {
	// On counts the instances that have a fault now.
	On int
	// Fault is the worst that they have, or else the last that was seen. It is
	// zero for one that came and went between two reads.
	Fault       resil.Fault
	SecondsLeft scrape.Value
	// Since is the read before it began. It is zero if that was before the first.
	Since time.Time
	// Until is the latest time at which it may have been on.
	Until time.Time
	// Steady is the time from which calls have met only the fault that is on now, or none if none is on.
	Steady time.Time
	// Unseen is the last time that attempts had met a fault which no read showed.
	Unseen time.Time
}

// Known reports a fault that is on, or has lately been.
func (j *Injection) Known() bool { return !j.Until.IsZero() }

// Affects reports whether the calls that have just ended may have met a fault.
func (j *Injection) Affects(now time.Time) bool { return j.On > 0 || j.Known() && !now.After(j.Steady) }

// Settings writes the fault as it was set.
func (j *Injection) Settings() string { return resil.Policy{Fault: j.Fault}.String() }

// Delays reports a fault that makes calls wait, or may have.
func (j *Injection) Delays() bool { return j.Fault.Delay > 0 || j.Fault.Hang || !j.Fault.On() }

// Injected reports whether the instance has a fault on.
func (in *Instance) Injected() bool { return in.Policy != nil && in.Policy.Fault.On() }

// IsFaultSetting reports a setting that belongs to an injected fault.
func IsFaultSetting(name string) bool { return name == "fault" || strings.HasPrefix(name, "fault.") }

func (j *Injection) update(e *Calls) {
	was := *j
	var fault resil.Fault
	var endedAgo scrape.Value
	j.On, j.SecondsLeft = 0, scrape.Value{}
	for _, in := range e.Live {
		if ago, known := in.FaultEnded.Get(); known {
			endedAgo = scrape.Known(min(endedAgo.Or(ago), ago+e.Now.Sub(in.At).Seconds()))
		}
		if !in.Injected() {
			continue
		}
		j.On, fault = j.On+1, worstFault(fault, in.Policy.Fault)
		for _, o := range in.Overrides {
			if IsFaultSetting(o.Setting) {
				j.SecondsLeft = j.SecondsLeft.Max(o.SecondsLeft)
			}
		}
	}

	first, met := e.Now.Equal(e.First), e.Step.Injected.Or(0) > 0
	// The calls that a change sets free may end in the step after the one that shows it.
	afterNextStep := e.Now.Add(timecalc.FromSeconds(1.5 * max(e.Latest.Seconds, 1)))
	switch {
	case j.On > 0 && first:
		j.Fault, j.Until = fault, e.Now
	case j.On > 0 && !was.Affects(e.Now):
		j.Fault, j.Since, j.Until, j.Steady = fault, e.StepBegan(), e.Now, e.StepBegan()
	case j.On > 0:
		if j.Until = e.Now; fault != was.Fault || j.On != was.On {
			j.Fault, j.Steady = fault, afterNextStep
		}
	case was.On > 0:
		j.Until, j.Steady = e.Now, afterNextStep
	case met && !was.Affects(e.Now):
		*j = Injection{Since: e.StepBegan(), Until: e.Now, Steady: afterNextStep, Unseen: e.Now}
	case !j.Known() && endedAgo.Or(injectionKept.Seconds()) < injectionKept.Seconds():
		j.Until = SecondsBefore(e.Now, endedAgo.Or(0))
		j.Steady = j.Until.Add(afterNextStep.Sub(e.Now))
	case j.Known() && e.Now.Sub(j.Until) > injectionKept:
		*j = Injection{}
	}
}

func worstFault(a, b resil.Fault) resil.Fault {
	return resil.Fault{Delay: max(a.Delay, b.Delay), Errors: max(a.Errors, b.Errors), Hang: a.Hang || b.Hang, Member: cmp.Or(a.Member, b.Member)}
}

// InjectedBefore reports counters since the start that hold enough injected attempts to spoil a baseline.
func (e *Calls) InjectedBefore() bool {
	return e.Any(func(in *Instance) bool { return in.Total.Injected.Or(0) > 0.001*in.Total.FirstAttempts.Or(0) })
}
