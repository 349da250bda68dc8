// Package adaptive finds how many calls an overloaded dependency should have in
// flight. It has no clock and no lock.
//
// While all is well the limit is its ceiling, and only the baseline is learned:
// the latency when nothing queues. The limit comes down when calls pile up, or are
// lost at several times that latency. Once a step, it then moves toward
//
//	2 x throughput x baseline + 0.5 x sqrt(limit)
//
// The first term is Little's Law, doubled so that the dependency never idles. The
// second counts for more in a small limit, which evens out callers' shares.
//
// High latency may also mean that the dependency is slower, with no queue to
// shorten. So every third step doubles the limit, and the limit falls only while
// latency follows that. One caller among twenty would see no effect of its own, so
// steps follow the wall clock, and all callers double together.
package adaptive

import (
	"math"
	"time"
)

const (
	// A step lasts this long, or 4, 16, ... times as long for calls that would outlast it.
	shortestStep = time.Second
	cycleSteps   = 3
	// While doubling only brings timeouts, it is done in one of this many cycles.
	restCycles = 5
	// overloadFactor is the latency, over the baseline, from which a loss means overload.
	overloadFactor = 3.5
	// Under idleFactor, there is no queue to speak of.
	idleFactor = 1.3
	// deepestCut is how far the limit may fall on the word of one probe.
	deepestCut = 2.5
	// The limit is lifted after this many steps without a refusal or a timeout.
	quietSteps = 6
	// When this many calls in a row have timed out alone, fewer calls are no cure.
	loneTimeouts = 4
)

// Result is how a call ended.
type Result uint8

// The results.
const (
	Unknown  Result = iota // its time says nothing about the dependency
	Answered               // be it with a refusal, such as "not found"
	TimedOut               // after all the time that it could have
	Failed                 // or was given up; it counts as a timeout if it was slow
)

// Call is a call in flight.
type Call struct {
	inFlight int32
	episode  uint16
	side     side
	first    bool
}

// Limit is one caller's limit for one dependency. Times are since the Unix epoch, and never go back.
type Limit struct {
	ceiling, inFlight, started int
	baseline                   baseline
	pileup                     pileup

	step, stepEnd      time.Duration
	sample             sample // the calls that have ended in this step
	fullSteps          int    // in a row, in which most calls were refused
	answeredAt, lostAt time.Duration
	alone              int // timeouts since the last answer, of calls that were sent alone

	episode uint16 // counts the times that the limit has come down
	down    bool
	overload
}

// overload is the state of a limit that has come down.
type overload struct {
	slowSteps       int // in a row, whose calls took longer than a step
	limit, least    float64
	probe           probe
	queued, resting bool
}

// New returns a limit with no ceiling yet. A latency that is not 0 is the dependency's usual one.
func New(latency time.Duration) *Limit {
	l := &Limit{step: shortestStep}
	if latency > 0 {
		l.baseline.seed(max(latency, leastLatency).Seconds(), firstCalls)
	}
	return l
}

// SetCeiling sets the most that the limit can be.
func (l *Limit) SetCeiling(ceiling int) { l.ceiling = ceiling }

// At returns the limit. For one step in three, Allowed is twice that.
func (l *Limit) At(now time.Duration) int {
	if l.advance(now); !l.down {
		return l.ceiling
	}
	return min(int(l.limit), l.ceiling)
}

// Allowed returns how many calls may be in flight.
func (l *Limit) Allowed(now time.Duration) int {
	if l.advance(now); !l.down {
		return l.ceiling
	}
	limit := l.limit
	if l.side(now) == high {
		limit *= 2
	}
	// A limit of 1.5 is 2 for every other call. Rounded, callers would stick at unequal shares.
	_, chance := math.Modf(float64(l.started%1024) * math.Phi)
	return min(int(limit+chance), l.ceiling)
}

func (l *Limit) side(now time.Duration) side {
	cycle := cycleSteps * l.step
	if l.resting {
		cycle *= restCycles
	}
	switch into := now % cycle; {
	case !l.down || l.alone > 0:
		return neither
	case into < l.step:
		return high
	case into < l.step*3/2: // The queue of the doubled step is draining.
		return neither
	}
	return low
}

// Down reports whether the limit has come down, and has not been lifted since.
func (l *Limit) Down() bool { return l.down }

// InFlight counts the calls between Start and End.
func (l *Limit) InFlight() int { return l.inFlight }

// Hopeless reports whether the dependency does not even answer calls that are sent alone.
func (l *Limit) Hopeless() bool { return l.alone >= loneTimeouts }

// Refuse notes a call for which there was no room.
func (l *Limit) Refuse(now time.Duration) { l.sample.refused, l.lostAt = l.sample.refused+1, now }

// Start notes a call that is sent.
func (l *Limit) Start(now time.Duration) Call {
	l.advance(now)
	l.inFlight++
	l.started++
	if l.pileup.start(l.inFlight, l.baseline.now, now) && !l.down {
		l.comeDown(float64(l.inFlight), now)
	}
	return Call{int32(l.inFlight), l.episode, l.side(now), l.started <= firstCalls}
}

