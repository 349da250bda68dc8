package diagnose

import (
	"maps"
	"time"

	"github.com/resiltop/resiltop/scrape"
)

// forgetAfter is how long an edge or instance that has left the snapshots
// keeps its history, so that a restart does not cost it its baseline.
const forgetAfter = time.Minute

// Analyzer turns a run of snapshots into reports. It takes time only from the
// snapshots, so a replay gives the same reports. It is not safe for concurrent use.
type Analyzer struct {
	now      time.Time
	edges    map[Edge]*edgeWatch
	board    alertBoard
	timeline timeline
}

// NewAnalyzer returns an analyzer that has seen nothing.
func NewAnalyzer() *Analyzer {
	return &Analyzer{edges: map[Edge]*edgeWatch{}, board: alertBoard{}}
}

// Observe takes the next snapshot. One that is older than the last starts afresh.
func (a *Analyzer) Observe(s *scrape.Snapshot) *Report {
	if s.At.Before(a.now) {
		*a = *NewAnalyzer()
	}
	a.now = s.At
	a.timeline.now = s.At
	a.timeline.noteRestarts(s)

	// Measure each edge, and find what is wrong with it and what explains that.
	edges, services := a.watch(s), mergeServers(s.Servers)
	graph := newCallGraph(edges)
	graph.diagnose()
	graph.traceFaults()

	holdBackSizers(graph, services)
	a.learn(graph)

	for _, e := range edges {
		a.checkEdge(e)
	}
	for _, service := range services {
		a.checkService(service)
	}
	a.checkSources(s)

	posted := a.board.settle(s.At)
	held := standing(posted)
	r := &Report{At: s.At, Sources: sourceRows(s), Services: serviceRows(services), Chain: graph.hops, Unread: s.Unread, Notes: s.Notes}
	r.Causes = graph.groupByCause(held, s.At)
	r.Alerts = publishAlerts(posted, r.Causes, &a.timeline)
	r.Dependencies = dependencyRows(edges, markRows(held, r.Causes))
	for _, e := range edges {
		if b := e.figures.Breaker; b != nil && len(e.live) > 0 {
			r.OpenBreakers += b.OpenInstances
		}
	}
	r.Events = a.timeline.all()
	return r
}

// learn brings the baselines up to date, now that it is known where the trouble is.
func (a *Analyzer) learn(g *callGraph) {
	disturbed, shortcuts := g.servicesAbove((*edgeWatch).disturbs), g.servicesAbove((*edgeWatch).tookShortcuts)
	for _, e := range g.edges {
		e.usual.shortcuts = shortcuts[e.target]
		e.learn(disturbed[e.target])
		if e.health.slow && e.origin().slowerForGood() {
			e.usual.restartFrom(&e.window)
			a.timeline.add(ClearEvent, e.Edge, "", "slower for an hour, and coping: this is now taken as usual")
		}
	}
}

// watch brings the edges of a snapshot up to date, and returns them in its order.
func (a *Analyzer) watch(s *scrape.Snapshot) []*edgeWatch {
	sources := newSourceIndex(s)
	edges := make([]*edgeWatch, len(s.Edges))
	for i := range s.Edges {
		edge := Edge{s.Edges[i].Caller, s.Edges[i].Dependency}
		e := a.edges[edge]
		if e == nil {
			e = &edgeWatch{Edge: edge, first: s.At, bySource: map[string]*instanceWatch{}}
			a.edges[edge] = e
		}
		e.patience = patienceOf(s)
		e.observe(&s.Edges[i], s.At, sources)
		a.timeline.noteChanges(e)
		edges[i] = e
	}
	maps.DeleteFunc(a.edges, func(_ Edge, e *edgeWatch) bool { return s.At.Sub(e.now) > forgetAfter })
	return edges
}

// sourceIndex finds what a snapshot says about an instance outside its edge.
type sourceIndex struct {
	saved   map[string]bool
	servers map[[2]string]*scrape.Server // by caller and source
}

func newSourceIndex(s *scrape.Snapshot) sourceIndex {
	index := sourceIndex{map[string]bool{}, make(map[[2]string]*scrape.Server, len(s.Servers))}
	for _, source := range s.Sources {
		if source.Saved {
			index.saved[source.Source] = true
		}
	}
	for i := range s.Servers {
		server := &s.Servers[i]
		index.servers[[2]string{server.Caller, server.Source}] = server
	}
	return index
}

func secondsBefore(t time.Time, seconds float64) time.Time { return t.Add(-duration(seconds)) }

func duration(seconds float64) time.Duration {
	const century = 100 * 365 * 24 * 3600 // a gauge may hold anything, and a Duration may not
	return time.Duration(min(max(seconds, 0), century) * float64(time.Second))
}
