package diagnose_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape"
)

// model is a fleet as a discrete-event simulation, which gives its snapshots
// directly. It is far quicker than a simFleet and the same for the same seed, so
// that thousands of incidents can be run. Times are in seconds.
type model struct {
	*rand.Rand
	now      float64
	events   eventQueue
	services []*modelService
}

type modelEvent struct {
	at float64
	do func()
}

// eventQueue is a binary heap, earliest first. container/heap would allocate for every event.
type eventQueue []modelEvent

func (m *model) after(seconds float64, do func()) {
	e := modelEvent{m.now + seconds, do}
	q := append(m.events, e)
	i := len(q) - 1
	for ; i > 0 && e.at < q[(i-1)/2].at; i = (i - 1) / 2 {
		q[i] = q[(i-1)/2]
	}
	q[i], m.events = e, q
}

func (q *eventQueue) pop() modelEvent {
	rest := (*q)[:len(*q)-1]
	first, last, i := (*q)[0], (*q)[len(rest)], 0
	for child := 1; child < len(rest); child = 2*i + 1 {
		if child+1 < len(rest) && rest[child+1].at < rest[child].at {
			child++
		}
		if rest[child].at >= last.at {
			break
		}
		rest[i], i = rest[child], child
	}
	(*q)[i], *q = last, rest
	return first
}

func (m *model) runUntil(end float64) {
	for len(m.events) > 0 && m.events[0].at < end {
		e := m.events.pop()
		m.now = e.at
		e.do()
	}
	m.now = end
}

func (m *model) between(low, high float64) float64 { return low + (high-low)*m.Float64() }
func (m *model) chance(p float64) bool             { return m.Float64() < p }
func (m *model) spreadOver(low, high float64) float64 {
	return math.Exp(m.between(math.Log(low), math.Log(high)))
}

type modelService struct {
	name           string
	median, spread float64
	// A share of requests, heavy, is of a kind that takes heavyTimes as long.
	heavy, heavyTimes float64
	// rate is of the requests from outside.
	rate float64
	// declines answers with a 401, and unseen keeps its metrics from resiltop.
	parallel, declines, unseen bool
	workers                    int
	links                      []*modelLink
	instances                  []*modelInstance
}

type modelLink struct {
	from, to *modelService
	share    float64
	policy   *resil.Policy
	fallback bool
	// A share of attempts, lost, never arrives. Another, resent, does so late.
	lost, resent float64
}

type modelInstance struct {
	name string
	// slowed multiplies its work, and starved is the mean wait for a CPU after any pause.
	slowed, fails, starved float64
	dead, drained          bool
	busy                   int
	queue                  []func()
	inFlight               float64
	served                 scrape.Served // in this second
	guards                 []*modelGuard
}

type modelGuard struct {
	counts  scrape.Counts // in this second
	began   []float64     // of the calls in flight
	last    []scrape.Outcome
	recent  []bool // the breaker's window
	opened  float64
	openTil float64 // 0 while closed
	probes  int
}

type answer int

const (
	answered answer = iota
	errored
	declined
)

var modelBounds = func() (bounds []float64) {
	for i := range 81 {
		bounds = append(bounds, 0.001*math.Exp2(float64(i)/5))
	}
	return append(bounds, math.Inf(1))
}()

func count(v *scrape.Value, n float64) { *v = scrape.Known(v.Or(0) + n) }

// keepLast appends in place, and keeps the last n.
func keepLast[T any](list []T, next T, n int) []T {
	if len(list) == n {
		list = list[:copy(list, list[1:])]
	}
	return append(list, next)
}

func emptyTimes() scrape.Histogram {
	return scrape.Histogram{Count: scrape.Known(0), Sum: scrape.Known(0), Bounds: modelBounds, Buckets: make([]float64, len(modelBounds))}
}

func noteTime(h *scrape.Histogram, seconds float64) {
	count(&h.Count, 1)
	count(&h.Sum, seconds)
	h.Buckets[sort.SearchFloat64s(h.Bounds, seconds)]++
}

// newSecond empties the instance's counters.
func (in *modelInstance) newSecond() {
	zero := scrape.Known(0)
	in.served = scrape.Served{Seconds: 1, Requests: zero, Errors: zero, Duration: emptyTimes()}
	for _, g := range in.guards {
		g.counts = scrape.Counts{
			Seconds: 1, Arrivals: zero, FirstAttempts: zero, Retries: zero, FailedAttempts: zero, TimedOutAttempts: zero,
			FallbackSuccesses: zero, Opens: zero, Closes: zero, SlotTime: emptyTimes(), AttemptTime: emptyTimes(),
		}
		for i := range g.counts.Calls {
			g.counts.Calls[i] = zero
		}
	}
}

// start makes the instances, once the links are known, and begins the traffic.
func (m *model) start(s *modelService, instances int) {
	for i := range instances {
		in := &modelInstance{name: fmt.Sprint(s.name, "-", i), slowed: 1}
		for range s.links {
			in.guards = append(in.guards, &modelGuard{})
		}
		in.newSecond()
		s.instances = append(s.instances, in)
	}
	var arrive func()
	arrive = func() {
		m.serve(s, func(answer) {})
		m.after(m.ExpFloat64()/s.rate, arrive)
	}
	if s.rate > 0 {
		m.after(m.Float64(), arrive)
	}
}

