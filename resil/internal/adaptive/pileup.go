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
	started   float64 // calls, fading with their age
	startedAt time.Duration
	mean      float64 // the latency of late, in seconds
	run       run
}

// A run is what has happened since the last prompt answer.
type run struct {
	since         time.Duration
	started, peak int
	ended         bool
}

// start counts a call, and reports whether calls are piling up.
func (p *pileup) start(inFlight int, baseline float64, now time.Duration) bool {
	span, r := max(pileFactor*max(baseline, p.mean), leastPileTime), &p.run
	p.started, p.startedAt = p.started*math.Exp(-(now-p.startedAt).Seconds()/span)+1, now
	r.started, r.peak = r.started+1, max(r.peak, inFlight)
	switch {
	case r.started <= pileMargin || (now-r.since).Seconds() <= span/2:
		return false
	case !r.ended: // It may be a pause, after which all are answered.
		return false
	case 10*inFlight < 9*r.peak: // It was a burst, and is draining.
		return false
	}
	return float64(inFlight) > p.started+pileMargin
}

func (p *pileup) end(prompt bool, now time.Duration) {
	if p.run.ended = true; prompt {
		p.run = run{since: now}
	}
}

// learn follows the mix of calls. A step in which few were prompt may be a queue.
func (p *pileup) learn(s *sample) {
	if s.prompt >= s.calls/10 {
		p.mean += (s.seconds/s.calls - p.mean) / 3
	}
}
