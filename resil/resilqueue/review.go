package resilqueue

import (
	"errors"
	"fmt"
	"slices"
)

// A Decision is what [Queue.Review] does with a message that was set aside.
type Decision int

// The decisions.
const (
	Keep  Decision = iota // leave it set aside
	Retry                 // queue it again
	Drop                  // delete it
)

// Review shows decide each message that was set aside, and why. A damaged
// message is shown empty.
func (q *Queue) Review(decide func(m Message, cause string) Decision) error {
	q.reviewing.Lock()
	defer q.reviewing.Unlock()
	q.mu.Lock()
	aside := slices.Clone(q.backlog.aside)
	q.mu.Unlock()
	for _, e := range aside {
		m, cause, err := q.file.read(e.id)
		if err == nil || errors.Is(err, errDamaged) {
			err = q.carryOut(decide(m, cause), e)
		}
		if err != nil {
			return fmt.Errorf("reviewing the queue at %s: %w", q.config.Path, err)
		}
	}
	return nil
}

func (q *Queue) carryOut(decision Decision, e *entry) error {
	switch decision {
	case Retry:
		defer q.wakeUp()
		return q.move(e, q.backlog.isAside, q.file.bringBack, func() {
			e.failures = 0
			q.backlog.lineUp(e)
		})
	case Drop:
		return q.move(e, q.backlog.isAside, q.file.remove, func() {
			q.backlog.remove(e)
			q.metrics.count(eventDropped)
		})
	}
	return nil
}
