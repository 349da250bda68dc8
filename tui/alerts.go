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
	cause *diagnose.Cause
	alert *diagnose.Alert
	// under is the cause that explains the alert.
	under *diagnose.Cause
}

func groupFindings(r *diagnose.Report, matches func(texts ...string) bool) []finding {
	symptoms := make(map[string][]finding, len(r.Causes))
	for _, c := range r.Causes {
		symptoms[c.Subject] = nil
	}
	var grouped, others []finding
	for i := range r.Alerts {
		a := &r.Alerts[i]
		if !matches(a.Caller, a.Dependency, a.Source, a.Kind, a.Cause) {
			continue
		}
		if group, explained := symptoms[a.Cause]; explained {
			symptoms[a.Cause] = append(group, finding{alert: a})
		} else {
			others = append(others, finding{alert: a})
		}
	}
	for i := range r.Causes {
		c := &r.Causes[i]
		if len(symptoms[c.Subject]) > 0 || matches(c.Subject) {
			grouped = append(grouped, finding{cause: c})
		}
		for _, f := range symptoms[c.Subject] {
			grouped = append(grouped, finding{alert: f.alert, under: c})
		}
		delete(symptoms, c.Subject)
	}
	return append(grouped, others...)
}

// ownAction is the alert's advice, unless its cause gives the same.
func (f finding) ownAction() string {
	if f.under != nil && f.under.Action == f.alert.Action {
		return ""
	}
	return f.alert.Action
}

func alertSubject(a *diagnose.Alert) line {
	if a.Dependency == "" {
		return spaced(1, strong.text(a.Caller), strong.text(a.Source))
	}
	return edgeName(a.Edge)
}

// withoutName takes a name off the front of a message that will be shown after that name.
func withoutName(source, message string) string {
	if source == "" {
		return message
	}
	return strings.TrimPrefix(message, source+" ")
}

// withoutSubject gives an alert's message, to be shown after [alertSubject].
func withoutSubject(a *diagnose.Alert) string {
	return withoutName(alertSubject(a).String(), withoutName(a.Source, a.Message))
}

func (f finding) prefix() line {
	mark := severityMark(f.alert.Severity)
	if f.alert.Easing {
		mark = mark.in(muted)
	}
	if f.under != nil {
		return join(faint.text(" │ "), mark, blank(1))
	}
	return join(blank(1), mark, blank(1))
}

// indent is the prefix of the lines after the first.
func (f finding) indent() line {
	if f.under != nil {
		return faint.text(" │   ")
	}
	return blank(3)
}

// brief draws a finding in at most so many lines, its subject padded to line up with the others.
func (f finding) brief(r *diagnose.Report, subjectWidth, width, most int, withAction bool) []line {
	if f.cause != nil {
		return clip(drawCause(f.cause, width), most, width)
	}
	age := muted.text(shortAge(r.At.Sub(f.alert.Since)))
	head := join(f.prefix(), age.fitRight(3), blank(1), alertSubject(f.alert).fit(subjectWidth), blank(2))
	indent, message := f.indent(), show.Text(withoutSubject(f.alert))
	first := message
	if most > 1 {
		first = plain.wrap(message, width-head.width())[0].String()
	}
	lines := []line{join(head, plain.text(first)).cut(width)}
	var more []line
	if rest := strings.TrimSpace(strings.TrimPrefix(message, first)); rest != "" {
		more = plain.wrap(rest, width-indent.width())
	}
	if withAction {
		more = append(more, drawAction(nil, f.alert.Action, width-indent.width())...)
	}
	return append(lines, indented(indent, clip(more, most-1, width-indent.width()))...)
}

// full draws a finding with nothing left out.
func (f finding) full(r *diagnose.Report, width int) []line {
	if f.cause != nil {
		return drawCause(f.cause, width)
	}
	a, indent := f.alert, f.indent()
	about := muted.text(string(a.Severity) + " " + a.Label() + ", for " + show.Age(r.At.Sub(a.Since)))
	lines := []line{join(f.prefix(), alertSubject(a))}
	if lines[0].width()+2+about.width() <= width {
		lines[0] = spaced(2, lines[0], about)
	} else {
		lines = append(lines, join(indent, about))
	}
	body := plain.wrap(withoutName(a.Source, a.Message), width-indent.width())
	return slices.Concat(lines, indented(indent, body), drawAction(indent, f.ownAction(), width))
}

// drawAlertDigest fits the alerts into a fixed area. While there is none, it
// shows the latest events.
func drawAlertDigest(b *board, a area) []line {
	inside := a.inside()
	if inside.height == 0 {
		return nil
	}
	if len(b.report.Alerts)+len(b.report.Causes) == 0 {
		return a.panel(heading.text("Latest events"), nil, drawLatestEvents(b, inside))
	}
	findings, title := b.findings, heading.text("Alerts")
	if len(findings) == 0 {
		return a.panel(title, muted.text(show.Count(len(b.report.Alerts), "alert")+" hidden by the filter"), nil)
	}
	var lines []line
	if c := findings[0].cause; c != nil && c == &b.report.Causes[0] {
		// The cause itself is in the banner, just above.
		findings, lines = findings[1:], clip(drawAction(blank(1), c.Action, inside.width), max(inside.height-1, 1), inside.width)
	}
	briefs, hidden := drawBriefs(b.report, findings, inside.withHeight(inside.height-len(lines)))
	lines = append(lines, briefs...)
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
		// What to do about the cause counts for more than what to do about its symptoms.
		advises := f.alert != nil && (f.under == nil || f.under.Action == "")
		lines = append(lines, f.brief(r, min(subjectWidth, a.width*2/5), a.width, most, advises && !said[f.alert.Action])...)
		if advises {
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
		if i > 0 && findings[i].under == nil {
			drawn = slices.Insert(drawn, 0, nil)
		}
		return drawn
	})
	if len(b.report.Alerts)+len(b.report.Causes) == 0 {
		_, text := bannerText(b.report)
		lines = muted.hang(blank(1), text+".", inside.width)
	} else if len(findings) == 0 {
		lines = b.noMatch(inside.width)
	}
	return a.panel(heading.text(v.name()), note, lines)
}
