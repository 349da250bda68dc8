package interop

import (
	"sync"
	"time"
)

// A tally is the truth: every call that one side of an edge saw, noted by the
// test itself and not by the instrumentation.
type tally struct {
	mu    sync.Mutex
	calls []call
}

type call struct {
	ended  time.Time
	took   time.Duration
	failed bool
}

func (t *tally) note(began time.Time, failed bool) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.calls = append(t.calls, call{now, now.Sub(began), failed})
}

type figures struct{ rate, errorShare, meanSeconds float64 }

// over gives the figures of the calls that ended in the window before end.
func (t *tally) over(window time.Duration, end time.Time) figures {
	t.mu.Lock()
	defer t.mu.Unlock()
	var calls, failed, seconds float64
	for _, c := range t.calls {
		if age := end.Sub(c.ended); age < 0 || age >= window {
			continue
		}
		calls++
		seconds += c.took.Seconds()
		if c.failed {
			failed++
		}
	}
	return figures{calls / window.Seconds(), failed / calls, seconds / calls}
}
