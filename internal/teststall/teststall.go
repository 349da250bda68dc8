// Package teststall tells a test in real time whether the machine kept it from running.
package teststall

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// The machine has stalled when timers fire this late, in all, within that span. One that is short of
// CPU seldom stops for long at once, as it runs a thread that has just woken before the others.
const stall, span = 100 * time.Millisecond, 500 * time.Millisecond

// Stalls remembers when the machine last kept the test from running.
type Stalls struct{ last atomic.Int64 }

// Watch goes on until the test ends.
func Watch(t *testing.T) *Stalls {
	s := new(Stalls)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for t.Context().Err() == nil {
			var late time.Duration
			for began := time.Now(); time.Since(began) < span && t.Context().Err() == nil; {
				due := time.Now().Add(stall / 5)
				time.Sleep(time.Until(due))
				if late += time.Since(due); late > stall {
					s.last.Store(time.Now().UnixNano())
				}
			}
		}
	})
	return s
}

// Since reports whether there has been a stall after that moment.
func (s *Stalls) Since(moment time.Time) bool { return s.last.Load() > moment.UnixNano() }
