package tui

import (
	"fmt"
	"slices"

	"charm.land/bubbles/v2/key"
)

// draw gives the whole screen: exactly its height in lines, none wider than it.
func (m *model) draw() []line {
	a := m.screen
	top, bottom := m.drawTop(), m.drawBottom()
	body := a.withHeight(max(a.height-len(top)-len(bottom), 0))
	var sheet []line
	if d := m.dialog(); d != nil {
		sheet = body.fittedPanel(d.draw(body.inside()))
		body.height = max(body.height-len(sheet), 0)
	}
	lines := fill(slices.Concat(top, fill(m.view().draw(&m.board, body), body.height), sheet, bottom), a.height)
	for i, l := range lines {
		lines[i] = l.cut(a.width)
	}
	return lines
}

func (m *model) drawTop() []line {
	a := m.screen
	top := []line{drawTopLine(m.board.report, a.width), m.drawStatus(a.width)}
	if a.height >= 16 {
		var filter line
		if m.board.filter != "" {
			filter = warning.text("filter: " + m.board.filter + " ").cut(a.width / 3)
		}
		top = append(top, m.drawTabs(a.width-filter.width()).between(filter, a.width))
	}
	// The banner gets up to three lines, as its end names the fallbacks and retries that matter.
	return append(top, drawBanner(m.board.report, a.width, min(max(a.height/8, 1), 3))...)
}

func (m *model) drawBottom() []line {
	var bottom []line
	if m.story != nil && m.dialog() == nil {
		bottom = drawStory(m.story, m.screen)
	}
	if m.player != nil {
		bottom = append(bottom, m.player.draw(m.screen.width))
	}
	return append(bottom, join(blank(1), m.drawFooter(m.screen.width-2)))
}

func (m *model) drawFooter(width int) line {
	switch {
	case m.dialog() != nil:
		return drawKeys(m.dialog().keys(), width)
	case m.filtering != nil:
		keys := drawKeys([]key.Binding{keyAccept, keyCancel}, width/2)
		return join(heading.text("/"), m.filtering.draw(width-keys.width()-2)).between(keys, width)
	case m.notice != nil:
		return m.notice
	}
	corner := drawKeys([]key.Binding{keyHelp, keyQuit}, width)
	return drawKeys(m.footerKeys(), width-corner.width()-2).between(corner, width)
}

// footerKeys are those of the moment, most useful first.
func (m *model) footerKeys() []key.Binding {
	var scenes, play, why, apply, edit []key.Binding
	pause := []key.Binding{keyPause}
	if m.story != nil {
		scenes = []key.Binding{bind(fmt.Sprintf("1-%d", len(sceneKeys(m.story))), "scene")}
	}
	if m.player != nil {
		play, pause = []key.Binding{keyPause, keyRewind, keyForward, keyNextAlert, keyFaster, keySlower}, nil
	}
	if m.tuner != nil && m.selection() != nil {
		apply, edit = []key.Binding{keyApply}, []key.Binding{keyEdit, keyUndo}
	}
	if _, open := m.view().(*causesView); !open && len(m.board.report.Causes) > 0 {
		why = []key.Binding{keyWhy}
	}
	own := m.view().keys()
	return slices.Concat(scenes, play, own[:1], why, []key.Binding{keyNextView}, apply, own[1:], edit, pause)
}
