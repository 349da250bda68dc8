package inbound

import (
	"sync"
	"time"
)

// abandonGrace is how long a handler may take to notice that its caller has gone.
const abandonGrace = 50 * time.Millisecond

// Tally counts the requests to all the servers of a registry. The zero value works.
type Tally struct {
	mu      sync.Mutex
	counts  Counts
	orphans map[*Request]struct{} // still running, with their callers gone; nil without a server
}

// Counts are what the metrics export.
type Counts struct {
	Requests, Errors, Expired, RateLimited, Abandoned uint64
	AbandonedSeconds                                  float64
}

// Read returns the counts up to now, and whether there is a server at all.
func (t *Tally) Read() (_ Counts, serving bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for r := range t.orphans {
		t.countOrphan(r)
	}
	return t.counts, t.orphans != nil
}

func (t *Tally) callerLeft(r *Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !r.ended {
		r.countedTo = time.Now()
		t.orphans[r] = struct{}{}
	}
}

func (t *Tally) depart(r *Request, failed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if failed {
		t.counts.Errors++
	}
	r.ended = true
	if _, ok := t.orphans[r]; ok {
		t.countOrphan(r)
		delete(t.orphans, r)
	}
}

// countOrphan counts the work up to now, so that it shows while it lasts.
func (t *Tally) countOrphan(r *Request) {
	now := time.Now()
	wasted := now.Sub(r.countedTo)
	if !r.abandoned {
		if wasted < abandonGrace {
			return
		}
		r.abandoned = true
		t.counts.Abandoned++
	}
	t.counts.AbandonedSeconds += wasted.Seconds()
	r.countedTo = now
}
