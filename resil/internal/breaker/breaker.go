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
	// Timeout is the time that an attempt has unless its caller's deadline comes sooner.
	Timeout time.Duration
}

// WholeTimeout is the time left of an attempt that has all that its policy gives.
const WholeTimeout time.Duration = math.MaxInt64

// Breaker is two classic breakers in one. A caller's deadline may leave an attempt
// less time than its timeout. If that attempt runs out of time, it shows only that
// the dependency is too slow for such callers. So one machine takes those results,
// and refuses only attempts with as little time left as the ones that failed. The
// other takes all other results, and decides for everyone.
//
// Configure it before use.
type Breaker struct {
	history         History
	everyone, short machine
	misses          misses
	floor           State
}

// Permit lets one attempt through, and goes back with its result. The zero value
// belongs to no state, so its result changes nothing.
type Permit struct {
	everyone, short generation
	timeLeft        time.Duration
}

// ShortDeadline reports whether the attempt has less time than its timeout.
func (p Permit) ShortDeadline() bool { return p.timeLeft != WholeTimeout }

// Evidence is what an attempt showed about the dependency.
type Evidence uint8

// The kinds of evidence.
const (
	None      Evidence = iota
	Succeeded          // in the time given with the result
	Declined           // it answered, which is neither a success nor a failure
	Failed
	Missed // it did not answer within the time that the caller left it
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
	b.short.configure(s, now)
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

// Admits reports whether there is a permit for an attempt with that much time left.
func (b *Breaker) Admits(timeLeft, now time.Duration) bool {
	return b.AdmitsDeadline(timeLeft, now) && b.everyone.admits()
}

// AdmitsDeadline is Admits for an attempt that already has a permit.
func (b *Breaker) AdmitsDeadline(timeLeft, now time.Duration) bool {
	b.advance(now)
	return b.short.admits() || b.misses.outlastedBy(timeLeft)
}

// Acquire takes the permit that Admits has just found. A probe that is still
// out at stuckAt opens the breaker again.
func (b *Breaker) Acquire(timeLeft, stuckAt time.Duration) Permit {
	return b.Shorten(Permit{everyone: b.everyone.acquire(stuckAt), timeLeft: WholeTimeout}, timeLeft, stuckAt)
}

// Shorten returns the permit of an attempt that turns out to have less time left.
func (b *Breaker) Shorten(p Permit, timeLeft, stuckAt time.Duration) Permit {
	if timeLeft >= p.timeLeft {
		return p
	}
	if p.short == 0 && (b.short.state == Closed || !b.misses.outlastedBy(timeLeft)) {
		p.short = b.short.acquire(stuckAt)
	}
	p.timeLeft = timeLeft
	return p
}

// Record takes a permit back, and reports whether the result counts against the dependency.
func (b *Breaker) Record(p Permit, e Evidence, took, now time.Duration) (counts bool) {
	b.advance(now)
	if e == Missed && !p.ShortDeadline() {
		e = Failed
	}
	switch e {
	case Succeeded:
		b.everyone.record(p.everyone, sample{slow: b.everyone.slow(took)}, true, now)
		b.short.record(p.short, sample{}, false, now)
	case Failed:
		counts = true
		b.everyone.record(p.everyone, sample{failed: true, slow: b.everyone.slow(took)}, true, now)
		b.short.giveBack(p.short)
	case Missed:
		b.misses.add(p.timeLeft, now-took)
		counts = b.misses.lasting(b.everyone.Timeout, now)
		b.short.record(p.short, sample{failed: true}, counts, now)
		if b.everyone.miss(p.everyone) {
			b.short.moveTo(Open, now) // This leaves the probes to calls with more time.
		}
	default:
		b.everyone.giveBack(p.everyone)
		b.short.giveBack(p.short)
	}
	answered := (e == Succeeded || e == Declined) && !b.everyone.state.Refusing()
	if answered && b.misses.refutedBy(p.timeLeft, b.everyone.Timeout) {
		b.misses = misses{}
		b.short.forget(now)
	}
	b.follow(now)
	return counts
}

// advance makes the changes that time alone has brought, each at its own moment.
func (b *Breaker) advance(now time.Duration) {
	for {
		m := &b.everyone
		if b.short.due() < m.due() {
			m = &b.short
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
		state = max(state, min(b.short.state, Open), min(b.floor, Open))
	}
	b.history.moveTo(state, at)
}
