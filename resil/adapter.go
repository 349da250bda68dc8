package resil

import (
	"context"
	"sync"
	"time"
)

// AwaitCaller runs an operation in which a guarded function waits for its own
// side and not for the dependency, such as reading a client's upload. That time
// does not count against the dependency, nor does a timeout that it brings about.
func AwaitCaller(ctx context.Context, operation func()) {
	if a, ok := ctx.Value(attemptKey{}).(*attempt); ok {
		g := a.call.g
		a.callerTime.start(g.now())
		defer func() { a.callerTime.stop(g.now()) }()
	}
	operation()
}

// Resent counts, as a retry, a request that a guarded function's client sent
// once more by itself.
func Resent(ctx context.Context) {
	if a, ok := ctx.Value(attemptKey{}).(*attempt); ok {
		g := a.call.g
		g.lock()
		defer g.unlock()
		g.counts.attempts[retryAttempt]++
	}
}

// stopwatch runs while it has been started more often than stopped.
type stopwatch struct {
	mu           sync.Mutex
	starts       int
	since, total time.Duration
}

func (w *stopwatch) start(now time.Duration) { w.add(1, now) }
func (w *stopwatch) stop(now time.Duration)  { w.add(-1, now) }

func (w *stopwatch) read(now time.Duration) time.Duration { return w.add(0, now) }

func (w *stopwatch) add(starts int, now time.Duration) (total time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.starts > 0 {
		w.total += max(now-w.since, 0)
	}
	w.starts, w.since = w.starts+starts, max(now, w.since)
	return w.total
}
