package interop

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// stall is how late a timer must fire for the machine to count as stalled.
const stall = 100 * time.Millisecond

// stalls remembers when the machine last kept the test from running.
type stalls struct{ last atomic.Int64 }

func watchStalls(t *testing.T) *stalls {
	s := new(stalls)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for t.Context().Err() == nil {
			due := time.Now().Add(stall / 5)
			time.Sleep(time.Until(due))
			if time.Since(due) > stall {
				s.last.Store(time.Now().UnixNano())
			}
		}
	})
	return s
}

func (s *stalls) since(moment time.Time) bool { return s.last.Load() > moment.UnixNano() }
