package measure

import (
	"fmt"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

const (
	// fewRefusals in a window are chance, however light the traffic.
	fewRefusals = 3
	// Under scalableShare, too little gets through to scale the rest from.
	scalableShare = 0.1
	// From enoughShare, what is missing hardly changes a size.
	enoughShare = 0.89
)

// inflow is how much of the traffic that is meant for a service gets to it.
type inflow struct {
	share float64
	// missing is the rest, per second.
	missing float64
	// blocker is the edge above that costs it most.
	blocker *Calls
}

// HeldBack says, for each edge that sees only part of its traffic, which pool
// or breaker further up turns the rest away. A size for that part would be too
// small as soon as the guard above was mended.
func (f *Fleet) HeldBack() map[Edge]string {
	flows := inflows{graph: f, received: map[string]float64{}, found: map[string]inflow{}}
	for _, s := range f.Services {
		flows.received[s.Name] = s.Rate.Or(0)
	}
	why := map[Edge]string{}
	for _, e := range f.Edges {
		if in := flows.of(e.Caller); in.share < enoughShare && in.blocker != e {
			why[e.Edge] = fmt.Sprintf("Only about %s of the traffic gets here, as %s turns calls away", show.Percent(in.share), in.blocker.Edge)
		}
	}
	return why
}

type inflows struct {
	graph *Fleet
	// received counts the requests of callers that are not watched, too.
	received map[string]float64
	found    map[string]inflow
}

func (f inflows) of(service string) inflow {
	result, ok := f.found[service]
	if ok {
		return result
	}
	result.share = 1
	f.found[service] = result // A cycle ends here.

	var passed, missing, most float64
	for _, e := range f.graph.To[service] {
		rate, refused, above := e.wantedRate(), refusedRate(&e.Window), f.of(e.Caller)
		var lostAbove float64
		if above.share >= scalableShare {
			lostAbove = rate/above.share - rate
		} else {
			lostAbove = above.missing * e.callsPerRequest()
		}
		passed, missing = passed+max(0, rate-refused), missing+refused+lostAbove
		if refused > most {
			most, result.blocker = refused, e
		}
		if lostAbove > most {
			most, result.blocker = lostAbove, above.blocker
		}
	}
	if passed = max(passed, f.received[service]); missing > 0 {
		result.share, result.missing = passed/(passed+missing), missing
	}
	f.found[service] = result
	return result
}

// wantedRate leaves out the calls that no mended pool or breaker would let through.
func (e *Calls) wantedRate() float64 {
	never := e.Window.Rate(e.Window.Ended(scrape.RejectedRate, scrape.RejectedDeadline))
	return max(0, e.Figures.Rate.Or(0)-never.Or(0))
}

// callsPerRequest is taken over the caller's life, and as 1 where that shows nothing.
func (e *Calls) callsPerRequest() float64 {
	var calls, requests scrape.Value
	for _, in := range e.Live {
		if in.server != nil {
			calls, requests = calls.Plus(offered(&in.Total)), requests.Plus(in.server.Total.Requests)
		}
	}
	return calls.Over(requests).Or(1)
}

// refusedRate leaves out a rate limit, whose refusals are meant to go on.
func refusedRate(c *scrape.Counts) float64 {
	refused := c.Ended(scrape.RejectedFull, scrape.RejectedOpen, scrape.Degraded)
	if refused.Or(0) <= fewRefusals {
		return 0
	}
	return c.Rate(refused).Or(0)
}
