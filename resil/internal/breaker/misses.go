package breaker

import (
	"slices"
	"time"
)

// longestBurst is how long attempts with short deadlines must have been running out
// of time before that counts. It lets one client's burst pass without an alarm.
const longestBurst = time.Second

// misses remembers the attempts that have missed a short deadline since the
// dependency last answered one with more time.
type misses struct {
	count int
	since time.Duration
	// latest holds the time that the last few had. The least of them counts, so that one
	// unlucky attempt with a longer deadline does not get all like it refused.
	latest [3]time.Duration
}

func (m *misses) add(timeLeft, start time.Duration) {
	if m.count == 0 {
		m.since = start
	}
	m.latest[m.count%len(m.latest)] = timeLeft
	m.count++
}

// outlastedBy reports whether an attempt has clearly more time than the latest
// misses had. Deadlines that come from one timeout upstream differ a little.
func (m *misses) outlastedBy(timeLeft time.Duration) bool {
	return m.count == 0 || timeLeft-m.least() > m.least()/20
}

func (m *misses) least() time.Duration { return slices.Min(m.latest[:min(m.count, len(m.latest))]) }

// refutedBy reports whether an answer to an attempt with that much time left shows
// that the misses came from their deadlines, and not from the dependency. Misses that
// had most of the timeout, as in a chain of services, need an answer to an attempt with
// more. Any answer refutes the others: they could only have shown a hung dependency.
func (m *misses) refutedBy(timeLeft, timeout time.Duration) bool {
	return m.count > 0 && (m.least() < timeout/4*3 || m.outlastedBy(timeLeft))
}

// lasting reports whether the misses have gone on for longer than a burst, or
// for nearly as long as the timeout.
func (m *misses) lasting(timeout, now time.Duration) bool {
	return now-m.since >= min(longestBurst, timeout/10*9)
}
