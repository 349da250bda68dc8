package resil

import (
	"sync"
	"time"

	"github.com/resiltop/resiltop/resil/internal/breaker"
)

// BreakerState is the state of a breaker, as the metrics name it.
type BreakerState string

// The states of a breaker.
const (
	StateClosed     BreakerState = "closed"
	StateOpen       BreakerState = "open"
	StateHalfOpen   BreakerState = "half_open"
	StateForcedOpen BreakerState = "forced_open"
	StateDisabled   BreakerState = "disabled"
)

var breakerStates = [...]BreakerState{
	breaker.Closed: StateClosed, breaker.Open: StateOpen, breaker.HalfOpen: StateHalfOpen,
	breaker.ForcedOpen: StateForcedOpen, breaker.Disabled: StateDisabled,
}

var forcedStates = map[Force]breaker.State{ForceOpen: breaker.ForcedOpen, ForceDisabled: breaker.Disabled}

func (p *Policy) breakerSettings() breaker.Settings {
	b := &p.Breaker
	return breaker.Settings{
		FailureRate: b.FailureRate, Window: b.Window, WindowTime: b.WindowTime, MinCalls: b.MinCalls,
		Consecutive: b.Consecutive, SlowCall: b.SlowCall, SlowRate: b.SlowRate, OpenFor: b.OpenFor, Probes: b.Probes,
		Forced: forcedStates[b.Force], Timeout: min(p.Timeout, p.Deadline),
	}
}

// circuit is a guard's breaker, together with those of its cluster's members.
// The guard's lock protects it.
type circuit struct {
	own     breaker.Breaker
	members *members // nil without a cluster
	changes []stateChange
}

// noteChanges takes the changes of one of the breakers.
func (c *circuit) noteChanges(b *breaker.Breaker, member string) {
	for _, change := range b.TakeChanges() {
		c.changes = append(c.changes, stateChange{change, member})
	}
}

func (c *circuit) takeChanges() (changes []stateChange) {
	c.noteChanges(&c.own, "")
	changes, c.changes = c.changes, nil
	return changes
}

func (c *circuit) configure(s breaker.Settings, now time.Duration) {
	if c.members != nil {
		c.members.configure(s, now)
		c.followMembers(now)
	}
	c.own.Configure(s, now)
}

// history shows the graver of the guard's own state and its healthiest member's.
func (c *circuit) history(now time.Duration) *breaker.History {
	c.followMembers(now)
	return c.own.History(now)
}

func (c *circuit) followMembers(now time.Duration) {
	if c.members != nil {
		c.own.ShowAtLeast(c.members.best(now), now)
	}
}

// admits reports whether there is a permit for an attempt with that much time left.
func (c *circuit) admits(timeLeft, now time.Duration) bool {
	c.followMembers(now)
	return c.own.Admits(timeLeft, now) && (c.members == nil || c.members.anyIn(nil, timeLeft, now))
}

// stateReports hands changes of state to the log and a callback: in order, one at a time,
// and while no lock is held.
type stateReports struct {
	mu       sync.Mutex
	callback func(from, to BreakerState)
	waiting  []stateChange
	holds    int // goroutines that are reporting, or that hold a lock which the callback may need
}

func (r *stateReports) setCallback(f func(from, to BreakerState)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.callback = f
}

// hold queues changes, and keeps all from being reported until release.
func (r *stateReports) hold(changes ...stateChange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = append(r.waiting, changes...)
	r.holds++
}

// release reports the changes that wait, unless another goroutine is going to.
func (r *stateReports) release(log *guardLog) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.holds == 1 && len(r.waiting) > 0 {
		change, f := r.waiting[0], r.callback
		r.waiting = r.waiting[1:]
		func() {
			r.mu.Unlock()
			defer r.mu.Lock()
			// A panic would leak the slot of whichever call happened to see the change.
			defer func() { log.panicked("the state-change callback", recover()) }()
			if log.changed(change); f != nil && change.member == "" {
				f(breakerStates[change.From], breakerStates[change.To])
			}
		}()
	}
	r.holds--
}
