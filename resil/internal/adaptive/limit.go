// Package adaptive finds how many calls an overloaded dependency should have in
// flight. It has no clock and no lock.
//
// While all is well the limit is its ceiling, and only the baseline is learned:
// the latency when nothing queues. The limit comes down when calls pile up, or are
// lost at several times that latency. Once a step, it then moves toward
//
//	headroom x throughput x baseline + 0.4 x sqrt(limit)
//
// The first term is Little's Law, with headroom so that the dependency never idles. The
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
	// overloadFactor is the latency, over the baseline, from which a loss means overload.
	overloadFactor = 3.5
	// The limit is lifted after this many steps without a refusal or a timeout.
	quietSteps = 6
	// When calls that are sent alone have timed out for this long, fewer calls are no cure.
	// Until then, the dependency may be working off those that it had.
	loneTime = 4 * time.Second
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
	// Headroom is 2, unless it is changed.
	Headroom float64

	ceiling, inFlight, started int
	baseline                   baseline
	pileup                     pileup

	sample             sample // the calls that have ended in this step
	stepEnd            time.Duration
	fullSteps          int // in a row, in which most calls were refused
	answeredAt, lostAt time.Duration
	alone              time.Duration // that calls sent alone have waited in vain since the last answer
	timeout            time.Duration // how long the latest call to time out had
	changedAt          time.Duration // when inFlight last did

	down     bool
	overload overload // while it is down
	episode  uint16   // counts the times that it has come down
	// unconfirmed means that only a pile-up speaks for an overload so far. That may
	// as well be a few long calls, so one prompt answer lifts the limit again.
	unconfirmed bool
}

// New returns a limit with no ceiling yet. A latency that is not 0 is the dependency's usual one.
func New(latency time.Duration) *Limit {
	l := &Limit{Headroom: 2}
	if latency > 0 {
		l.baseline.seed(max(latency, leastLatency).Seconds(), firstCalls)
	}
	return l
}

// SetCeiling sets the most that the limit can be.
func (l *Limit) SetCeiling(ceiling int) { l.ceiling = ceiling }

// At returns the limit, without the doubling of a probe.
func (l *Limit) At(now time.Duration) int {
	if l.advance(now); !l.down {
		return l.ceiling
	}
	return min(int(l.overload.limit), l.ceiling)
}

// Allowed returns how many calls may be in flight.
func (l *Limit) Allowed(now time.Duration) int {
	if l.advance(now); !l.down {
		return l.ceiling
	}
	limit := l.overload.limit
	if l.side(now) == high {
		limit *= 2
	}
	if l.unconfirmed && now-l.pileup.startedAt > shortestStep {
		limit = max(limit, float64(l.inFlight+1)) // Only a new call can be prompt.
	}
	// A limit of 1.5 is 2 for every other call. Rounded, callers would stick at unequal shares.
	_, chance := math.Modf(float64(l.started%1024) * math.Phi)
	return min(int(limit+chance), l.ceiling)
}

func (l *Limit) side(now time.Duration) side {
	if !l.down || l.alone > 0 {
		return neither
	}
	return l.overload.side(now)
}

// Down reports whether the limit has come down, and has not been lifted since.
func (l *Limit) Down() bool { return l.down }

// InFlight counts the calls between Start and End.
func (l *Limit) InFlight() int { return l.inFlight }

// Unresponsive reports whether the dependency does not even answer calls that are sent alone.
func (l *Limit) Unresponsive() bool { return l.alone >= loneTime || l.alone > 0 && !l.down }

// Refuse notes a call for which there was no room.
func (l *Limit) Refuse(now time.Duration) { l.sample.refused, l.lostAt = l.sample.refused+1, now }

// Start notes a call that is sent.
func (l *Limit) Start(now time.Duration) Call {
	l.count(1, now)
	l.started++
	if l.pileup.start(l.inFlight, l.baseline.now, now) && !l.down {
		l.comeDown(float64(l.inFlight), now)
		l.unconfirmed = true
	}
	return Call{int32(l.inFlight), l.episode, l.side(now), l.started <= firstCalls}
}

