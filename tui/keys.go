package tui

import "charm.land/bubbles/v2/key"

func bind(label, does string, keys ...string) key.Binding {
	return key.NewBinding(key.WithKeys(keys...), key.WithHelp(label, does))
}

// Every key is bound here. The footer and the help view are made from these.
var (
	keyUp       = bind("↑ k", "up", "up", "k")
	keyDown     = bind("↓ j", "down", "down", "j")
	keyPageUp   = bind("pgup", "page up", "pgup", "ctrl+b")
	keyPageDown = bind("pgdn", "page down", "pgdown", "ctrl+f")
	keyTop      = bind("home g", "first", "home", "g")
	keyBottom   = bind("end G", "last", "end", "G")

	keyNextView     = bind("tab", "view", "tab")
	keyPreviousView = bind("shift+tab", "previous view", "shift+tab")
	keyDetail       = bind("enter", "detail", "enter")
	keyBack         = bind("esc", "back", "esc")
	keyCause        = bind("c", "select cause", "c")
	keyWhy          = bind("w", "why", "w")
	keyFilter       = bind("/", "filter", "/")
	keySort         = bind("s", "sort", "s")
	keyPause        = bind("p", "pause", "p", "space")
	keyHelp         = bind("?", "help", "?")
	keyQuit         = bind("q", "quit", "q")
	keyInterrupt    = bind("ctrl+c", "quit", "ctrl+c")
	keySuspend      = bind("ctrl+z", "suspend", "ctrl+z")

	keyApply = bind("a", "apply advice", "a")
	keyEdit  = bind("e", "edit", "e")
	keyUndo  = bind("u", "undo", "u")

	keyAccept = bind("enter", "accept", "enter")
	keyCancel = bind("esc", "cancel", "esc")
	keyYes    = bind("y", "apply", "y", "Y")
	keyNo     = bind("n", "cancel", "n", "N", "esc", "q")
	keyExpiry = bind("t", "time limit", "t")
	keyChange = bind("enter", "change", "enter")
	keyReset  = bind("r", "reset", "r")

	keyRewind     = bind("←", "-10s", "left")
	keyForward    = bind("→", "+10s", "right")
	keyRewindFar  = bind("[", "-5m", "[")
	keyForwardFar = bind("]", "+5m", "]")
	keyNextAlert  = bind("n", "next alert", "n")
	keyFaster     = bind("+", "faster", "+", "=")
	keySlower     = bind("-", "slower", "-")
)

var (
	tuneKeys   = []key.Binding{keyApply, keyEdit, keyUndo}
	playerKeys = []key.Binding{keyRewind, keyForward, keyNextAlert, keyFaster, keySlower, keyRewindFar, keyForwardFar}
)

// drawKeys lists as many of the keys as fit.
func drawKeys(keys []key.Binding, width int) line {
	var l line
	for _, k := range keys {
		longer := spaced(2, l, join(heading.text(k.Help().Key), muted.text(" "+k.Help().Desc)))
		if longer.width() > width {
			break
		}
		l = longer
	}
	return l
}
