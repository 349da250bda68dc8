package tuning

import (
	"fmt"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

// fewRefusals in a window are chance, however light the traffic.
const fewRefusals = 3

// inflow is how much of the traffic that is meant for a service gets to it.
type inflow struct {
	share float64
	// barrier is the edge above that costs it most.
	barrier *edgeWatch
}

// holdBackSizers tells the sizers that see only part of their traffic, as a
// pool or a breaker further up turns the rest away. A size for that part would
// be too small as soon as the guard above was mended.
func holdBackSizers(g *callGraph, services []*serviceRates) {
	f := inflows{graph: g, received: map[string]float64{}, found: map[string]inflow{}}
	for _, s := range services {
		f.received[s.Name] = s.Rate.Or(0)
	}
	for _, e := range g.edges {
		var why string
		if in := f.of(e.Caller); in.share*rateRatio < 1 && in.barrier != e {
			why = fmt.Sprintf("Only about %s of the traffic gets here, as %s turns calls away", show.Percent(in.share), in.barrier.Edge)
		}
		for _, in := range e.live {
			in.sizer.heldBack = why
		}
	}
}

type inflows struct {
	graph *callGraph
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
	for _, e := range f.graph.to[service] {
		rate, refused, above := e.figures.Rate.Or(0), refusedRate(&e.window), f.of(e.Caller)
		lostAbove := rate/max(above.share, 0.01) - rate
		passed, missing = passed+max(0, rate-refused), missing+refused+lostAbove
		if refused > most {
			most, result.barrier = refused, e
		}
		if lostAbove > most {
			most, result.barrier = lostAbove, above.barrier
		}
	}
	if passed = max(passed, f.received[service]); missing > 0 {
		result.share = passed / (passed + missing)
	}
	f.found[service] = result
	return result
}

// refusedRate leaves out a rate limit, whose refusals are meant to go on.
func refusedRate(c *scrape.Counts) float64 {
	refused := c.Ended(scrape.RejectedFull, scrape.RejectedOpen, scrape.Degraded)
	if refused.Or(0) <= fewRefusals {
		return 0
	}
	return c.Rate(refused).Or(0)
}
