package tuning

import (
	"fmt"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

const (
	// Attempts per call past which retries are an alert, on one edge and along a chain.
	edgeAmplification, chainAmplification = 1.5, 2
	// retrySeconds is how far back a quiet edge looks for enough calls.
	retrySeconds = 60
)

type retryCounts struct {
	seconds, calls, retries, refused float64
}

func retryCountsOf(c *scrape.Counts) retryCounts {
	return retryCounts{c.Seconds, c.FirstAttempts.Or(0), c.Retries.Or(0), c.RetriesOverBudget.Or(0)}
}

// factor is attempts per call, leaving out hedges. Too few calls give 1.
func (r retryCounts) factor() float64 {
	if r.calls < enoughCalls {
		return 1
	}
	return 1 + r.retries/r.calls
}

// retryLog keeps the latest steps: as few as hold enough calls and enough time.
type retryLog struct {
	steps []retryCounts
	// recent is those steps, which show a change sooner, or the window if that has more retries.
	recent retryCounts
}

func (l *retryLog) update(e *edgeWatch) {
	if e.step.Seconds > 0 {
		l.steps = append(l.steps, retryCountsOf(&e.step))
	}
	var sum retryCounts
	first := len(l.steps)
	for first > 0 && (sum.calls < enoughCalls || sum.seconds < patienceSeconds) && sum.seconds < retrySeconds {
		first--
		step := l.steps[first]
		sum = retryCounts{sum.seconds + step.seconds, sum.calls + step.calls, sum.retries + step.retries, sum.refused + step.refused}
	}
	l.steps = slices.Delete(l.steps, 0, first)

	l.recent = retryCountsOf(&e.window)
	if sum.factor() > l.recent.factor() {
		l.recent = sum
	}
	l.recent.retries = possibleRetries(e.live, l.recent.calls, l.recent.retries)
}

// possibleRetries caps a count at what the settings allow. A stretch may hold
// the retries of calls that began before it.
func possibleRetries(instances []*instanceWatch, calls, retries float64) float64 {
	most := 0
	for _, in := range instances {
		if in.Policy == nil || in.Policy.Retry.Attempts < 2 {
			return retries
		}
		most = max(most, in.Policy.Retry.Attempts-1)
	}
	return min(retries, calls*float64(most))
}

func (e *edgeWatch) amplifies() bool { return e.retries.recent.factor() > edgeAmplification }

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
		proven:  e.amplifies() || compounds(chainAmplification) || recent.refused > 0,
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

// retryingAbove returns the worst path to this edge, nearest hop first, as far
// up as there are retries.
func (e *edgeWatch) retryingAbove() []*edgeWatch {
	var hops []*edgeWatch
	for hop := e.path.above; hop != nil && hop.path.retried > 1.1; hop = hop.path.above {
		hops = append(hops, hop)
	}
	return hops
}
