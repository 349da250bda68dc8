// Package demand measures the pool that a stream of calls needs. It has no
// clock and no lock: times are offsets from any fixed moment.
package demand

import (
	"cmp"
	"math/bits"
	"slices"
	"time"
)

// maxSlots bounds the memory of a Model. Calls past it hold no virtual
// slot, and count as needing one more than this.
const maxSlots = 1 << 14

const (
	// peakMemory is the time after which a new period of the peak begins.
	peakMemory = time.Minute
	// peakLeavesOut is the share of calls that may lie above the peak.
	peakLeavesOut = 0.001
)

// bounds are the pool sizes for which rejections are exported.
var bounds = [...]float64{2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096, 8192}

// Model measures the pool that the traffic needs, whatever pool it has. Every
// call takes the lowest free slot of an unlimited virtual pool. Slots 1 to n
// then fill just as a real pool of n would, so the calls that took a slot past
// n are those that such a pool would have rejected, for every n at once.
//
// The zero value works.
type Model struct {
	held      []uint64 // one bit a slot
	firstFree int      // no word of held before this one has a free slot
	taken     []uint64 // how often each slot was taken
	overflow  uint64

	// The peak covers two periods. These copy taken as each began.
	takenBefore, takenLately []uint64
	periodStart              time.Duration

	// absent and times are empty until a call is turned away, so that a pool
	// with room does not pay for them.
	absent absentCalls
	times  *slotTimes
	// latest is the slot time to go by until times has some.
	latest time.Duration
}

// Slot numbers the virtual slots from 1. The zero value is no slot.
type Slot int32

// Admit records a call or hedge that got a real slot at once, or needs none.
func (d *Model) Admit(now time.Duration) Slot {
	for len(d.absent) > 0 && d.absent[0].until <= now {
		d.Free(d.absent.pop())
	}
	for d.firstFree < len(d.held) && d.held[d.firstFree] == ^uint64(0) {
		d.firstFree++
	}
	if d.firstFree == len(d.held) && !d.grow() {
		d.overflow++
		return 0
	}
	bit := bits.TrailingZeros64(^d.held[d.firstFree])
	d.held[d.firstFree] |= 1 << bit
	index := d.firstFree*64 + bit
	d.taken[index]++
	return Slot(index + 1)
}

// TurnAway records a call or hedge that found no real slot, whether it is
// then rejected or queued. It holds a virtual slot for as long as a recent
// call held a real one.
func (d *Model) TurnAway(now time.Duration) {
	if d.times == nil {
		d.times = &slotTimes{halvedAt: now}
	}
	if slot := d.Admit(now); slot != 0 {
		d.absent.push(absentCall{until: now + cmp.Or(d.times.draw(), d.latest), slot: slot})
	}
}

// Release records the end of a call that held a real slot for slotTime. A call
// that queued has no virtual slot of its own, and passes 0.
func (d *Model) Release(slot Slot, now, slotTime time.Duration) {
	d.Free(slot)
	d.latest = slotTime
	if d.times == nil {
		return
	}
	if faster := d.times.add(now, slotTime); faster {
		// Their times were drawn while the dependency was slow.
		for len(d.absent) > 0 {
			d.Free(d.absent.pop())
		}
	}
}

// Free gives a virtual slot back. A hedge ends this way, as its time is not
// that of a call.
func (d *Model) Free(slot Slot) {
	if slot == 0 {
		return
	}
	index := uint(slot - 1)
	d.held[index/64] &^= 1 << (index % 64)
	d.firstFree = min(d.firstFree, int(index/64))
}

func (d *Model) grow() bool {
	if len(d.taken) == maxSlots {
		return false
	}
	d.held = append(d.held, 0)
	d.taken = append(d.taken, make([]uint64, 64)...)
	return true
}

// Reading is a histogram of the virtual slots taken.
type Reading struct {
	Count uint64
	Sum   float64
	// upTo counts the calls that took a slot up to each of bounds.
	upTo [len(bounds)]uint64
	// Peak places the top of the histogram more exactly than its buckets can.
	Peak float64
}

// Read returns the histogram up to now.
func (d *Model) Read(now time.Duration) Reading {
	r := Reading{Count: d.overflow, Sum: float64(d.overflow) * (maxSlots + 1), Peak: d.peak()}
	for i, n := range d.taken {
		r.Count += n
		r.Sum += float64(i+1) * float64(n)
	}
	var calls uint64
	slots := 0
	for i, bound := range bounds {
		for ; slots < min(int(bound), len(d.taken)); slots++ {
			calls += d.taken[slots]
		}
		r.upTo[i] = calls
	}
	d.turnPeriod(now)
	return r
}

// peak is the smallest pool that would have rejected at most peakLeavesOut of
// the calls of the last two periods.
func (d *Model) peak() float64 {
	recent := func(i int) uint64 {
		if i < len(d.takenBefore) {
			return d.taken[i] - d.takenBefore[i]
		}
		return d.taken[i]
	}
	var calls, above uint64
	for i := range d.taken {
		calls += recent(i)
	}
	for i := range slices.Backward(d.taken) {
		if above += recent(i); float64(above) > peakLeavesOut*float64(calls) {
			return float64(i + 1)
		}
	}
	return 0
}

func (d *Model) turnPeriod(now time.Duration) {
	age := now - d.periodStart
	if age < peakMemory {
		return
	}
	d.takenBefore, d.takenLately, d.periodStart = d.takenLately, slices.Clone(d.taken), now
	// After a long time unread, the old calls would drown the new ones.
	if age > 2*peakMemory {
		d.takenBefore = d.takenLately
	}
}

// Buckets gives the histogram in the form that the Prometheus client takes.
func (r *Reading) Buckets() map[float64]uint64 {
	buckets := make(map[float64]uint64, len(bounds))
	for i, bound := range bounds {
		buckets[bound] = r.upTo[i]
	}
	return buckets
}
