package tuning

import (
	"cmp"
	"maps"
	"slices"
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

	edges := a.watch(s)
	graph := newCallGraph(edges)
	graph.diagnose()
	graph.traceFaults()
	services := mergeServers(s.Servers)

	holdBackSizers(graph, services)
	disturbed, shortcuts := graph.servicesAbove((*edgeWatch).disturbs), graph.servicesAbove((*edgeWatch).tookShortcuts)
	for _, e := range edges {
		e.usual.shortcuts = shortcuts[e.target]
		e.learn(disturbed[e.target])
		if e.health.slow && e.origin().slowerForGood() {
			e.usual.restartFrom(&e.window)
			a.timeline.add(ClearEvent, e.Edge, "", "slower for an hour, and coping: this is now taken as usual")
		}
		a.checkEdge(e)
	}
	for _, service := range services {
		a.checkService(service)
	}
	a.checkSources(s)

	posted := a.board.settle(s.At)
	held := standing(posted)
	r := &Report{At: s.At, Sources: sourceRows(s), Services: serviceRows(services), Chain: graph.hops}
	r.Causes = graph.groupByCause(held, s.At)
	r.Alerts = publishAlerts(posted, r.Causes, &a.timeline)
	r.Dependencies = dependencyRows(edges, held, r.Causes)
	for _, e := range edges {
		r.OpenBreakers += countOpen(e.live)
	}
	r.Events = a.timeline.all()
	return r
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

func sourceRows(s *scrape.Snapshot) []Source {
	rows := make([]Source, len(s.Sources))
	for i, from := range s.Sources {
		rows[i] = Source{Source: from.Source, URL: from.URL, Up: from.Up, Pending: from.Pending, Problem: from.Problem, Notes: from.Notes}
		if !from.LastRead.IsZero() {
			rows[i].AgeSeconds = scrape.Known(max(0, s.At.Sub(from.LastRead).Seconds()))
		}
	}
	return rows
}

// dependencyRows orders by held alerts and names alone. A measured figure
// would reshuffle the rows at every scrape.
func dependencyRows(edges []*edgeWatch, held []*heldAlert, causes []Cause) []Dependency {
	type rank struct {
		severity      Severity
		subject       string
		weight, place int
	}
	of := map[Edge]rank{}
	for _, h := range held {
		row, alert := of[h.Edge], *h
		if h.shownAs == "" && h.Severity == Critical {
			alert.Severity = Warning
		}
		of[h.Edge] = rank{worse(row.severity, alert.Severity), cmp.Or(row.subject, h.Cause), max(row.weight, alert.weight()), 0}
	}
	for i, cause := range causes {
		row := of[cause.Edge]
		of[cause.Edge] = rank{cmp.Or(row.severity, Warning), cause.Subject, max(row.weight, cause.weight), len(causes) - i}
	}
	edges = slices.Clone(edges)
	slices.SortFunc(edges, func(a, b *edgeWatch) int {
		return cmp.Or(
			cmp.Compare(of[b.Edge].weight, of[a.Edge].weight),
			cmp.Compare(of[b.Edge].place, of[a.Edge].place),
			cmp.Compare(min(len(a.live), 1), min(len(b.live), 1)),
			a.compare(b.Edge))
	})
	rows := make([]Dependency, len(edges))
	for i, e := range edges {
		rows[i] = e.row()
		rows[i].Severity, rows[i].Cause = of[e.Edge].severity, of[e.Edge].subject
	}
	return rows
}

func secondsBefore(t time.Time, seconds float64) time.Time { return t.Add(-duration(seconds)) }

func duration(seconds float64) time.Duration {
	const century = 100 * 365 * 24 * 3600 // a gauge may hold anything, and a Duration may not
	return time.Duration(min(max(seconds, 0), century) * float64(time.Second))
}
