package adaptive

import (
	"math"
	"time"
)

const (
	// Calls pile up when they take this many times their usual mean, and at least that long.
	pileFactor    = 8
	leastPileTime = 0.25 // seconds
	// pileMargin keeps a few slow calls on a quiet guard from counting.
	pileMargin = 3
)

// pileup sees an overload before any call has timed out, and so before the
// dependency has a long queue of work that nobody will wait for. By Little's Law,
// more calls in flight than have started within some time means that they take
// longer than that time.
type pileup struct {
	started             float64 // calls, fading with their age
	mean                float64 // the latency of late, in seconds
	sincePrompt         int     // calls started
	startedAt, promptAt time.Duration
}

// start counts a call, and reports whether calls are piling up while none is answered promptly.
func (p *pileup) start(inFlight int, baseline float64, now time.Duration) bool {
	span := max(pileFactor*max(baseline, p.mean), leastPileTime)
	p.started, p.startedAt = p.started*math.Exp(-(now-p.startedAt).Seconds()/span)+1, now
	p.sincePrompt++
	nonePrompt := p.sincePrompt > pileMargin && (now-p.promptAt).Seconds() > span/2
	return baseline > 0 && nonePrompt && float64(inFlight) > p.started+pileMargin
}

func (p *pileup) notePrompt(now time.Duration) { p.promptAt, p.sincePrompt = now, 0 }

// learn follows the mix of calls. A step in which few were prompt may be a queue.
func (p *pileup) learn(s *sample) {
	if s.prompt >= s.calls/10 {
		p.mean += (s.seconds/s.calls - p.mean) / 3
	}
}
