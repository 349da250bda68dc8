package diagnose

import (
	"math"
	"slices"

	"github.com/resiltop/resiltop/scrape"
)

// countOver counts the durations in the buckets that lie wholly over a limit.
func countOver(h scrape.Histogram, limit float64) float64 {
	var n float64
	for i := len(h.Buckets) - 1; i > 0 && h.Bounds[i-1] >= limit; i-- {
		n += h.Buckets[i]
	}
	return n
}

// bucketAround returns the edges of the bucket that holds a duration.
func bucketAround(h scrape.Histogram, seconds float64) (lower, upper float64) {
	upper = math.Inf(1)
	i, _ := slices.BinarySearch(h.Bounds, seconds)
	if i > 0 {
		lower = h.Bounds[i-1]
	}
	if i < len(h.Bounds) {
		upper = h.Bounds[i]
	}
	return lower, upper
}

// lastBound is the longest duration that the buckets can tell from a longer one.
func lastBound(h scrape.Histogram) float64 {
	if len(h.Bounds) < 2 {
		return math.Inf(1)
	}
	return h.Bounds[len(h.Bounds)-2]
}
