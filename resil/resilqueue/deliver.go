package resilqueue

import (
	"context"
	"time"

	"github.com/resiltop/resiltop/resil"
)

const (
	// overrunRest is how long a delivery that ignores its context is given before
	// its message is tried again. It doubles, as each try may cost a goroutine for good.
	overrunRest = 15 * time.Second
	// closeTime is how long Close waits for such a delivery.
	closeTime = time.Second
)

// deliverBacklog sends one message at a time, which is gentle on a dependency
// that has only just come back. It never gives up on a message for failing: it
// cannot tell a bad message from a long outage.
func (q *Queue) deliverBacklog(ctx context.Context) {
	for ctx.Err() == nil {
		e, due := q.next()
		if e != nil {
			q.attempt(ctx, e)
			continue
		}
		var wait <-chan time.Time
		if !due.IsZero() {
			wait = time.After(time.Until(due))
		}
		select {
		case <-wait:
		case <-q.wake:
		case <-ctx.Done():
		}
	}
}

// next returns the message to deliver now, or else when to look again, if ever.
func (q *Queue) next() (*entry, time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	if resume := q.pace.resume(); resume.After(now) {
		return nil, resume
	}
	return q.backlog.next(now)
}

func (q *Queue) wakeUp() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// attempt delivers a stored message. The queue does the retrying, so the guard
// does none: a bad message would use up the retry budget of the other calls.
func (q *Queue) attempt(ctx context.Context, e *entry) {
	m, _, err := q.file.read(e.id)
	if isPoison(err) {
		q.settle(e, err)
		return
	} else if err != nil {
		q.log().Error("resil: cannot read a queue", "error", err)
		q.notTried()
		return
	}
	d := &delivery{done: make(chan struct{})}
	_, _ = resil.Do(ctx, q.guard, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, q.route(ctx, func(ctx context.Context, member string) error {
			return d.run(ctx, func(ctx context.Context) error { return q.deliver(ctx, member, m) })
		})
	}, resil.Once(), resil.Repeated())
	switch {
	case !d.begun.Load():
		q.notTried()
	case d.over():
		q.settle(e, d.err)
	default:
		q.overran(e)
		q.deliverer.Go(func() {
			if d.await(ctx, closeTime) {
				q.settleLate(e, d.err)
			}
		})
	}
}

// settle acts on how a delivery ended.
func (q *Queue) settle(e *entry, err error) {
	if q.conclude(e, err) {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.countFailure(e)
	q.rest(e, err)
}

// settleLate is settle for a delivery that has already been counted as failed.
func (q *Queue) settleLate(e *entry, err error) {
	defer q.wakeUp()
	if q.conclude(e, err) {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	e.overruns--
	q.rest(e, err)
}

// conclude removes a message that was delivered, or sets a poisonous one aside,
// and reports whether it has. The message leaves the file only after its
// delivery: hence at least once.
func (q *Queue) conclude(e *entry, result error) bool {
	var err error
	switch {
	case result == nil:
		err = q.move(e, q.backlog.isWaiting, q.file.remove, func() {
			q.backlog.remove(e)
			q.pace.delivered(time.Now())
			q.metrics.count(eventDelivered)
		})
	case isPoison(result):
		q.log().Warn("resil: setting a queued message aside", "error", result)
		err = q.move(e, q.backlog.isWaiting, func(id uint64) error { return q.file.setAside(id, result) }, func() {
			q.backlog.setAside(e)
			q.metrics.count(eventSetAside)
		})
	default:
		return false
	}
	if err != nil {
		q.log().Error("resil: cannot update a queue, so a message will be sent again", "error", err)
	}
	return err == nil
}

// notTried pauses after a failure that says nothing about the message, such as an open breaker.
func (q *Queue) notTried() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pace.failed(time.Now())
	q.metrics.count(eventFailed)
}

func (q *Queue) overran(e *entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.countFailure(e)
	if q.backlog.isWaiting(e) {
		q.backlog.rest(e, time.Now().Add(overrunRest<<min(e.overruns, 12)))
	}
	e.overruns++
}

// countFailure slows the queue, and moves the message down. The lock must be held.
func (q *Queue) countFailure(e *entry) {
	if e.failures++; e.failures == 1 {
		e.takenBefore = q.pace.taken
	}
	q.backlog.fromEnd = !q.backlog.fromEnd
	q.pace.failed(time.Now())
	q.metrics.count(eventFailed)
}

// rest makes a message that failed wait its turn. The lock must be held.
func (q *Queue) rest(e *entry, err error) {
	now, asked := time.Now(), retryAfter(err)
	// If others have got through since it first failed, the wait is meant for this one.
	if q.pace.taken == e.takenBefore {
		q.pace.hold(now, asked)
	}
	if q.backlog.isWaiting(e) {
		q.backlog.rest(e, now.Add(max(asked, backoff(max(e.failures, 1)))))
	}
}
