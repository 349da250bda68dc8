package resilqueue

import (
	"slices"
	"time"
)

// An entry is what memory holds of a message.
type entry struct {
	id     uint64
	size   int64
	queued time.Time

	line     *line     // nil once the message has left the file
	due      time.Time // when its rest ends
	failures int
	overruns int // deliveries that went on after their context had ended
	// takenBefore is pace.taken as of the message's first failure.
	takenBefore uint64
}

type line []*entry

// ranks is how many counts of failures the backlog tells apart.
const ranks = 8

// A backlog is the order in which the stored messages are tried. Those that
// have failed least go first, so that bad ones cannot hold the others up.
type backlog struct {
	ready   [ranks]line // by failures
	resting line        // by due time
	aside   line
	// fromEnd flips with each failure. Bad messages come in runs, and a good
	// one behind a run need not wait for all of it.
	fromEnd bool

	waiting int
	// These include the messages that are set aside, or being written.
	messages int
	bytes    int64
}

func (b *backlog) count(e *entry)   { b.messages, b.bytes = b.messages+1, b.bytes+e.size }
func (b *backlog) uncount(e *entry) { b.messages, b.bytes = b.messages-1, b.bytes-e.size }

// next returns the message to try now, which stays in its line. If there is
// none, it returns when a rest ends, or the zero time.
func (b *backlog) next(now time.Time) (*entry, time.Time) {
	for len(b.resting) > 0 && !b.resting[0].due.After(now) {
		b.lineUp(b.resting[0])
	}
	for rank, l := range b.ready {
		switch {
		case len(l) == 0:
		case b.fromEnd && rank < ranks-1: // The last rank has no next, so there all must take turns.
			return l[len(l)-1], now
		default:
			return l[0], now
		}
	}
	if len(b.resting) > 0 {
		return nil, b.resting[0].due
	}
	b.fromEnd = false
	return nil, time.Time{}
}

func (b *backlog) lineUp(e *entry) {
	b.leave(e)
	to := &b.ready[min(e.failures, ranks-1)]
	b.enter(e, to, len(*to))
}

// rest keeps a message from being tried until then.
func (b *backlog) rest(e *entry, until time.Time) {
	b.leave(e)
	e.due = until
	at, _ := slices.BinarySearchFunc(b.resting, until, func(other *entry, t time.Time) int { return other.due.Compare(t) })
	b.enter(e, &b.resting, at)
}

func (b *backlog) setAside(e *entry) {
	b.leave(e)
	b.enter(e, &b.aside, len(b.aside))
}

func (b *backlog) remove(e *entry) {
	b.leave(e)
	b.uncount(e)
}

func (b *backlog) isAside(e *entry) bool   { return e.line == &b.aside }
func (b *backlog) isWaiting(e *entry) bool { return e.line != nil && !b.isAside(e) }

func (b *backlog) enter(e *entry, l *line, at int) {
	*l, e.line = slices.Insert(*l, at, e), l
	if b.isWaiting(e) {
		b.waiting++
	}
}

func (b *backlog) leave(e *entry) {
	if b.isWaiting(e) {
		b.waiting--
	}
	switch l := e.line; {
	case l == nil:
	case (*l)[0] == e:
		*l = (*l)[1:]
	case (*l)[len(*l)-1] == e:
		*l = (*l)[:len(*l)-1]
	default:
		at := slices.Index(*l, e)
		*l = slices.Delete(*l, at, at+1)
	}
	e.line = nil
}

func (b *backlog) oldest(now time.Time) (age time.Duration) {
	for _, l := range append([]line{b.resting}, b.ready[:]...) {
		for _, e := range l {
			age = max(age, now.Sub(e.queued))
		}
	}
	return age
}
