package resil

import (
	"runtime"
	"sync"
	"time"

	"github.com/resiltop/resiltop/resil/internal/adaptive"
)

// concurrencyLimit is an adaptive bulkhead, with no queue, for a server's requests.
type concurrencyLimit struct {
	started  time.Time
	mu       sync.Mutex
	bulkhead bulkhead
}

func newConcurrencyLimit(ceiling int) *concurrencyLimit {
	c := &concurrencyLimit{started: time.Now()}
	c.bulkhead.configure(Bulkhead{Size: ceiling, Adaptive: true}, c.started, 0, 0)
	// Less than a caller's: requests also wait before they are admitted, where we cannot see it.
	c.bulkhead.adaptive.limit.Headroom = 1.4
	return c
}

// take returns a request's slot, or nil if there is none for it.
func (c *concurrencyLimit) take(p Priority) *slot {
	in := &slot{priority: p, holds: 1}
	c.mu.Lock()
	fits := c.bulkhead.arrive(in, "", time.Since(c.started))
	c.mu.Unlock()
	if !fits {
		return nil
	}
	// A server that is short of CPU has its queue in the scheduler, before any handler
	// starts. To go to the back of that once makes it part of the latency that we see.
	runtime.Gosched()
	return in
}

// free has no effect after the first time.
func (c *concurrencyLimit) free(in *slot, result adaptive.Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if in.holds == 0 {
		return
	}
	now := time.Since(c.started)
	in.holds = 0
	in.limited.leave(result, now-in.start, now)
	c.bulkhead.free(in, now)
}

func (c *concurrencyLimit) read() (limit, ceiling int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bulkhead.adaptive.at(time.Since(c.started)), c.bulkhead.policy.Size
}
