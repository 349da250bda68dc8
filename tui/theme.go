package tui

import (
	"cmp"
	"os"
	"strings"
	"unicode/utf8"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"
)

// tone is what a piece of text means. The theme decides how that looks.
type tone uint8

const (
	plain tone = iota
	strong
	muted
	faint // borders and empty tracks
	accent
	heading
	good
	warning
	critical
	tuned // overrides and their marks
	loadChart
	latencyChart
	badge
	warningBanner
	criticalBanner
	caret

	// selected is added to another tone.
	selected tone = 1 << 5
)

// Look says how to draw. The zero Look follows the terminal and the locale.
type Look struct {
	// ASCII draws without any character outside ASCII.
	ASCII bool
	// Light picks the colours for a light background, on a terminal that does
	// not say which it has.
	Light bool
}

// theme turns lines into what the terminal is sent.
type theme struct {
	ascii bool
	// starts holds the escape sequence of each tone. Rendering every span
	// through its Lip Gloss style would take most of a frame's time.
	starts [2 * selected]string
}

func newTheme(look Look) *theme {
	styles, highlight := colourStyles(!look.Light)
	if os.Getenv("NO_COLOR") != "" {
		styles, highlight = monochromeStyles()
	}
	t := &theme{ascii: look.ASCII || !localeIsUnicode()}
	for tone := range caret + 1 {
		t.starts[tone], _, _ = strings.Cut(styles[tone].Render("|"), "|")
		t.starts[tone|selected], _, _ = strings.Cut(styles[tone].Inherit(highlight).Render("|"), "|")
	}
	return t
}

func colourStyles(dark bool) (styles map[tone]lipgloss.Style, highlight lipgloss.Style) {
	pick := lipgloss.LightDark(dark)
	ink := func(onLight, onDark string) lipgloss.Style {
		return lipgloss.NewStyle().Foreground(pick(lipgloss.Color(onLight), lipgloss.Color(onDark)))
	}
	filled := func(text, background string) lipgloss.Style {
		return ink(text, text).Background(lipgloss.Color(background)).Bold(true)
	}
	// All are among the 256 indexed colours, so they look the same under tmux and ssh.
	return map[tone]lipgloss.Style{
		strong:         lipgloss.NewStyle().Bold(true),
		muted:          ink("241", "246"),
		faint:          ink("249", "240"),
		accent:         ink("25", "75"),
		heading:        ink("25", "75").Bold(true),
		good:           ink("28", "78"),
		warning:        ink("130", "214"),
		critical:       ink("160", "203").Bold(true),
		tuned:          ink("127", "213"),
		loadChart:      ink("32", "68"),
		latencyChart:   ink("97", "140"),
		badge:          filled("231", "25"),
		warningBanner:  filled("16", "214"),
		criticalBanner: filled("231", "124"),
		caret:          lipgloss.NewStyle().Reverse(true),
	}, ink("16", "255").Background(pick(lipgloss.Color("254"), lipgloss.Color("236")))
}

func monochromeStyles() (styles map[tone]lipgloss.Style, highlight lipgloss.Style) {
	bold, reverse := lipgloss.NewStyle().Bold(true), lipgloss.NewStyle().Reverse(true)
	return map[tone]lipgloss.Style{
		strong: bold, heading: bold, critical: bold, faint: lipgloss.NewStyle().Faint(true),
		badge: reverse, warningBanner: reverse, criticalBanner: reverse.Bold(true), caret: reverse,
	}, bold
}

// localeIsUnicode takes an unset locale for UTF-8, as it is in most containers.
func localeIsUnicode() bool {
	locale := strings.ToLower(cmp.Or(os.Getenv("LC_ALL"), os.Getenv("LC_CTYPE"), os.Getenv("LANG"), "utf8"))
	return strings.Contains(locale, "utf")
}

func (t *theme) render(lines []line) string {
	var b strings.Builder
	for i, l := range lines {
		if i > 0 {
			b.WriteByte('\n')
		}
		for _, s := range l {
			text := s.text
			if t.ascii {
				text = toASCII(text)
			}
			b.WriteString(t.starts[s.tone])
			b.WriteString(text)
			if t.starts[s.tone] != "" {
				b.WriteString(ansi.ResetStyle)
			}
		}
	}
	return b.String()
}

// asciiGlyphs has a stand-in of the same width for every glyph that views use.
var asciiGlyphs = strings.NewReplacer(
	"─", "-", "│", "|", "╭", "+", "╮", "+", "╰", "+", "╯", "+", "├", "|", "┌", "+", "└", "+",
	"▁", "_", "▂", ".", "▃", ":", "▄", "-", "▅", "=", "▆", "+", "▇", "*", "█", "#",
	"■", "#", "·", ".", "━", "=", "▌", ">", "…", "~", "≥", ">", "×", "x",
	"→", ">", "←", "<", "↑", "^", "↓", "v", "✗", "X", "▲", "!", "✓", "+", "●", "*", "◆", "*",
)

func toASCII(s string) string {
	var b strings.Builder
	for _, r := range asciiGlyphs.Replace(s) {
		if r < utf8.RuneSelf {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Repeat("?", ansi.StringWidthWc(string(r))))
		}
	}
	return b.String()
}
