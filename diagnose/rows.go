package diagnose

import (
	"cmp"
	"slices"

	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/sizing"
)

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

func serviceRows(services []*serviceRates) []Service {
	rows := make([]Service, len(services))
	for i, s := range services {
		rows[i] = s.Service
	}
	return rows
}

// rowMark is what the alerts and causes say of one row.
type rowMark struct {
	severity Severity
	cause    string
	// weight is that of its weightiest alert, and place is highest on the edge of the first cause.
	weight, place int
}

func markRows(held []*heldAlert, causes []Cause) map[Edge]rowMark {
	marks := map[Edge]rowMark{}
	for _, h := range held {
		m, alert := marks[h.Edge], *h
		if folded := h.shownAs == ""; folded && h.Severity == Critical {
			alert.Severity = Warning
		}
		m.severity, m.cause, m.weight = worse(m.severity, alert.Severity), cmp.Or(m.cause, h.Cause), max(m.weight, alert.weight())
		marks[h.Edge] = m
	}
	for i, cause := range causes {
		m := marks[cause.Edge]
		marks[cause.Edge] = rowMark{cmp.Or(m.severity, Warning), cause.Subject, max(m.weight, cause.weight), len(causes) - i}
	}
	return marks
}

// dependencyRows orders by marks and names alone. A measured figure would
// reshuffle the rows at every scrape.
func dependencyRows(edges []*edgeWatch, marks map[Edge]rowMark) []Dependency {
	edges = slices.Clone(edges)
	slices.SortFunc(edges, func(a, b *edgeWatch) int {
		return cmp.Or(
			cmp.Compare(marks[b.Edge].weight, marks[a.Edge].weight),
			cmp.Compare(marks[b.Edge].place, marks[a.Edge].place),
			cmp.Compare(min(len(a.live), 1), min(len(b.live), 1)), // stale rows first
			a.Compare(b.Edge))
	})
	rows := make([]Dependency, len(edges))
	for i, e := range edges {
		rows[i] = e.row()
		rows[i].Severity, rows[i].Cause = marks[e.Edge].severity, marks[e.Edge].cause
	}
	return rows
}

func (e *edgeWatch) row() Dependency {
	row := Dependency{
		Edge: e.Edge, Target: e.target, Figures: e.figures,
		Instances: len(e.shown()), StaleInstances: len(e.all) - len(e.live),
		PerInstance: make([]Instance, len(e.all)),
	}
	row.AmplificationAtMost = e.retries.inflated(retryCountsOf(&e.window))
	var neediest *instanceWatch
	for i, in := range e.all {
		one := Instance{Source: in.Source, Figures: e.figures, Sizing: in.sizer.Sizes(), Settings: in.settings}
		if len(e.all) > 1 {
			one.Figures = e.figuresOf(e.all[i:i+1], &in.Window)
		}
		row.PerInstance[i] = one
		if in.Stale && len(e.live) > 0 {
			continue
		}
		if neediest == nil || one.Sizing.NeedsMoreThan(row.Sizing) {
			neediest, row.Sizing = in, one.Sizing
		}
	}
	if neediest != nil {
		row.LostOverrides = lostOverrides(e.live)
		for _, lost := range row.LostOverrides {
			row.Advice = append(row.Advice, sizing.Advice{Setting: lost.Name, Message: lostMessage(lost.Name, lost.Value) + "; set it again, or put it in the policy"})
		}
		row.Advice = append(row.Advice, neediest.sizer.Advice()...)
	}
	return row
}
