package tui

import (
	"fmt"
	"slices"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"
)

// unbounded is more lines than any list has.
const unbounded = 1 << 24

// movement is how many lines a key moves by, or 0 for any other key.
func movement(k tea.KeyPressMsg, page int) int {
	switch {
	case key.Matches(k, keyUp):
		return -1
	case key.Matches(k, keyDown):
		return 1
	case key.Matches(k, keyPageUp):
		return -max(page-1, 1)
	case key.Matches(k, keyPageDown):
		return max(page-1, 1)
	case key.Matches(k, keyTop):
		return -unbounded
	case key.Matches(k, keyBottom):
		return unbounded
	}
	return 0
}

// cursor is the selected line of a list, and the window around it.
type cursor struct{ at, first, height int }

func (c *cursor) move(k tea.KeyPressMsg, count int) (moved bool) {
	by := movement(k, c.height)
	c.at = max(min(c.at+by, count-1), 0)
	return by != 0 && count > 0
}

// window gives the lines to draw, having scrolled as little as it can.
func (c *cursor) window(count, height int) (first, end int) {
	c.height = max(height, 1)
	c.first = max(min(c.first, c.at, count-c.height), c.at-c.height+1, 0)
	return c.first, min(c.first+c.height, count)
}

// mark puts the pointer and the highlight on the selected line.
func (c *cursor) mark(i int, l line, width int) line {
	if i == c.at {
		return join(accent.text("▌"), l).fit(width).highlighted()
	}
	return join(blank(1), l)
}

func (c *cursor) position(count int) line {
	if count <= c.height {
		return nil
	}
	return muted.text(fmt.Sprintf("%d of %d", c.at+1, count))
}

// scroller pages through items of several lines each. It lays out only those
// that it shows, so thousands of alerts cost no more than ten.
type scroller struct {
	item, skip int // the first line shown
	height     int
}

func (s *scroller) press(k tea.KeyPressMsg) {
	switch by := movement(k, s.height); by {
	case -unbounded:
		s.item, s.skip = 0, 0
	case unbounded:
		s.item, s.skip = unbounded, 0
	default:
		s.skip += by
	}
}

// draw gives the lines in view, and a note when there are more.
func (s *scroller) draw(count, height int, item func(i int) []line) (lines []line, note line) {
	height = max(height, 0)
	s.height = height
	if s.item >= count {
		s.item, s.skip = count, 0
	}
	next := s.item
	for ; next < count && len(lines) <= max(s.skip, 0)+height; next++ {
		drawn := item(next)
		if len(lines) == 0 && s.skip >= len(drawn) {
			s.item, s.skip = next+1, s.skip-len(drawn)
			continue
		}
		lines = append(lines, drawn...)
	}
	s.skip = min(s.skip, len(lines)-height)
	for s.skip < 0 && s.item > 0 {
		s.item--
		drawn := item(s.item)
		lines, s.skip = slices.Concat(drawn, lines), s.skip+len(drawn)
	}
	s.skip = max(s.skip, 0)
	lines = lines[s.skip:]
	if s.item > 0 || s.skip > 0 {
		note = muted.text("↑")
	}
	if len(lines) > height {
		lines, note = lines[:height], join(note, muted.text("↓"))
	}
	if note != nil {
		note = join(note, muted.text(" more"))
	}
	return lines, note
}

// page is draw for lines that are already laid out.
func (s *scroller) page(lines []line, height int) ([]line, line) {
	return s.draw(len(lines), height, func(i int) []line { return lines[i : i+1] })
}
