package tui

import (
	"slices"
	"time"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"github.com/resiltop/resiltop/diagnose"
)

// timelineView lists state changes, alerts, restarts and tuning, newest first.
type timelineView struct{ scroller scroller }

func (*timelineView) name() string { return "Timeline" }

func (*timelineView) keys() []key.Binding { return []key.Binding{keyFilter} }

func (v *timelineView) press(k tea.KeyPressMsg, _ *board) { v.scroller.press(k) }

func (v *timelineView) draw(b *board, a area) []line {
	events, inside := b.events(), a.inside()
	lines, note := v.scroller.draw(len(events), inside.height, func(i int) []line {
		return b.drawEvent(events[i], inside.width)
	})
	if len(events) == 0 {
		lines = b.noEvents(inside.width)
	}
	return a.panel(heading.text(v.name()), spaced(2, note, muted.text("newest first")), lines)
}

// events gives those that pass the filter, newest first.
func (b *board) events() []*diagnose.Event {
	var events []*diagnose.Event
	for i := range b.report.Events {
		if e := &b.report.Events[i]; b.matches(e.Caller, e.Dependency, e.Source, string(e.Kind), e.Message) {
			events = append(events, e)
		}
	}
	slices.Reverse(events)
	return events
}

func (b *board) noEvents(width int) []line {
	if len(b.report.Events) > 0 {
		return b.noMatch(width)
	}
	return muted.hang(blank(1), "Nothing yet. Breaker changes, alerts, restarts and tuning appear here.", width)
}

var eventTones = map[diagnose.EventKind]tone{
	diagnose.BreakerEvent: warning, diagnose.AlertEvent: critical, diagnose.ClearEvent: good,
	diagnose.RestartEvent: warning, diagnose.TuningEvent: tuned,
}

func eventHead(e *diagnose.Event) line {
	subject := spaced(1, strong.text(e.Caller), strong.text(e.Source))
	if e.Dependency != "" {
		subject = edgeName(e.Edge)
	}
	kind := eventTones[e.Kind].text(string(e.Kind)).fit(7)
	return join(muted.text(" "+e.At.Local().Format(time.TimeOnly)+" "), kind, blank(1), subject, blank(2))
}

// eventText names the instance after the message, if asked and the event is about one.
func eventText(e *diagnose.Event, withInstance bool) string {
	if withInstance && e.Dependency != "" && e.Source != "" {
		return e.Message + " [" + e.Source + "]"
	}
	return e.Message
}

func (b *board) drawEvent(e *diagnose.Event, width int) []line {
	d := b.byEdge[e.Edge]
	head, text := eventHead(e), eventText(e, d == nil || len(d.PerInstance) > 1)
	if whole := join(head, plain.text(text)); whole.width() <= width {
		return []line{whole}
	}
	return append([]line{head}, plain.hang(blank(min(18, width/5)), text, width)...)
}

func drawLatestEvents(b *board, a area) []line {
	events := b.events()
	if len(events) == 0 {
		return b.noEvents(a.width)
	}
	var lines []line
	for _, e := range events[:min(len(events), a.height)] {
		lines = append(lines, join(eventHead(e), muted.text(e.Message)).cut(a.width))
	}
	return lines
}
