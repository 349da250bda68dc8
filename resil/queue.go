package resil

import (
	"container/list"
	"time"
)

// waiter is a call in a bulkhead's queue.
type waiter struct {
	slot    *slot
	place   *list.Element // nil once it has left
	left    chan struct{}
	lateAt  time.Duration // see timing.lateAt
	granted bool
}

// makeRoom reports whether a call may queue. A full queue gives up its last
// call for one of higher priority.
func (b *bulkhead) makeRoom(in *slot) bool {
	if b.policy.Queue == 0 || in.partition != nil && in.partition.queued >= b.partitionLimit(b.policy.Queue) {
		return false
	}
	if b.queue.Len() < b.policy.Queue {
		return true
	}
	last := b.queue.Back().Value.(*waiter)
	if last.slot.priority >= in.priority {
		return false
	}
	b.dequeue(last)
	return true
}

func (b *bulkhead) enqueue(in *slot, lateAt time.Duration) *waiter {
	w := &waiter{slot: in, left: make(chan struct{}), lateAt: lateAt}
	ahead := b.queue.Back()
	for ahead != nil && ahead.Value.(*waiter).slot.priority < in.priority {
		ahead = ahead.Prev()
	}
	if ahead == nil {
		w.place = b.queue.PushFront(w)
	} else {
		w.place = b.queue.InsertAfter(w, ahead)
	}
	if in.partition != nil {
		in.partition.queued++
	}
	return w
}

func (b *bulkhead) dequeue(w *waiter) {
	b.queue.Remove(w.place)
	w.place = nil
	if w.slot.partition != nil {
		w.slot.partition.queued--
	}
	close(w.left)
}

// dispatch hands free slots to waiting calls.
func (b *bulkhead) dispatch(now time.Duration) {
	for w := b.nextWaiter(now); w != nil; w = b.nextWaiter(now) {
		b.take(w.slot, now)
		w.granted = true
		b.dequeue(w)
	}
}

// nextWaiter returns the call to give a slot to, if any. It passes over those
// whose partition is at its limit. One that is late comes last in its priority:
// in strict order, a long queue would send only calls about to time out.
func (b *bulkhead) nextWaiter(now time.Duration) *waiter {
	var late *waiter
	for place := b.queue.Front(); place != nil; place = place.Next() {
		w := place.Value.(*waiter)
		switch {
		case !b.partitionFits(w.slot, now) && b.policy.Size > 0:
		case !b.fits(w.slot, now), late != nil && w.slot.priority < late.slot.priority:
			return late
		case now <= w.lateAt:
			return w
		case late == nil:
			late = w
		}
	}
	return late
}
