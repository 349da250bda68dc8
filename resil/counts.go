package resil

import (
	"errors"
	"slices"
)

// guardCounts is what a guard has counted. The guard's lock protects it.
type guardCounts struct {
	arrivals, inherited uint64
	attempts            [len(attemptKindNames)]uint64
	busy                float64 // slot-nanoseconds of the slots that were freed
	calls               [len(outcomeNames)]uint64

	slotTime, attemptTime histogram
	// recent is a ring of the latest outcomes, and ended its next place.
	recent [32]outcome
	ended  uint8

	fallbacks                    [failure + 1]uint64
	timeouts                     [len(phases)]uint64
	retriesRefused               [len(retryRefusalNames)]uint64
	failures, overruns, injected uint64
	waits, shed, limited         uint64
	hedgesSkipped, fallbackLoops uint64
}

func (c *guardCounts) countArrival(hasDeadline bool) {
	c.arrivals++
	if hasDeadline {
		c.inherited++
	}
}

func (c *guardCounts) countCall(o outcome) {
	c.calls[o]++
	c.recent[int(c.ended)%len(c.recent)] = o
	c.ended++
}

func (c *guardCounts) answered() uint64 { return c.calls[success] + c.calls[ignored] }

func (c *guardCounts) countFailure(v *verdict, againstDependency bool) {
	if againstDependency || v.shed {
		c.failures++
	}
	if v.outcome == timedOut {
		if timeout, ok := errors.AsType[*Error](v.err); ok {
			c.countTimeout(timeout.Phase)
		}
	}
}

func (c *guardCounts) countTimeout(phase Phase) {
	c.timeouts[max(slices.Index(phases[:], phase), 0)]++
}
