package resil

import (
	"container/list"
	"time"

	"github.com/resiltop/resiltop/resil/internal/demand"
)

// priorityMemory is how long slots are kept back for a priority after its last call.
const priorityMemory = 10 * time.Second

// slot is a place among the calls in flight. Calls take one without a bulkhead
// too, so that one can be turned on at any moment.
type slot struct {
	older, newer *slot
	start        time.Duration
	partition    *partition // nil if the call names none
	virtual      demand.Slot
	holds        int32 // the call, and each attempt in it
	priority     Priority
	running      bool // an attempt runs in it on a goroutine of its own
	lent         bool // to an exclusive call
	extra        bool // its time is not that of a call
}

// bulkhead counts the slots in use, and queues calls for them. The guard's
// lock protects it.
type bulkhead struct {
	inUse          int
	oldest, newest *slot
	// wantedUntil is, for normal and high priority, when its reserve lapses.
	wantedUntil [PriorityHigh + 1]time.Duration

	policy     Bulkhead  // with defaults; zero when there is no limit
	queue      list.List // of *waiter, by priority and then by arrival
	partitions partitions
}

func (b *bulkhead) configure(p Bulkhead, now time.Duration) {
	b.policy = p
	b.dispatch(now)
}

// fits reports whether the slot can be taken now.
func (b *bulkhead) fits(s *slot, now time.Duration) bool {
	if b.policy.Size == 0 {
		return true
	}
	return b.inUse < b.sizeFor(s.priority, now) && b.partitionFits(s)
}

func (b *bulkhead) partitionFits(s *slot) bool {
	return s.partition == nil || s.partition.inUse < b.partitionLimit(b.policy.Size)
}

func (b *bulkhead) partitionLimit(whole int) int {
	const slack = 1e-9 // 0.29 x 100 is just under 29
	return max(int(b.policy.PartitionShare*float64(whole)+slack), 1)
}

// sizeFor keeps back a tenth of the slots, rounded down, for each higher priority
// that has been calling. Traffic of a single priority gets the whole pool.
func (b *bulkhead) sizeFor(p Priority, now time.Duration) int {
	size := b.policy.Size
	for higher := p + 1; higher <= PriorityHigh; higher++ {
		if now < b.wantedUntil[higher] {
			size -= b.policy.Size / 10
		}
	}
	return size
}

func (b *bulkhead) take(s *slot, now time.Duration) {
	s.start, s.older = now, b.newest
	if b.newest == nil {
		b.oldest = s
	} else {
		b.newest.newer = s
	}
	b.newest = s
	b.inUse++
	if s.partition != nil {
		s.partition.addInUse(1)
	}
}

func (b *bulkhead) free(s *slot, now time.Duration) {
	if s.older == nil {
		b.oldest = s.newer
	} else {
		s.older.newer = s.newer
	}
	if s.newer == nil {
		b.newest = s.older
	} else {
		s.newer.older = s.older
	}
	s.older, s.newer = nil, nil
	b.inUse--
	if s.partition != nil {
		s.partition.addInUse(-1)
		b.partitions.leave(s.partition)
	}
	b.dispatch(now)
}

// arrive takes a new call's slot, if one is free for it. If not, the call
// queues or is turned away.
func (b *bulkhead) arrive(in *slot, partition string, now time.Duration) bool {
	if in.priority >= PriorityNormal {
		b.wantedUntil[in.priority] = now + priorityMemory
	}
	if partition != "" {
		in.partition = b.partitions.enter(partition)
	}
	b.dispatch(now) // a reserve may have lapsed
	fits := b.fits(in, now)
	if fits {
		b.take(in, now)
	}
	return fits
}

// turnAway forgets a call that arrived and got no slot.
func (b *bulkhead) turnAway(in *slot, full bool) {
	if in.partition == nil {
		return
	}
	if full {
		in.partition.counts.rejected++
	}
	b.partitions.leave(in.partition)
}

// repartition moves a slot into a partition, unless it is in one already. It
// reports false if that is full.
func (b *bulkhead) repartition(in *slot, key string) bool {
	if key == "" || in.partition != nil || in.holds == 0 {
		return true
	}
	in.partition = b.partitions.enter(key)
	if b.policy.Size > 0 && !b.partitionFits(in) {
		b.turnAway(in, true)
		in.partition, in.extra = nil, true // The time of a refused call must not size the pool.
		return false
	}
	in.partition.addInUse(1)
	return true
}

// extraSlot takes a slot beside a call's own, if one is free. The lock must be held.
func (g *Guard) extraSlot(own *slot, now time.Duration) *slot {
	in := &slot{priority: own.priority, partition: own.partition, extra: true}
	if !g.bulkhead.fits(in, now) {
		g.demand.TurnAway(now)
		return nil
	}
	if in.partition != nil {
		in.partition.users++
	}
	g.bulkhead.take(in, now)
	in.virtual = g.demand.Admit(now)
	return in
}

// release lets go of one hold on a slot, and frees it with the last.
func (g *Guard) release(s *slot, now time.Duration) {
	if s.holds--; s.holds > 0 {
		return
	}
	took := now - s.start
	g.counts.busy += float64(took)
	if s.extra {
		g.demand.Free(s.virtual)
	} else {
		g.counts.slotTime.observe(took)
		g.demand.Release(s.virtual, now, took)
	}
	g.bulkhead.free(s, now)
}
