// Package breaker decides when to stop calling a dependency. It has no clock and
// no lock: times are offsets from any fixed moment, and never go back.
package breaker

import (
	"math"
	"time"
)

// Settings are those of resil.Breaker, with defaults. With no Probes the
// breaker is off.
type Settings struct {
	FailureRate, SlowRate                 float64
	Window, MinCalls, Consecutive, Probes int
	WindowTime, SlowCall, OpenFor         time.Duration
	// Forced pins the state, unless it is Closed.
	Forced State
	// Timeout is the time that an attempt has when its caller is not in a hurry.
	Timeout time.Duration
}

// Full is the patience of an attempt that has all the time that its policy gives.
const Full time.Duration = math.MaxInt64

// Breaker judges a dependency twice over. An attempt's patience is the time that
// its caller leaves it, and one that runs out of a short patience shows only
// that the dependency is too slow for such callers. So one machine takes all the
// other results and decides for everybody. A second takes the results of hurried
// attempts, and refuses only those with as little patience as the ones that failed.
//
// Configure it before use.
type Breaker struct {
	history          History
	everyone, rushed machine
	misses           misses
	floor            State
}

// Permit lets one attempt through, and goes back with its result. The zero value
// belongs to no state, so its result changes nothing.
type Permit struct {
	everyone, rushed generation
	patience         time.Duration
}

// Hurried reports whether the attempt has less than its full time.
func (p Permit) Hurried() bool { return p.patience != Full }

// Evidence is what an attempt showed about the dependency.
type Evidence uint8

// The kinds of evidence.
const (
	None      Evidence = iota
	Succeeded          // in the time given with the result
	Declined           // it answered, which is neither a success nor a failure
	Failed
	Missed // it did not answer within the attempt's patience
)

// Configure changes the settings and keeps the state, unless they force one.
func (b *Breaker) Configure(s Settings, now time.Duration) {
	b.advance(now)
	switch {
	case b.everyone.generation == 0:
		b.history = History{State: s.Forced, Since: now, RefusingSince: now}
	case !b.everyone.enabled():
		b.history.Since = now
	}
	b.everyone.configure(s, now)
	s.SlowCall = 0 // Slow successes are evidence for everybody.
	b.rushed.configure(s, now)
	b.follow(now)
}

// History returns the breaker's state as of now, and how it got there.
func (b *Breaker) History(now time.Duration) *History {
	b.advance(now)
	return &b.history
}

// TakeChanges returns the changes of state since it was last called.
func (b *Breaker) TakeChanges() []Change {
	changes := b.history.changes
	b.history.changes = nil
	return changes
}

// ShowAtLeast makes the history show a state that is no better than floor, for
// an owner that has reasons of its own to refuse calls.
func (b *Breaker) ShowAtLeast(floor State, now time.Duration) {
	b.advance(now)
	b.floor = floor
	b.follow(now)
}

// Admits reports whether there is a permit for an attempt with that patience.
func (b *Breaker) Admits(patience, now time.Duration) bool {
	return b.AdmitsHurry(patience, now) && b.everyone.admits()
}

// AdmitsHurry is Admits for an attempt that already has a permit.
func (b *Breaker) AdmitsHurry(patience, now time.Duration) bool {
	b.advance(now)
	return b.rushed.admits() || b.misses.outlastedBy(patience)
}

// Acquire takes the permit that Admits has just found. A probe that is still
// out at stuckAt opens the breaker again.
func (b *Breaker) Acquire(patience, stuckAt time.Duration) Permit {
	return b.Hurry(Permit{everyone: b.everyone.acquire(stuckAt), patience: Full}, patience, stuckAt)
}

// Hurry returns the permit of an attempt that turns out to have less patience.
func (b *Breaker) Hurry(p Permit, patience, stuckAt time.Duration) Permit {
	if patience >= p.patience {
		return p
	}
	if p.rushed == 0 && (b.rushed.state == Closed || !b.misses.outlastedBy(patience)) {
		p.rushed = b.rushed.acquire(stuckAt)
	}
	p.patience = patience
	return p
}

// Record takes a permit back, and reports whether the result counts against the dependency.
func (b *Breaker) Record(p Permit, e Evidence, took, now time.Duration) (counts bool) {
	b.advance(now)
	if e == Missed && !p.Hurried() {
		e = Failed
	}
	switch e {
	case Succeeded:
		b.everyone.record(p.everyone, sample{slow: b.everyone.slow(took)}, true, now)
		b.rushed.record(p.rushed, sample{}, false, now)
	case Failed:
		counts = true
		b.everyone.record(p.everyone, sample{failed: true, slow: b.everyone.slow(took)}, true, now)
		b.rushed.giveBack(p.rushed)
	case Missed:
		b.misses.add(p.patience, now-took)
		counts = b.misses.lasting(b.everyone.Timeout, now)
		b.rushed.record(p.rushed, sample{failed: true}, counts, now)
		if b.everyone.miss(p.everyone) {
			b.rushed.moveTo(Open, now) // This leaves the probes to calls with more time.
		}
	default:
		b.everyone.giveBack(p.everyone)
		b.rushed.giveBack(p.rushed)
	}
	answered := (e == Succeeded || e == Declined) && !b.everyone.state.Refusing()
	if answered && b.misses.refutedBy(p.patience, b.everyone.Timeout) {
		b.misses = misses{}
		b.rushed.forget(now)
	}
	b.follow(now)
	return counts
}

// advance makes the changes that time alone has brought, each at its own moment.
func (b *Breaker) advance(now time.Duration) {
	for {
		m := &b.everyone
		if b.rushed.due() < m.due() {
			m = &b.rushed
		}
		at := m.due()
		if at > now {
			return
		}
		m.lapse()
		b.follow(at)
	}
}

func (b *Breaker) follow(at time.Duration) {
	state := b.everyone.state
	if state <= Open {
		state = max(state, min(b.rushed.state, Open), min(b.floor, Open))
	}
	b.history.moveTo(state, at)
}
