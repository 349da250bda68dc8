package diagnose

import (
	"math"

	"github.com/resiltop/resiltop/scrape"
)

// The ways to find a dependency slow. Each sees what those before it cannot.

const (
	// slowFactor is how many times its usual a call takes to be slow.
	slowFactor = 3
	// A slowdown under noticeSeconds is ignored. One under alertSeconds explains
	// a full pool, but is no alert by itself.
	noticeSeconds, alertSeconds = 0.005, 0.05
	// longSeconds is the least slowdown that is judged by quick calls which may
	// have been the cache hits or fallbacks of some earlier time.
	longSeconds = 0.25
)

// compareMarks asks of each mark whether too many calls take three times as
// long. Counting calls, unlike averaging them, is not fooled by a heavy tail.
func (b *baseline) compareMarks(v *verdict, l look) {
	for _, m := range b.marks {
		if m.seconds >= lastBound(b.slotTime) {
			continue
		}
		usual, tail := 1-m.quantile+2/b.calls(), m.quantile > 0.5
		limit := max(slowFactor*m.seconds, m.seconds+noticeSeconds)
		if !tail {
			limit = max(limit, m.seconds+longSeconds)
		}
		late, calls, overdue := b.countLate(l, limit)
		slow := beyondChance(late, calls, usual)
		if (slow || tail) && late > v.late {
			v.late, v.calls, v.limit = late, calls, limit
		}
		if slow {
			v.slow, v.stalled = true, v.stalled || overdue > late/2
			late, calls, _ = b.countLate(l, max(limit, m.seconds+alertSeconds))
			v.marked = v.marked || beyondChance(late, calls, usual)
		}
	}
}

// countLate counts the calls that took longer than limit. Those that are
// overdue are still in flight, and count among both late and calls.
func (b *baseline) countLate(l look, limit float64) (late, calls, overdue float64) {
	if l.oldest > max(limit, slowFactor*b.fastest) && !b.oftenHolds(l.waiting, l.oldest) {
		// This many may be in flight because they are young, or usually long.
		explained := admitted(l.Counts) / l.Seconds * (limit + 2*b.mean())
		overdue = math.Floor(max(0, l.waiting-explained-3*math.Sqrt(explained)))
	}
	return countOver(l.SlotTime, limit) + overdue, l.SlotTime.Count.Or(0) + overdue, overdue
}

// compareQuickCalls is for a baseline that is mostly the incident itself, and
// so has slow marks. It still holds the calls from before: a good share that
// were quicker than all but the given share are now.
func (b *baseline) compareQuickCalls(v *verdict, l look, allBut float64) {
	ended, median := l.SlotTime.Count.Or(0), l.SlotTime.Quantile(0.5).Or(0)
	if v.oldMedian > 0 && v.marked || median < alertSeconds {
		return
	}
	limit, _ := bucketAround(l.SlotTime, l.SlotTime.Quantile(allBut).Or(0))
	// Calls that failed or were given up are quick for reasons of their own.
	skipped := (b.failedCalls + b.unfinishedCalls) / b.calls()
	quick := 1 - countOver(b.slotTime, limit)/b.calls() - skipped
	if limit == 0 || quick < 0.05 {
		return
	}
	gap := alertSeconds
	if b.shortcuts || quick < 0.1 {
		gap = longSeconds
	}
	oldMedian := b.slotTime.Quantile(skipped + quick/2).Or(0)
	if median < max(slowFactor*oldMedian, oldMedian+gap) {
		return
	}
	late := countOver(l.SlotTime, limit)
	marked := beyondChance(late, ended, 1-quick)
	// A full pool lets few calls through, and is an alert anyway. Only its cause is in question.
	if !marked && (!l.poolFull || surprise(late, ended, 1-quick) < proof/3) {
		return
	}
	if !v.marked {
		v.late, v.calls, v.limit = late, ended, limit
	}
	v.slow, v.marked, v.oldMedian = true, v.marked || marked, oldMedian
}

// compareMeans is for sources without buckets. One straggler moves a mean a
// long way, so it has to move further.
func (b *baseline) compareMeans(v *verdict, l look) {
	mean := l.SlotTime.Mean().Or(0)
	if b.known() && v.calls >= enoughCalls && mean > max(2*slowFactor*b.mean(), b.mean()+noticeSeconds) {
		v.slow, v.marked, v.late = true, mean > b.mean()+alertSeconds, v.calls
	}
}

// stuck finds the stalls that counting cannot: in a pool too small to give
// many calls, and on an edge that has had too few calls end for a baseline.
func (b *baseline) stuck(l look) bool {
	if l.SlotTime.Count != scrape.Known(0) || l.waiting < 2 {
		return false
	}
	if b.hasBuckets() {
		wanted := admitted(l.Counts)+turnedAway(l.Counts).Or(0) >= 2
		return wanted && l.oldest > max(1, 10*b.marks[0].seconds) && !b.oftenHolds(l.waiting, l.oldest)
	}
	longest := b.slotTime.Quantile(1).Or(b.mean())
	return !b.known() && l.oldest > max(1, slowFactor*longest)
}

// clogged is for a full pool that was already stalled when it was first seen.
// Its baseline then holds much of the stall, and too few calls end to count.
func (b *baseline) clogged(window look) bool {
	if !window.poolFull || !b.hasBuckets() || window.Seconds == 0 {
		return false
	}
	limit, ended := max(1, 10*b.quantile(0.05)), window.SlotTime.Count.Or(0)
	return window.oldest > limit && countOver(window.SlotTime, limit) >= 0.95*ended && window.waiting+ended > 0
}
