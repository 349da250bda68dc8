package diagnose

import (
	"math"
	"slices"

	"github.com/resiltop/resiltop/scrape"
)

const (
	// Attempts per call past which retries are an alert, on one edge and along a chain.
	edgeAmplification, chainAmplification = 1.5, 2
	// retrySeconds is how far back a quiet edge looks for enough calls.
	retrySeconds = 60
	// maxRetryLag is the most seconds by which a retry is taken to follow its call.
	maxRetryLag = 10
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

// retryLog keeps the latest steps.
type retryLog struct {
	steps []retryCounts
	// recent is as few of them as hold enough calls and enough time, which show a
	// change sooner, or the window if that has more retries.
	recent retryCounts
	// lag is how long after its call a retry may come, in seconds.
	lag float64
}

func (l *retryLog) update(e *edgeWatch) {
	if e.step.Seconds > 0 {
		l.steps = append(l.steps, retryCountsOf(&e.step))
	}
	var sum retryCounts
	var age float64
	for i, step := range slices.Backward(l.steps) {
		if (sum.calls < enoughCalls || sum.seconds < patienceSeconds) && sum.seconds < retrySeconds {
			sum = retryCounts{sum.seconds + step.seconds, sum.calls + step.calls, sum.retries + step.retries, sum.refused + step.refused}
		}
		if age += step.seconds; age >= max(sum.seconds, e.window.Seconds)+maxRetryLag {
			l.steps = slices.Delete(l.steps, 0, i)
			break
		}
	}

	l.recent = retryCountsOf(&e.window)
	if sum.factor() > l.recent.factor() {
		l.recent = sum
	}
	l.recent.retries = possibleRetries(e.live, l.recent.calls, l.recent.retries)
	l.lag = min(e.window.SlotTime.Quantile(0.99).Or(0), maxRetryLag)
}

// inflated reports whether traffic has just fallen, so that a stretch up to now
// holds the retries of clearly more calls than began in it.
func (l *retryLog) inflated(stretch retryCounts) bool {
	if stretch.retries == 0 {
		return false
	}
	var earlier, age float64
	for _, step := range slices.Backward(l.steps) {
		overlap := min(age+step.seconds, l.lag+stretch.seconds) - max(age, l.lag)
		earlier += step.calls * max(0, overlap) / step.seconds
		age += step.seconds
	}
	return earlier > 1.1*stretch.calls+2*math.Sqrt(stretch.calls)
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
