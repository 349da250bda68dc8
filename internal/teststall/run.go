package teststall

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// realTime is shared by the first tries of the tests that judge services in real time.
var realTime sync.RWMutex

// Run runs a parallel test whose services live in this process, and need CPU when they ask for it.
// Starved, they really are unwell, and what watches them is right to say so. So a try that fails while
// this process stalls is repeated, apart from the other such tests. Any other failure stands.
func Run(t *testing.T, test func(testing.TB)) {
	const tries = 4
	t.Parallel()
	stalls := Watch(t)
	for n, lock := 1, realTime.RLocker(); ; n, lock = n+1, &realTime {
		lock.Lock()
		one, began := &try{TB: t}, time.Now()
		one.run(test)
		lock.Unlock()
		switch failures := strings.Join(one.failures, "\n"); {
		case failures == "":
			return
		case !stalls.Since(began) || n == tries:
			t.Fatalf("try %d:\n%s", n, failures)
		default:
			t.Logf("try %d met a stall, and is repeated:\n%s", n, failures)
		}
	}
}

// try keeps a test's failures to itself, and cleans up as it ends.
type try struct {
	testing.TB
	ctx      context.Context
	cleanups []func()

	mu       sync.Mutex
	failures []string
}

func (t *try) run(test func(testing.TB)) {
	ctx, done := context.WithCancel(t.TB.Context())
	t.ctx = ctx
	go func() {
		defer done()
		test(t)
	}()
	<-ctx.Done()
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}

func (t *try) Context() context.Context { return t.ctx }

func (t *try) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

func (t *try) Error(args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failures = append(t.failures, fmt.Sprintln(args...))
}

func (t *try) Errorf(format string, args ...any) { t.Error(fmt.Sprintf(format, args...)) }

func (t *try) Fatal(args ...any) {
	t.Error(args...)
	runtime.Goexit()
}

func (t *try) Fatalf(format string, args ...any) { t.Fatal(fmt.Sprintf(format, args...)) }
