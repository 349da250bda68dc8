package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
)

func checkRetries(e *edgeWatch) *sign {
	recent, along := e.retries.recent, e.path.retried
	factor := recent.factor()
	if recent.calls < enoughCalls || e.window.Retries.Plus(e.window.RetriesOverBudget).Or(0) == 0 {
		return nil
	}
	// Retries that are mild on every edge are reported where their product crosses the line.
	compounds := func(line float64) bool {
		return along > line && along/factor <= line && !slices.ContainsFunc(e.retryingAbove(), (*edgeWatch).amplifies)
	}
	const gap = 0.9
	if factor <= gap*edgeAmplification && !compounds(chainAmplification) && !compounds(gap*chainAmplification) && recent.refused == 0 {
		return nil
	}
	s := &sign{
		severity: criticalIf(along > 2*chainAmplification), covers: illKinds,
		proven:  (e.amplifies() || compounds(chainAmplification)) && !e.retries.inflated(recent) || recent.refused > 0,
		past:    e.latest.FirstAttempts.Or(0) >= thinCalls && e.latest.Retries.Plus(e.latest.RetriesOverBudget).Or(0) == 0,
		message: show.Number(factor) + " attempts per call",
		action:  fmt.Sprintf("Find why %s fails, and lower retry.attempts or retry.budget: the retries add to its load.", e.target),
	}
	if e.window.RetriesAtLeast {
		s.message = "at least " + s.message
	}
	if above := e.retryingAbove(); len(above) > 0 {
		names := []string{e.Caller, e.target}
		for _, hop := range above {
			names = slices.Insert(names, 0, hop.Caller)
		}
		s.message += fmt.Sprintf(", %s along %s", aboutTimes(along), strings.Join(names, " -> "))
		s.action = fmt.Sprintf("Retry in one layer only, the one next to %s, and find why %[1]s fails.", e.target)
	}
	if recent.refused > 0 {
		s.message += "; the retry budget has run out"
	}
	return s
}
