package measure

import (
	"math"
	"slices"

	"github.com/resiltop/resiltop/scrape"
)

// Hop is one edge in the call tree.
type Hop struct {
	Edge
	Depth int `json:"depth"`
	// Amplification is multiplied along the worst path that ends in this hop,
	// which makes it an estimate.
	Amplification scrape.Value `json:"amplification"`
	// BudgetSeconds is the most time that a call on this hop can take.
	BudgetSeconds scrape.Value `json:"budget_seconds"`
	// Repeat marks a hop whose target's own hops are drawn elsewhere: a diamond or a cycle.
	Repeat bool `json:"repeat,omitempty"`
}

// Path is what the paths from the top bring to an edge.
type Path struct {
	// Above is the edge into the caller whose path has most retries.
	Above *Calls
	// Retried and amplified are attempts per call multiplied along the worst
	// path, this edge included; the second counts hedges too.
	Retried, amplified float64
	budget             scrape.Value
	// done is false for an edge that closes a cycle, when its target is worked out.
	done bool
}

// link visits each service once, so diamonds and cycles cost no more than a tree.
func (f *Fleet) link() {
	edges := f.Edges
	f.ByName, f.Hops = make(map[Edge]*Calls, len(edges)), make([]Hop, 0, len(edges))
	f.From, f.To = map[string][]*Calls{}, map[string][]*Calls{}
	for _, e := range edges {
		e.Path = Path{}
		f.ByName[e.Edge] = e
		f.From[e.Caller] = append(f.From[e.Caller], e)
		f.To[e.Target] = append(f.To[e.Target], e)
	}

	var finished []string
	visited := map[string]bool{}
	var visit func(service string, depth int)
	visit = func(service string, depth int) {
		if visited[service] {
			return
		}
		visited[service] = true
		for _, e := range f.From[service] {
			f.Hops = append(f.Hops, Hop{Edge: e.Edge, Depth: depth, Repeat: visited[e.Target] && len(f.From[e.Target]) > 0})
			visit(e.Target, depth+1)
		}
		finished = append(finished, service)
	}
	for _, e := range edges {
		if len(f.To[e.Caller]) == 0 {
			visit(e.Caller, 0)
		}
	}
	// What is left hangs from cycles that nothing leads into.
	for _, e := range edges {
		visit(e.Caller, 0)
	}

	for _, service := range slices.Backward(finished) {
		f.extendPaths(service)
	}
	for i := range f.Hops {
		e := f.ByName[f.Hops[i].Edge]
		f.Hops[i].BudgetSeconds = e.Path.budget
		if e.Figures.Amplification.IsKnown() && len(e.Live) > 0 {
			f.Hops[i].Amplification = scrape.Known(e.Path.amplified)
		}
	}
}

// extendPaths carries the paths into a service on to the edges out of it.
func (f *Fleet) extendPaths(service string) {
	var above *Calls
	retried, amplified, given := 1.0, 1.0, 0.0
	for _, e := range f.To[service] {
		if !e.Path.done {
			continue
		}
		if e.Path.Retried > retried {
			above, retried = e, e.Path.Retried
		}
		amplified, given = max(amplified, e.Path.amplified), max(given, e.attemptBudget())
	}
	for _, e := range f.From[service] {
		e.Path = Path{Above: above, Retried: retried, amplified: amplified, budget: e.ownBudget(), done: true}
		if len(e.Live) > 0 {
			e.Path.Retried *= e.Retries.Recent.Factor()
			e.Path.amplified *= e.Figures.Amplification.Or(1)
		}
		// A caller's limit binds only where its deadline is seen to arrive.
		inherits := e.Window.Inherited.Over(e.Window.Arrivals).Or(0) >= 0.95
		if inherits && given > 0 && given < e.Path.budget.Or(0) {
			e.Path.budget = scrape.Known(given)
		}
	}
}

// ServicesAbove returns the services that have a matching edge anywhere below them.
func (f *Fleet) ServicesAbove(matches func(*Calls) bool) map[string]bool {
	return f.reach(matches, f.To, func(e *Calls) string { return e.Caller })
}

// ServicesBelow returns the services that a matching edge leads to, directly or not.
func (f *Fleet) ServicesBelow(matches func(*Calls) bool) map[string]bool {
	return f.reach(matches, f.From, func(e *Calls) string { return e.Target })
}

func (f *Fleet) reach(starts func(*Calls) bool, onward map[string][]*Calls, end func(*Calls) string) map[string]bool {
	found := map[string]bool{}
	var follow func(*Calls)
	follow = func(e *Calls) {
		if service := end(e); !found[service] {
			found[service] = true
			for _, next := range onward[service] {
				follow(next)
			}
		}
	}
	for _, e := range f.Edges {
		if starts(e) {
			follow(e)
		}
	}
	return found
}

// ownBudget is the longest that the settings of any instance let a call take.
func (e *Calls) ownBudget() scrape.Value {
	var longest scrape.Value
	for _, in := range e.Shown() {
		if p := in.Policy; p != nil && p.Deadline > 0 {
			longest = longest.Max(scrape.Known(p.Deadline.Seconds()))
		}
	}
	return longest
}

// attemptBudget is the most time that the target is given for one request.
func (e *Calls) attemptBudget() float64 {
	var longest float64
	for _, in := range e.Shown() {
		if in.Policy == nil {
			return math.Inf(1)
		}
		longest = max(longest, in.Policy.Timeout.Seconds())
	}
	return min(longest, e.Path.budget.Or(longest))
}
