package tui

import (
	"regexp"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/resiltop/resiltop/internal/show"
)

// span is a run of text in one tone.
type span struct {
	text  string
	width int
	tone  tone
}

// line is one line of the screen. Views build lines, and only a theme turns
// them into escape sequences. Nothing changes a line in place.
type line []span

// text is the only way onto the screen, so no label can bring a control
// character with it.
func (t tone) text(s string) line {
	if s == "" {
		return nil
	}
	s = show.Text(s)
	return line{{s, ansi.StringWidthWc(s), t}}
}

var (
	beforeUnit = regexp.MustCompile(`(\d) (ms|s|min)\b`)
	breakable  = strings.NewReplacer("\u2011", "-", "\u00a0", " ")
)

// wrap breaks s into lines of at most width cells.
func (t tone) wrap(s string, width int) []line {
	// Stand-ins keep "->" and flags whole, and a number with its unit.
	s = strings.ReplaceAll(show.Text(s), "-", "\u2011")
	s = ansi.WrapWc(beforeUnit.ReplaceAllString(s, "$1\u00a0$2"), max(width, 8), "")
	var lines []line
	for part := range strings.SplitSeq(breakable.Replace(s), "\n") {
		lines = append(lines, t.text(part))
	}
	return lines
}

// hang wraps s after a prefix, with the later lines indented to match.
func (t tone) hang(prefix line, s string, width int) []line {
	lines := t.wrap(s, width-prefix.width())
	for i := range lines {
		lines[i] = join(prefix, lines[i])
		prefix = blank(prefix.width())
	}
	return lines
}

func indented(indent line, lines []line) []line {
	moved := make([]line, len(lines))
	for i, l := range lines {
		moved[i] = join(indent, l)
	}
	return moved
}

// paragraph wraps s with its later lines indented, so that a list of them needs no bullets.
func (t tone) paragraph(s string, width int) []line {
	if whole := join(blank(1), t.text(s)); whole.width() <= width {
		return []line{whole}
	}
	lines := t.hang(blank(3), s, width)
	lines[0] = join(blank(1), lines[0][1:])
	return lines
}

func (t tone) repeat(cell string, n int) line {
	if n <= 0 {
		return nil
	}
	return line{{strings.Repeat(cell, n), n, t}}
}

func blank(width int) line { return plain.repeat(" ", width) }

func join(parts ...line) line { return slices.Concat(parts...) }

// spaced joins the parts that are not empty, with a gap between them.
func spaced(gap int, parts ...line) line {
	var l line
	for _, part := range parts {
		if len(l) > 0 && len(part) > 0 {
			l = append(l, blank(gap)...)
		}
		l = append(l, part...)
	}
	return l
}

func (l line) width() int {
	width := 0
	for _, s := range l {
		width += s.width
	}
	return width
}

// cut shortens the line to at most width cells, ending in an ellipsis.
func (l line) cut(width int) line {
	if l.width() <= width {
		return l
	}
	var kept line
	for _, s := range l {
		if width <= 0 {
			break
		}
		if s.width >= width {
			return append(kept, s.tone.text(ansi.TruncateWc(s.text, width-1, "")+"…")...)
		}
		kept, width = append(kept, s), width-s.width
	}
	return kept
}

// fit cuts or pads the line to exactly width cells.
func (l line) fit(width int) line {
	if l = l.cut(width); l.width() == width {
		return l
	}
	return join(l, blank(width-l.width()))
}

// fitRight is fit, with the padding on the left.
func (l line) fitRight(width int) line {
	l = l.cut(width)
	return join(blank(width-l.width()), l)
}

// between puts l on the left and right on the right, cutting l if need be.
func (l line) between(right line, width int) line {
	if len(right) == 0 {
		return l.fit(width)
	}
	return join(l.fit(width-right.width()-1), blank(1), right).fit(width)
}

// in redraws the whole line in one tone.
func (l line) in(t tone) line {
	l = slices.Clone(l)
	for i := range l {
		l[i].tone = t
	}
	return l
}

// highlighted draws the line as the selected one.
func (l line) highlighted() line {
	l = slices.Clone(l)
	for i := range l {
		l[i].tone |= selected
	}
	return l
}

func (l line) String() string {
	var b strings.Builder
	for _, s := range l {
		b.WriteString(s.text)
	}
	return b.String()
}
