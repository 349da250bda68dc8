package tui

import (
	"slices"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"github.com/resiltop/resiltop/diagnose"
)

var treeColumns = []column{
	ageColumn, withPriority(breakerColumn, wanted), withPriority(rateColumn, useful), errorsColumn, withPriority(p99Column, wanted),
	withPriority(sparkColumn, extra), withPriority(barColumn, extra), withPriority(slotsColumn, extra), withPriority(amplificationColumn, useful),
	{title: "PATH", priority: essential, least: 5, cell: func(r *row) line {
		// A product of averages along a path is only an estimate.
		return figure(r.hop.Amplification, func(n float64) string { return "~" + times(n) }, amplificationTone)
	}},
	{title: "BUDGET", priority: important, cell: func(r *row) line { return latency(r.hop.BudgetSeconds) }},
}

func withPriority(c column, n priority) column {
	c.priority = n
	return c
}

// treeView shows who calls whom.
type treeView struct{ cursor cursor }

func (*treeView) name() string { return "Tree" }

func (*treeView) keys() []key.Binding { return []key.Binding{keyDetail, keyFilter} }

func (v *treeView) press(k tea.KeyPressMsg, b *board) {
	if hops := v.hops(b); v.cursor.move(k, len(hops)) {
		b.pick(hops[v.cursor.at].Edge)
	}
}

// hops gives those that match the filter or lead to one that does, and puts
// the cursor on the selected edge.
func (v *treeView) hops(b *board) []*diagnose.Hop {
	var hops []*diagnose.Hop
	keptDepth := 0
	for i := len(b.report.Chain) - 1; i >= 0; i-- {
		if h := &b.report.Chain[i]; h.Depth < keptDepth || b.matchesEdge(h.Edge) {
			hops, keptDepth = append(hops, h), h.Depth
		}
	}
	slices.Reverse(hops)
	if v.cursor.at = max(slices.IndexFunc(hops, func(h *diagnose.Hop) bool { return h.Edge == b.selected }), 0); len(hops) > 0 {
		b.selected = hops[v.cursor.at].Edge
	}
	return hops
}

func (v *treeView) draw(b *board, a area) []line {
	if b.onlyServices() {
		return a.panel(heading.text(v.name()), nil, muted.hang(blank(1), "No source shows who calls whom.", a.inside().width))
	} else if b.report.Blank() {
		return drawWhyEmpty(b, a)
	}
	hops := v.hops(b)
	if len(hops) == 0 {
		return a.panel(heading.text(v.name()), nil, b.noMatch(a.inside().width))
	}
	preview := previewHeight(a.height, len(hops)+1+a.borders(), a)
	table := a.withHeight(a.height - preview)
	first, end := v.cursor.window(len(hops), table.inside().height-1)
	var rows []row
	for i, guide := range treeGuides(hops, first, end) {
		rows = append(rows, hopRow(b, hops[first+i], guide))
	}
	lines := drawEdges(b, &v.cursor, treeColumns, rows, table.inside().width)
	note := spaced(2, v.cursor.position(len(hops)), muted.text("PATH: attempts per call at the root"))
	return append(table.panel(heading.text(v.name()), note, lines), drawPreview(b, a.withHeight(preview))...)
}

func hopRow(b *board, h *diagnose.Hop, guide string) row {
	r := row{Figures: &diagnose.Figures{}, edge: h.Edge}
	if d := b.byEdge[h.Edge]; d != nil {
		r = edgeRow(d, b.history)
	}
	var tag line
	if slices.ContainsFunc(b.report.Causes, func(c diagnose.Cause) bool { return c.Edge == h.Edge }) {
		tag = critical.text(" ← cause")
	} else if h.Repeat {
		tag = muted.text(" (see above)")
	}
	r.hop = h
	r.name = func(width int) line {
		indent := muted.text(guide).cut(width / 2)
		return join(indent, edgeNameIn(h.Edge, width-indent.width()-tag.width()), tag)
	}
	return r
}

// treeGuides draws the branches in front of hops[first:end].
func treeGuides(hops []*diagnose.Hop, first, end int) []string {
	guides := make([]string, end-first)
	// continues[d] says that a later hop at depth d hangs from the same branch.
	var continues []bool
	for i := len(hops) - 1; i >= first; i-- {
		depth := hops[i].Depth
		for len(continues) <= depth {
			continues = append(continues, false)
		}
		for d := 1; d <= depth && i < end; d++ {
			guides[i-first] += branch(d == depth, continues[d])
		}
		continues = append(continues[:depth], true)
	}
	return guides
}

func branch(own, continues bool) string {
	switch {
	case own && continues:
		return "├ "
	case own:
		return "└ "
	case continues:
		return "│ "
	}
	return "  "
}
