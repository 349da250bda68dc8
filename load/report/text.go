package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
)

// textEvents is how many events the text shows. The page and the JSON have all.
const textEvents = 20

// WriteText writes the report for a terminal or a log.
func (s *Summary) WriteText(w io.Writer) error {
	var b strings.Builder
	fmt.Fprintf(&b, "%s\n%s\n\n", Title(&s.run.Result.Setup), s.description())
	for _, fact := range s.facts() {
		fmt.Fprintf(&b, "%-10s %s\n", fact[0], show.Text(fact[1]))
	}
	writeTable(&b, s.latencyTable())
	writeTable(&b, s.requestTable())
	writeLines(&b, s.checkGroupLines())
	writeTable(&b, s.Server.table())
	writeLines(&b, eventLines(s.Server.timeline()))
	writeLines(&b, s.Server.findings())
	writeLines(&b, s.Notes)
	writeLines(&b, s.checkLines())
	_, err := io.WriteString(w, b.String())
	return err
}

func eventLines(events []Event) (lines []string) {
	for i, e := range events {
		if i == textEvents {
			return append(lines, fmt.Sprintf("and %d more, which --json lists", len(events)-i))
		}
		lines = append(lines, e.String())
	}
	return lines
}

func (s *Summary) checkLines() (lines []string) {
	for _, c := range s.Checks {
		if c.Passed {
			lines = append(lines, "ok      "+c.String())
		} else {
			lines = append(lines, "FAILED  "+c.String())
		}
	}
	return lines
}

func writeLines(b *strings.Builder, lines []string) {
	if len(lines) > 0 {
		b.WriteString("\n")
	}
	for _, line := range lines {
		b.WriteString(show.Text(line) + "\n")
	}
}

func writeTable(b *strings.Builder, t table) { writeLines(b, show.Table(t, 1)) }
