package breaker

import (
	"slices"
	"time"
)

// longestBurst is how long hurried attempts must have been running out of time
// before that counts. It lets one client's burst pass without an alarm.
const longestBurst = time.Second

// misses remembers the hurried attempts that have run out of time since the
// dependency last answered a more patient one.
type misses struct {
	count int
	since time.Duration
	// latest holds the patience of the last few, so that one unlucky patient
	// attempt in a flood of impatient ones does not speak for its kind.
	latest [3]time.Duration
}

func (m *misses) add(patience, start time.Duration) {
	if m.count == 0 {
		m.since = start
	}
	m.latest[m.count%len(m.latest)] = patience
	m.count++
}

// outlastedBy reports whether an attempt has clearly more time than the latest
// misses had. Deadlines that come from one timeout upstream differ a little.
func (m *misses) outlastedBy(patience time.Duration) bool {
	return m.count == 0 || patience-m.least() > m.least()/20
}

func (m *misses) least() time.Duration { return slices.Min(m.latest[:min(m.count, len(m.latest))]) }

// refutedBy reports whether an answer to an attempt with that patience shows that
// the misses were their callers' own doing. Those that had most of the timeout, as
// in a chain of services, yield only to a more patient one. The others yield to
// any answer: they can show only that the dependency has hung.
func (m *misses) refutedBy(patience, timeout time.Duration) bool {
	return m.count > 0 && (m.least() < timeout/4*3 || m.outlastedBy(patience))
}

// lasting reports whether the misses have gone on for longer than a burst, or
// for nearly as long as a patient attempt would have waited.
func (m *misses) lasting(timeout, now time.Duration) bool {
	return now-m.since >= min(longestBurst, timeout/10*9)
}
