package tuning

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

// maxSummaryLines bounds each list of a summary. It keeps the first lines,
// because how an incident began matters most.
const maxSummaryLines = 500

// Summary collects the reports of an incident, and writes it up. The zero
// value is empty. Its memory does not grow with the number of reports.
type Summary struct {
	first, last    time.Time
	sources        int
	causes, alerts episodes
	worst          map[Edge]*worstFigures
	events         []Event
	eventsLeftOut  int
}

// episode is one unbroken stretch of an alert or a cause.
type episode struct {
	kind, where, message string
	severity             Severity
	from, until          time.Time
}

type episodes struct {
	list    []*episode
	open    map[[2]string]*episode
	leftOut int
}

type worstFigures struct {
	errors, p99, amplification, saturation scrape.Value
	p99AtLeast, amplificationAtLeast       bool
}

// Add takes the next report.
func (s *Summary) Add(r *Report) {
	for _, event := range r.Events {
		switch {
		case !event.At.After(s.last):
		case len(s.events) < maxSummaryLines:
			s.events = append(s.events, event)
		default:
			s.eventsLeftOut++
		}
	}
	if s.first.IsZero() {
		s.first, s.worst = r.At, map[Edge]*worstFigures{}
	}
	s.last, s.sources = r.At, max(s.sources, len(r.Sources))

	until := func(easing bool) time.Time {
		if easing {
			return time.Time{}
		}
		return r.At
	}
	var causes, alerts []episode
	for _, c := range r.Causes {
		causes = append(causes, episode{"", c.Subject, cmp.Or(c.timeless, c.Message), c.Severity, c.Since, until(c.Easing)})
	}
	for _, a := range r.Alerts {
		alerts = append(alerts, episode{a.Kind, cmp.Or(a.Source, a.String()), a.Message, a.Severity, a.Since, until(a.Easing)})
	}
	s.causes.follow(causes)
	s.alerts.follow(alerts)
	for i := range r.Dependencies {
		s.noteWorst(&r.Dependencies[i])
	}
}

// follow takes what stands now. An episode with no end is easing: it is kept open, unchanged.
func (all *episodes) follow(current []episode) {
	open := map[[2]string]*episode{}
	for _, now := range current {
		key := [2]string{now.kind, now.where}
		e := all.open[key]
		switch {
		case e == nil && now.until.IsZero():
		case e == nil && len(all.list) == maxSummaryLines:
			e = &now
			all.leftOut++
		case e == nil:
			e = &now
			all.list = append(all.list, e)
		case !now.until.IsZero():
			e.until = now.until
			// The evidence is clearest once a window has filled, and before recovery thins it.
			const filled = 10 * time.Second
			if now.severity.rank() > e.severity.rank() || now.severity == e.severity && e.until.Sub(e.from) <= filled {
				e.severity, e.message = now.severity, now.message
			}
		}
		open[key] = e
	}
	all.open = open
}

func (s *Summary) noteWorst(row *Dependency) {
	w := s.worst[row.Edge]
	if w == nil {
		if row.Severity == "" || len(s.worst) == maxSummaryLines {
			return
		}
		w = &worstFigures{}
		s.worst[row.Edge] = w
	}
	w.errors = greater(w.errors, row.ErrorShare)
	if row.P99Seconds.Or(0) > w.p99.Or(0) {
		w.p99, w.p99AtLeast = row.P99Seconds, row.P99AtLeast
	}
	if row.Amplification.Or(0) > w.amplification.Or(0) {
		w.amplification, w.amplificationAtLeast = row.Amplification, row.AmplificationAtLeast
	}
	if row.Bulkhead != nil {
		w.saturation = greater(w.saturation, row.Bulkhead.Saturation)
	}
}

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
	cell := func(v scrape.Value, atLeast bool, format func(float64) string) string {
		switch {
		case !v.IsKnown():
			return "-"
		case atLeast:
			return "at least " + format(v.Or(0))
		}
		return format(v.Or(0))
	}
	var rows [][]string
	for _, edge := range slices.SortedFunc(maps.Keys(s.worst), Edge.compare) {
		w := s.worst[edge]
		rows = append(rows, []string{
			markdownText(edge.String()), cell(w.errors, false, show.Percent), cell(w.p99, w.p99AtLeast, show.Seconds),
			cell(w.amplification, w.amplificationAtLeast, show.Number), cell(w.saturation, false, show.Percent),
		})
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
		return lasted(e.until.Sub(e.from)) + ", not over"
	}
	return lasted(e.until.Sub(e.from))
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
