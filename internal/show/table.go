package show

import (
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// Table lays out rows of equal length as lines. The first left columns are
// aligned left and the others right. It counts screen cells, which
// text/tabwriter does not.
func Table(rows [][]string, left int) (lines []string) {
	if len(rows) == 0 {
		return nil
	}
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], ansi.StringWidth(Text(cell)))
		}
	}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			pad := strings.Repeat(" ", widths[i]-ansi.StringWidth(Text(cell)))
			if cells[i] = pad + Text(cell); i < left {
				cells[i] = Text(cell) + pad
			}
		}
		lines = append(lines, strings.TrimRight(strings.Join(cells, "  "), " "))
	}
	return lines
}
