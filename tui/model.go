package tui

import (
	"slices"
	"time"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/tuning"
)

// view is one page of the dashboard. It keeps its own cursor or scroll position.
type view interface {
	name() string
	keys() []key.Binding
	press(k tea.KeyPressMsg, b *board)
	// draw gives at most the area's height in lines.
	draw(b *board, a area) []line
}

// noticeLasts is how long a notice stays in the footer when no key is pressed.
const noticeLasts = 8 * time.Second

// update is a message that changes the model on the screen's goroutine.
type update func()

// model routes keys and reports to the views, and puts the screen together.
type model struct {
	look   Look
	theme  *theme
	screen area

	board board
	// newest is set while the screen is paused, and holds the moment to go on from.
	newest *moment
	ended  bool

	tabs []view
	tab  int
	// overlays holds the detail and help views that are open above the tab.
	overlays  []view
	filtering *input
	notice    line
	noticeAt  time.Time

	tuner  *tuner  // nil: read-only
	player *player // nil: live
	story  Story   // nil: none
	scene  int
}

func newModel(look Look) *model {
	m := &model{look: look, theme: newTheme(look)}
	m.tabs = []view{new(overview), new(treeView), new(alertsView), new(timelineView), new(servicesView), new(sourcesView)}
	m.board.show(moment{report: new(diagnose.Report)})
	return m
}

// Init asks for the background colour. Nothing waits for the answer.
func (m *model) Init() tea.Cmd { return tea.RequestBackgroundColor }

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		return m, m.resize(msg.Width, msg.Height)
	case tea.BackgroundColorMsg:
		m.theme = newTheme(Look{ASCII: m.look.ASCII, Light: m.look.Light || !msg.IsDark()})
	case moment:
		m.receive(msg)
	case update:
		msg()
	case tea.PasteMsg:
		m.paste(msg)
	case tea.KeyPressMsg:
		return m, m.press(msg)
	}
	return m, nil
}

// resize also resets the terminal's scrolling region and draws again. A frame that
// was on its way can leave the region at the old height, which garbles every later one.
func (m *model) resize(width, height int) tea.Cmd {
	oldHeight := m.screen.height
	m.screen = area{width, height, width >= 100 && height >= 28}
	if oldHeight == 0 || oldHeight == height {
		return nil
	}
	// The reset moves the cursor, so it must be out before the drawing starts.
	const fewFrames = 50 * time.Millisecond
	return tea.Sequence(tea.Raw(ansi.SetTopBottomMargins(0, 0)), func() tea.Msg {
		time.Sleep(fewFrames)
		return tea.ClearScreen()
	})
}

func (m *model) View() tea.View {
	v := tea.NewView(m.theme.render(m.draw()))
	v.AltScreen = true
	return v
}

func (m *model) receive(next moment) {
	if m.newest != nil {
		m.newest = &next
		return
	}
	if next.report.At.Sub(m.noticeAt) > noticeLasts {
		m.notice = nil
	}
	if m.story != nil {
		// In a new scene the selection goes to the new cause.
		if scene, _ := m.story.Current(); scene != m.scene {
			m.scene, m.board.picked = scene, false
		}
	}
	m.board.picked = m.board.picked || m.dialog() != nil || len(m.overlays) > 0
	m.board.show(next)
	if detail, ok := m.view().(*detailView); ok {
		m.board.pick(detail.edge)
	}
}

func (m *model) notify(t tone, text string) { m.notice, m.noticeAt = t.text(text), m.board.report.At }

func (m *model) view() view {
	if len(m.overlays) > 0 {
		return m.overlays[len(m.overlays)-1]
	}
	return m.tabs[m.tab]
}

func (m *model) dialog() dialog {
	if m.tuner == nil {
		return nil
	}
	return m.tuner.dialog
}

// selection is the row that the view shows as selected, if any.
func (m *model) selection() *diagnose.Dependency {
	switch v := m.view().(type) {
	case *overview, *treeView:
		return m.board.current()
	case *detailView:
		return m.board.byEdge[v.edge]
	}
	return nil
}

func (m *model) paste(msg tea.PasteMsg) {
	if e, ok := m.dialog().(*editor); ok && e.typing != nil {
		e.typing.update(msg)
	} else if m.filtering != nil {
		m.filtering.update(msg)
		m.setFilter(m.filtering.value())
	}
}

func (m *model) press(k tea.KeyPressMsg) tea.Cmd {
	m.notice = nil
	switch {
	case key.Matches(k, keyInterrupt):
		return tea.Quit
	case key.Matches(k, keySuspend):
		return tea.Suspend
	case m.dialog() != nil:
		if m.dialog().press(k) {
			m.tuner.dialog = nil
		}
	case m.filtering != nil:
		m.typeFilter(k)
	case key.Matches(k, keyQuit):
		return tea.Quit
	case key.Matches(k, keyApply, keyEdit, keyUndo):
		m.tune(k)
	case m.player != nil && m.player.press(k):
	case m.story != nil && key.Matches(k, sceneKeys(m.story)...):
		m.story.Play(int(k.String()[0] - '1'))
	default:
		m.navigate(k)
	}
	return nil
}

