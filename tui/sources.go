package tui

import (
	"slices"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/timecalc"
)

// sourcesView says how reading each source goes, those in trouble first.
type sourcesView struct{ scroller scroller }

func (*sourcesView) name() string { return "Sources" }

func (*sourcesView) keys() []key.Binding { return []key.Binding{keyFilter} }

func (v *sourcesView) press(k tea.KeyPressMsg, _ *board) { v.scroller.press(k) }

func (v *sourcesView) draw(b *board, a area) []line {
	var down, up []*diagnose.Source
	for i := range b.report.Sources {
		switch s := &b.report.Sources[i]; {
		case !b.matches(s.Source, s.Problem):
		case s.Up:
			up = append(up, s)
		default:
			down = append(down, s)
		}
	}
	sources, inside := slices.Concat(down, up), a.inside()
	lines, note := v.scroller.draw(1+len(sources), inside.height, func(i int) []line {
		if i == 0 {
			return drawFleetNotes(b.report, inside.width)
		}
		return drawSource(sources[i-1], inside.width)
	})
	if len(b.report.Sources) == 0 {
		lines = append(lines, muted.hang(blank(1), "There is no source yet.", inside.width)...)
	} else if len(sources) == 0 {
		lines = b.noMatch(inside.width)
	}
	return a.panel(heading.text(v.name()), note, lines)
}

func drawFleetNotes(r *diagnose.Report, width int) []line {
	var lines []line
	for _, what := range r.Unread {
		lines = append(lines, warning.hang(warning.text(" ▲ "), "Not read: "+what, width)...)
	}
	for _, note := range r.Notes {
		lines = append(lines, muted.hang(accent.text(" i "), note, width)...)
	}
	return lines
}

func drawSource(s *diagnose.Source, width int) []line {
	state, read := critical.text(" ✗ down "), "never read"
	if age, ok := s.AgeSeconds.Get(); ok {
		read = "read " + show.Age(timecalc.FromSeconds(age)) + " ago"
	}
	switch {
	case s.Up:
		state = good.text(" ✓ up   ")
	case s.Pending:
		state, read = muted.text(" · wait "), "no answer yet"
	}
	indent := blank(state.width())
	lines := strong.hang(state, s.Source, width)
	if last := &lines[len(lines)-1]; last.width()+2+len(read) <= width {
		*last = spaced(2, *last, muted.text(read))
	} else {
		lines = append(lines, join(indent, muted.text(read)))
	}
	if s.Problem != "" {
		lines = append(lines, plain.hang(indent, withoutName(s.Source, s.Problem), width)...)
	}
	for _, note := range s.Notes {
		lines = append(lines, muted.hang(join(indent, accent.text("i ")), note, width)...)
	}
	return lines
}

// drawWhyEmpty stands in for rows when there is none: what was fetched, and what came of it.
func drawWhyEmpty(b *board, a area) []line { return new(sourcesView).draw(b, a) }
