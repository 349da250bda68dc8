package tuning

import (
	"slices"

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

// retryingAbove returns the worst path to this edge, nearest hop first, as far
// up as there are retries.
func (e *edgeWatch) retryingAbove() []*edgeWatch {
	var hops []*edgeWatch
	for hop := e.path.above; hop != nil && hop.path.retried > 1.1; hop = hop.path.above {
		hops = append(hops, hop)
	}
	return hops
}
