package diagnose

import (
	"math"

	"github.com/resiltop/resiltop/scrape"
)

const (
	// enoughCalls is the fewest calls that a share or a baseline is taken from.
	enoughCalls = 20
	// A baseline is two generations, each of at least this long and this many calls.
	generationSeconds = 150
	generationCalls   = 200
)

// baseline is how an edge usually behaves. It starts from the counters since
// the services started, so there is one even when the first snapshot falls in
// an incident, and then follows the calm stretches.
type baseline struct {
	older, newer usualCounts
	usualCounts  // the two together
	// marks holds the P99, P90 and P50 of slot time; none without buckets.
	marks []mark
	// fastest is the P5, failures included.
	fastest float64
	// shortcuts means that its quick calls may have been fallbacks further down.
	shortcuts bool
}

type mark struct{ quantile, seconds float64 }

type usualCounts struct {
	seconds, attempts, failed float64
	// These calls tend to be quick: those that failed, but not for lack of time,
	// and those that were refused or given up.
	failedCalls, unfinishedCalls float64
	slotTime                     scrape.Histogram
}

func usualCountsOf(c *scrape.Counts) usualCounts {
	failed, attempts := failedAttempts(c)
	return usualCounts{
		c.Seconds, attempts, failed,
		min(failed, c.Calls[scrape.Failure].Or(0)), c.Ended(scrape.Ignored, scrape.Canceled).Or(0), c.SlotTime,
	}
}

func (u usualCounts) plus(v usualCounts) usualCounts {
	return usualCounts{
		u.seconds + v.seconds, u.attempts + v.attempts, u.failed + v.failed,
		u.failedCalls + v.failedCalls, u.unfinishedCalls + v.unfinishedCalls, u.slotTime.Plus(v.slotTime),
	}
}

func (u usualCounts) calls() float64 { return u.slotTime.Count.Or(0) }
func (u usualCounts) mean() float64  { return u.slotTime.Mean().Or(0) }

func (b *baseline) known() bool      { return b.calls()-b.failedCalls >= enoughCalls }
func (b *baseline) hasBuckets() bool { return len(b.marks) > 0 }

// seed takes the history of new instances, until there is a baseline of our own.
func (b *baseline) seed(instances []*instanceWatch) {
	if b.known() {
		return
	}
	for _, in := range instances {
		if in.before == nil && !in.saved {
			b.older = b.older.plus(usualCountsOf(&in.Total))
		}
	}
	b.refresh()
}

func (b *baseline) learn(step *scrape.Counts) {
	if step.Seconds == 0 {
		return
	}
	b.newer = b.newer.plus(usualCountsOf(step))
	if b.newer.seconds >= generationSeconds && max(b.newer.calls(), b.newer.attempts) >= generationCalls {
		b.older, b.newer = b.newer, usualCounts{}
	}
	b.refresh()
}

func (b *baseline) restartFrom(c *scrape.Counts) {
	b.older, b.newer = usualCountsOf(c), usualCounts{}
	b.refresh()
}

func (b *baseline) refresh() {
	b.usualCounts = b.older.plus(b.newer)
	b.marks = b.marks[:0]
	if !b.known() || len(b.slotTime.Buckets) == 0 {
		return
	}
	for _, q := range []float64{0.99, 0.9, 0.5} {
		b.marks = append(b.marks, mark{q, b.quantile(q)})
	}
	b.fastest = b.slotTime.Quantile(0.05).Or(0)
}

// quantile leaves out the failures. Counted in, an old outage would make health look slow.
func (b *baseline) quantile(q float64) float64 {
	skipped := b.failedCalls / b.calls()
	return b.slotTime.Quantile(skipped + (1-skipped)*q).Or(0)
}

// countLong counts the durations that are long by any measure of the edge.
func (b *baseline) countLong(h scrape.Histogram) float64 {
	return countOver(h, max(longSeconds, 10*b.fastest))
}

// oftenHolds reports whether it is ordinary to find that many slots all taken
// by calls of that length, as in a tiny pool with a heavy tail.
func (b *baseline) oftenHolds(slots, seconds float64) bool {
	var long, all float64
	for i, n := range b.slotTime.Buckets {
		bound := min(b.slotTime.Bounds[i], lastBound(b.slotTime))
		if all += n * bound; b.slotTime.Bounds[i] >= seconds {
			long += n * bound
		}
	}
	return math.Pow(long/all, slots) > 1e-4
}

// failureShare is capped, so that an old outage does not hide a new one.
func (b *baseline) failureShare() float64 {
	const least = 0.01
	return min(max((b.failed+1)/(b.attempts+enoughCalls), least), failingShare)
}
