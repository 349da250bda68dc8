package resil

import (
	"math"
	"slices"
	"time"
)

// fineBounds bucket bounds, five to a doubling, reach from 1 ms to 65 s. They
// are less than 15% apart, which is then the most that a percentile is off.
const fineBounds = 81

var bucketBounds = func() (bounds [fineBounds]time.Duration) {
	for i := range bounds {
		micros := math.Round(1000 * math.Exp2(float64(i)/5))
		bounds[i] = time.Duration(micros) * time.Microsecond
	}
	return bounds
}()

func bucketOf(d time.Duration) int {
	if d <= bucketBounds[0] {
		return 0
	}
	i, _ := slices.BinarySearch(bucketBounds[:], d)
	return i
}

// histogram counts durations. The guard's lock protects it.
type histogram struct {
	sum     float64 // nanoseconds; a time.Duration would overflow on a busy guard
	buckets [fineBounds + 1]uint64
}

func (h *histogram) observe(d time.Duration) {
	h.buckets[bucketOf(d)]++
	h.sum += float64(d)
}

// cumulative gives the count, and the counts up to every step-th bound.
func (h *histogram) cumulative(step int) (count uint64, upTo map[float64]uint64) {
	upTo = make(map[float64]uint64, fineBounds/step+1)
	for i, bound := range bucketBounds {
		count += h.buckets[i]
		if i%step == 0 {
			upTo[float64(bound)/1e9] = count
		}
	}
	return count + h.buckets[fineBounds], upTo
}

// medianUnder leaves out the durations from limit up. It is 0 if too few are left to tell.
func (h *histogram) medianUnder(limit time.Duration) time.Duration {
	const enough = 20
	var count, below uint64
	for _, n := range h.buckets[:bucketOf(limit)] {
		count += n
	}
	for i, bound := range bucketBounds {
		if below += h.buckets[i]; count >= enough && 2*below >= count {
			return bound
		}
	}
	return 0
}