func (m *model) navigate(k tea.KeyPressMsg) {
	switch {
	case key.Matches(k, keyNextView):
		m.tab, m.overlays = (m.tab+1)%len(m.tabs), nil
	case key.Matches(k, keyPreviousView):
		m.tab, m.overlays = (m.tab+len(m.tabs)-1)%len(m.tabs), nil
	case key.Matches(k, keyBack):
		m.back()
	case key.Matches(k, keyHelp):
		if _, open := m.view().(*helpView); open {
			m.back()
		} else {
			m.overlays = append(m.overlays, &helpView{groups: m.keyGroups()})
		}
	case key.Matches(k, keyDetail):
		m.openDetail()
	case key.Matches(k, keyCause):
		m.selectCause()
	case key.Matches(k, keyWhy):
		if _, open := m.view().(*causesView); open {
			m.back()
		} else {
			m.overlays = append(m.overlays, new(causesView))
		}
	case key.Matches(k, keyFilter):
		m.filtering, m.overlays = newInput(m.board.filter), nil
	case key.Matches(k, keyPause):
		m.togglePause()
	default:
		m.view().press(k, &m.board)
	}
}

func listsServices(v view) bool {
	_, is := v.(*servicesView)
	return is
}

func (m *model) openDetail() {
	onServices := listsServices(m.view()) || m.view() == m.tabs[0] && m.board.onlyServices()
	if s := m.board.currentService(); s != nil && onServices {
		m.board.pickedService, m.overlays = s.Name, []view{&serviceDetailView{service: s.Name}}
	} else if d := m.selection(); d != nil && len(m.overlays) == 0 {
		m.board.pick(d.Edge)
		m.overlays = []view{&detailView{edge: d.Edge}}
	}
}

// selectCause goes to a view that has a row for the likely cause.
func (m *model) selectCause() {
	m.overlays, m.board.picked, m.board.pickedService, m.board.filter = nil, false, "", ""
	m.board.show(m.board.moment)
	if m.board.causeHasNoRow() {
		m.tab = slices.IndexFunc(m.tabs, listsServices)
	} else if _, inTree := m.view().(*treeView); !inTree {
		m.tab = 0
	}
}

func (m *model) back() {
	switch {
	case len(m.overlays) > 0:
		m.overlays = m.overlays[:len(m.overlays)-1]
	case m.board.filter != "":
		m.setFilter("")
	default:
		m.tab = 0
	}
}

func (m *model) togglePause() {
	if m.newest == nil {
		m.newest = new(m.board.moment)
		return
	}
	newest := *m.newest
	m.newest = nil
	m.receive(newest)
}

func (m *model) typeFilter(k tea.KeyPressMsg) {
	switch {
	case key.Matches(k, keyAccept):
		m.filtering = nil
	case key.Matches(k, keyCancel):
		m.filtering = nil
		m.setFilter("")
	default:
		m.filtering.update(k)
		m.setFilter(m.filtering.value())
	}
}

func (m *model) setFilter(filter string) {
	m.board.filter = filter
	m.board.arrange()
}

func (m *model) tune(k tea.KeyPressMsg) {
	switch d := m.selection(); {
	case m.player != nil:
		m.notify(warning, "This is a recording, so nothing can be changed.")
	case m.tuner == nil:
		m.notify(warning, "Read-only: set "+tuning.TokenVariable+" to the services' admin token to tune.")
	case key.Matches(k, keyUndo):
		m.tuner.offerUndo()
	case m.newest != nil:
		m.notify(warning, "The figures are paused and may be out of date. Press p first.")
	case d == nil:
		m.notify(warning, "Select a row in the Dependencies view first.")
	case key.Matches(k, keyApply):
		m.tuner.offerAdvice(m.board.report, d)
	default:
		m.tuner.edit(m.board.report, d)
	}
}

func (m *model) keyGroups() []keyGroup {
	groups := []keyGroup{
		{"Look", []key.Binding{
			keyNextView, keyPreviousView, keyDetail, keyBack, keyFilter, keySort, keyCause, keyWhy, keyPause, keyHelp, keyQuit, keyInterrupt, keySuspend,
		}},
		{"Move", []key.Binding{keyUp, keyPageUp, keyTop, keyDown, keyPageDown, keyBottom}},
	}
	switch {
	case m.player != nil:
		groups = append(groups, keyGroup{"Replay", playerKeys})
	case m.tuner == nil:
		groups = append(groups, keyGroup{"Tune (read-only until " + tuning.TokenVariable + " is set)", tuneKeys})
	default:
		groups = append(groups, keyGroup{"Tune", tuneKeys})
	}
	if m.story != nil {
		groups = slices.Insert(groups, 0, keyGroup{"Scenes", sceneKeys(m.story)})
	}
	return groups
}
