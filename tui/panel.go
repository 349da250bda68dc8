package tui

// area is the room that something is drawn in.
type area struct {
	width, height int
	// boxed says that the screen can spare cells for borders all around a panel.
	boxed bool
}

func (a area) withHeight(height int) area {
	a.height = height
	return a
}

// inside is the room for a panel's content.
func (a area) inside() area {
	if a.boxed {
		a.width -= 4
	}
	a.height = max(a.height-a.borders(), 0)
	return a
}

// borders is how many lines a panel takes beyond its content.
func (a area) borders() int {
	if a.boxed {
		return 2
	}
	return 1
}

// split divides the width in two, and leaves a cell between the parts.
func (a area) split(leftWidth int) (left, right area) {
	left, right = a, a
	left.width, right.width = leftWidth, a.width-leftWidth-1
	return left, right
}

// panel fills the area with content under a title, and a note on the right.
func (a area) panel(title, note line, content []line) []line {
	content = fill(content, a.inside().height)
	if !a.boxed {
		return fill(append([]line{rule(title, note, a.width)}, content...), a.height)
	}
	lines := []line{join(faint.text("╭"), rule(title, note, a.width-2), faint.text("╮"))}
	left, right := faint.text("│ "), faint.text(" │")
	for _, l := range content {
		lines = append(lines, join(left, l.fit(a.width-4), right))
	}
	lines = append(lines, join(faint.text("╰"), faint.repeat("─", a.width-2), faint.text("╯")))
	return fill(lines, a.height)
}

// fittedPanel is a panel as high as its content.
func (a area) fittedPanel(title, note line, content []line) []line {
	return a.withHeight(len(content)+a.borders()).panel(title, note, content)
}

func rule(title, note line, width int) line {
	left := join(faint.text("─ "), title.cut(width-4), blank(1))
	var right line
	if room := width - left.width() - 4; len(note) > 0 && room >= min(note.width(), 12) {
		right = join(blank(1), note.cut(room), faint.text(" ─"))
	}
	return join(left, faint.repeat("─", width-left.width()-right.width()), right)
}

// fill cuts or pads to exactly height lines.
func fill(lines []line, height int) []line {
	filled := make([]line, max(height, 0))
	copy(filled, lines)
	return filled
}

// clip keeps at most height lines, and ends them in an ellipsis if there were more.
func clip(lines []line, height, width int) []line {
	if len(lines) <= height {
		return lines
	}
	lines = fill(lines, height)
	if height > 0 {
		lines[height-1] = join(lines[height-1], muted.text(" …")).cut(width)
	}
	return lines
}

// beside draws right next to left, which is width cells wide.
func beside(left []line, width int, right []line) []line {
	lines := fill(left, max(len(left), len(right)))
	for i, l := range right {
		lines[i] = join(lines[i].fit(width), l)
	}
	return lines
}

// flow puts items side by side, on as many lines as they need.
func flow(items []line, gap, width int) []line {
	var lines []line
	for _, item := range items {
		if last := len(lines) - 1; last >= 0 && lines[last].width()+gap+item.width() <= width {
			lines[last] = spaced(gap, lines[last], item)
		} else {
			lines = append(lines, join(blank(1), item))
		}
	}
	return lines
}
