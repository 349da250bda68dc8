package drill

import (
	"cmp"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/scrape"
)

// request is one request, or one whole flow, as its user saw it. All times in
// this package run from the start of the load.
type request struct {
	name       int
	due, ended time.Duration
	// latency leaves out think time and the generator's own stalls. While pending, it is the least it can come to.
	latency time.Duration
	status  load.Status
	failed  bool
	pending bool
}

// users is what the load sends.
type users struct {
	// names are those of the plain requests and the flows, and think is the longest that each pauses in all.
	names []string
	think []time.Duration
	// timeout is when they give up.
	timeout time.Duration
}

// reading is the server's side over the time from one read to the next.
type reading struct {
	from, to time.Duration
	guards   map[diagnose.Edge]counts
	// waiting counts each service's requests that are in no guarded call.
	waiting map[string]float64
	// served counts the requests that reached each service, where it says.
	served map[string]float64
}

// counts is what a guard did in a stretch of time, over all instances.
type counts struct {
	seconds               float64
	arrived, ended        float64
	bad                   float64 // failed, timed out or refused
	open, full            float64 // refused by the breaker, and by the pool
	refused               float64 // for any reason
	timeouts              float64
	first, attempts       float64
	fallbacks, busy       scrape.Value // busy is in slot-seconds
	slotTime, attemptTime scrape.Histogram

	// inFlight is the most on one instance, queued calls included.
	inFlight float64
	// breaker is the latest state on the worst instance, and openedAt when one first opened.
	breaker  scrape.BreakerState
	openedAt time.Duration
	// These name an instance that restarted, and one that could not be read.
	restarted, unread string
}

// then adds the counts of the time that follows.
func (c counts) then(next counts) counts {
	return counts{
		seconds: c.seconds + next.seconds, arrived: c.arrived + next.arrived, ended: c.ended + next.ended,
		bad: c.bad + next.bad, open: c.open + next.open, full: c.full + next.full, refused: c.refused + next.refused,
		timeouts: c.timeouts + next.timeouts, first: c.first + next.first, attempts: c.attempts + next.attempts,
		fallbacks: c.fallbacks.Plus(next.fallbacks), busy: c.busy.Plus(next.busy),
		slotTime: c.slotTime.Plus(next.slotTime), attemptTime: c.attemptTime.Plus(next.attemptTime),
		inFlight: max(c.inFlight, next.inFlight), breaker: cmp.Or(next.breaker, c.breaker),
		openedAt: cmp.Or(c.openedAt, next.openedAt), restarted: cmp.Or(c.restarted, next.restarted), unread: cmp.Or(c.unread, next.unread),
	}
}

func (c counts) badShare() share { return share{c.bad, c.ended} }

func (c counts) amplification() scrape.Value { return scrape.Known(c.attempts / c.first) }

// stretch is all that was seen in some time.
type stretch struct {
	from, to time.Duration
	requests []request // by due time
	readings []reading
}

// between keeps the requests that were due in that time, and the readings that lie wholly in it.
func (s stretch) between(from, to time.Duration) stretch {
	firstDue := func(t time.Duration) int {
		i, _ := slices.BinarySearchFunc(s.requests, t, func(r request, t time.Duration) int { return cmp.Compare(r.due, t) })
		return i
	}
	to = max(from, to)
	outside := func(r reading) bool { return r.from < from || r.to > to }
	return stretch{from, to, s.requests[firstDue(from):firstDue(to)], slices.DeleteFunc(slices.Clone(s.readings), outside)}
}

func (s stretch) guard(edge diagnose.Edge) (sum counts) {
	for _, r := range s.readings {
		sum = sum.then(r.guards[edge])
	}
	return sum
}

// among counts the bad requests of these names, or without any of all. One still pending is good until it is late.
func (s stretch) among(names []int, bad func(request) bool) (sh share) {
	for _, r := range s.requests {
		if len(names) == 0 || slices.Contains(names, r.name) {
			if sh.all++; bad(r) {
				sh.bad++
			}
		}
	}
	return sh
}

func (s stretch) share(name int, bad func(request) bool) share { return s.among([]int{name}, bad) }

func (s stretch) p99(name int) time.Duration {
	var all []time.Duration
	for _, r := range s.requests {
		if r.name == name {
			all = append(all, r.latency)
		}
	}
	if len(all) == 0 {
		return 0
	}
	slices.Sort(all)
	return all[len(all)-1-len(all)/100]
}

func failed(r request) bool { return r.failed }

func (s stretch) endedSince(t time.Duration) stretch {
	s.requests = slices.DeleteFunc(slices.Clone(s.requests), func(r request) bool { return r.pending || r.ended < t })
	return s
}
