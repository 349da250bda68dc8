package tui

import (
	"fmt"
	"slices"
	"time"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/resil/resiladmin"
)

// dialog takes the keys, and the bottom of the screen, until it is done.
type dialog interface {
	keys() []key.Binding
	// press reports whether the dialog is dismissed.
	press(k tea.KeyPressMsg) (dismissed bool)
	// draw gives a title and at most the area's height in lines.
	draw(a area) (title, note line, content []line)
}

// message is a dialog to read.
type message struct {
	title      string
	paragraphs []string
	scroller   scroller
}

func (*message) keys() []key.Binding { return []key.Binding{keyBack} }

func (d *message) press(k tea.KeyPressMsg) bool {
	d.scroller.press(k)
	return key.Matches(k, keyNo, keyAccept)
}

func (d *message) draw(a area) (title, note line, content []line) {
	content, note = d.scroller.draw(len(d.paragraphs), a.height, func(i int) []line {
		return plain.paragraph(d.paragraphs[i], a.width)
	})
	if len(d.paragraphs) == 0 {
		return muted.text(d.title), nil, nil
	}
	return warningBanner.text(" " + d.title + " "), note, content
}

// timeLimits are the choices for how long an override lasts; 0 is until it is reset.
var timeLimits = []time.Duration{0, 10 * time.Minute, time.Hour, 8 * time.Hour}

// confirmChange shows before and after, and asks.
type confirmChange struct {
	tuner *tuner
	proposal
	scroller scroller
}

func (d *confirmChange) keys() []key.Binding {
	if d.reset {
		return []key.Binding{keyYes, keyNo}
	}
	return []key.Binding{keyYes, keyNo, keyExpiry}
}

func (d *confirmChange) press(k tea.KeyPressMsg) bool {
	switch {
	case key.Matches(k, keyYes):
		d.tuner.apply(d.proposal)
	case key.Matches(k, keyExpiry):
		d.ttl = timeLimits[(slices.Index(timeLimits, d.ttl)+1)%len(timeLimits)]
	}
	d.scroller.press(k)
	return key.Matches(k, keyNo)
}

func (d *confirmChange) draw(a area) (title, note line, content []line) {
	before, after := d.beforeAndAfter()
	content = flow([]line{
		beforeAfter(d.setting, before, after),
		muted.text(d.reach()),
	}, 3, a.width)
	if d.effect != nil {
		content = append(content, join(blank(1), d.effect))
	}
	if !d.reset {
		lasts := "It lasts until it is reset or the service restarts."
		if d.ttl > 0 {
			lasts = "The service takes it back after " + show.Age(d.ttl) + "."
		}
		content = append(content, tuned.hang(blank(1), lasts, a.width)...)
	}
	for _, problem := range problems(d.targets) {
		content = append(content, warning.hang(warning.text(" ▲ left out: "), problem, a.width)...)
	}
	for _, reason := range d.reasons {
		content = append(content, muted.paragraph(reason, a.width)...)
	}
	content, note = d.scroller.page(content, a.height)
	return question("Change", d.edge), note, content
}

func question(verb string, e diagnose.Edge) line {
	return badge.text(" " + verb + " " + edgeName(e).String() + "? ")
}

func beforeAfter(setting, before, after string) line {
	return join(strong.text(setting), muted.text("  from "), warning.text(before), muted.text(" to "), good.text(after))
}

func (p proposal) beforeAndAfter() (before, after string) {
	before = valuesOf(p.targets, func(s *resiladmin.State) string { return s.InForce[p.setting] })
	if p.setting == "bulkhead.size" && before == "0" {
		before = "no bulkhead"
	}
	if !p.reset {
		return before, p.value
	}
	return before, valuesOf(p.targets, func(s *resiladmin.State) string {
		if o := overrideOf(s, p.setting); o != nil {
			return o.Configured
		}
		return s.InForce[p.setting]
	})
}

func (p proposal) reach() string {
	if n := len(answered(p.targets)); n < len(p.targets) {
		return fmt.Sprintf("on %d of %d instances", n, len(p.targets))
	}
	return "on " + show.Count(len(p.targets), "instance")
}

// confirmUndo shows what taking back the latest change does, and asks.
type confirmUndo struct {
	tuner  *tuner
	change change
}

func (*confirmUndo) keys() []key.Binding { return []key.Binding{keyYes, keyNo} }

func (d *confirmUndo) press(k tea.KeyPressMsg) bool {
	if key.Matches(k, keyYes) {
		d.tuner.undo(d.change)
	}
	return key.Matches(k, keyNo)
}

func (d *confirmUndo) draw(a area) (title, note line, content []line) {
	before, after := d.change.beforeAndAfter()
	content = flow([]line{beforeAfter(d.change.setting, after, before), muted.text(d.change.reach())}, 3, a.width)
	return question("Undo the change to", d.change.edge), nil, content
}
