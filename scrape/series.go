package scrape

import (
	"math"
	"slices"
)

// series are the samples of one metric.
type series []sample

// sum is unknown without samples. NaN, which exporters use for "unset", is left out.
func (all series) sum() Value {
	var sum Value
	for _, s := range all {
		sum = sum.Plus(Known(s.value))
	}
	return sum
}

// sumOf adds up the samples whose label has one of the values.
func (all series) sumOf(label string, values ...string) Value {
	var sum Value
	for _, s := range all {
		if slices.Contains(values, s.label(label)) {
			sum = sum.Plus(Known(s.value))
		}
	}
	return sum
}

func (all series) highest() Value {
	var highest Value
	for _, s := range all {
		if s.value > highest.Or(math.Inf(-1)) {
			highest = Known(s.value)
		}
	}
	return highest
}

// p99 is the worst that a summary quotes.
func (all series) p99(unit float64) Value {
	return all.where(func(s sample) bool { return s.label("quantile") == "0.99" && s.value >= 0 }).highest().times(unit)
}

func (all series) where(keep func(sample) bool) series {
	var kept series
	for _, s := range all {
		if keep(s) {
			kept = append(kept, s)
		}
	}
	return kept
}

// The units of exported durations, in seconds.
const (
	seconds      = 1
	milliseconds = 0.001
)

// newHistogram adds up the series of a histogram or a summary.
func newHistogram(count, sum, buckets series, unit float64) Histogram {
	h := Histogram{Count: count.sum(), Sum: sum.sum().times(unit)}
	if !h.Count.IsKnown() {
		return Histogram{}
	}
	bounds, below := make([]float64, 0, len(buckets)), make([]float64, 0, len(buckets))
	for _, s := range buckets {
		// Past 2^53 a count is not one, and sums of such could overflow.
		if math.IsNaN(s.bound) || !(s.value < 1<<53) {
			return h
		}
		bound := s.bound * unit
		if n := len(bounds); n == 0 || bound > bounds[n-1] {
			bounds, below = append(bounds, bound), append(below, s.value)
		} else if i, found := slices.BinarySearch(bounds, bound); found {
			below[i] += s.value
		} else {
			bounds, below = slices.Insert(bounds, i, bound), slices.Insert(below, i, s.value)
		}
		if len(bounds) > maxBuckets {
			return h
		}
	}
	if len(bounds) < 2 || bounds[0] < 0 || !math.IsInf(bounds[len(bounds)-1], 1) {
		return h
	}
	// Some exporters read their buckets one by one while calls go on, so a
	// bucket can be a little behind the one below it.
	var counted float64
	for i, n := range below {
		below[i] = max(n-counted, 0)
		counted += below[i]
	}
	h.Bounds, h.Buckets = bounds, below
	return h
}
