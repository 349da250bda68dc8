package diagnose

import (
	"math"
	"slices"

	"github.com/resiltop/resiltop/scrape"
)

// callGraph links the edges of one snapshot, where one's target is another's caller.
type callGraph struct {
	edges    []*edgeWatch
	byName   map[Edge]*edgeWatch
	from, to map[string][]*edgeWatch // by service
	hops     []Hop
}

// pathState is what the paths from the top bring to an edge.
type pathState struct {
	// above is the edge into the caller whose path has most retries.
	above *edgeWatch
	// retried and amplified are attempts per call multiplied along the worst
	// path, this edge included; the second counts hedges too.
	retried, amplified float64
	budget             scrape.Value
	// done is false for an edge that closes a cycle, when its target is worked out.
	done bool
}

// newCallGraph visits each service once, so diamonds and cycles cost no more than a tree.
func newCallGraph(edges []*edgeWatch) *callGraph {
	g := &callGraph{
		edges: edges, byName: make(map[Edge]*edgeWatch, len(edges)), hops: make([]Hop, 0, len(edges)),
		from: map[string][]*edgeWatch{}, to: map[string][]*edgeWatch{},
	}
	for _, e := range edges {
		e.path = pathState{}
		g.byName[e.Edge] = e
		g.from[e.Caller] = append(g.from[e.Caller], e)
		g.to[e.target] = append(g.to[e.target], e)
	}

	var finished []string
	visited := map[string]bool{}
	var visit func(service string, depth int)
	visit = func(service string, depth int) {
		if visited[service] {
			return
		}
		visited[service] = true
		for _, e := range g.from[service] {
			g.hops = append(g.hops, Hop{Edge: e.Edge, Depth: depth, Repeat: visited[e.target] && len(g.from[e.target]) > 0})
			visit(e.target, depth+1)
		}
		finished = append(finished, service)
	}
	for _, e := range edges {
		if len(g.to[e.Caller]) == 0 {
			visit(e.Caller, 0)
		}
	}
	// What is left hangs from cycles that nothing leads into.
	for _, e := range edges {
		visit(e.Caller, 0)
	}

	for _, service := range slices.Backward(finished) {
		g.extendPaths(service)
	}
	for i := range g.hops {
		e := g.byName[g.hops[i].Edge]
		g.hops[i].BudgetSeconds = e.path.budget
		if e.figures.Amplification.IsKnown() && len(e.live) > 0 {
			g.hops[i].Amplification = scrape.Known(e.path.amplified)
		}
	}
	return g
}

// extendPaths carries the paths into a service on to the edges out of it.
func (g *callGraph) extendPaths(service string) {
	var above *edgeWatch
	retried, amplified, given := 1.0, 1.0, 0.0
	for _, e := range g.to[service] {
		if !e.path.done {
			continue
		}
		if e.path.retried > retried {
			above, retried = e, e.path.retried
		}
		amplified, given = max(amplified, e.path.amplified), max(given, e.attemptBudget())
	}
	for _, e := range g.from[service] {
		e.path = pathState{above: above, retried: retried, amplified: amplified, budget: e.ownBudget(), done: true}
		if len(e.live) > 0 {
			e.path.retried *= e.retries.recent.factor()
			e.path.amplified *= e.figures.Amplification.Or(1)
		}
		// A caller's limit binds only where its deadline is seen to arrive.
		inherits := e.window.Inherited.Over(e.window.Arrivals).Or(0) >= 0.95
		if inherits && given > 0 && given < e.path.budget.Or(0) {
			e.path.budget = scrape.Known(given)
		}
	}
}

// servicesAbove returns the services that have a matching edge anywhere below them.
func (g *callGraph) servicesAbove(matches func(*edgeWatch) bool) map[string]bool {
	return g.reach(matches, g.to, func(e *edgeWatch) string { return e.Caller })
}

// servicesBelow returns the services that a matching edge leads to, directly or not.
func (g *callGraph) servicesBelow(matches func(*edgeWatch) bool) map[string]bool {
	return g.reach(matches, g.from, func(e *edgeWatch) string { return e.target })
}

func (g *callGraph) reach(starts func(*edgeWatch) bool, onward map[string][]*edgeWatch, end func(*edgeWatch) string) map[string]bool {
	found := map[string]bool{}
	var follow func(*edgeWatch)
	follow = func(e *edgeWatch) {
		if service := end(e); !found[service] {
			found[service] = true
			for _, next := range onward[service] {
				follow(next)
			}
		}
	}
	for _, e := range g.edges {
		if starts(e) {
			follow(e)
		}
	}
	return found
}

// ownBudget is the longest that the settings of any instance let a call take.
func (e *edgeWatch) ownBudget() scrape.Value {
	var longest scrape.Value
	for _, in := range e.shown() {
		if p := in.Policy; p != nil && p.Deadline > 0 {
			longest = longest.Max(scrape.Known(p.Deadline.Seconds()))
		}
	}
	return longest
}

// attemptBudget is the most time that the target is given for one request.
func (e *edgeWatch) attemptBudget() float64 {
	var longest float64
	for _, in := range e.shown() {
		if in.Policy == nil {
			return math.Inf(1)
		}
		longest = max(longest, in.Policy.Timeout.Seconds())
	}
	return min(longest, e.path.budget.Or(longest))
}
