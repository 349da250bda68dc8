package tui

import (
	"slices"
	"strings"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

// evidenceRows is how many instances, callers and dependencies a cause lists, worst first.
const evidenceRows = 8

// causesView shows each cause with the figures that it rests on.
type causesView struct{ scroller scroller }

func (*causesView) name() string { return "Why" }

func (*causesView) keys() []key.Binding { return []key.Binding{keyBack} }

func (v *causesView) press(k tea.KeyPressMsg, _ *board) { v.scroller.press(k) }

func (v *causesView) draw(b *board, a area) []line {
	causes, inside := b.report.Causes, a.inside()
	lines, note := v.scroller.draw(len(causes), inside.height, func(i int) []line {
		drawn := drawCauseInFull(&causes[i], inside.width)
		if i > 0 {
			drawn = slices.Insert(drawn, 0, nil)
		}
		return drawn
	})
	if len(causes) == 0 {
		lines = []line{muted.text(" No cause is named now.")}
	}
	return a.panel(heading.text(v.name()), note, lines)
}

func causeMark(c *diagnose.Cause) line {
	if c.Easing {
		return muted.text(" ● ")
	}
	return critical.text(" ● ")
}

// drawCause gives the verdict, and what to do.
func drawCause(c *diagnose.Cause, width int) []line {
	return append(strong.hang(causeMark(c), c.Message, width), drawAction(blank(3), c.Action, width)...)
}

func drawAction(indent line, action string, width int) []line {
	if action == "" {
		return nil
	}
	return indented(indent, accent.hang(accent.text("→ "), action, width-indent.width()))
}

func drawCauseInFull(c *diagnose.Cause, width int) []line {
	return append(drawCause(c, width), indented(blank(3), drawEvidence(c, width-3))...)
}

// drawCauseSection is the part of a detail that says what its row suffers from.
func drawCauseSection(b *board, subject string, a area) []line {
	i := slices.IndexFunc(b.report.Causes, func(c diagnose.Cause) bool { return c.Subject == subject })
	if subject == "" || i < 0 {
		return nil
	}
	return a.fittedPanel(heading.text("Likely cause"), nil, drawCauseInFull(&b.report.Causes[i], a.inside().width))
}

func drawEvidence(c *diagnose.Cause, width int) []line {
	var lines []line
	for _, sentence := range evidenceSentences(c) {
		lines = append(lines, plain.wrap(sentence, width)...)
	}
	return append(lines, drawViewGroups(evidenceGroups(c.Evidence), evidenceColumns, evidenceRows, width)...)
}

func evidenceSentences(c *diagnose.Cause) []string {
	var sentences []string
	if len(c.Candidates) > 0 {
		sentences = append(sentences, "The evidence also fits: "+strings.Join(c.Candidates, ", ")+".")
	}
	e := c.Evidence
	if e == nil {
		return sentences
	}
	if e.OwnSeconds.IsKnown() {
		text := "A request spends " + besideUsual(e.OwnSeconds, e.UsualOwnSeconds, "in "+e.Service+" itself")
		if e.BelowSeconds.Or(0)+e.UsualBelowSeconds.Or(0) > 0 {
			text += " and " + besideUsual(e.BelowSeconds, e.UsualBelowSeconds, "in its dependencies")
		}
		sentences = append(sentences, text+".")
	}
	if share := e.OwnErrorShare.Or(0); share >= 0.005 {
		sentences = append(sentences, e.Service+" fails "+shortPercent(share)+" of its requests where no dependency has failed.")
	}
	return sentences
}

func besideUsual(now, usual scrape.Value, where string) string {
	text := now.Show(roughSeconds) + " " + where
	if usual.IsKnown() {
		text += " (usually " + usual.Show(roughSeconds) + ")"
	}
	return text
}

func evidenceGroups(e *diagnose.Evidence) []viewGroup {
	if e == nil {
		return nil
	}
	return []viewGroup{
		{"INSTANCES OF " + e.Service, e.ByInstance},
		{"CALLERS OF " + e.Service, e.ByCaller},
		{"CALLED BY " + e.Service, e.ByDependency},
	}
}
