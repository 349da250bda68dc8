package alert

import (
	"fmt"
	"slices"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/scrape"
)

func checkDegraded(e *cause.Edge) *condition {
	return switchCondition(e, "degrade", (*measure.Instance).Degraded, "the degrade switch is on", "every call goes to its fallback")
}

func checkForced(e *cause.Edge) *condition {
	if s := switchCondition(e, "breaker.force", (*measure.Instance).ForcedOpen, "the breaker is forced open", "every call is refused"); s != nil {
		// The breaker may have been open of its own accord before.
		forced := e.Live[slices.IndexFunc(e.Live, (*measure.Instance).ForcedOpen)]
		s.since = measure.SecondsBefore(e.Now, forced.Breaker.StateSeconds.Or(e.Latest.Seconds))
		return s
	}
	// In other systems, a breaker that only counts is an ordinary way to run.
	disabled := func(in *measure.Instance) bool {
		return in.Policy != nil && in.Breaker != nil && in.Breaker.State == scrape.Disabled
	}
	return switchCondition(e, "breaker.force", disabled, "the breaker is disabled", "it cannot trip")
}

// switchCondition reports a manual switch. One that will turn itself off cannot be
// forgotten, so it is only a note.
func switchCondition(e *cause.Edge, setting string, on func(*measure.Instance) bool, state, effect string) *condition {
	n, expiring, longest := 0, 0, 0.0
	for _, in := range e.Live {
		if !on(in) {
			continue
		}
		n++
		if o := in.Override(setting); o != nil && o.SecondsLeft.IsKnown() {
			expiring, longest = expiring+1, max(longest, o.SecondsLeft.Or(0))
		}
	}
	if n == 0 {
		return nil
	}
	s := &condition{
		severity: Warning, raises: true, implies: []string{OnFallback},
		message: fmt.Sprintf("%s%s, with no end set: %s", state, measure.OnSome(n, len(e.Live)), effect),
		action:  fmt.Sprintf("Reset %s when it is no longer needed.", setting),
	}
	if expiring == n {
		s.severity = Info
		s.message = fmt.Sprintf("%s%s for another %s: %s", state, measure.OnSome(n, len(e.Live)), show.Age(timecalc.FromSeconds(longest)), effect)
	}
	return s
}
