package measure

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
)

// Histogram holds durations in seconds. A source that exports only a count
// and a sum gives one with no buckets: it has a mean and no quantiles.
// Histograms share their slices, so nothing may change one in place.
type Histogram struct {
	Count, Sum Value
	// Bounds are the buckets' upper edges, rising; the last is +Inf.
	Bounds []float64
	// Buckets count the durations over the previous bound and up to their own.
	Buckets []float64
}

// Mean is unknown when the histogram is empty.
func (h Histogram) Mean() Value { return h.Sum.Over(h.Count) }

// Quantile interpolates within a bucket. It is unknown without buckets or
// durations. Past the last finite bound it gives that bound.
func (h Histogram) Quantile(q float64) Value {
	var total float64
	for _, n := range h.Buckets {
		total += n
	}
	rank, lower := q*total, 0.0
	for i, n := range h.Buckets {
		upper := h.Bounds[i]
		if n > 0 && rank <= n {
			if math.IsInf(upper, 1) {
				return Known(lower)
			}
			return Known(lower + (upper-lower)*rank/n)
		}
		rank, lower = rank-n, upper
	}
	return Value{}
}

// Estimate is [Histogram.Quantile] for showing. The sum limits how far into a
// wide bucket its durations can reach, as when a deadline cuts them all off at its
// lower edge. rough means that the result may still be off by a quarter or more.
func (h Histogram) Estimate(q float64) (seconds Value, rough bool) {
	var total, least, lower float64
	for i, n := range h.Buckets {
		total, least, lower = total+n, least+n*lower, h.Bounds[i]
	}
	// spare is what the durations hold beyond the lower edges of their buckets.
	spare, rank, lower := h.Sum.Or(0)-least, q*total, 0.0
	for i, n := range h.Buckets {
		upper := h.Bounds[i]
		if n > 0 && rank <= n {
			if math.IsInf(upper, 1) {
				return Known(lower), false
			}
			if spare > 0 && h.Count == Known(total) {
				upper = min(upper, lower+2*spare/n)
			}
			return Known(lower + (upper-lower)*rank/n), upper > 1.3*lower
		}
		rank, lower = rank-n, upper
	}
	return Value{}, false
}

// Plus merges two histograms. Where their buckets differ, the result has the
// bounds that they share.
func (h Histogram) Plus(g Histogram) Histogram {
	// An empty histogram without buckets must not cost the other its buckets.
	if !h.Count.IsKnown() || h.Count == Known(0) && h.Bounds == nil && g.Count.IsKnown() {
		return g
	}
	if !g.Count.IsKnown() || g.Count == Known(0) && g.Bounds == nil {
		return h
	}
	sum := Histogram{Count: h.Count.Plus(g.Count), Sum: h.Sum.Plus(g.Sum), Bounds: h.Bounds}
	if len(h.Bounds) > 1 && sameBounds(h, g) {
		sum.Buckets = slices.Clone(h.Buckets)
		for i, n := range g.Buckets {
			sum.Buckets[i] += n
		}
		return sum
	}
	sum.Bounds = slices.DeleteFunc(slices.Clone(h.Bounds), func(b float64) bool {
		_, shared := slices.BinarySearch(g.Bounds, b)
		return !shared
	})
	if len(sum.Bounds) < 2 {
		sum.Bounds = nil
		return sum
	}
	sum.Buckets = make([]float64, len(sum.Bounds))
	for _, part := range []Histogram{h, g} {
		into := 0
		for i, n := range part.Buckets {
			for sum.Bounds[into] < part.Bounds[i] {
				into++
			}
			sum.Buckets[into] += n
		}
	}
	return sum
}

func sameBounds(h, g Histogram) bool {
	return len(h.Bounds) == len(g.Bounds) && (len(h.Bounds) == 0 || &h.Bounds[0] == &g.Bounds[0] || slices.Equal(h.Bounds, g.Bounds))
}

// ShareBounds keeps one copy of the bounds, however many steps are remembered.
func (h *Histogram) ShareBounds(with Histogram) {
	if sameBounds(*h, with) {
		h.Bounds = with.Bounds
	}
}

// histogramJSON leaves out the last bound, since JSON has no infinity.
type histogramJSON struct {
	Count   Value     `json:",omitzero"`
	Sum     Value     `json:",omitzero"`
	Bounds  []float64 `json:",omitzero"`
	Buckets []float64 `json:",omitzero"`
}

// MarshalJSON implements [json.Marshaler].
func (h Histogram) MarshalJSON() ([]byte, error) {
	h.Bounds = h.Bounds[:max(len(h.Bounds)-1, 0)]
	return json.Marshal(histogramJSON(h))
}

// UnmarshalJSON implements [json.Unmarshaler].
func (h *Histogram) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, (*histogramJSON)(h)); err != nil {
		return err
	}
	if len(h.Buckets) > 0 {
		h.Bounds = append(h.Bounds, math.Inf(1))
	}
	if len(h.Bounds) != len(h.Buckets) || len(h.Bounds) > MaxBuckets || !slices.IsSorted(h.Bounds) {
		return errors.New("a histogram's bounds do not fit its buckets")
	}
	return nil
}

// Or returns the histogram, or another when it is unknown.
func (h Histogram) Or(other Histogram) Histogram {
	if h.Count.IsKnown() {
		return h
	}
	return other
}
