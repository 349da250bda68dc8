package resil

import (
	"sync"
	"time"
)

// abandonGrace is how long a handler may take to notice that its caller has gone.
const abandonGrace = 50 * time.Millisecond

// requestTally counts the requests to all the servers of a registry.
type requestTally struct {
	mu      sync.Mutex
	counts  requestCounts
	orphans map[*Request]*orphan // nil until there is a server
	limits  []*concurrencyLimit
}

type requestCounts struct {
	requests, errors, clientErrors, expired, rateLimited, overloaded, inFlight, abandoned uint64
	abandonedSeconds                                                                      float64
	duration                                                                              histogram
}

// orphan is a request that is still running after its caller has gone.
type orphan struct {
	countedTo time.Time
	counted   bool
}

func (t *requestTally) serve(limit *concurrencyLimit) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.orphans == nil {
		t.orphans = map[*Request]*orphan{}
	}
	if limit != nil {
		t.limits = append(t.limits, limit)
	}
}

func (t *requestTally) arrive(refusal *Refusal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts.requests++
	switch {
	case refusal == nil:
		t.counts.inFlight++
	case refusal.Expired:
		t.counts.expired++
	case refusal.Overloaded:
		t.counts.overloaded++
	default:
		t.counts.rateLimited++
	}
}

func (t *requestTally) callerLeft(r *Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !r.ended {
		t.orphans[r] = &orphan{countedTo: time.Now()}
	}
}

func (t *requestTally) depart(r *Request, failed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r.ended = true
	t.counts.inFlight--
	if failed {
		t.counts.errors++
	} else if r.clientError.Load() {
		t.counts.clientErrors++
	}
	if !r.lasting.Load() {
		t.counts.duration.observe(time.Since(r.arrived))
	}
	if o := t.orphans[r]; o != nil {
		t.counts.countOrphan(o)
		delete(t.orphans, r)
	}
}

// countOrphan counts the work up to now, so that it shows while it lasts.
func (c *requestCounts) countOrphan(o *orphan) {
	now := time.Now()
	wasted := now.Sub(o.countedTo)
	if !o.counted {
		if wasted < abandonGrace {
			return
		}
		c.abandoned++
	}
	c.abandonedSeconds += wasted.Seconds()
	*o = orphan{countedTo: now, counted: true}
}

func (t *requestTally) collect(p page) {
	t.mu.Lock()
	for _, o := range t.orphans {
		t.counts.countOrphan(o)
	}
	c, limits, serving := t.counts, t.limits, t.orphans != nil
	t.mu.Unlock()
	if !serving {
		return
	}
	p.add(requestsFamily, float64(c.requests))
	p.add(requestErrorsFamily, float64(c.errors))
	p.add(clientErrorsFamily, float64(c.clientErrors))
	p.add(requestsRefusedFamily, float64(c.expired), "expired")
	p.add(requestsRefusedFamily, float64(c.rateLimited), "rate")
	if len(limits) > 0 {
		var limit, ceiling int
		for _, one := range limits {
			itsLimit, itsCeiling := one.read()
			limit, ceiling = limit+itsLimit, ceiling+itsCeiling
		}
		p.add(requestsRefusedFamily, float64(c.overloaded), "overload")
		p.add(requestsLimitFamily, float64(limit))
		p.add(requestsCeilingFamily, float64(ceiling))
	}
	p.add(requestsInFlightFamily, float64(c.inFlight))
	p.add(abandonedFamily, float64(c.abandoned))
	p.add(abandonedSecondsFamily, c.abandonedSeconds)
	count, upTo := c.duration.cumulative(1)
	p.addHistogram(requestTimeFamily, count, c.duration.sum/1e9, upTo)
}
