package alert

import (
	"fmt"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/internal/show"
)

func checkRetries(e *cause.Edge) *condition {
	recent, along := e.Retries.Recent, e.Path.Retried
	factor := recent.Factor()
	if recent.Calls < measure.EnoughCalls || e.Window.Retries.Plus(e.Window.RetriesOverBudget).Or(0) == 0 {
		return nil
	}
	// Retries that are mild on every edge are reported where their product crosses the line.
	compounds := func(line float64) bool {
		return along > line && along/factor <= line && !slices.ContainsFunc(e.RetryingAbove(), (*measure.Calls).Amplifies)
	}
	const gap = 0.9
	if factor <= gap*measure.EdgeAmplification && !compounds(measure.ChainAmplification) && !compounds(gap*measure.ChainAmplification) && recent.Refused == 0 {
		return nil
	}
	s := &condition{
		severity: criticalIf(along > 2*measure.ChainAmplification), implies: healthKinds,
		raises:  (e.Amplifies() || compounds(measure.ChainAmplification)) && !e.Retries.Inflated(recent) || recent.Refused > 0,
		ended:   e.Latest.FirstAttempts.Or(0) >= measure.EnoughCalls/2 && e.Latest.Retries.Plus(e.Latest.RetriesOverBudget).Or(0) == 0,
		message: show.Number(factor) + " attempts per call",
		action:  fmt.Sprintf("Find why %s fails, and lower retry.attempts or retry.budget: the retries add to its load.", e.Target),
	}
	if e.Window.RetriesAtLeast {
		s.message = "at least " + s.message
	}
	if above := e.RetryingAbove(); len(above) > 0 {
		names := []string{e.Caller, e.Target}
		for _, hop := range above {
			names = slices.Insert(names, 0, hop.Caller)
		}
		s.message += fmt.Sprintf(", %s along %s", measure.AboutTimes(along), strings.Join(names, " -> "))
		s.action = fmt.Sprintf("Retry in one layer only, the one next to %s, and find why %[1]s fails.", e.Target)
	}
	if recent.Refused > 0 {
		s.message += "; the retry budget has run out"
	}
	return s
}
