package tui

import (
	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
)

// detailView shows everything about one edge.
type detailView struct {
	edge     diagnose.Edge
	scroller scroller
}

func (*detailView) name() string { return "Detail" }

func (*detailView) keys() []key.Binding { return []key.Binding{keyBack} }

func (v *detailView) press(k tea.KeyPressMsg, _ *board) { v.scroller.press(k) }

func (v *detailView) draw(b *board, a area) []line {
	d := b.byEdge[v.edge]
	if d == nil {
		return a.panel(edgeName(v.edge), nil, muted.hang(blank(1), "No source shows this dependency now.", a.inside().width))
	}
	return drawSections(&v.scroller, edgeHeadline(d), a,
		func() []line { return drawCauseSection(b, d.Cause, a) },
		func() []line { return drawChartSection(b, d, a) },
		func() []line { return drawSizingAndOutcomes(d, a.withHeight(0)) },
		func() []line { return drawAlertsOn(b, d.Edge, a) },
		func() []line { return drawSettings(d, a) },
		func() []line { return drawInstances(d, a) })
}

// drawSections scrolls sections under a headline, and lays out only those in view.
func drawSections(s *scroller, headline line, a area, sections ...func() []line) []line {
	lines, note := s.draw(len(sections), a.height-1, func(i int) []line { return sections[i]() })
	return append([]line{join(blank(1), headline).between(join(note, blank(1)), a.width)}, lines...)
}

func edgeHeadline(d *diagnose.Dependency) line {
	var mark, breaker line
	if d.Severity != "" {
		mark = severityMark(d.Severity)
	}
	if d.Breaker != nil {
		breaker = join(muted.text("breaker "), breakerCell(d.Breaker, d.Instances))
	}
	return spaced(2, spaced(1, mark, edgeName(d.Edge)), staleCell(&d.Figures, d.StaleInstances), breaker, muted.text(show.Count(d.Instances, "instance")))
}

func drawChartSection(b *board, d *diagnose.Dependency, a area) []line {
	each := a.inside().withHeight(min(max(a.height/5, 4), 10))
	across := min(max(each.width/25, 1), 3)
	legend := join(tuned.text("◆"), muted.text(" tuned  "), warning.text("R"), muted.text(" restarted"))
	return a.fittedPanel(heading.text("Over time"), legend, b.drawCharts(d, across, each))
}

// drawPreview shows as much of the selected row's detail as the area holds.
func drawPreview(b *board, a area) []line {
	d := b.current()
	if d == nil || a.height == 0 {
		return fill(nil, a.height)
	}
	var lower []line
	if c := b.causeInPreview(d); c != nil {
		inside, title := a.inside(), heading.text("Why "+c.Subject)
		lines := indented(blank(1), drawEvidence(c, inside.width-1))
		if roomForCharts := inside.height-len(lines) >= a.borders()+4; !roomForCharts {
			var note line
			if len(lines) > inside.height {
				note = muted.text("w shows the rest")
			}
			return a.panel(title, note, lines)
		}
		lower = a.fittedPanel(title, nil, lines)
	} else if a.height >= 18 {
		lower = drawSizingAndOutcomes(d, a.withHeight(min(a.height/2, 11)))
	}
	upper := a.withHeight(a.height - len(lower))
	each := upper.inside()
	across, down := min(max(each.width/18, 1), 4), 1
	if each.height >= 12 {
		across, down = min(across, 3), 2
	} else if each.width >= 140 {
		across = 5
	}
	each.height /= down
	return append(upper.panel(edgeName(d.Edge), previewNote(d), b.drawCharts(d, across, each)), lower...)
}

// causeInPreview returns the likely cause if its row is selected, or if it has no row and the user
// has picked none. A pool that is too small is left out, as its sizing is the better evidence.
func (b *board) causeInPreview(d *diagnose.Dependency) *diagnose.Cause {
	if len(b.report.Causes) == 0 {
		return nil
	}
	c := &b.report.Causes[0]
	if c.Evidence == nil || c.Kind == "undersized" || c.Edge != d.Edge && (b.picked || !b.causeHasNoRow()) {
		return nil
	}
	return c
}

func previewNote(d *diagnose.Dependency) line {
	switch overrides, s := overridesOf(d), d.Sizing; {
	case len(d.LostOverrides) > 0:
		return warning.text("◆ " + describeLost(d.LostOverrides[0]))
	case len(overrides) > 1:
		return tuned.text("◆ " + show.Count(len(overrides), "override") + "; enter lists them")
	case len(overrides) == 1:
		return tuned.text("◆ " + overrides[0].describe(d.Instances))
	case adviceToAdapt(d) != nil:
		return accent.text("a turns on " + diagnose.AdaptiveSetting)
	case s == nil || !s.Suggested.IsKnown():
		return nil
	case s.Baseline:
		return muted.text("suggested pool before the trouble: " + number(s.Suggested).String())
	default:
		return join(muted.text("suggested pool "), suggestedCell(s, false), muted.text(", minimum "), number(s.Minimum))
	}
}

// drawSizingAndOutcomes takes the area's height, or what it needs when that is 0.
func drawSizingAndOutcomes(d *diagnose.Dependency, a area) []line {
	sizingTitle, outcomesTitle := heading.text("Pool size"), heading.text("Outcomes")
	note := muted.text("per instance")
	if inside := a.inside(); a.width < 100 {
		sizing := drawSizing(d, inside.width)
		if a.height > 0 {
			return a.panel(sizingTitle, note, clip(sizing, inside.height, inside.width))
		}
		return append(a.fittedPanel(sizingTitle, note, sizing), a.fittedPanel(outcomesTitle, nil, drawOutcomes(d, inside.width))...)
	}
	left, right := a.split(a.width - max(a.width*2/5, 46))
	sizing, outcomes := drawSizing(d, left.inside().width), drawOutcomes(d, right.inside().width)
	if a.height == 0 {
		left.height = max(len(sizing), len(outcomes)) + a.borders()
		right.height = left.height
	}
	sizing = clip(sizing, left.inside().height, left.inside().width)
	return beside(left.panel(sizingTitle, note, sizing), left.width+1, right.panel(outcomesTitle, nil, outcomes))
}

func drawAlertsOn(b *board, e diagnose.Edge, a area) []line {
	var lines []line
	for i := range b.report.Alerts {
		if alert := &b.report.Alerts[i]; alert.Edge == e {
			lines = append(lines, finding{alert: alert}.full(b.report, a.inside().width)...)
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return a.fittedPanel(heading.text("Alerts"), nil, lines)
}

var instanceColumns = []column{
	ageColumn, breakerColumn, rateColumn, errorsColumn, meanColumn, p99Column,
	barColumn, slotsColumn, rejectedColumn, suggestedColumn, amplificationColumn, overrideColumn,
}

func drawInstances(d *diagnose.Dependency, a area) []line {
	rows := make([]row, len(d.PerInstance))
	for i := range rows {
		in := &d.PerInstance[i]
		rows[i] = row{
			Figures: &in.Figures, instances: 1, sizing: in.Sizing, undersized: undersized(*in),
			name:      func(width int) line { return sourceNameIn(in.Source, width) },
			overrides: overridesOf(&diagnose.Dependency{PerInstance: d.PerInstance[i : i+1]}),
		}
	}
	lines := indented(blank(1), drawTable("INSTANCE", instanceColumns, rows, a.inside().width-1))
	return a.fittedPanel(heading.text("Instances"), nil, lines)
}