// End notes the end of a call, and reports whether it was a timeout that the limit will answer to.
func (l *Limit) End(c Call, result Result, took, now time.Duration) (timedOut bool) {
	l.advance(now)
	l.inFlight--
	slow := l.baseline.now > 0 && took.Seconds() > overloadFactor*l.baseline.now
	if timedOut = result == TimedOut || result == Failed && slow; !timedOut && result != Answered {
		return false
	}
	t := newTiming(took, int(c.inFlight), timedOut)
	t.prompt = !timedOut && t.seconds <= 2*l.baseline.now
	l.sample.add(t)
	if l.down && c.episode == l.episode {
		l.probe.add(c.side, t)
	}
	if !timedOut {
		l.answeredAt, l.alone = now, 0
		if t.prompt {
			l.pileup.promptAt = now
		}
		if c.first {
			l.baseline.addFirst(t)
		}
		return false
	}
	if l.lostAt = now; c.inFlight == 1 || c.side == high && c.inFlight == 2 {
		l.alone++
	}
	if l.down && now-l.answeredAt > took/2 {
		// The dependency may well be working on it still, so nothing takes its place.
		l.limit = max(min(l.limit-1, float64(l.inFlight)), 1)
	}
	return true
}

func (l *Limit) comeDown(inFlight float64, now time.Duration) {
	l.episode++
	l.down, l.overload = true, overload{limit: max(inFlight/2, 1)}
	l.sample, l.lostAt = sample{}, now
	for l.step.Seconds() < l.baseline.now {
		l.step *= 4
	}
}

func (l *Limit) lift() { l.down, l.overload, l.step = false, overload{}, shortestStep }

// advance acts on a step that has ended.
func (l *Limit) advance(now time.Duration) {
	if now < l.stepEnd {
		return
	}
	if l.down && now-l.lostAt > quietSteps*l.step {
		l.lift()
	}
	// The calls of the doubled step have had a step in which to end.
	if l.down && now/l.step%cycleSteps == cycleSteps-1 && l.probe.ready() {
		l.judgeProbe()
	}
	if s := l.sample; s.calls >= firstCalls || l.down && s.calls >= 3 {
		l.sample = sample{}
		if l.pileup.learn(&s); l.down {
			l.adjust(&s)
		} else {
			l.watch(&s, now)
		}
	}
	l.stepEnd = (now/l.step + 1) * l.step
}

// watch takes a step at the ceiling.
func (l *Limit) watch(s *sample, now time.Duration) {
	if l.fullSteps++; s.refused <= s.calls {
		l.fullSteps = 0
	}
	b := &l.baseline
	// A pool that has been full from the start may never have seen the dependency without a queue.
	suspect := !b.settled() && l.fullSteps >= cycleSteps
	slow := b.now > 0 && s.latency() > overloadFactor*b.now && !s.somePrompt()
	if suspect || s.starved() || slow && s.lossy() {
		l.comeDown(s.inFlight(), now)
	} else {
		b.learn(s)
	}
}

// adjust takes a step under the ceiling.
func (l *Limit) adjust(s *sample) {
	b, latency, inFlight := &l.baseline, s.latency(), s.inFlight()
	if most := s.mostLatency(); most < 0.8*b.now {
		b.lowerTo(most)
	}
	throughput := inFlight / latency
	want := 2*throughput*b.now + 0.5*math.Sqrt(min(inFlight, l.limit))
	switch idle := latency < idleFactor*b.now; {
	case idle && l.limit >= float64(l.ceiling):
		l.lift()
		return
	case idle:
		l.limit *= 2
	case want > l.limit:
		l.limit = math.Sqrt(l.limit * want) // half way, as a step is noisy
	case want >= inFlight: // Latency is as it should be, and the limit is not reached.
	case s.starved():
		l.limit /= 2
	case l.queued:
		l.limit = min(l.limit, max(math.Sqrt(min(l.limit, 1.5*inFlight)*want), l.least))
	}
	l.limit = max(min(l.limit, float64(l.ceiling)), 1)
	l.fitStep(s)
}

// fitStep keeps a step longer than a call, or a probe would see nothing. It is
// slow to lengthen it, as a queue is better cut than waited for.
func (l *Limit) fitStep(s *sample) {
	latency := s.latency()
	if l.slowSteps++; s.timeouts > 0 || l.queued || latency < l.step.Seconds() {
		l.slowSteps = 0
	}
	if l.slowSteps > cycleSteps+1 {
		l.step, l.slowSteps = 4*l.step, 0
	} else if latency < l.step.Seconds()/8 && l.step > shortestStep {
		l.step /= 4
	}
}

func (l *Limit) judgeProbe() {
	p := &l.probe
	defer func() { p.low, p.high = sample{}, sample{} }()
	if p.low.starved() {
		return
	}
	l.least = min(l.limit, p.low.inFlight()+1) / deepestCut
	switch p.judge() {
	case allQueue:
		l.baseline.doubt(p.low.latency())
		l.queued = true
	case queue:
		l.queued = true
	case slower:
		l.baseline.raiseTo(p.low.latency())
		fallthrough
	case noQueue:
		l.limit, l.queued = 2*l.limit, false
	case unsure:
		if !l.queued {
			l.limit *= math.Sqrt2 // More calls make the next probe surer.
		}
	}
	l.resting = l.queued && p.high.timeouts > p.high.calls/5
}
