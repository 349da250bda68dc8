package diagnose

import (
	"fmt"
	"slices"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

func checkDegraded(e *edgeWatch) *sign {
	return e.switchSign("degrade", (*instanceWatch).degraded, "the degrade switch is on", "every call goes to its fallback")
}

func checkForced(e *edgeWatch) *sign {
	if s := e.switchSign("breaker.force", (*instanceWatch).forcedOpen, "the breaker is forced open", "every call is refused"); s != nil {
		// The breaker may have been open of its own accord before.
		forced := e.live[slices.IndexFunc(e.live, (*instanceWatch).forcedOpen)]
		s.since = secondsBefore(e.now, forced.Breaker.StateSeconds.Or(e.latest.Seconds))
		return s
	}
	// In other systems, a breaker that only counts is an ordinary way to run.
	disabled := func(in *instanceWatch) bool { return in.Policy != nil && stateOf(in.Instance) == scrape.Disabled }
	return e.switchSign("breaker.force", disabled, "the breaker is disabled", "it cannot trip")
}

// switchSign reports a manual switch. One that will turn itself off cannot be
// forgotten, so it is only a note.
func (e *edgeWatch) switchSign(setting string, on func(*instanceWatch) bool, state, effect string) *sign {
	n, expiring, longest := 0, 0, 0.0
	for _, in := range e.live {
		if !on(in) {
			continue
		}
		n++
		if o := overrideOf(in.Instance, setting); o != nil && o.SecondsLeft.IsKnown() {
			expiring, longest = expiring+1, max(longest, o.SecondsLeft.Or(0))
		}
	}
	if n == 0 {
		return nil
	}
	s := &sign{
		severity: Warning, proven: true,
		message: fmt.Sprintf("%s%s, with no end set: %s", state, onSome(n, len(e.live)), effect),
		action:  fmt.Sprintf("Reset %s when it is no longer needed.", setting),
	}
	if expiring == n {
		s.severity = Info
		s.message = fmt.Sprintf("%s%s for another %s: %s", state, onSome(n, len(e.live)), show.Age(duration(longest)), effect)
	}
	return s
}
