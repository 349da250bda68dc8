package tui

import (
	"slices"
	"strings"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
)

// finding is a cause, or an alert. Alerts follow the cause that explains them.
type finding struct {
	cause   *diagnose.Cause
	alert   *diagnose.Alert
	symptom bool
}

func groupFindings(r *diagnose.Report, keep func(*diagnose.Alert) bool) []finding {
	symptoms := make(map[string][]finding, len(r.Causes))
	for _, c := range r.Causes {
		symptoms[c.Subject] = nil
	}
	var grouped, others []finding
	for i := range r.Alerts {
		a := &r.Alerts[i]
		if !keep(a) {
			continue
		}
		if group, explained := symptoms[a.Cause]; explained {
			symptoms[a.Cause] = append(group, finding{alert: a, symptom: true})
		} else {
			others = append(others, finding{alert: a})
		}
	}
	for i := range r.Causes {
		c := &r.Causes[i]
		if group := symptoms[c.Subject]; len(group) > 0 {
			grouped = append(append(grouped, finding{cause: c}), group...)
			delete(symptoms, c.Subject)
		}
	}
	return append(grouped, others...)
}

func alertSubject(a *diagnose.Alert) line {
	if a.Dependency == "" {
		return spaced(1, strong.text(a.Caller), strong.text(a.Source))
	}
	return edgeName(a.Edge)
}

// after gives a message to follow its source's name, without the name once more.
func after(source, message string) string {
	if source == "" {
		return message
	}
	return strings.TrimPrefix(message, source+" ")
}

func (f finding) prefix() line {
	mark := severityMark(f.alert.Severity)
	if f.alert.Easing {
		mark = mark.in(muted)
	}
	if f.symptom {
		return join(faint.text(" │ "), mark, blank(1))
	}
	return join(blank(1), mark, blank(1))
}

// indent is the prefix of the lines after the first.
func (f finding) indent() line {
	if f.symptom {
		return faint.text(" │   ")
	}
	return blank(3)
}

// brief draws a finding in at most so many lines, its subject padded to line up with the others.
func (f finding) brief(r *diagnose.Report, subjectWidth, width, most int, withAction bool) []line {
	if f.cause != nil {
		return []line{join(critical.text(" ● "), strong.text(f.cause.Message)).cut(width)}
	}
	age := muted.text(shortAge(r.At.Sub(f.alert.Since)))
	head := join(f.prefix(), age.fitRight(3), blank(1), alertSubject(f.alert).fit(subjectWidth), blank(2))
	indent, message := f.indent(), show.Text(after(f.alert.Source, f.alert.Message))
	first := message
	if most > 1 {
		first = plain.wrap(message, width-head.width())[0].String()
	}
	lines := []line{join(head, plain.text(first)).cut(width)}
	var more []line
	if rest := strings.TrimSpace(strings.TrimPrefix(message, first)); rest != "" {
		more = plain.wrap(rest, width-indent.width())
	}
	if withAction && f.alert.Action != "" {
		more = append(more, accent.hang(accent.text("→ "), f.alert.Action, width-indent.width())...)
	}
	for _, l := range clip(more, most-1, width-indent.width()) {
		lines = append(lines, join(indent, l))
	}
	return lines
}

// full draws a finding with nothing left out.
func (f finding) full(r *diagnose.Report, width int) []line {
	if f.cause != nil {
		return strong.hang(critical.text(" ● "), f.cause.Message, width)
	}
	a, indent := f.alert, f.indent()
	about := muted.text(string(a.Severity) + " " + a.Kind + ", for " + show.Age(r.At.Sub(a.Since)))
	lines := []line{join(f.prefix(), alertSubject(a))}
	if lines[0].width()+2+about.width() <= width {
		lines[0] = spaced(2, lines[0], about)
	} else {
		lines = append(lines, join(indent, about))
	}
	body := plain.wrap(after(a.Source, a.Message), width-indent.width())
	if a.Action != "" {
		body = append(body, accent.hang(accent.text("→ "), a.Action, width-indent.width())...)
	}
	for _, l := range body {
		lines = append(lines, join(indent, l))
	}
	return lines
}

// drawAlertDigest fits the alerts into a fixed area. While there is none, it
// shows the latest events.
func drawAlertDigest(b *board, a area) []line {
	inside := a.inside()
	if inside.height == 0 {
		return nil
	}
	if len(b.report.Alerts) == 0 {
		return a.panel(heading.text("Latest events"), nil, drawLatestEvents(b, inside))
	}
	findings, title := b.findings, heading.text("Alerts")
	if len(findings) == 0 {
		return a.panel(title, muted.text(show.Count(len(b.report.Alerts), "alert")+" hidden by the filter"), nil)
	}
	if c := findings[0].cause; c != nil && c == &b.report.Causes[0] {
		findings = findings[1:] // it is in the banner, just above
	}
	lines, hidden := drawBriefs(b.report, findings, inside)
	if room := inside.height - len(lines) - 1; room >= 2 && len(b.report.Events) > 0 {
		lines = slices.Concat(lines, []line{nil}, drawLatestEvents(b, inside.withHeight(room)))
	}
	var note line
	if hidden > 0 {
		note = warning.text(show.Number(float64(hidden)) + " more in the Alerts view")
	}
	return a.panel(title, note, lines)
}

// drawBriefs gives each finding a line, and the first ones what room is left.
func drawBriefs(r *diagnose.Report, findings []finding, a area) (lines []line, hiddenAlerts int) {
	shown := findings[:min(len(findings), a.height)]
	subjectWidth := 0
	for i, f := range findings {
		if f.alert != nil && i >= len(shown) {
			hiddenAlerts++
		} else if f.alert != nil {
			subjectWidth = max(subjectWidth, alertSubject(f.alert).width())
		}
	}
	said := map[string]bool{}
	for i, f := range shown {
		most := a.height - len(lines) - len(shown[i+1:])
		lines = append(lines, f.brief(r, min(subjectWidth, a.width*2/5), a.width, most, f.alert != nil && !said[f.alert.Action])...)
		if f.alert != nil {
			said[f.alert.Action] = true
		}
	}
	return lines, hiddenAlerts
}

// alertsView shows every alert in full, under its cause.
type alertsView struct{ scroller scroller }

func (*alertsView) name() string { return "Alerts" }

func (*alertsView) keys() []key.Binding { return []key.Binding{keyFilter} }

func (v *alertsView) press(k tea.KeyPressMsg, _ *board) { v.scroller.press(k) }

func (v *alertsView) draw(b *board, a area) []line {
	findings, inside := b.findings, a.inside()
	lines, note := v.scroller.draw(len(findings), inside.height, func(i int) []line {
		drawn := findings[i].full(b.report, inside.width)
		if i > 0 && !findings[i].symptom {
			drawn = slices.Insert(drawn, 0, nil)
		}
		return drawn
	})
	if len(b.report.Alerts) == 0 {
		lines = []line{muted.text(" No alerts.")}
	} else if len(findings) == 0 {
		lines = b.noMatch(inside.width)
	}
	return a.panel(heading.text(v.name()), note, lines)
}
