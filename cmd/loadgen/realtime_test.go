package main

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

// inRealTime runs a test whose services live in this process, and need CPU when they ask for it.
// Starved, they really are unwell, and loadgen is right to say so. So a try that fails while
// this process stalls is repeated, apart from the other such tests. Any other failure stands.
func inRealTime(t *testing.T, test func(testing.TB)) {
	const tries, starved = 4, 100 * time.Millisecond
	t.Parallel()
	for n, lock := 1, realTime.RLocker(); ; n, lock = n+1, &realTime {
		lock.Lock()
		one := &try{TB: t}
		stall := one.run(test)
		lock.Unlock()
		if len(one.failures) == 0 {
			return
		}
		failures := strings.Join(one.failures, "\n")
		if stall < starved || n == tries {
			t.Fatalf("try %d, whose longest stall was %s:\n%s", n, stall, failures)
		}
		t.Logf("try %d stalled for %s, and is repeated:\n%s", n, stall, failures)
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

// run returns the longest time for which a goroutine of this process could not run.
func (t *try) run(test func(testing.TB)) (stall time.Duration) {
	ctx, done := context.WithCancel(t.TB.Context())
	t.ctx = ctx
	go func() {
		defer done()
		test(t)
	}()
	for ctx.Err() == nil {
		const nap = 20 * time.Millisecond
		before := time.Now()
		time.Sleep(nap)
		stall = max(stall, time.Since(before)-nap)
	}
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
	return stall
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
