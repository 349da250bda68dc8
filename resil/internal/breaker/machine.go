package breaker

import (
	"math"
	"time"
)

const never time.Duration = math.MaxInt64

// generation changes with a machine's state, which makes late results harmless.
// No configured machine has generation 0.
type generation uint64

// machine is the classic breaker: closed, open, and half-open with a few probes.
type machine struct {
	Settings
	state      State
	since      time.Duration
	generation generation

	window      window
	consecutive int

	probes       tally // those that have ended
	probesOut    int
	probesMissed int           // those that had too little time to tell
	stuckAt      time.Duration // when the probes that are out are given up on
}

func (m *machine) configure(s Settings, now time.Duration) {
	wasForced := m.Forced != Closed
	m.Settings, m.generation = s, max(m.generation, 1)
	m.window.resize(s.Window, s.WindowTime)
	switch {
	case s.Forced != Closed || wasForced || !m.enabled():
		m.moveTo(s.Forced, now)
	case m.state == Open && m.due() <= now:
		m.moveTo(HalfOpen, now)
	case m.state == HalfOpen:
		m.judgeProbes(now)
	}
}

func (m *machine) enabled() bool { return m.Probes > 0 }

func (m *machine) slow(took time.Duration) bool { return m.SlowCall > 0 && took >= m.SlowCall }

// due is when time alone changes the state.
func (m *machine) due() time.Duration {
	switch {
	case m.state == Open:
		return m.since + min(m.OpenFor, never-m.since)
	case m.state == HalfOpen && m.probesOut > 0:
		return m.stuckAt
	}
	return never
}

// lapse makes the change that is due.
func (m *machine) lapse() {
	if m.state == Open {
		m.moveTo(HalfOpen, m.due())
	} else {
		m.moveTo(Open, m.due())
	}
}

func (m *machine) admits() bool {
	return !m.state.Refusing() || m.state == HalfOpen && m.probesOut+m.probes.total < m.Probes
}

func (m *machine) acquire(stuckAt time.Duration) generation {
	if !m.admits() {
		return 0
	}
	if m.state == HalfOpen {
		m.probesOut++
		m.stuckAt = max(m.stuckAt, stuckAt)
	}
	return m.generation
}

func (m *machine) giveBack(g generation) {
	if g == m.generation && m.probesOut > 0 {
		m.probesOut--
	}
}

// miss is giveBack for an attempt that had too little time to tell. It reports
// whether such attempts have used up a whole round of probes.
func (m *machine) miss(g generation) (crowdedOut bool) {
	if g != m.generation || m.state != HalfOpen {
		return false
	}
	m.giveBack(g)
	m.probesMissed++
	return m.probesMissed >= m.Probes
}

// record takes the result of an attempt. Unless mayOpen is set, a closed machine only takes note.
func (m *machine) record(g generation, result sample, mayOpen bool, now time.Duration) {
	if g != m.generation || !m.enabled() {
		return
	}
	switch m.state {
	case Closed:
		m.window.add(result, now)
		if m.consecutive++; !result.failed {
			m.consecutive = 0
		}
		run := m.Consecutive > 0 && m.consecutive >= m.Consecutive
		if mayOpen && (run || m.window.total >= m.MinCalls && m.tooBad(m.window.tally)) {
			m.moveTo(Open, now)
		}
	case HalfOpen:
		m.giveBack(g)
		m.probes.count(result, 1)
		m.judgeProbes(now)
	}
}

func (m *machine) judgeProbes(now time.Duration) {
	switch {
	case m.probes.total < m.Probes:
	case m.tooBad(m.probes):
		m.moveTo(Open, now)
	default:
		m.moveTo(Closed, now)
	}
}

func (m *machine) tooBad(t tally) bool {
	return t.failed > 0 && float64(t.failed)/float64(t.total) >= m.FailureRate ||
		t.slow > 0 && m.SlowCall > 0 && float64(t.slow)/float64(t.total) >= m.SlowRate
}

func (m *machine) moveTo(to State, at time.Duration) {
	if m.state != to {
		m.begin(to, at)
	}
}

// forget drops all evidence.
func (m *machine) forget(now time.Duration) { m.begin(m.Forced, now) }

func (m *machine) begin(state State, at time.Duration) {
	m.state, m.since = state, at
	m.generation++
	m.window.clear()
	m.consecutive, m.probes, m.probesOut, m.probesMissed, m.stuckAt = 0, tally{}, 0, 0, 0
}
