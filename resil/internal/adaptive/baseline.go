package adaptive

import "math"

const (
	// The first calls to start give the first baseline: no queue of ours was ahead of them.
	firstCalls = 8
	// memory is how many steps the baseline averages over, at 10 calls a step or more.
	memory = 30
	// settleSteps is how many steps without loss it takes to trust the baseline.
	settleSteps = 5
)

// baseline is the latency, in seconds, that the dependency has when nothing queues.
// It is 0 until some calls have ended.
type baseline struct {
	now   float64 // usual, or more once a probe has found the dependency slower
	usual float64 // learned only while the limit is at its ceiling
	first sample
	calls float64
	calm  int // steps without loss
}

func (b *baseline) settled() bool { return b.calm >= settleSteps }

func (b *baseline) addFirst(t timing) {
	// All but one, which may be in the tail.
	if b.first.add(t); b.usual == 0 && b.first.calls == firstCalls-1 {
		b.seed(b.first.latency(), b.first.calls)
	}
}

func (b *baseline) seed(latency, calls float64) { b.usual, b.now, b.calls = latency, latency, calls }

// learn takes a step at the ceiling. Once it has settled, one step moves it little,
// so a queue that builds up does not become the usual.
func (b *baseline) learn(s *sample) {
	latency := s.latency()
	switch {
	case b.usual == 0:
		b.usual = latency
	case !s.lossy():
		b.calm++
	case latency > 2*b.usual:
		return
	}
	b.calls += s.calls
	weight := max(s.calls/b.calls, min(s.calls/10, 1)/memory)
	if b.settled() {
		latency = min(latency, 2*b.usual)
	}
	b.usual *= math.Pow(latency/b.usual, weight)
	if b.now = min(b.now, s.mostLatency()); b.now < 1.5*b.usual {
		b.now = b.usual
	}
}

// lowerTo corrects a baseline that the dependency has clearly beaten.
func (b *baseline) lowerTo(latency float64) {
	b.now, b.usual = min(b.now, latency), min(b.usual, latency)
}

// raiseTo takes a latency that a probe has found to have no queue in it.
func (b *baseline) raiseTo(latency float64) { b.now, b.calm = max(b.now, latency), settleSteps }

// lowerForQueue takes a latency that a probe has found to be mostly queue. A baseline from
// a start during an overload yields at once. One that was raised yields slowly, in
// case that was a mistake.
func (b *baseline) lowerForQueue(latency float64) {
	if b.settled() {
		b.now = max(b.usual, 0.93*b.now)
	} else {
		b.lowerTo(latency / 4)
	}
}
