package diagnose

import (
	"time"

	"github.com/resiltop/resiltop/diagnose/alert"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/scrape"
)

// Analyzer turns a run of snapshots into reports. It takes time only from the
// snapshots, so a replay gives the same reports. It is not safe for concurrent use.
type Analyzer struct {
	now       time.Time
	tracker   measure.Tracker
	detectors detectors
	board     alert.Board
	sizers    sizers
	timeline  timeline
}

// NewAnalyzer returns an analyzer that has seen nothing.
func NewAnalyzer() *Analyzer { return &Analyzer{} }

// Observe takes the next snapshot. One that is older than the last starts afresh.
func (a *Analyzer) Observe(s *scrape.Snapshot) *Report {
	if s.At.Before(a.now) {
		*a = Analyzer{}
	}
	a.now, a.timeline.now = s.At, s.At

	fleet := a.tracker.Observe(s)
	graph := a.detectors.observe(fleet, s.Window)
	status := a.board.Update(graph, s.Sources)
	a.sizers.observe(fleet, graph, status, a.detectors.disturbed)

	a.timeline.noteRestarts(s)
	for _, e := range graph.Edges {
		a.timeline.noteChanges(e.Calls)
		if e.Health.Rebaselined {
			a.timeline.add(ClearEvent, e.Edge, "", "slower for good, and coping: this is now taken as usual")
		}
	}
	a.timeline.noteAlerts(status.Transitions)

	r := &Report{
		At: s.At, Sources: sourceRows(s), Unread: s.Unread, Notes: s.Notes,
		Alerts: status.Alerts, Chain: fleet.Hops, Events: a.timeline.all(),
		Dependencies: dependencyRows(graph, status, &a.sizers),
		Services:     serviceRows(fleet, graph, status.Marks),
		Users:        usersOf(graph, status.Marks),
	}
	r.Users.noteDelay(status.Groups)
	r.Causes = causeRows(status.Groups, graph, r.Users)
	for _, e := range fleet.Edges {
		if b := e.Figures.Breaker; b != nil && len(e.Live) > 0 {
			r.OpenBreakers += b.OpenInstances
		}
		if j := &e.Injection; j.On > 0 {
			r.Faults = append(r.Faults, Fault{e.Edge, j.Settings(), j.On, j.SecondsLeft})
		}
	}
	return r
}
