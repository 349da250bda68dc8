package tui

import (
	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// row is one line of a table: an edge, a hop of the tree, an instance or a service.
type row struct {
	*diagnose.Figures
	name      func(width int) line
	edge      diagnose.Edge
	answers   *diagnose.View // set for answerColumns
	instances int
	// down counts the instances left out of the figures, as their sources are down.
	down          int
	sizing        *sizing.Sizes
	undersized    bool
	overrides     []override
	lostOverrides int
	hop           *diagnose.Hop
	history       history
}

func edgeRow(d *diagnose.Dependency, h history) row {
	return row{
		Figures: &d.Figures, edge: d.Edge, instances: d.Instances, down: d.StaleInstances, history: h,
		name: func(width int) line {
			if whole := join(edgeName(d.Edge), muted.text(targetNote(d))); whole.width() <= width {
				return whole
			}
			return edgeNameIn(d.Edge, width)
		},
		sizing: d.Sizing, undersized: undersized(d.PerInstance...), overrides: overridesOf(d), lostOverrides: len(d.LostOverrides),
	}
}

// priority decides which columns a narrow screen drops: the lowest first.
type priority int

const (
	extra    priority = iota // shown only when the graphics have room to grow
	optional                 // dropped before any name is cut; a column of nothing but dashes is no more than this
	useful
	wanted
	important
	essential
)

// column has either a cell, and is as wide as its widest one, or a graphic,
// which grows from least to most cells. One with nothing in it is left out.
type column struct {
	title    string
	priority priority
	// priorityOnWarning replaces priority while a cell of the column is a warning.
	priorityOnWarning priority
	left              bool
	least, most       int
	cell              func(r *row) line
	graphic           func(r *row, width int) line
}

var (
	ageColumn = column{title: "SOURCE", priority: essential, cell: func(r *row) line { return staleCell(r.Figures, r.down) }}

	instancesColumn = column{title: "INST", priority: extra, cell: func(r *row) line {
		if r.instances < 2 {
			return nil
		}
		return plain.text(show.Number(float64(r.instances)))
	}}

	breakerColumn = column{title: "BREAKER", priority: essential, left: true, least: 10, cell: func(r *row) line { return breakerCell(r.Breaker, r.instances) }}

	// A saved page has no rates, but may have the share in the breaker's own window.
	failingColumn = column{title: "FAILING", priority: useful, cell: func(r *row) line {
		if r.ErrorShare.IsKnown() || r.Breaker == nil || !r.Breaker.FailureShare.IsKnown() {
			return nil
		}
		return figure(r.Breaker.FailureShare, show.Percent, errorTone)
	}}

	rateColumn = column{title: "RATE", priority: wanted, cell: func(r *row) line { return number(r.Rate) }}

	errorsColumn = column{title: "ERR", priority: important, least: 4, cell: func(r *row) line { return figure(r.ErrorShare, shortPercent, errorTone) }}

	fallbackColumn = column{title: "FALLBACK", priority: extra, priorityOnWarning: useful, cell: func(r *row) line { return figure(r.FallbackRate, show.Rate, warnIfAny) }}

	meanColumn = column{title: "MEAN", priority: extra, least: 5, cell: func(r *row) line { return latency(r.MeanSeconds) }}

	p99Column = column{title: "P99", priority: important, least: 5, cell: func(r *row) line {
		return bounded(r.P99Seconds, r.P99AtLeast, markRough(shortSeconds, r.P99Rough), always(plain))
	}}

	sparkColumn = column{priority: optional, left: true, least: 4, most: 24, graphic: func(r *row, width int) line {
		return sparkline(r.history.series(r.edge, p99Seconds, width))
	}}

	barColumn = column{title: "POOL", priority: useful, left: true, least: 4, most: 16, graphic: func(r *row, width int) line { return poolBar(r.Bulkhead, width) }}

	slotsColumn = column{title: "SLOTS", priority: wanted, least: 6, cell: func(r *row) line { return slotsCell(r.Figures) }}

	rejectedColumn = column{title: "REJECTED", priority: optional, priorityOnWarning: important, cell: func(r *row) line {
		if r.Bulkhead == nil {
			return dash
		}
		return figure(r.Bulkhead.RejectRate, show.Rate, warnIfAny)
	}}

	suggestedColumn = column{title: "SUGG", priority: wanted, cell: func(r *row) line { return suggestedCell(r.sizing, r.undersized) }}

	amplificationColumn = column{title: "AMP", priority: wanted, least: 4, cell: func(r *row) line {
		return bounded(r.Amplification, r.AmplificationAtLeast, times, amplificationTone)
	}}
)

func warnIfAny(rate float64) tone {
	if rate > 0 {
		return warning
	}
	return muted
}