// End notes the end of a call, and reports whether it was a timeout that the limit will answer to.
func (l *Limit) End(c Call, result Result, took, now time.Duration) (timedOut bool) {
	l.count(-1, now)
	slow := l.baseline.now > 0 && took.Seconds() > overloadFactor*l.baseline.now
	if timedOut = result == TimedOut || result == Failed && slow; !timedOut && result != Answered {
		return false
	}
	t := newTiming(took, int(c.inFlight), timedOut)
	// A baseline from a start during an overload may be close to the timeout.
	t.prompt = !timedOut && t.seconds <= 2*l.baseline.now && (l.timeout == 0 || took < l.timeout/2)
	l.sample.add(t)
	l.pileup.end(t.prompt || l.baseline.now == 0, now)
	if l.down && c.episode == l.episode {
		l.overload.probe.add(c.side, t)
	}
	if timedOut {
		l.noteTimeout(c, took, now)
	} else {
		l.noteAnswer(c, t, now)
	}
	return timedOut
}

func (l *Limit) count(change int, now time.Duration) {
	if l.advance(now); l.inFlight == 0 {
		l.sample.idle += now - l.changedAt
	} else {
		l.sample.busy += now - l.changedAt
	}
	l.inFlight, l.changedAt = l.inFlight+change, now
}

func (l *Limit) noteAnswer(c Call, t timing, now time.Duration) {
	l.answeredAt, l.alone = now, 0
	if c.first {
		l.baseline.addFirst(t)
	}
	if l.down = l.down && (!l.unconfirmed || !t.prompt); l.down {
		l.overload.answered(t, &l.baseline)
	}
}

func (l *Limit) noteTimeout(c Call, took, now time.Duration) {
	if l.lostAt, l.timeout = now, took; c.inFlight == 1 || c.side == high && c.inFlight == 2 {
		l.alone += took
	}
	if l.down && now-l.answeredAt > took/2 {
		l.overload.unanswered(l.inFlight)
		if !l.baseline.settled() {
			l.baseline.lowerForQueue(took.Seconds() / 2)
		}
	}
}

func (l *Limit) comeDown(inFlight float64, now time.Duration) {
	l.episode++
	l.down, l.unconfirmed, l.overload = true, false, newOverload(inFlight, &l.baseline)
	l.sample, l.lostAt = sample{}, now
}

// advance acts on a step that has ended.
func (l *Limit) advance(now time.Duration) {
	if now < l.stepEnd {
		return
	}
	o := &l.overload
	if l.down = l.down && now-l.lostAt <= quietSteps*o.step; l.down {
		o.judge(&l.baseline, float64(l.ceiling), now)
	}
	if s := l.sample; s.calls >= firstCalls || l.down && s.calls >= 3 {
		l.sample, l.unconfirmed = sample{}, false
		if l.pileup.learn(&s); l.down {
			l.down = !o.adjust(&s, &l.baseline, l.Headroom, float64(l.ceiling))
		} else {
			l.watch(&s, now)
		}
	}
	step := shortestStep
	if l.down {
		step = o.step
	}
	l.stepEnd = (now/step + 1) * step
}

// watch takes a step at the ceiling.
func (l *Limit) watch(s *sample, now time.Duration) {
	if l.fullSteps++; s.refused <= s.calls {
		l.fullSteps = 0
	}
	b := &l.baseline
	// A pool that has been full from the start may never have seen the dependency without a queue.
	suspect := !b.settled() && l.fullSteps >= cycleSteps
	slow := b.now > 0 && s.latency() > overloadFactor*b.now && !s.noQueue()
	if suspect || s.mostlyTimedOut() || slow && s.lossy() {
		l.comeDown(s.inFlight(), now)
	} else {
		b.learn(s)
	}
}
