package load

import (
	"container/heap"
	"context"
	"iter"
	"math"
	"time"

	"github.com/resiltop/resiltop/load/internal/wire"
)

const (
	never, atOnce = time.Duration(math.MaxInt64), -Forever
	// maxRound bounds the requests released under one hold of the lock.
	maxRound = 1024
	// failurePause keeps a closed loop from spinning on a port that refuses.
	failurePause = 10 * time.Millisecond
)

// agenda is what the engine has yet to start. The engine's lock guards it.
type agenda struct {
	// soon has what came due while the lock was held, and later the rest. A job
	// without a request is the turn of a closed loop's client.
	soon  queue[job]
	later byDue
	// growing means that some pool may want another connection.
	growing bool
	// ending means that the schedule is over, and stopping that the run was cancelled.
	ending, stopping bool
}

// runSchedule releases each request when it is due, and returns when all have ended.
func (e *engine) runSchedule(ctx context.Context) {
	dueTimes, end := e.plan.dueTimes(), e.setup.Warmup+e.setup.Duration()
	if e.plan.ClosedLoop {
		dueTimes, end = func(func(time.Duration) bool) {}, 0
		for range e.plan.clients() {
			e.later = append(e.later, job{due: max(e.joined, 0)})
		}
	}
	defer context.AfterFunc(ctx, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if !e.over {
			e.alarm.set(atOnce)
		}
	})()
	pull, stop := iter.Pull(dueTimes)
	defer stop()
	for due, more := pull(); ; e.alarm.wait() {
		e.mu.Lock()
		now := e.Now()
		e.stopping = ctx.Err() != nil
		for n := 0; more && due <= now && !e.stopping && n < maxRound; n++ {
			e.begin(due, now)
			due, more = pull()
		}
		behind := more && due <= now && !e.stopping
		// The last request may be due well before the last stage ends.
		e.ending = e.stopping || !more && now >= end
		e.releaseLater(now)
		if !behind && !e.stopping {
			e.grow(now)
		}
		next := e.nextWakeUp()
		if e.over = e.isDone(); e.over {
			e.mu.Unlock()
			return
		}
		e.unlock(now)
		switch {
		case behind:
			e.alarm.set(atOnce)
			continue
		case more && !e.stopping:
			next = min(next, due)
		case !e.ending:
			next = min(next, end)
		}
		e.alarm.set(max(next, e.Now()+minPause))
	}
}

func (e *engine) isDone() bool { return e.ending && e.outstanding == 0 && len(e.later) == 0 }

// nextWakeUp is when the scheduler is needed, apart from the schedule itself.
func (e *engine) nextWakeUp() time.Duration {
	switch {
	case e.growing && !e.stopping:
		return atOnce
	case len(e.later) > 0:
		return e.later[0].due
	}
	return never
}

// begin starts the next request of the mix. The caller holds the lock, as for
// the rest of this file.
func (e *engine) begin(due, now time.Duration) {
	j := e.mix.next(due, now)
	if j.warmup = due < e.plan.Warmup; !j.warmup {
		e.measured++
	}
	e.interval.Started++
	e.tellDue(&j)
	e.countScheduled(&j)
	if j.request.step != nil && !e.beginFlow(&j) {
		e.record(&j, notSent(FlowLimit, now))
		return
	}
	e.enter(&j, now)
}

func (e *engine) enter(j *job, now time.Duration) {
	switch {
	case e.stopping:
		e.record(j, notSent(Interrupted, now))
	case j.due < e.joined:
		e.record(j, notSent(LateStart, now))
	case now-j.due >= e.plan.Timeout:
		e.record(j, notSent(GeneratorLate, now))
	default:
		e.pools[j.request.origin].admit(j, now)
	}
}

// queueNext puts on the agenda what comes after a job that has ended.
func (e *engine) queueNext(j *job, o *outcome) {
	if j.flow != nil {
		if next, more := e.advance(j, o); more {
			e.soon.pushBack(next)
			return
		}
	}
	if e.plan.ClosedLoop && o.Written == 0 {
		e.soon.pushBack(job{due: o.Ended + failurePause})
	} else if e.plan.ClosedLoop {
		e.soon.pushBack(job{})
	}
}

// startDue starts what has come due, and leaves the rest to the scheduler.
func (e *engine) startDue(now time.Duration) {
	for e.soon.length > 0 {
		if j := e.soon.popFront(); j.due <= now || e.stopping {
			e.resume(&j, now)
		} else {
			heap.Push(&e.later, j)
			e.alarm.set(max(j.due, now+minPause))
		}
	}
	if e.isDone() {
		e.alarm.set(atOnce)
	}
}

func (e *engine) releaseLater(now time.Duration) {
	for len(e.later) > 0 && (e.later[0].due <= now || e.stopping) {
		j := heap.Pop(&e.later).(job)
		e.resume(&j, now)
	}
	e.startDue(now)
}

func (e *engine) resume(j *job, now time.Duration) {
	if j.request != nil && e.stopping {
		e.endFlow(j, &outcome{Outcome: wire.Outcome{Failure: Unfinished}}, j.request)
		return
	}
	if j.request != nil {
		j.released, j.taken = now, 0
		e.countScheduled(j)
		e.enter(j, now)
		return
	}
	enough := e.plan.Count > 0 && e.measured >= e.plan.Shard.share(e.plan.Count)
	if !enough && !e.stopping && now < e.setup.Warmup+e.setup.Duration() {
		e.begin(now, now)
	}
}

// wantGrowth has the scheduler come by soon.
func (e *engine) wantGrowth(now time.Duration) {
	if !e.growing {
		e.growing = true
		e.alarm.set(now + minPause)
	}
}

func (e *engine) grow(now time.Duration) {
	if !e.growing {
		return
	}
	e.growing = false
	for _, p := range e.pools {
		p.growBatch(now)
		e.growing = e.growing || p.wantsToGrow(now)
	}
}

// byDue is a heap of jobs.
type byDue []job

func (h byDue) Len() int           { return len(h) }
func (h byDue) Less(i, j int) bool { return h[i].due < h[j].due }
func (h byDue) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byDue) Push(j any)        { *h = append(*h, j.(job)) }

func (h *byDue) Pop() any {
	last := len(*h) - 1
	j := (*h)[last]
	(*h)[last], *h = job{}, (*h)[:last]
	return j
}
