//go:build !linux || portable

package load

import (
	"sync"
	"time"

	"github.com/resiltop/resiltop/load/internal/wire"
)

const (
	// minPause is the scheduler's shortest sleep.
	minPause = 200 * time.Microsecond
	// growthPause outlasts a batch of dials, because a timer fires whether or not
	// the network has been polled.
	growthPause = 2 * time.Millisecond
)

// alarm wakes the scheduler.
type alarm struct {
	run   *wire.Run
	timer *time.Timer

	mu sync.Mutex
	at time.Duration
}

func newAlarm(run *wire.Run) (*alarm, error) {
	return &alarm{run: run, timer: time.NewTimer(Forever), at: never}, nil
}

// set has the alarm ring at this time, unless it is set for an earlier one.
func (a *alarm) set(at time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if at < a.at {
		a.at = at
		a.timer.Reset(at - a.run.Now())
	}
}

// wait returns once the alarm has rung, and leaves it unset.
func (a *alarm) wait() {
	<-a.timer.C
	a.mu.Lock()
	defer a.mu.Unlock()
	a.at = never
}

func (a *alarm) close() { a.timer.Stop() }

func reserveFiles(int) {}
