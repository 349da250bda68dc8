package tui

import (
	"cmp"
	"slices"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
)

// answerColumns show how a service, one of its instances or one of its callers
// is answered. Each figure is followed by its usual value.
var answerColumns = []column{
	{title: "STATE", need: essential, left: true, cell: stateCell},
	instancesColumn,
	{title: "RATE", need: wanted, cell: func(r *row) line { return number(r.answers.Rate) }},
	usualColumn(useful, func(a *diagnose.Answers) line { return number(a.UsualRate) }),
	{title: "ERR", need: essential, least: 4, cell: func(r *row) line {
		return figure(r.answers.ErrorShare, shortPercent, always(answersErrorTone(&r.answers.Answers)))
	}},
	usualColumn(wanted, func(a *diagnose.Answers) line { return figure(a.UsualErrorShare, shortPercent, always(plain)) }),
	{title: "MEAN", need: important, least: 5, cell: func(r *row) line {
		return figure(r.answers.MeanSeconds, shortSeconds, always(answersTimeTone(&r.answers.Answers)))
	}},
	usualColumn(wanted, func(a *diagnose.Answers) line { return latency(a.UsualMeanSeconds) }),
	{title: "P99", need: optional, least: 5, cell: func(r *row) line { return latency(r.answers.P99Seconds) }},
	usualColumn(extra, func(a *diagnose.Answers) line { return latency(a.UsualP99Seconds) }),
}

func usualColumn(n need, cell func(*diagnose.Answers) line) column {
	return column{title: "usual", need: n, cell: func(r *row) line { return cell(&r.answers.Answers).in(muted) }}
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
	r.instances = s.Instances
	return r
}

// viewRows puts those in trouble first.
func viewRows(views []diagnose.View) []row {
	rows := make([]row, len(views))
	for i := range views {
		rows[i] = viewRow(&views[i])
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(troubleRank(b.answers), troubleRank(a.answers)) })
	return rows
}

func troubleRank(v *diagnose.View) int {
	switch {
	case v.Down || v.Failing:
		return 2
	case v.Slow:
		return 1
	}
	return 0
}

// viewGroup is a titled part of a table of answers.
type viewGroup struct {
	title string
	views []diagnose.View
}

// drawViewGroups draws one table, so that the groups' figures line up. Each
// group keeps at most so many rows.
func drawViewGroups(groups []viewGroup, most, width int) []line {
	var rows []row
	title := ""
	for _, g := range groups {
		rows = append(rows, viewRows(g.views)[:min(len(g.views), most)]...)
		if len(g.title) > len(title) {
			title = g.title
		}
	}
	var lines []line
	table := drawTable(title, answerColumns, rows, width)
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
