package health

import (
	"math"
	"slices"

	"github.com/resiltop/resiltop/scrape"
)

// times is a histogram that is read on a log scale, as slowdowns multiply.
// Unlike a [scrape.Histogram], it is added to in place.
type times struct {
	bounds, counts []float64
}

// meanBounds are 20% apart, from 0.1 ms to two minutes.
var meanBounds = func() (bounds []float64) {
	for b := 1e-4; b < 120; b *= 1.2 {
		bounds = append(bounds, b)
	}
	return append(bounds, math.Inf(1))
}()

// timesOf uses the histogram's buckets without copying them. Without buckets, the calls are put at their
// mean. They then count as only the square root of their number, since one straggler may have made that
// mean.
func timesOf(h scrape.Histogram) times {
	if len(h.Buckets) > 1 && h.Bounds[0] > 0 {
		return times{h.Bounds, h.Buckets}
	}
	if len(h.Buckets) > 2 && h.Bounds[1] > 0 { // A log scale has no room for a bound of 0.
		counts := slices.Clone(h.Buckets[1:])
		counts[0] += h.Buckets[0]
		return times{h.Bounds[1:], counts}
	}
	mean, ok := h.Mean().Get()
	if !ok {
		return times{}
	}
	t := times{meanBounds, make([]float64, len(meanBounds))}
	t.counts[t.bucketOf(mean)] = math.Sqrt(h.Count.Or(0))
	return t
}

// ofMeans reports a histogram of the steps' means, from a source without buckets.
func (t times) ofMeans() bool { return len(t.bounds) > 0 && &t.bounds[0] == &meanBounds[0] }

func (t times) bucketOf(seconds float64) int {
	i, _ := slices.BinarySearch(t.bounds, seconds)
	return min(i, len(t.bounds)-1)
}

// span gives the first and the last bucket a finite width.
func (t times) span(i int) (lower, upper float64) {
	switch i {
	case 0:
		return t.bounds[0] / 3, t.bounds[0]
	case len(t.bounds) - 1:
		return t.bounds[i-1], 3 * t.bounds[i-1]
	}
	return t.bounds[i-1], t.bounds[i]
}

// in returns the same calls in other buckets, for a source that has changed its own.
func (t times) in(bounds []float64) times {
	if len(t.counts) == 0 || len(bounds) == 0 || len(bounds) == len(t.bounds) && (&bounds[0] == &t.bounds[0] || slices.Equal(bounds, t.bounds)) {
		return t
	}
	moved := times{bounds, make([]float64, len(bounds))}
	for i, n := range t.counts {
		lower, upper := t.span(i)
		moved.counts[moved.bucketOf(math.Sqrt(lower*upper))] += n
	}
	return moved
}

func (t *times) add(more times) {
	if len(t.counts) == 0 {
		t.bounds, t.counts = more.bounds, make([]float64, len(more.counts))
	}
	for i, n := range more.in(t.bounds).counts {
		t.counts[i] += n
	}
}

func (t *times) scale(factor float64) {
	for i := range t.counts {
		t.counts[i] *= factor
	}
}

// from counts the calls in that bucket and those above.
func (t times) from(bucket int) (calls float64) {
	for _, n := range t.counts[min(bucket, len(t.counts)):] {
		calls += n
	}
	return calls
}

func (t times) total() float64 { return t.from(0) }

// quantile is 0 when there are no calls.
func (t times) quantile(q float64) float64 {
	rank := q * t.total() * (1 - 1e-9)
	for i, n := range t.counts {
		if n > 0 && rank <= n {
			lower, upper := t.span(i)
			return lower * math.Pow(upper/lower, rank/n)
		}
		rank -= n
	}
	return 0
}

// shares returns a function that gives the share of calls within some seconds.
func (t times) shares() func(seconds float64) float64 {
	before := make([]float64, len(t.counts)+1)
	for i, n := range t.counts {
		before[i+1] = before[i] + n
	}
	return func(seconds float64) float64 {
		if len(t.counts) == 0 {
			return 0
		}
		i := t.bucketOf(seconds)
		within := before[i]
		if t.counts[i] > 0 {
			lower, upper := t.span(i)
			within += t.counts[i] * min(max(ratio(math.Log(seconds/lower), math.Log(upper/lower)), 0), 1)
		}
		return ratio(within, before[len(t.counts)])
	}
}
