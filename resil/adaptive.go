package resil

import (
	"time"

	"github.com/resiltop/resiltop/resil/internal/adaptive"
	"github.com/resiltop/resiltop/resil/internal/breaker"
)

// adaptiveLimit holds a bulkhead's calls under its size while they overload what
// they call. It counts attempts and not slots: a stream that is open, or a call in
// its backoff, keeps its slot and is no load. The bulkhead's lock protects it.
type adaptiveLimit struct {
	limit *adaptive.Limit
	epoch time.Duration // the Unix time at which the bulkhead's clock began
	// withheld counts the timeouts, since the last answer, that the breaker has not been told of.
	withheld int
}

// limited is a slot's place under an adaptive limit.
type limited struct {
	by   *adaptiveLimit // nil if it has none; the setting may have been turned off since
	call adaptive.Call
}

// newAdaptiveLimit takes the usual latency, or 0 if that is not known.
func newAdaptiveLimit(started time.Time, usual time.Duration) *adaptiveLimit {
	return &adaptiveLimit{limit: adaptive.New(usual), epoch: time.Duration(started.UnixNano())}
}

func (a *adaptiveLimit) at(now time.Duration) int { return a.limit.At(a.epoch + now) }

func (a *adaptiveLimit) allowed(now time.Duration) int { return a.limit.Allowed(a.epoch + now) }

// fits lets a call go past the limit for each lower priority that is calling. A
// tenth of the limit, kept back for it, would too often round down to nothing.
func (a *adaptiveLimit) fits(lowerPriorities int, now time.Duration) bool {
	allowed := a.allowed(now)
	return a.limit.InFlight() < allowed+lowerPriorities*(allowed+2)
}

// enter counts the slot's attempt, unless one is counted already. A nil limit counts none.
func (a *adaptiveLimit) enter(s *slot, now time.Duration) {
	if a != nil && s.limited.by == nil {
		s.limited = limited{a, a.limit.Start(a.epoch + now)}
	}
}

// leave reports whether the attempt ended in a timeout that a lower limit may prevent.
func (l *limited) leave(result adaptive.Result, took, now time.Duration) (timedOut bool) {
	a := l.by
	if a == nil {
		return false
	}
	if l.by = nil; result == adaptive.Answered {
		a.withheld = 0
	}
	return a.limit.End(l.call, result, took, a.epoch+now)
}

// resultOf says what an attempt means for the limit.
func resultOf(e breaker.Evidence, v *verdict, shortDeadline bool) adaptive.Result {
	switch {
	case e == breaker.Succeeded, e == breaker.Declined && !v.remote:
		return adaptive.Answered
	case v.outcome == timedOut && (e == breaker.Failed || e == breaker.Missed && !shortDeadline):
		return adaptive.TimedOut
	case e != breaker.None, v.outcome == canceled && !v.lost:
		return adaptive.Failed
	}
	return adaptive.Unknown
}

// mostWithheld bounds the work of telling the breaker of them all at once.
const mostWithheld = 10_000

// timeoutsForBreaker takes one more timeout, and returns how many to tell the breaker of:
// none while a lower limit may yet end them, and otherwise all that were withheld.
func (a *adaptiveLimit) timeoutsForBreaker() (timeouts int) {
	if a.withheld = min(a.withheld+1, mostWithheld); a.limit.Unresponsive() {
		timeouts, a.withheld = a.withheld, 0
	}
	return timeouts
}
