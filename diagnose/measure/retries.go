package measure

import (
	"math"
	"slices"

	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

const (
	// Attempts per call past which retries are an alert, on one edge and along a chain.
	EdgeAmplification, ChainAmplification = 1.5, 2
	// EnoughCalls is the fewest calls that a share is taken from.
	EnoughCalls = 20
	// retrySeconds is how far back a quiet edge looks for enough calls.
	retrySeconds = 60
	// maxRetryLag is the most seconds by which a retry is taken to follow its call.
	maxRetryLag = 10
)

// RetryCounts is the first attempts of a stretch, their retries, and those that the budget refused.
type RetryCounts struct {
	Seconds, Calls, Retries, Refused float64
}

func retryCountsOf(c *scrape.Counts) RetryCounts {
	return RetryCounts{c.Seconds, c.FirstAttempts.Or(0), c.Retries.Or(0), c.RetriesOverBudget.Or(0)}
}

// Factor is attempts per call, leaving out hedges. Too few calls give 1.
func (r RetryCounts) Factor() float64 {
	if r.Calls < EnoughCalls {
		return 1
	}
	return 1 + r.Retries/r.Calls
}

// Retries keeps the latest steps.
type Retries struct {
	steps []RetryCounts
	// Recent is as few of them as hold enough calls and enough time, which show a
	// change sooner, or the window if that has more retries.
	Recent RetryCounts
	// lag is how long after its call a retry may come, in seconds.
	lag float64
}

func (l *Retries) update(e *Calls) {
	if e.Step.Seconds > 0 {
		l.steps = append(l.steps, retryCountsOf(&e.Step))
	}
	var sum RetryCounts
	var age float64
	for i, step := range slices.Backward(l.steps) {
		if (sum.Calls < EnoughCalls || sum.Seconds < health.Patience) && sum.Seconds < retrySeconds {
			sum = RetryCounts{sum.Seconds + step.Seconds, sum.Calls + step.Calls, sum.Retries + step.Retries, sum.Refused + step.Refused}
		}
		if age += step.Seconds; age >= max(sum.Seconds, e.Window.Seconds)+maxRetryLag {
			l.steps = slices.Delete(l.steps, 0, i)
			break
		}
	}

	l.Recent = retryCountsOf(&e.Window)
	if sum.Factor() > l.Recent.Factor() {
		l.Recent = sum
	}
	l.Recent.Retries = possibleRetries(e.Live, l.Recent.Calls, l.Recent.Retries)
	l.lag = min(e.Window.SlotTime.Quantile(0.99).Or(0), maxRetryLag)
}

// Inflated reports whether traffic has just fallen, so that a stretch up to now
// holds the retries of clearly more calls than began in it.
func (l *Retries) Inflated(stretch RetryCounts) bool {
	if stretch.Retries == 0 {
		return false
	}
	var earlier, age float64
	for _, step := range slices.Backward(l.steps) {
		overlap := min(age+step.Seconds, l.lag+stretch.Seconds) - max(age, l.lag)
		earlier += step.Calls * max(0, overlap) / step.Seconds
		age += step.Seconds
	}
	return earlier > 1.1*stretch.Calls+2*math.Sqrt(stretch.Calls)
}

// possibleRetries caps a count at what the settings allow. A stretch may hold
// the retries of calls that began before it.
func possibleRetries(instances []*Instance, calls, retries float64) float64 {
	most := 0
	for _, in := range instances {
		if in.Policy == nil || in.Policy.Retry.Attempts < 2 {
			return retries
		}
		most = max(most, in.Policy.Retry.Attempts-1)
	}
	return min(retries, calls*float64(most))
}

// AmplificationAtMost reports whether the window holds the retries of calls from before it.
func (e *Calls) AmplificationAtMost() bool { return e.Retries.Inflated(retryCountsOf(&e.Window)) }

// Amplifies reports retries past [EdgeAmplification].
func (e *Calls) Amplifies() bool { return e.Retries.Recent.Factor() > EdgeAmplification }

// RetryingAbove returns the worst path to this edge, nearest hop first, as far
// up as there are retries.
func (e *Calls) RetryingAbove() []*Calls {
	var hops []*Calls
	for hop := e.Path.Above; hop != nil && hop.Path.Retried > 1.1; hop = hop.Path.Above {
		hops = append(hops, hop)
	}
	return hops
}

// AboutTimes writes an estimate: "about 2.2x", "about 27x".
func AboutTimes(factor float64) string {
	if factor >= 5 {
		return "about " + show.Number(math.Round(factor)) + "x"
	}
	return "about " + show.Number(math.Round(10*factor)/10) + "x"
}
