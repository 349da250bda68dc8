package summary

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
)

// WriteMarkdown writes the summary. Times are in UTC.
func (s *Summary) WriteMarkdown(w io.Writer) error {
	var page strings.Builder
	page.WriteString("# Incident summary\n\n")
	if s.first.IsZero() {
		page.WriteString("Nothing was recorded.\n")
	} else {
		fmt.Fprintf(&page, "%s to %s UTC (%s), from %s.\n", s.first.UTC().Format(time.DateTime), s.clock(s.last),
			show.Age(s.last.Sub(s.first).Round(time.Second)), show.Count(s.sources, "source"))
		s.writeEpisodes(&page)
		s.writeWorst(&page)
		s.writeTimeline(&page)
	}
	_, err := io.WriteString(w, page.String())
	return err
}

func (s *Summary) writeEpisodes(page *strings.Builder) {
	if len(s.alerts.list) == 0 {
		page.WriteString("\nNo alert was raised.\n")
		return
	}
	var rows [][]string
	for _, e := range s.causes.list {
		rows = append(rows, []string{s.clock(e.from), s.lasted(e), markdownText(e.message)})
	}
	writeMarkdownTable(page, "Likely causes", "From | Lasted | Cause", rows, s.causes.leftOut)
	rows = nil
	for _, e := range s.alerts.list {
		rows = append(rows, []string{s.clock(e.from), s.lasted(e), string(e.severity), "`" + e.kind + "`", markdownText(e.where), markdownText(e.message)})
	}
	writeMarkdownTable(page, "Alerts", "From | Lasted | Severity | Kind | Where | Evidence", rows, s.alerts.leftOut)
}

func (s *Summary) writeWorst(page *strings.Builder) {
	var rows [][]string
	for _, edge := range slices.SortedFunc(maps.Keys(s.worst), diagnose.Edge.Compare) {
		w := s.worst[edge]
		p99, amplification := w.p99.Show(show.Seconds), w.amplification.Show(show.Number)
		if w.p99AtLeast {
			p99 = w.p99.Show(show.AtLeast)
		} else if w.p99Rough {
			p99 = "about " + p99
		}
		if w.amplificationAtLeast {
			amplification = "at least " + amplification
		}
		rows = append(rows, []string{markdownText(edge.String()), w.errors.Show(show.Percent), p99, amplification, w.saturation.Show(show.Percent)})
	}
	writeMarkdownTable(page, "Worst figures", "Edge | Errors | P99 | Attempts per call | Pool in use", rows, 0)
}

func (s *Summary) writeTimeline(page *strings.Builder) {
	var rows [][]string
	for _, e := range s.events {
		where := strings.TrimSpace(e.String() + " " + e.Source)
		rows = append(rows, []string{s.clock(e.At), string(e.Kind), markdownText(where), markdownText(e.Message)})
	}
	writeMarkdownTable(page, "Timeline", "Time | Kind | Where | Event", rows, s.eventsLeftOut)
}

// clock gives the date only where it is not that of the start.
func (s *Summary) clock(t time.Time) string {
	if t.UTC().Format(time.DateOnly) == s.first.UTC().Format(time.DateOnly) {
		return t.UTC().Format(time.TimeOnly)
	}
	return t.UTC().Format(time.DateTime)
}

func (s *Summary) lasted(e *episode) string {
	if e.until.Equal(s.last) {
		return show.Lasted(e.until.Sub(e.from)) + ", not over"
	}
	return show.Lasted(e.until.Sub(e.from))
}

func writeMarkdownTable(page *strings.Builder, title, header string, rows [][]string, leftOut int) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(page, "\n## %s\n\n| %s |\n|%s\n", title, header, strings.Repeat("---|", len(rows[0])))
	for _, row := range rows {
		fmt.Fprintf(page, "| %s |\n", strings.Join(row, " | "))
	}
	if leftOut > 0 {
		fmt.Fprintf(page, "\n%s more are left out.\n", show.Number(float64(leftOut)))
	}
}

// markdownEscapes covers all that can start markup inside a table cell,
// GitHub's bare links and formulas included.
var markdownEscapes = strings.NewReplacer(
	`\`, `\\`, "`", "\\`", `*`, `\*`, `_`, `\_`, `~`, `\~`, `[`, `\[`, `]`, `\]`,
	`<`, `\<`, `&`, `\&`, `|`, `\|`, `$`, `\$`, `@`, `\@`, `://`, `\://`, `www.`, `www\.`)

func markdownText(text string) string { return markdownEscapes.Replace(show.Text(text)) }
