package tui

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
)

// plainGlyphs keeps a report to ASCII, apart from the names in it.
var plainGlyphs = strings.NewReplacer("×", "x", "≥", ">")

var reportColumns = []column{
	ageColumn, instancesColumn, breakerColumn, failingColumn, rateColumn, errorsColumn, fallbackColumn, meanColumn, p99Column,
	{title: "POOL", cell: func(r *row) line {
		return figure(measuresOf(r.Figures)[saturation], show.Percent, always(plain))
	}},
	slotsColumn, rejectedColumn, suggestedColumn, amplificationColumn,
}

// WriteReport writes a report as plain text, with nothing cut short. ended
// are alerts that came and went before it.
func WriteReport(w io.Writer, r *diagnose.Report, ended ...diagnose.Alert) error {
	var b strings.Builder
	fmt.Fprintf(&b, "%s open, %s, %d of %s up\n", show.Count(r.OpenBreakers, "breaker"), show.Count(len(r.Alerts), "alert"),
		sourcesUp(r), show.Count(len(r.Sources), "source"))
	if len(r.Faults) > 0 {
		b.WriteString(injectedText(r) + "\n")
	}
	if r.Users != nil {
		b.WriteString(usersForms[0].draw(r.Users).String() + "\n")
	}
	for _, section := range [][]string{unreadLines(r), findingLines(r), endedLines(ended), tableLines(r), serviceLines(r), adviceLines(r), sourceLines(r)} {
		if len(section) > 0 {
			b.WriteString("\n")
		}
		for _, l := range section {
			b.WriteString(show.Text(l) + "\n")
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func findingLines(r *diagnose.Report) []string {
	var lines []string
	for _, f := range groupFindings(r, func(...string) bool { return true }) {
		if f.cause != nil {
			lines = append(lines, causeLines(f.cause)...)
			continue
		}
		a, indent := f.alert, ""
		if f.under != nil {
			indent = "  "
		}
		about := alertTitle(a)
		if lasted := r.At.Sub(a.Since); lasted.Seconds() >= 1 {
			about += ", for " + show.Age(lasted)
		}
		lines = append(lines, indent+about+": "+withoutName(a.Source, a.Message))
		if action := f.ownAction(); action != "" {
			lines = append(lines, indent+"  "+action)
		}
	}
	return lines
}

func causeLines(c *diagnose.Cause) []string {
	lines := []string{"Likely cause: " + c.Message}
	if c.Action != "" {
		lines = append(lines, "  "+c.Action)
	}
	for _, l := range drawEvidence(c, unbounded) {
		lines = append(lines, "    "+l.String())
	}
	return lines
}

func unreadLines(r *diagnose.Report) []string {
	var lines []string
	if r.Blank() {
		lines = append(lines, blankText+".")
	}
	for _, what := range r.Unread {
		lines = append(lines, "Not read: "+what)
	}
	return lines
}

func endedLines(alerts []diagnose.Alert) []string {
	var lines []string
	for i := range alerts {
		a := &alerts[i]
		lines = append(lines, "Ended: "+alertTitle(a)+": "+withoutName(a.Source, a.Message))
	}
	return lines
}

func alertTitle(a *diagnose.Alert) string {
	return strings.ToUpper(string(a.Severity)) + " " + a.Label() + " " + subjectText(a.Edge, a.Source)
}

func subjectText(e diagnose.Edge, source string) string {
	if e.Dependency == "" {
		return strings.TrimSpace(e.Caller + " " + source)
	}
	return e.String()
}

func tableLines(r *diagnose.Report) []string {
	rows := make([]row, len(r.Dependencies))
	for i := range rows {
		d := &r.Dependencies[i]
		rows[i] = edgeRow(d, nil)
		rows[i].name = func(int) line { return plain.text(d.String() + targetNote(d)) }
		rows[i].undersized = false
	}
	return plainTable("CALLER -> DEPENDENCY", reportColumns, rows)
}

// targetNote names the service that a row leads to, as causes do, where the row has another name.
func targetNote(d *diagnose.Dependency) string {
	if d.Target == "" || d.Target == d.Dependency {
		return ""
	}
	return " (" + d.Target + ")"
}

func plainTable(title string, columns []column, rows []row) []string {
	if len(rows) == 0 {
		return nil
	}
	const gap = 2
	var lines []string
	for _, l := range placeColumns(title, widestName(title, rows, unbounded), measureColumns(columns, rows), rows, gap) {
		// The first span is the name, which stays as it is.
		lines = append(lines, l[:1].String()+plainGlyphs.Replace(l[1:].String()))
	}
	return lines
}

func serviceLines(r *diagnose.Report) []string {
	var rows []row
	for i := range r.Services {
		if s := &r.Services[i]; s.Rate.IsKnown() || s.Severity != "" {
			rows = append(rows, serviceRow(s))
		}
	}
	return plainTable("SERVICE", answerColumns, rows)
}

// adviceLines gives each row's notes. Rows that have the same share them.
func adviceLines(r *diagnose.Report) []string {
	type block struct{ edges, notes []string }
	var blocks []*block
	byNotes := map[string]*block{}
	for i := range r.Dependencies {
		d := &r.Dependencies[i]
		notes := notesOn(d)
		if len(notes) == 0 {
			continue
		}
		key := strings.Join(notes, "\n")
		if byNotes[key] == nil {
			byNotes[key] = &block{notes: notes}
			blocks = append(blocks, byNotes[key])
		}
		byNotes[key].edges = append(byNotes[key].edges, d.String())
	}
	var lines []string
	for _, b := range blocks {
		if len(b.edges) > 1 && len(b.edges) == len(r.Dependencies) {
			b.edges = []string{"Every dependency"}
		}
		lines = append(lines, strings.Join(b.edges, ", "))
		for _, note := range b.notes {
			lines = append(lines, "  "+note)
		}
	}
	return lines
}

func notesOn(d *diagnose.Dependency) []string {
	var notes []string
	for _, o := range overridesOf(d) {
		notes = append(notes, "override "+o.describe(d.Instances))
	}
	if d.Sizing != nil {
		notes = slices.Concat(notes, d.Sizing.Arithmetic, d.Sizing.Notes)
	}
	for _, advice := range d.Advice {
		notes = append(notes, advice.Message)
	}
	return notes
}

// sourceLines leaves out problems that an alert has already given.
func sourceLines(r *diagnose.Report) []string {
	alerted := map[string]bool{}
	for _, a := range r.Alerts {
		alerted[a.Source] = alerted[a.Source] || a.Kind == diagnose.SourceDown
	}
	lines := slices.Clone(r.Notes)
	for _, s := range r.Sources {
		if s.Pending {
			lines = append(lines, s.Source+": no answer yet")
		} else if s.Problem != "" && !alerted[s.Source] {
			lines = append(lines, s.Source+": "+withoutName(s.Source, s.Problem))
		}
		for _, note := range s.Notes {
			lines = append(lines, s.Source+": "+note)
		}
	}
	return lines
}

// WriteEvents writes entries of the timeline as plain text, one a line.
func WriteEvents(w io.Writer, events []diagnose.Event) error {
	for _, e := range events {
		text := fmt.Sprintf("%s  %-7s  %s: %s", e.At.UTC().Format("2006-01-02 15:04:05Z"), e.Kind, subjectText(e.Edge, e.Source), eventText(&e, true))
		if _, err := fmt.Fprintln(w, show.Text(text)); err != nil {
			return err
		}
	}
	return nil
}
