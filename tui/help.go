package tui

import (
	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"
)

// keyGroup is a titled part of the help.
type keyGroup struct {
	title string
	keys  []key.Binding
}

// helpView lists the keys and explains the columns and marks.
type helpView struct {
	groups   []keyGroup
	scroller scroller
}

var legend = [][2]string{
	{"✗ ▲ i", "a critical, warning or informative alert"},
	{"SOURCE", "the age of the figures when every source is down, or how many instances they leave out"},
	{"INST", "instances, when a row has several"},
	{"BREAKER", "the worst state over the instances, and for how long; untested is half-open with no traffic"},
	{"FAILING", "the share of failures in the breaker's own window, where ERR is not known"},
	{"RATE", "calls offered a second, rejected ones included"},
	{"ERR", "the share of calls that failed, timed out or were rejected, before any fallback"},
	{"FALLBACK", "fallbacks run a second; callers may see no error"},
	{"MEAN P99", "how long a call holds its slot, over all instances; the P99's recent course is beside it"},
	{"POOL", "the mean share of slots in use, on the fullest instance"},
	{"SLOTS", "in use/size+queued, summed over the instances; 6/6 of 40 is an adaptive limit that has come down to 6 from its ceiling of 40"},
	{"LIMIT", "the requests that a service admits at once, where that adapts; 12 of 200 is down from a ceiling of 200"},
	{"REJECTED", "calls that a full pool refused, a second"},
	{"SUGG", "the suggested size of one instance's pool; ↑ when it is now under the minimum, in brackets when it dates from before some trouble, here or further up"},
	{"AMP", "attempts per call, retries and hedges included"},
	{"PATH", "AMP multiplied from the root of the tree"},
	{"BUDGET", "the most time that a call on this hop can take"},
	{"Users", "what the entry services answer; fallback is the highest share of a troubled dependency's calls that get one"},
	{"STATE", "a service, instance or caller that is down, or is slower or fails more than usual"},
	{"FAILED", "under a cause, the share of attempts that fail; unlike ERR, it leaves out calls that a guard refused"},
	{"usual", "the figure to its left, in healthy times"},
	{"- ≥ ~", "not known, a lower bound, an estimate"},
	{"◆", "an override with its time left, or one lost in a restart; under a chart, a change of settings"},
	{"INJECTED", "a fault is on, as in a drill; its row has ◆fault, and a cause that it explains says so"},
	{"R", "under a chart, a restart"},
}

func (*helpView) name() string { return "Help" }

func (*helpView) keys() []key.Binding { return []key.Binding{keyBack} }

func (v *helpView) press(k tea.KeyPressMsg, _ *board) { v.scroller.press(k) }

func (v *helpView) draw(_ *board, a area) []line {
	inside := a.inside()
	var lines []line
	for _, g := range v.groups {
		var items []line
		for _, k := range g.keys {
			items = append(items, join(heading.text(k.Help().Key).fit(10), plain.text(k.Help().Desc)).fit(min(25, inside.width-1)))
		}
		lines = append(append(lines, strong.text(" "+g.title)), flow(items, 1, inside.width)...)
		lines = append(lines, nil)
	}
	lines = append(lines, strong.text(" Columns and marks"))
	for _, entry := range legend {
		lines = append(lines, plain.hang(heading.text(" "+entry[0]).fit(11), entry[1], inside.width)...)
	}
	lines, note := v.scroller.page(lines, inside.height)
	return a.panel(heading.text(v.name()), note, lines)
}
