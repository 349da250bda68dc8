package tui

import (
	"slices"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
)

// These columns show the answers of a service, of one of its instances, or to one of its callers.
// A figure may be followed by its usual value.
var (
	stateColumn = column{title: "STATE", priority: essential, left: true, cell: stateCell}

	requestsColumn      = column{title: "RATE", priority: wanted, cell: func(r *row) line { return number(r.answers.Rate) }}
	usualRequestsColumn = usualColumn(useful, func(a *diagnose.Answers) line { return number(a.UsualRate) })

	failedColumn = column{title: "ERR", priority: essential, least: 4, cell: func(r *row) line {
		return figure(r.answers.ErrorShare, shortPercent, always(answersErrorTone(&r.answers.Answers)))
	}}
	usualFailedColumn = usualColumn(wanted, func(a *diagnose.Answers) line { return figure(a.UsualErrorShare, shortPercent, always(plain)) })

	timeColumn = column{title: "MEAN", priority: important, least: 5, cell: func(r *row) line {
		return figure(r.answers.MeanSeconds, shortSeconds, always(answersTimeTone(&r.answers.Answers)))
	}}
	usualTimeColumn = usualColumn(wanted, func(a *diagnose.Answers) line { return latency(a.UsualMeanSeconds) })

	limitColumn = column{title: "LIMIT", priority: important, cell: func(r *row) line {
		if r.Bulkhead == nil || !r.Bulkhead.Limit.IsKnown() {
			return nil
		}
		return limitCell(r.Bulkhead.Limit, r.Bulkhead.Size)
	}}

	tailColumn = column{title: "P99", priority: optional, least: 5, cell: func(r *row) line {
		return figure(r.answers.P99Seconds, markRough(shortSeconds, r.answers.P99Rough), always(plain))
	}}
	usualTailColumn = usualColumn(extra, func(a *diagnose.Answers) line {
		return figure(a.UsualP99Seconds, markRough(shortSeconds, a.UsualP99Rough), always(plain))
	})
)

var (
	answerColumns = []column{
		stateColumn, instancesColumn, requestsColumn, usualRequestsColumn, failedColumn, usualFailedColumn, timeColumn, usualTimeColumn,
		tailColumn, usualTailColumn, limitColumn,
	}
	// Under a cause the figures are of attempts, not of calls, so the title is FAILED and not ERR.
	evidenceColumns = []column{stateColumn, requestsColumn, usualRequestsColumn, withTitle(failedColumn, "FAILED"), usualFailedColumn, timeColumn, usualTimeColumn}
)

func withTitle(c column, title string) column {
	c.title = title
	return c
}

func usualColumn(n priority, cell func(*diagnose.Answers) line) column {
	return column{title: "usual", priority: n, cell: func(r *row) line {
		if !r.answers.UsualRate.IsKnown() && !r.answers.UsualMeanSeconds.IsKnown() {
			return nil // A short look has no usual figures, and needs no columns for them.
		}
		return cell(&r.answers.Answers).in(muted)
	}}
}

func stateCell(r *row) line {
	switch v := r.answers; {
	case v.Down:
		return critical.text("down")
	case v.Failing:
		return critical.text("failing")
	case v.Slow:
		return warning.text("slow")
	}
	return nil
}

func answersErrorTone(a *diagnose.Answers) tone {
	if a.Failing {
		return critical
	}
	return errorTone(a.ErrorShare.Or(0))
}

func answersTimeTone(a *diagnose.Answers) tone {
	if a.Slow {
		return warning
	}
	return plain
}

func viewRow(v *diagnose.View) row {
	return row{Figures: new(diagnose.Figures), answers: v, name: func(width int) line { return sourceNameIn(v.Name, width) }}
}

func serviceRow(s *diagnose.Service) row {
	r := viewRow(&diagnose.View{Name: s.Name, Down: s.Instances == 0 && !s.Rate.IsKnown(), Answers: s.Answers})
	r.instances, r.Figures = s.Instances, &incomingRow(s).Figures
	return r
}

// viewRows puts those in trouble first, and among them any whose traffic has doubled.
func viewRows(views []diagnose.View) []row {
	rows := make([]row, len(views))
	for i := range views {
		rows[i] = viewRow(&views[i])
	}
	rank := func(v *diagnose.View) int {
		return 2*max(troubleRank(&v.Answers), 3*oneIf(v.Down)) + oneIf(v.Rate.Over(v.UsualRate).Or(0) >= 2)
	}
	slices.SortStableFunc(rows, func(a, b row) int { return rank(b.answers) - rank(a.answers) })
	return rows
}

func troubleRank(a *diagnose.Answers) int { return max(2*oneIf(a.Failing), oneIf(a.Slow)) }

// viewGroup is a titled part of a table of answers.
type viewGroup struct {
	title string
	views []diagnose.View
}

// drawViewGroups draws one table, so that the groups' figures line up. Each
// group keeps at most so many rows.
func drawViewGroups(groups []viewGroup, columns []column, most, width int) []line {
	var rows []row
	title := ""
	for _, g := range groups {
		rows = append(rows, viewRows(g.views)[:min(len(g.views), most)]...)
		if len(g.title) > len(title) {
			title = g.title
		}
	}
	var lines []line
	table := drawTable(title, columns, rows, width)
	head, table := table[0], table[1:]
	for _, g := range groups {
		shown := min(len(g.views), most)
		if shown == 0 {
			continue
		}
		// The head's first span is the title, padded here to the longest.
		lines = append(lines, join(muted.text(g.title).fit(head[0].width), head[1:]))
		lines, table = append(lines, table[:shown]...), table[shown:]
		if more := len(g.views) - shown; more > 0 {
			lines = append(lines, muted.text("and "+show.Number(float64(more))+" more"))
		}
	}
	return lines
}
