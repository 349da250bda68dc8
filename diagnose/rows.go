package diagnose

import (
	"cmp"
	"slices"

	"github.com/resiltop/resiltop/diagnose/alert"
	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/measure"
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

// dependencyRows sorts the rows by severity, cause and name. Sorting by a measured figure would reshuffle
// them at every scrape.
func dependencyRows(g *cause.Graph, status alert.Status, sizers *sizers) []Dependency {
	marks, adapt := status.Marks, map[Edge]bool{}
	for _, group := range status.Groups {
		for _, e := range group.Adapt {
			adapt[e] = !group.Easing
		}
	}
	edges := slices.Clone(g.Edges)
	slices.SortFunc(edges, func(a, b *cause.Edge) int {
		return cmp.Or(
			cmp.Compare(marks[b.Edge].Weight, marks[a.Edge].Weight),
			cmp.Compare(marks[b.Edge].Place, marks[a.Edge].Place),
			cmp.Compare(min(len(a.Live), 1), min(len(b.Live), 1)), // stale rows first
			a.Compare(b.Edge))
	})
	rows, cutShort := make([]Dependency, len(edges)), cutShortEdges(g, status.Groups)
	for i, e := range edges {
		rows[i] = dependencyRow(e, sizers, cutShort[e] != nil)
		rows[i].Severity, rows[i].Cause = marks[e.Edge].Severity, marks[e.Edge].Cause
		if adapt[e.Edge] && e.CanAdapt() {
			rows[i].Advice = append(rows[i].Advice, adaptAdvice(e))
		}
	}
	return rows
}

func adaptAdvice(e *cause.Edge) sizing.Advice {
	message := "Turn on " + AdaptiveSetting + ". The pool then shrinks to what " + e.Target + " can serve, refuses the rest at once, and grows back by itself."
	if e.Figures.Bulkhead == nil {
		message += " It needs a bulkhead.size, as its ceiling."
	}
	return sizing.Advice{Setting: AdaptiveSetting, Message: message}
}

func dependencyRow(e *cause.Edge, sizers *sizers, cutShort bool) Dependency {
	shown := func(f Figures) Figures {
		if e.Health.Worst().Stalled {
			f = f.InStall()
		}
		if cutShort {
			f = withoutTimeouts(f)
		}
		return f
	}
	row := Dependency{
		Edge: e.Edge, Target: e.Target, Outside: e.Outside, Figures: shown(e.Figures), AmplificationAtMost: e.AmplificationAtMost(),
		Instances: measure.Count(e.Shown()), StaleInstances: len(e.All) - len(e.Live),
		PerInstance: make([]Instance, len(e.All)),
	}
	var neediest *seenSizer
	for i, in := range e.All {
		sizer := sizers.all[in]
		one := Instance{Source: in.Source, Figures: shown(e.FiguresOf(i)), Sizing: sizer.Sizes(), Settings: in.Settings}
		row.PerInstance[i] = one
		if (!in.Stale || len(e.Live) == 0) && (neediest == nil || one.Sizing.NeedsMoreThan(row.Sizing)) {
			neediest, row.Sizing = sizer, one.Sizing
		}
	}
	if neediest != nil {
		row.LostOverrides = e.LostOverrides()
		for _, lost := range row.LostOverrides {
			row.Advice = append(row.Advice, sizing.Advice{Setting: lost.Name, Message: measure.LostMessage(lost.Name, lost.Value) + "; set it again, or put it in the policy"})
		}
		row.Advice = append(row.Advice, neediest.Advice()...)
	}
	return row
}
