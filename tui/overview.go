package tui

import (
	"slices"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"github.com/resiltop/resiltop/diagnose"
)

var edgeColumns = []column{
	ageColumn, instancesColumn, breakerColumn, failingColumn, rateColumn, errorsColumn, fallbackColumn, meanColumn, p99Column, sparkColumn,
	barColumn, slotsColumn, rejectedColumn, suggestedColumn, amplificationColumn, overrideColumn,
}

// overview is the first view: alerts, a row for each edge, and as much of the
// selected row's detail as there is room for. A fleet that shows no calls gets
// a row for each service instead.
type overview struct {
	cursor   cursor
	services servicesView
}

func (*overview) name() string { return "Dependencies" }

func (*overview) keys() []key.Binding { return []key.Binding{keyDetail, keyFilter, keySort} }

func (v *overview) press(k tea.KeyPressMsg, b *board) {
	if b.onlyServices() {
		v.services.press(k, b)
		return
	}
	v.follow(b)
	if key.Matches(k, keySort) {
		b.order = (b.order + 1) % len(orders)
		b.arrange()
	} else if v.cursor.move(k, len(b.rows)) {
		b.pick(b.rows[v.cursor.at].Edge)
	}
}

// follow puts the cursor on the selected row, or selects the first if the filter hides it.
func (v *overview) follow(b *board) {
	if v.cursor.at = max(slices.Index(b.rows, b.current()), 0); len(b.rows) > 0 {
		b.selected = b.rows[v.cursor.at].Edge
	}
}

func (v *overview) draw(b *board, a area) []line {
	if b.report.Blank() {
		return drawWhyEmpty(b, a)
	}
	tableHeight := max(len(b.rows), 1) + 1 + a.borders()
	// The alerts' height does not follow their text, or the rows would jump about.
	alertsHeight := min(a.height*3/10, 12)
	if alertsHeight <= a.borders()+1 || len(b.report.Alerts) == 0 && alertsHeight+tableHeight > a.height {
		alertsHeight = 0
	}
	rest := a.height - alertsHeight
	if b.onlyServices() {
		return append(drawAlertDigest(b, a.withHeight(alertsHeight)), v.services.draw(b, a.withHeight(rest))...)
	}
	preview := previewHeight(rest, tableHeight, a)
	return slices.Concat(
		drawAlertsAndServices(b, a.withHeight(alertsHeight)),
		v.drawRows(b, a.withHeight(rest-preview)),
		drawPreview(b, a.withHeight(preview)),
	)
}

func drawAlertsAndServices(b *board, a area) []line {
	if a.width < 140 || len(b.report.Services) == 0 {
		return drawAlertDigest(b, a)
	}
	left, right := a.split(a.width - servicesWidth - 1)
	return beside(drawAlertDigest(b, left), left.width+1, drawServiceDigest(b, right))
}

// previewHeight gives the preview what the table leaves. On a tall screen it
// keeps its charts however long the table is.
func previewHeight(room, tableHeight int, a area) int {
	switch left := room - tableHeight; {
	case left >= a.borders()+4:
		return left
	case room >= 28:
		return a.borders() + 6
	}
	return 0
}

func (v *overview) drawRows(b *board, a area) []line {
	inside := a.inside()
	if len(b.rows) == 0 {
		return a.panel(heading.text(v.name()), nil, b.noMatch(inside.width))
	}
	v.follow(b)
	first, end := v.cursor.window(len(b.rows), inside.height-1)
	var rows []row
	for _, d := range b.rows[first:end] {
		rows = append(rows, edgeRow(d, b.history))
	}
	lines := drawEdges(b, &v.cursor, edgeColumns, rows, inside.width)
	return a.panel(heading.text(v.name()), spaced(2, v.cursor.position(len(b.rows)), muted.text(orders[b.order].name)), lines)
}

// drawEdges draws the rows in a cursor's window, each after its severity.
func drawEdges(b *board, c *cursor, columns []column, rows []row, width int) []line {
	lines := drawTable("CALLER → DEPENDENCY", columns, rows, width-3)
	lines[0] = join(blank(3), lines[0])
	for i, r := range rows {
		var severity diagnose.Severity
		if d := b.byEdge[r.edge]; d != nil {
			severity = d.Severity
		}
		lines[i+1] = c.mark(c.first+i, join(severityMark(severity), blank(1), lines[i+1]), width)
	}
	return lines
}
