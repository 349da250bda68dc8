package adaptive

import (
	"math"
	"time"
)

const (
	// leastLatency keeps the jitter of very quick calls from reading as a queue.
	leastLatency = time.Millisecond
	// timeoutWeight stretches the time of a call that timed out, as it would have taken longer.
	timeoutWeight = 4
	// usualSpread is the variance of log latency that a small sample is taken to have.
	usualSpread = 0.25
)

// A sample sums up some calls. Its averages are geometric means, which follow the
// median and which a heavy tail hardly moves.
type sample struct {
	calls, prompt, timeouts, refused float64
	idle, busy                       time.Duration // with no call in flight, and with some
	seconds, logs, squares           float64
	logInFlight                      float64
}

// A timing is one call, as samples take it.
type timing struct {
	seconds, log, logInFlight float64
	timedOut, prompt          bool // prompt is within twice the baseline
}

func newTiming(took time.Duration, inFlight int, timedOut bool) timing {
	seconds := max(took, leastLatency).Seconds()
	t := timing{seconds: seconds, log: math.Log(seconds), logInFlight: math.Log(float64(inFlight)), timedOut: timedOut}
	if timedOut {
		t.log += math.Log(timeoutWeight)
	}
	return t
}

func (s *sample) add(t timing) {
	s.calls++
	s.seconds += t.seconds
	s.logs += t.log
	s.squares += t.log * t.log
	s.logInFlight += t.logInFlight
	if t.timedOut {
		s.timeouts++
	} else if t.prompt {
		s.prompt++
	}
}

// latency is in seconds.
func (s *sample) latency() float64 { return math.Exp(s.logs / s.calls) }

// inFlight is how many calls were in flight as each began.
func (s *sample) inFlight() float64 { return math.Exp(s.logInFlight / s.calls) }

// variance is that of the logarithm of latency, as an estimate.
func (s *sample) variance() float64 {
	return (s.squares - s.logs*s.logs/s.calls + usualSpread) / (s.calls * s.calls)
}

// mostLatency is latency plus two standard errors.
func (s *sample) mostLatency() float64 { return s.latency() * math.Exp(2*math.Sqrt(s.variance())) }

// lossy reports whether more than a trace of the calls were refused or timed out.
func (s *sample) lossy() bool { return s.timeouts+s.refused > 0.05*s.calls }

// noQueue reports whether many calls were prompt, or nearly all that were answered.
// A queue delays every call, so the others are slow for reasons of their own.
func (s *sample) noQueue() bool {
	return s.prompt >= 0.15*s.calls || s.prompt >= max(2, 0.9*(s.calls-s.timeouts))
}

// mostlyTimedOut reports whether a queue made most of the calls time out.
func (s *sample) mostlyTimedOut() bool { return s.timeouts > s.calls/2 && !s.noQueue() }

// bursty reports whether calls were refused although none was in flight for most of the time.
func (s *sample) bursty() bool { return s.idle > s.busy && s.refused > 0 && s.timeouts == 0 }
