package tui

import "slices"

// graphicsRoom is how many cells the bar and the sparkline get before an extra column does.
const graphicsRoom = 12

// sizedColumn is a column in one drawing of a table.
type sizedColumn struct {
	column
	width int
	cells []line
}

// drawTable gives the head and one line for each row, all of the same width.
func drawTable(title string, columns []column, rows []row, width int) []line {
	nameWidth, gap := widestName(title, rows, width), 1
	if width >= 110 {
		gap = 2
	}
	sized := dropColumns(measureColumns(columns, rows), gap, nameWidth, uncutWidth(title, nameWidth, rows), width)
	nameWidth = min(nameWidth, width-widthOf(sized, gap))
	growGraphics(sized, width-nameWidth-widthOf(sized, gap))
	// What is left spreads the columns out, but not so far that a row is hard to follow.
	gap += min((width-nameWidth-widthOf(sized, gap))/max(len(sized), 1), 2)
	return placeColumns(title, nameWidth, sized, rows, gap)
}

func widestName(title string, rows []row, most int) int {
	width := muted.text(title).width()
	for i := range rows {
		width = max(width, rows[i].name(most).width())
	}
	return width
}

// uncutWidth is the least in which no name is cut: an edge's can give up the spaces around its arrow.
func uncutWidth(title string, nameWidth int, rows []row) int {
	if len(rows) > 0 && rows[0].edge.Dependency != "" {
		return max(nameWidth-2, muted.text(title).width())
	}
	return nameWidth
}

func placeColumns(title string, nameWidth int, sized []sizedColumn, rows []row, gap int) []line {
	cells := make([]line, 1+len(sized))
	cells[0] = muted.text(title).fit(nameWidth)
	for x, c := range sized {
		cells[1+x] = c.place(muted.text(c.title), gap)
	}
	lines := []line{join(cells...)}
	for i := range rows {
		cells[0] = rows[i].name(nameWidth).fit(nameWidth)
		for x, c := range sized {
			cells[1+x] = c.place(c.draw(&rows[i], i), gap)
		}
		lines = append(lines, join(cells...))
	}
	return lines
}

func (c sizedColumn) draw(r *row, i int) line {
	cell := c.cells[i]
	if c.graphic != nil {
		cell = c.graphic(r, c.width)
	}
	if r.StaleSeconds.IsKnown() && c.title != ageColumn.title {
		return cell.in(muted)
	}
	return cell
}

func (c sizedColumn) place(cell line, gap int) line {
	if c.left {
		return join(blank(gap), cell.fit(c.width))
	}
	return cell.fitRight(c.width + gap)
}

func measureColumns(columns []column, rows []row) []sizedColumn {
	var sized []sizedColumn
	for _, c := range columns {
		s, known := sizedColumn{column: c, cells: make([]line, len(rows))}, c.priority == essential
		for i := range rows {
			if c.cell != nil {
				s.cells[i] = c.cell(&rows[i])
			} else {
				s.cells[i] = c.graphic(&rows[i], c.least)
			}
			s.width = max(s.width, s.cells[i].width())
			known = known || !slices.Equal(s.cells[i], dash)
			if len(s.cells[i]) > 0 && s.cells[i][0].tone == warning {
				s.priority = max(c.priority, c.priorityOnWarning)
			}
		}
		if !known {
			s.priority = min(s.priority, optional)
		}
		if s.width > 0 {
			s.width = max(s.width, c.least, len(c.title))
			sized = append(sized, s)
		}
	}
	return sized
}

// dropColumns takes out the least needed columns, last first, until the names have room.
func dropColumns(sized []sizedColumn, gap, nameWidth, uncut, width int) []sizedColumn {
	// A column gives way when names would get less than the room for its level.
	rooms := [essential]int{extra: nameWidth + graphicsRoom, optional: uncut, useful: min(uncut, 24), wanted: min(uncut, 14), important: min(uncut, 14)}
	for level, room := range rooms {
		for i := len(sized) - 1; i >= 0 && widthOf(sized, gap)+room > width; i-- {
			if sized[i].priority == priority(level) {
				sized = slices.Delete(sized, i, i+1)
			}
		}
	}
	return sized
}

func growGraphics(sized []sizedColumn, spare int) {
	for grew := true; grew; {
		grew = false
		for i := range sized {
			if spare > 0 && sized[i].width < sized[i].most {
				sized[i].width++
				spare--
				grew = true
			}
		}
	}
}

func widthOf(sized []sizedColumn, gap int) int {
	width := 0
	for _, c := range sized {
		width += c.width + gap
	}
	return width
}