// serve holds a worker for the whole request, calls to dependencies included.
func (m *model) serve(s *modelService, done func(answer)) {
	in := s.instances[m.IntN(len(s.instances))]
	for in.drained {
		in = s.instances[m.IntN(len(s.instances))]
	}
	if in.dead {
		m.after(0.001, func() { done(errored) })
		return
	}
	began := m.now
	count(&in.served.Requests, 1)
	in.inFlight++
	finish := func(a answer) {
		in.inFlight--
		noteTime(&in.served.Duration, m.now-began)
		if a == errored {
			count(&in.served.Errors, 1)
		}
		done(a)
	}
	if len(in.queue) > 500 {
		finish(errored)
		return
	}
	release := func(a answer) {
		if in.busy--; len(in.queue) > 0 {
			m.after(0, in.queue[0])
			in.queue, in.busy = in.queue[1:], in.busy+1
		}
		finish(a)
	}
	work := func() {
		seconds := in.slowed*s.median*math.Exp(s.spread*m.NormFloat64()) + in.starved*m.ExpFloat64()
		if m.chance(s.heavy) {
			seconds *= s.heavyTimes
		}
		m.after(seconds, func() {
			switch {
			case s.declines:
				release(declined)
			case m.chance(in.fails):
				release(errored)
			default:
				m.callAll(s, in, release)
			}
		})
	}
	if in.busy < s.workers {
		in.busy++
		work()
	} else {
		in.queue = append(in.queue, work)
	}
}

func (m *model) callAll(s *modelService, in *modelInstance, done func(answer)) {
	var chosen []int
	for i, link := range s.links {
		if m.chance(link.share) {
			chosen = append(chosen, i)
		}
	}
	left, result := len(chosen), answered
	if left == 0 {
		done(answered)
	}
	var next func(int)
	next = func(n int) {
		m.call(in, s.links[chosen[n]], in.guards[chosen[n]], func(ok bool) {
			if left--; !ok {
				result = errored
			}
			switch {
			case left == 0 || !s.parallel && !ok:
				done(result)
			case !s.parallel:
				next(n + 1)
			}
		})
	}
	for n := range chosen {
		if n == 0 || s.parallel {
			next(n)
		}
	}
}

func (m *model) call(in *modelInstance, link *modelLink, g *modelGuard, done func(ok bool)) {
	policy, began := link.policy, m.now
	count(&g.counts.Arrivals, 1)
	end := func(o scrape.Outcome) {
		count(&g.counts.Calls[o], 1)
		if o != scrape.RejectedOpen {
			g.last = keepLast(g.last, o, 32)
		}
		if o != scrape.Success && link.fallback {
			count(&g.counts.FallbackSuccesses, 1)
		}
		m.after(0, func() { done(o == scrape.Success || link.fallback) })
	}
	switch {
	case g.openTil > m.now || g.openTil > 0 && len(g.began) >= 3:
		end(scrape.RejectedOpen)
		return
	case policy.Bulkhead.Size > 0 && len(g.began) >= policy.Bulkhead.Size:
		end(scrape.RejectedFull)
		return
	}
	g.began = append(g.began, began)
	count(&g.counts.FirstAttempts, 1)
	var try func(attempt int)
	try = func(attempt int) {
		m.attempt(in, link, g, func(o scrape.Outcome) {
			if (o == scrape.Failure || o == scrape.Timeout) && attempt < policy.Retry.Attempts && g.openTil == 0 {
				m.after(0.03*m.Float64(), func() {
					count(&g.counts.Retries, 1)
					try(attempt + 1)
				})
				return
			}
			i := slices.Index(g.began, began)
			g.began = slices.Delete(g.began, i, i+1)
			noteTime(&g.counts.SlotTime, m.now-began)
			end(o)
		})
	}
	try(1)
}

func (m *model) attempt(in *modelInstance, link *modelLink, g *modelGuard, done func(scrape.Outcome)) {
	began, over := m.now, false
	end := func(o scrape.Outcome) {
		if over {
			return
		}
		over = true
		noteTime(&g.counts.AttemptTime, m.now-began)
		failed := o == scrape.Failure || o == scrape.Timeout
		if failed {
			count(&g.counts.FailedAttempts, 1)
		}
		if o == scrape.Timeout {
			count(&g.counts.TimedOutAttempts, 1)
		}
		g.judge(link.policy.Breaker, failed, m.now)
		done(o)
	}
	m.after(link.policy.Timeout.Seconds(), func() { end(scrape.Timeout) })
	if m.chance(link.lost) {
		return
	}
	way := 0.0005 + in.starved*m.ExpFloat64()
	if m.chance(link.resent) {
		way += 0.2 * float64(1+m.IntN(4))
	}
	m.serve(link.to, func(a answer) {
		m.after(way, func() { end([]scrape.Outcome{scrape.Success, scrape.Failure, scrape.Ignored}[a]) })
	})
}

// judge is a breaker that opens when half of its window fails, and closes after three good probes.
func (g *modelGuard) judge(b resil.Breaker, failed bool, now float64) {
	open := func() {
		count(&g.counts.Opens, 1)
		g.openTil, g.probes, g.recent = now+b.OpenFor.Seconds(), 0, nil
	}
	switch {
	case b.OpenFor == 0 || g.openTil > now:
	case g.openTil > 0 && failed:
		open()
	case g.openTil > 0:
		if g.probes++; g.probes == 3 {
			g.openTil = 0
			count(&g.counts.Closes, 1)
		}
	default:
		g.recent = keepLast(g.recent, failed, 20)
		if slices.Contains(g.recent, true) && len(g.recent) == 20 && len(slices.DeleteFunc(slices.Clone(g.recent), func(f bool) bool { return !f })) >= 10 {
			g.opened = now
			open()
		}
	}
}

var modelEpoch = time.Date(2026, 3, 1, 3, 0, 0, 0, time.UTC)

func modelTime(seconds float64) time.Time {
	return modelEpoch.Add(time.Duration(seconds * float64(time.Second)))
}
