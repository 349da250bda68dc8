package demand

import (
	"math"
	"math/rand/v2"
	"time"
)

// absentCall was turned away, and holds a virtual slot as if it had run.
type absentCall struct {
	until time.Duration
	slot  Slot
}

// absentCalls is a heap with the first to end on top. container/heap would
// allocate for every rejected call.
type absentCalls []absentCall

func (h *absentCalls) push(call absentCall) {
	calls := append(*h, call)
	for i := len(calls) - 1; i > 0; {
		parent := (i - 1) / 2
		if calls[parent].until <= calls[i].until {
			break
		}
		calls[parent], calls[i] = calls[i], calls[parent]
		i = parent
	}
	*h = calls
}

func (h *absentCalls) pop() Slot {
	calls := *h
	slot, last := calls[0].slot, len(calls)-1
	calls[0], calls = calls[last], calls[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && calls[child+1].until < calls[child].until {
			child++
		}
		if calls[i].until <= calls[child].until {
			break
		}
		calls[i], calls[child] = calls[child], calls[i]
	}
	*h = calls
	return slot
}

const (
	// slotTimeMemory is how many calls it takes to know a rare slow tail. With
	// a short memory the tail would come and go, and look like bursts.
	slotTimeMemory = 1 << 15
	// slotTimeHalfLife lets a few calls from an incident fade at any rate of calls.
	slotTimeHalfLife = time.Minute
	// slotTimeBatch is how many calls are compared with the earlier ones at a time.
	slotTimeBatch = 256
)

// slotTimes remembers the slot times since the dependency last changed speed.
type slotTimes struct {
	// classes are half an octave wide, from a microsecond up.
	classes         [64]struct{ calls, nanos float64 }
	calls           float64
	since, halvedAt time.Duration

	batch, earlier logMoments
	random         rand.PCG
}

// logMoments sums the base-2 logarithms of slot times, which a few very slow
// calls hardly move.
type logMoments struct{ n, sum, squares float64 }

func (m logMoments) mean() float64 { return m.sum / m.n }

func (m logMoments) deviation() float64 { return math.Sqrt(max(0, m.squares/m.n-m.mean()*m.mean())) }

// add records a slot time, and reports whether the dependency has just been
// found to be faster than it was.
func (t *slotTimes) add(now, slotTime time.Duration) (faster bool) {
	if now-slotTime < t.since {
		return false
	}
	// A float's bits are its logarithm, to within a tenth of an octave.
	octaves := float64(math.Float32bits(float32(max(slotTime, 1024))))/(1<<23) - (127 + 10)
	class := &t.classes[min(int(2*octaves), len(t.classes)-1)]
	class.calls++
	class.nanos += float64(slotTime)
	t.calls++
	t.batch = logMoments{t.batch.n + 1, t.batch.sum + octaves, t.batch.squares + octaves*octaves}
	if t.batch.n < slotTimeBatch {
		return false
	}
	if shift := t.shift(); shift != 0 {
		*t = slotTimes{since: now, halvedAt: now, random: t.random}
		return shift < 0
	}
	t.earlier = logMoments{t.earlier.n + t.batch.n, t.earlier.sum + t.batch.sum, t.earlier.squares + t.batch.squares}
	t.batch = logMoments{}
	if t.calls >= slotTimeMemory || now-t.halvedAt >= slotTimeHalfLife {
		t.halve()
		t.halvedAt = now
	}
	return false
}

// shift is how far the batch lies from the earlier calls, or 0 if chance
// explains it.
func (t *slotTimes) shift() float64 {
	if t.earlier.n == 0 {
		return 0
	}
	shift := t.batch.mean() - t.earlier.mean()
	// Whichever straddles a change has a wide spread, which would hide it.
	deviation := min(t.batch.deviation(), t.earlier.deviation())
	// The calls of a burst end fastest first, so a batch is no fair sample:
	// hence a wide margin.
	if math.Abs(shift) < 0.5*deviation+0.15 {
		return 0
	}
	return shift
}

func (t *slotTimes) halve() {
	for i := range t.classes {
		t.classes[i].calls /= 2
		t.classes[i].nanos /= 2
	}
	t.calls /= 2
	t.earlier = logMoments{t.earlier.n / 2, t.earlier.sum / 2, t.earlier.squares / 2}
}

// draw picks a slot time at random, as the mean of its class. It gives 0 if
// there is none yet.
func (t *slotTimes) draw() time.Duration {
	rank := t.calls * float64(t.random.Uint64()>>11) / (1 << 53)
	for i := range t.classes {
		class := &t.classes[i]
		if rank < class.calls {
			return time.Duration(class.nanos / class.calls)
		}
		rank -= class.calls
	}
	return 0
}
