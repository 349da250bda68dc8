package adaptive

import (
	"math"
	"time"
)

const (
	// A step lasts this long, or 4, 16, ... times as long for calls that would outlast it.
	shortestStep = time.Second
	// The first step of a cycle doubles the limit, and the last begins by judging that.
	cycleSteps = 3
	// While doubling only brings timeouts, it is done in one of this many cycles.
	restCycles = 5
	// Under this latency, over the baseline, there is no queue to speak of.
	idleFactor = 1.3
	// deepestCut is how far the limit may fall on the word of one probe.
	deepestCut = 2.5
)

// overload moves a limit that has come down.
type overload struct {
	limit     float64
	least     float64 // that it may fall to before the next probe
	climbFrom float64 // the limit at which a step showed room to spare, or 0
	step      time.Duration
	slowSteps int // in a row, whose calls took longer than a step
	probe     probe
	queued    bool // the latest probe that was sure found a queue
	resting   bool // see restCycles
}

func newOverload(inFlight float64, b *baseline) overload {
	o := overload{limit: max(inFlight/2, 1), step: shortestStep}
	for o.step.Seconds() < b.now {
		o.step *= 4
	}
	return o
}

func (o *overload) side(now time.Duration) side {
	cycle := cycleSteps * o.step
	if o.resting {
		cycle *= restCycles
	}
	switch into := now % cycle; {
	case into < o.step:
		return high
	case into < o.step*3/2: // The queue of the doubled step is draining.
		return neither
	}
	return low
}

// answered lets a limit that is far too low triple with each round of calls, and stop where a queue begins.
func (o *overload) answered(t timing, b *baseline) {
	switch {
	case o.climbFrom == 0:
	case t.seconds < idleFactor*b.now:
		o.limit = max(o.limit, min(o.limit+2, 3*math.Exp(t.logInFlight)))
	case t.seconds > 2*idleFactor*b.now:
		o.limit = max(o.limit-2, min(o.limit, o.climbFrom))
	}
}

// unanswered takes a timeout while nothing is answered. The dependency may well be
// working on that call still, so nothing takes its place.
func (o *overload) unanswered(inFlight int) {
	o.limit = max(min(o.limit-1, float64(inFlight)), 1)
	o.climbFrom = 1
}

// adjust takes the calls of a step, and reports whether the overload is over.
func (o *overload) adjust(s *sample, b *baseline, headroom, ceiling float64) (over bool) {
	if most := s.mostLatency(); most < 0.8*b.now {
		b.lowerTo(most)
	}
	latency, inFlight := s.latency(), s.inFlight()
	throughput := inFlight / latency
	want := headroom*throughput*b.now + 0.4*math.Sqrt(min(inFlight, o.limit))
	o.climbFrom = 0
	switch idle := latency < idleFactor*b.now; {
	case idle && s.refused > 0:
		over, o.climbFrom = o.limit >= ceiling, o.limit
	case idle, s.bursty(), s.timeouts > s.calls/2 && s.noQueue():
		over = o.limit >= ceiling
		o.limit *= 2
	case want > o.limit:
		o.limit = math.Sqrt(o.limit * want) // half way, as a step is noisy
	case want >= inFlight: // Latency is as it should be, and the limit is not reached.
	case s.mostlyTimedOut():
		o.limit /= 2
	case o.queued:
		o.limit = min(o.limit, max(math.Sqrt(min(o.limit, 1.5*inFlight)*want), o.least))
	}
	o.limit = max(min(o.limit, ceiling), 1)
	o.fitStep(s)
	return over
}

// fitStep keeps a step longer than a call, or a probe would see nothing. It is
// slow to lengthen it, as a queue is better cut than waited for.
func (o *overload) fitStep(s *sample) {
	latency := s.latency()
	if o.slowSteps++; s.timeouts > 0 || o.queued || latency < o.step.Seconds() {
		o.slowSteps = 0
	}
	if o.slowSteps > cycleSteps+1 {
		o.step, o.slowSteps = 4*o.step, 0
	} else if latency < o.step.Seconds()/8 && o.step > shortestStep {
		o.step /= 4
	}
}

// judge acts on the probe, if that is due and has calls enough.
func (o *overload) judge(b *baseline, ceiling float64, now time.Duration) {
	p := &o.probe
	if now/o.step%cycleSteps != cycleSteps-1 || !p.ready() {
		return
	}
	defer p.clear()
	if p.low.mostlyTimedOut() {
		return
	}
	o.least = min(o.limit, p.low.inFlight()+1) / deepestCut
	most := max(ceiling/2, 1) // The next probe needs room to double.
	switch p.judge(2*o.limit > ceiling) {
	case allQueue:
		b.lowerForQueue(p.low.latency())
		o.queued = true
	case queue:
		o.queued = true
	case slower:
		b.raiseTo(p.low.latency())
		o.limit, o.queued = 2*o.limit, false
	case noQueue:
		o.limit, o.queued = min(2*o.limit, most), false
	case unsure:
		if !o.queued {
			o.limit = min(math.Sqrt2*o.limit, most) // More calls make the next probe surer.
		}
	}
	o.resting = o.queued && p.high.timeouts > p.high.calls/5
}
