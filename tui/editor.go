package tui

import (
	"slices"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/scrape"
)

// editorHeight leaves the rows in view above the list of settings.
const editorHeight = 12

// editor lists an edge's settings, and takes a new value for one.
type editor struct {
	tuner   *tuner
	edge    diagnose.Edge
	targets []target
	names   []string
	cursor  cursor
	typing  *input // nil: choosing a setting
	problem string
}

func newEditor(t *tuner, edge diagnose.Edge, targets []target) *editor {
	e := &editor{tuner: t, edge: edge, targets: targets, names: resil.SettingNames()}
	// "target" only says how rows link up, so it is left out. A fault is listed only while it is on,
	// so that it can be ended here but never started by a slip.
	e.names = slices.DeleteFunc(e.names, func(name string) bool {
		return name == "target" || diagnose.IsFaultSetting(name) && e.override(name) == nil
	})
	e.cursor.at = max(slices.IndexFunc(e.names, func(name string) bool { return e.override(name) != nil }), 0)
	return e
}

func (e *editor) keys() []key.Binding {
	if e.typing != nil {
		return []key.Binding{keyAccept, keyCancel}
	}
	return []key.Binding{keyChange, keyReset, keyBack}
}

func (e *editor) press(k tea.KeyPressMsg) bool {
	e.problem = ""
	if e.typing != nil {
		e.typeKey(k)
		return false
	}
	name := e.names[e.cursor.at]
	switch {
	case key.Matches(k, keyChange) && diagnose.IsFaultSetting(name):
		e.problem = "r ends this fault; to change it, use resiltop tune --ttl"
	case key.Matches(k, keyChange):
		e.typing = newInput("")
	case key.Matches(k, keyReset) && e.override(name) == nil:
		e.problem = name + " has no override to reset"
	case key.Matches(k, keyReset):
		e.propose(proposal{setting: name, reset: true})
	}
	e.cursor.move(k, len(e.names))
	return key.Matches(k, keyNo)
}

func (e *editor) typeKey(k tea.KeyPressMsg) {
	switch {
	case key.Matches(k, keyCancel):
		e.typing = nil
	case key.Matches(k, keyAccept):
		// This checks the value's form. The service judges the policy as a whole.
		var typed resil.Policy
		name := e.names[e.cursor.at]
		if err := typed.Set(name, e.typing.value()); err != nil {
			e.problem = err.Error()
			return
		}
		e.propose(proposal{setting: name, value: typed.Get(name)})
	default:
		e.typing.update(k)
	}
}

func (e *editor) propose(p proposal) {
	p.edge, p.targets = e.edge, e.targets
	e.tuner.dialog = &confirmChange{tuner: e.tuner, proposal: p}
}

// override is that of the first instance to have one.
func (e *editor) override(name string) *resiladmin.Override {
	for _, to := range answered(e.targets) {
		if o := overrideOf(to.state, name); o != nil {
			return o
		}
	}
	return nil
}

func (e *editor) draw(a area) (title, note line, content []line) {
	var problem []line
	if e.problem != "" {
		problem = critical.hang(critical.text(" ✗ "), e.problem, a.width)
	}
	first, end := e.cursor.window(len(e.names), min(a.height, editorHeight)-len(problem))
	for i := first; i < end; i++ {
		content = append(content, e.cursor.mark(i, e.drawSetting(i, a.width-1), a.width))
	}
	return badge.text(" Settings of " + edgeName(e.edge).String() + " "), e.cursor.position(len(e.names)), append(content, problem...)
}

func (e *editor) drawSetting(i, width int) line {
	name := e.names[i]
	value := valuesOf(e.targets, func(s *resiladmin.State) string { return s.InForce[name] })
	valueTone := strong
	if value == new(resil.Policy).Get(name) {
		valueTone = muted
	}
	l := join(plain.text(name).fit(min(26, width/2)), valueTone.text(value))
	if i == e.cursor.at && e.typing != nil {
		return join(l, muted.text(" to "), e.typing.draw(width-l.width()-4))
	}
	if o := e.override(name); o != nil {
		s := diagnose.Setting{Configured: o.Configured}
		if o.SecondsLeft != nil {
			s.SecondsLeft = scrape.Known(*o.SecondsLeft)
		}
		return join(l, tuned.text("  ◆ "+describeOverride(s)+", by "+o.Operator))
	}
	return l
}
