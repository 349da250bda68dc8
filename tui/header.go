package tui

import (
	"fmt"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
)

// drawTopLine says who is hurt. The count of open breakers shows at any width.
func drawTopLine(r *diagnose.Report, width int) line {
	breakers := breakerCount(r)
	if len(r.Faults) > 0 && width >= 40 {
		breakers = spaced(1, warningBanner.text(" INJECTED "), breakers)
	}
	room := width - breakers.width() - 2
	if room < 16 {
		return breakers
	}
	return drawUsers(r.Users, room).between(breakers, width)
}

// drawStatus is the second line. A narrow screen drops its parts in turn, the clock first.
func (m *model) drawStatus(width int) line {
	r := m.board.report
	var mode, overrides, clock line
	switch {
	case m.newest != nil:
		mode = warningBanner.text(" PAUSED " + shortAge(m.newest.report.At.Sub(r.At)) + " ")
	case m.ended:
		mode = warningBanner.text(" ENDED ")
	case m.player != nil:
		mode = muted.text("replay")
	case m.tuner == nil:
		mode = muted.text("read-only")
	}
	if lost := m.board.lostOverrides; lost > 0 {
		overrides = warning.text("◆ " + show.Count(lost, "override") + " lost")
	} else if m.board.overrides > 0 {
		overrides = tuned.text("◆ " + show.Count(m.board.overrides, "override"))
	}
	if !r.At.IsZero() {
		clock = muted.text(r.At.Local().Format(time.TimeOnly))
	}
	logo, alerts, sources := badge.text(" resiltop "), alertCount(r), sourceCount(r)
	draw := func() (left, right line) {
		return spaced(2, logo, alerts, sources, overrides), spaced(2, mode, clock)
	}
	for _, part := range []*line{&clock, &logo, &overrides, &alerts, &sources} {
		if left, right := draw(); left.width()+right.width()+2 > width {
			*part = nil
		}
	}
	left, right := draw()
	if left.width()+right.width()+2 > width {
		return left
	}
	return left.between(right, width)
}

// breakerCount gives the all-clear only when every source has been heard.
func breakerCount(r *diagnose.Report) line {
	switch up := sourcesUp(r); {
	case r.OpenBreakers > 0:
		return critical.text(show.Count(r.OpenBreakers, "breaker") + " open")
	case up == 0 || r.Blank():
		return muted.text("- breakers open")
	case up < len(r.Sources) || len(r.Unread) > 0:
		return muted.text("0 breakers open")
	}
	return good.text("0 breakers open")
}

// injectedText names the faults that are on.
func injectedText(r *diagnose.Report) string {
	f := r.Faults[0]
	text := "A fault is injected into " + f.String() + ": " + f.Settings
	if more := len(r.Faults) - 1; more > 0 {
		text += " (+" + show.Count(more, "more fault") + ")"
	}
	return text
}

func allEasing(r *diagnose.Report) bool {
	return !slices.ContainsFunc(r.Alerts, func(a diagnose.Alert) bool { return !a.Easing })
}

func alertCount(r *diagnose.Report) line {
	if len(r.Alerts) == 0 {
		return muted.text("0 alerts")
	}
	if allEasing(r) {
		return muted.text(show.Count(len(r.Alerts), "alert") + " easing")
	}
	mark := severityMark(r.Alerts[0].Severity)
	return join(mark, mark[0].tone.text(" "+show.Count(len(r.Alerts), "alert")))
}

func countSources(r *diagnose.Report, is func(diagnose.Source) bool) (n int) {
	for _, s := range r.Sources {
		n += oneIf(is(s))
	}
	return n
}

func sourcesUp(r *diagnose.Report) int {
	return countSources(r, func(s diagnose.Source) bool { return s.Up })
}

func sourceCount(r *diagnose.Report) line {
	up := sourcesUp(r)
	count := fmt.Sprintf("%d/%d sources up", up, len(r.Sources))
	switch {
	case len(r.Unread) > 0:
		return warning.text(count + ", read in part")
	case up < len(r.Sources):
		return warning.text(count)
	}
	return muted.text(count)
}

func (m *model) drawTabs(width int) line {
	var tabs line
	for i, v := range m.tabs {
		if i == m.tab {
			tabs = join(tabs, heading.text("["+v.name()+"]").highlighted())
		} else {
			tabs = join(tabs, muted.text(" "+v.name()+" "))
		}
		tabs = join(tabs, blank(1))
	}
	if tabs.width() > width {
		return heading.text("[" + m.tabs[m.tab].name() + "]").highlighted()
	}
	return tabs
}

var bannerTones = map[diagnose.Severity]tone{"": good, diagnose.Info: accent, diagnose.Warning: warningBanner, diagnose.Critical: criticalBanner}

// drawBanner names the likely cause, or else the worst alert, in at most so many lines.
func drawBanner(r *diagnose.Report, width, most int) []line {
	severity, text := bannerText(r)
	if len(r.Causes)+len(r.Alerts) > 0 && allEasing(r) {
		severity = diagnose.Info
	}
	t, mark := bannerTones[severity], " "+severityMark(severity).String()+" "
	if severity == "" {
		mark = " ✓ "
	}
	lines := clip(t.hang(t.text(mark), text, width-1), most, width-1)
	for i, l := range lines {
		lines[i] = l.fit(width).in(t)
	}
	return lines
}

const blankText = "No source shows a dependency, or the requests of a service"

func bannerText(r *diagnose.Report) (severity diagnose.Severity, text string) {
	switch {
	case len(r.Causes) > 0:
		severity, text = r.Causes[0].Severity, r.Causes[0].Message
		if more := len(r.Causes) - 1; more == 1 && r.Causes[1].Injected {
			text += " (+1 injected fault: " + r.Causes[1].Subject + ")"
		} else if more == 1 {
			text += " (+1 more cause: " + r.Causes[1].Subject + ")"
		} else if more > 1 {
			text += " (+" + show.Count(more, "more cause") + ")"
		}
		return severity, text
	case len(r.Alerts) > 0:
		a := &r.Alerts[0]
		if withoutSubject(a) != a.Message {
			return a.Severity, alertSubject(a).String() + " " + withoutSubject(a)
		}
		return a.Severity, alertSubject(a).String() + ": " + a.Message
	case r.At.IsZero() || slices.ContainsFunc(r.Sources, func(s diagnose.Source) bool { return s.Pending }):
		return diagnose.Info, "Waiting for the first answer of " + pendingSources(r)
	case len(r.Unread) > 0:
		return diagnose.Warning, "Not everything was read: " + r.Unread[0]
	case r.Blank():
		return diagnose.Warning, blankText
	case r.Unjudged():
		return diagnose.Info, "Nothing can be judged yet: rates take two reads of a live source"
	case usersTrouble(r.Users) != "":
		return diagnose.Info, "No alert has been raised, but " + usersTrouble(r.Users)
	case sourcesUp(r) < len(r.Sources):
		return diagnose.Info, "No alerts, but not every source answered its last read"
	}
	return "", "No alerts"
}

func pendingSources(r *diagnose.Report) string {
	pending := countSources(r, func(s diagnose.Source) bool { return s.Pending })
	if pending == 0 {
		return "the sources"
	}
	return show.Count(pending, "source")
}
