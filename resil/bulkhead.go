package resil

import (
	"container/list"
	"time"

	"github.com/resiltop/resiltop/resil/internal/adaptive"
	"github.com/resiltop/resiltop/resil/internal/demand"
)

// slot is a place among the calls in flight. Calls take one without a bulkhead
// too, so that one can be turned on at any moment.
type slot struct {
	older, newer *slot
	start        time.Duration
	partition    *partition // nil if the call names none
	virtual      demand.Slot
	limited      limited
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
	priorities     priorities

	policy     Bulkhead  // with defaults; zero when there is no limit
	queue      list.List // of *waiter, by priority and then by arrival
	partitions partitions
	adaptive   *adaptiveLimit // nil unless the policy has one
}

// configure takes the start of the bulkhead's clock, and the usual latency so far or 0.
func (b *bulkhead) configure(p Bulkhead, started time.Time, usual, now time.Duration) {
	if b.policy = p; !p.Adaptive {
		b.adaptive = nil
	} else {
		if b.adaptive == nil {
			b.adaptive = newAdaptiveLimit(started, usual)
		}
		b.adaptive.limit.SetCeiling(p.Size)
	}
	b.dispatch(now)
}

// size is how many calls may be in flight now, or 0 for any number.
func (b *bulkhead) size(now time.Duration) int {
	if b.adaptive != nil {
		return b.adaptive.allowed(now)
	}
	return b.policy.Size
}

// fits reports whether the slot can be taken now.
func (b *bulkhead) fits(s *slot, now time.Duration) bool {
	if b.policy.Size == 0 {
		return true
	}
	// A tenth of the slots, rounded down, is kept back for each higher priority that is calling.
	reserve := b.priorities.calling(s.priority+1, PriorityHigh, now) * (b.policy.Size / 10)
	return b.inUse < b.policy.Size-reserve && b.partitionFits(s, now) && b.underLimit(s, now)
}

// hasRoomForHigher reports whether the slot would be free for a call of a higher priority.
func (b *bulkhead) hasRoomForHigher(s *slot, now time.Duration) bool {
	highest := slot{priority: PriorityHigh, partition: s.partition}
	return b.priorities.calling(s.priority+1, PriorityHigh, now) > 0 && b.fits(&highest, now)
}

// underLimit reports whether an adaptive limit has room for an attempt in the slot.
func (b *bulkhead) underLimit(s *slot, now time.Duration) bool {
	return b.adaptive == nil || s.limited.by != nil || b.adaptive.fits(b.priorities.calling(PriorityLow, s.priority-1, now), now)
}

// limited reports whether an adaptive limit is under the size.
func (b *bulkhead) limited(now time.Duration) bool {
	return b.adaptive != nil && b.adaptive.at(now) < b.policy.Size
}

func (b *bulkhead) partitionFits(s *slot, now time.Duration) bool {
	return s.partition == nil || s.partition.inUse < b.partitionLimit(b.size(now))
}

func (b *bulkhead) partitionLimit(whole int) int {
	const slack = 1e-9 // 0.29 x 100 is just under 29
	return max(int(b.policy.PartitionShare*float64(whole)+slack), 1)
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
	b.adaptive.enter(s, now)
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
	s.limited.leave(adaptive.Unknown, 0, now)
	b.dispatch(now)
}

// arrive takes a new call's slot, if one is free for it. If not, the call
// queues or is turned away.
func (b *bulkhead) arrive(in *slot, partition string, now time.Duration) bool {
	b.priorities.note(in.priority, now)
	if partition != "" {
		in.partition = b.partitions.enter(partition)
	}
	b.dispatch(now) // a reserve may have lapsed, or a limit risen
	fits := b.fits(in, now)
	if fits {
		b.take(in, now)
	} else if b.adaptive != nil {
		b.adaptive.limit.Refuse(b.adaptive.epoch + now)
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
func (b *bulkhead) repartition(in *slot, key string, now time.Duration) bool {
	if key == "" || in.partition != nil || in.holds == 0 {
		return true
	}
	in.partition = b.partitions.enter(key)
	if b.policy.Size > 0 && !b.partitionFits(in, now) {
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
