package drill

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/scrape"
)

// log turns what the load and the sources say into plain figures, as they come.
type log struct {
	start time.Time
	names map[string]int
	think []time.Duration

	mu        sync.Mutex
	ended     []request
	pending   map[request]int
	readings  []reading
	generator generator
	snapshot  *scrape.Snapshot
	report    *diagnose.Report
	// fresh is closed at the next read.
	fresh chan struct{}
}

func (l *log) begin(start time.Time, u users) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.start, l.think, l.names, l.pending = start, u.think, map[string]int{}, map[request]int{}
	for i, name := range u.names {
		l.names[name] = i
	}
}

func (l *log) now() time.Duration { return time.Since(l.start) }

func (l *log) request(p load.Progress) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := request{name: l.names[p.Name], due: p.Due}
	if !p.Ended {
		l.pending[r]++
		l.generator.noteLateness(p.Due, l.now())
		return
	}
	if l.pending[r]--; l.pending[r] == 0 {
		delete(l.pending, r)
	}
	r.ended, r.latency, r.status, r.failed = l.now(), p.Latency, p.Status, p.Failed
	l.ended = append(l.ended, r)
}

func (l *log) interval(in *load.Interval) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.generator.noteInterval(in, l.now())
}

func (l *log) generatorSince(t time.Duration) generator {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.generator.since(t)
}

func (l *log) read(snapshot *scrape.Snapshot, report *diagnose.Report) {
	// The first read may come before the load has a start time.
	l.mu.Lock()
	begun := !l.start.IsZero()
	l.mu.Unlock()
	if !begun {
		return
	}
	r := reading{to: snapshot.At.Sub(l.start), guards: map[diagnose.Edge]counts{}, waiting: map[string]float64{}, served: map[string]float64{}}
	for _, s := range snapshot.Servers {
		r.waiting[s.Caller] += s.InFlight.Or(0)
		r.served[s.Caller] += s.Step.Requests.Or(0)
	}
	for _, e := range snapshot.Edges {
		var sum counts
		for i := range e.Instances {
			one := l.countsOf(&e.Instances[i])
			r.waiting[e.Caller] -= one.inFlight
			sum = sum.plusInstance(one)
		}
		r.guards[edgeOf(&e)] = sum
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.snapshot != nil {
		r.from = l.snapshot.At.Sub(l.start)
		l.readings = append(l.readings, r)
	}
	l.snapshot, l.report = snapshot, report
	if l.fresh != nil {
		close(l.fresh)
		l.fresh = nil
	}
}

func (l *log) nextRead() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fresh == nil {
		l.fresh = make(chan struct{})
	}
	return l.fresh
}

func edgeOf(e *scrape.Edge) diagnose.Edge {
	return diagnose.Edge{Caller: e.Caller, Dependency: e.Dependency}
}

func (l *log) countsOf(in *scrape.Instance) counts {
	if in.Stale {
		return counts{unread: in.Source}
	} else if in.Restarted {
		return counts{restarted: in.Source}
	}
	step := &in.Step
	c := counts{
		seconds: step.Seconds, ended: step.Ended().Or(0), arrived: step.Arrivals.Or(step.Ended().Or(0)),
		open: step.Calls[scrape.RejectedOpen].Or(0), full: step.Calls[scrape.RejectedFull].Or(0),
		timeouts: step.TimedOutAttempts.Or(step.Calls[scrape.Timeout].Or(0)), first: step.FirstAttempts.Or(0),
		fallbacks: step.FallbackSuccesses, busy: step.BusySeconds, inFlight: in.InFlight.Or(0),
		slotTime: step.SlotTime, attemptTime: step.AttemptTime,
	}
	c.attempts = c.first + step.Retries.Plus(step.Hedges).Or(0)
	c.bad = c.open + c.full + step.Ended(scrape.Failure, scrape.Timeout, scrape.RejectedDeadline).Or(0)
	c.refused = c.open + c.full + step.Ended(scrape.RejectedRate, scrape.RejectedDeadline, scrape.Degraded).Or(0)
	if in.Bulkhead != nil {
		queued := in.Bulkhead.Queued.Or(0)
		c.inFlight += queued
		c.busy = scrape.Known(c.busy.Float() + queued*step.Seconds)
	}
	if b := in.Breaker; b != nil {
		if c.breaker = b.State; b.State == scrape.Opened || step.Opens.Or(0) > 0 {
			// The step's start is the earliest that it can have opened, where it does not say.
			ago := min(cmp.Or(b.NotClosedSeconds.Or(0), step.Seconds), step.Seconds)
			c.openedAt = in.At.Sub(l.start) - timecalc.FromSeconds(ago)
		}
	}
	return c
}

var mildestFirst = []scrape.BreakerState{"", scrape.Disabled, scrape.Closed, scrape.ForcedOpen, scrape.HalfOpen, scrape.Opened}

// plusInstance adds another instance's counts over the same time.
func (c counts) plusInstance(other counts) counts {
	sum := c.then(other)
	sum.seconds = max(c.seconds, other.seconds)
	if slices.Index(mildestFirst, c.breaker) > slices.Index(mildestFirst, other.breaker) {
		sum.breaker = c.breaker
	}
	if other.openedAt > 0 {
		sum.openedAt = min(sum.openedAt, other.openedAt)
	}
	return sum
}

func (l *log) latest() (*scrape.Snapshot, *diagnose.Report) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.snapshot, l.report
}

// since gives all that has been seen from then to now.
func (l *log) since(from time.Duration) stretch {
	// The lists only grow, so they can be read after the engine has the lock back.
	l.mu.Lock()
	s, ended, own := stretch{to: l.now(), readings: l.readings}, l.ended, l.generator
	for r, n := range l.pending {
		r.pending, r.latency = true, max(s.to-r.due-l.think[r.name], 0)
		s.requests = append(s.requests, slices.Repeat([]request{r}, n)...)
	}
	l.mu.Unlock()
	s.requests = append(s.requests, ended...)
	slices.SortFunc(s.requests, func(a, b request) int { return cmp.Compare(a.due, b.due) })
	s = s.between(from, s.to)
	own.takeOutStalls(s.requests)
	return s
}

// forget keeps memory to one drill's worth.
func (l *log) forget(before time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = slices.DeleteFunc(slices.Clone(l.ended), func(r request) bool { return r.due < before })
	l.generator = l.generator.since(before)
	l.readings = slices.DeleteFunc(slices.Clone(l.readings), func(r reading) bool { return r.to < before })
}
