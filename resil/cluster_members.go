package resil

import (
	"slices"
	"time"

	"github.com/resiltop/resiltop/resil/internal/breaker"
)

type member struct {
	name               string
	breaker            breaker.Breaker
	attempts, failures uint64
}

// members are those of a cluster, with whose turn it is. The guard's lock protects them.
type members struct {
	list    []*member
	next    int
	refused uint64 // calls that were not declared idempotent
}

// replace keeps the breakers of the members that stay.
func (ms *members) replace(names []string, s breaker.Settings, now time.Duration) {
	old := map[string]*member{}
	for _, m := range ms.list {
		old[m.name] = m
	}
	ms.list = make([]*member, len(names))
	for i, name := range names {
		if ms.list[i] = old[name]; ms.list[i] == nil {
			ms.list[i] = &member{name: name}
			ms.list[i].breaker.Configure(s, now)
		}
	}
}

func (ms *members) configure(s breaker.Settings, now time.Duration) {
	for _, m := range ms.list {
		m.breaker.Configure(s, now)
		m.breaker.TakeChanges() // A forced state is the guard's own too, which is logged.
	}
}

// best is the state of the healthiest member. A forced state is the guard's
// too, so it adds nothing.
func (ms *members) best(now time.Duration) breaker.State {
	best := breaker.Open
	for _, m := range ms.list {
		state := m.breaker.History(now).State
		if state != breaker.Open && state != breaker.HalfOpen {
			return breaker.Closed
		}
		best = min(best, state)
	}
	return best
}

// anyIn reports whether a member that has not been tried has a permit to give.
func (ms *members) anyIn(tried []*member, timeLeft, now time.Duration) bool {
	return ms.find(tried, timeLeft, now) >= 0
}

// pick returns the next such member in turn, or nil. Only a call's first pick
// moves the turn on: otherwise a dead member would be first for every call.
func (ms *members) pick(tried []*member, timeLeft, now time.Duration) *member {
	at := ms.find(tried, timeLeft, now)
	if at < 0 {
		return nil
	}
	if len(tried) == 0 {
		ms.next = at + 1
	}
	return ms.list[at]
}

func (ms *members) find(tried []*member, timeLeft, now time.Duration) (at int) {
	for i := range ms.list {
		at := (ms.next + i) % len(ms.list)
		if m := ms.list[at]; m.breaker.Admits(timeLeft, now) && !slices.Contains(tried, m) {
			return at
		}
	}
	return -1
}
