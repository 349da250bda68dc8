package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning"
)

// table is rows of cells, which the text and the page both lay out. The first
// row is the heading.
type table [][]string

func count(n int64) string { return show.Number(float64(n)) }

// value writes a figure, or a dash when it is unknown.
func value(v scrape.Value, write func(float64) string) string {
	if n, known := v.Get(); known {
		return write(n)
	}
	return "-"
}

// bound is value for a figure that may be only a lower bound.
func bound(v scrape.Value, atLeast bool, write func(float64) string) string {
	if atLeast && v.IsKnown() {
		return ">" + value(v, write)
	}
	return value(v, write)
}

func times(n float64) string { return show.Number(n) + "x" }

func listCounts[K cmp.Ordered](counts map[K]int64) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%v: %s", key, count(counts[key])))
	}
	return strings.Join(parts, ", ")
}

// Outcomes lists in one line what became of some requests.
func Outcomes(t *load.Tally) string {
	parts := []string{listCounts(t.Status), listCounts(t.Errors), ""}
	if unsent := t.Unsent(); unsent > 0 {
		parts[2] = "not sent: " + count(unsent)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

// Title names what a run sends.
func Title(setup *load.Setup) string {
	if len(setup.Names) > 3 {
		return show.Text(fmt.Sprintf("%s and %d more", strings.Join(setup.Names[:2], ", "), len(setup.Names)-2))
	}
	return show.Text(strings.Join(setup.Names, ", "))
}

// Describe says in one line how a run sends it.
func Describe(setup *load.Setup) string {
	length := " for " + setup.Duration().String()
	switch {
	case setup.Count > 0:
		length = " for " + show.Count(int(setup.Count), "request")
	case setup.Duration() == load.Forever:
		length = " until stopped"
	}
	var parts []string
	if setup.ClosedLoop {
		parts = append(parts, "closed loop on "+show.Count(setup.Connections, "connection")+length)
	} else {
		parts = append(parts, describeRate(setup.Stages)+length, describeArrivals(setup))
	}
	if setup.Warmup > 0 {
		parts = append(parts, "after a warm-up of "+setup.Warmup.String())
	}
	return strings.Join(append(parts, fmt.Sprint("seed ", setup.Seed)), ", ")
}

func describeRate(stages []load.Stage) string {
	low, high := stages[0].From, stages[0].From
	for _, s := range stages {
		low, high = min(low, s.From, s.To), max(high, s.From, s.To)
	}
	if low == high {
		return show.Rate(high)
	}
	return show.Number(low) + " to " + show.Rate(high)
}

func describeArrivals(setup *load.Setup) string {
	switch setup.Arrivals {
	case load.Bursts:
		return fmt.Sprintf("in bursts of %d", setup.Burst)
	case load.Even:
		return "evenly spaced"
	}
	return "Poisson arrivals"
}

func (s *Summary) description() string {
	setup := &s.run.Result.Setup
	switch total := setup.Shard.Count; {
	case total == 1:
		return Describe(setup)
	case len(s.Shards) == 1:
		return fmt.Sprintf("%s, shard %d/%d", Describe(setup), s.Shards[0], total)
	default:
		return fmt.Sprintf("%s, %d of %d shards", Describe(setup), len(s.Shards), total)
	}
}

// facts are the run's counts, as labels and values.
func (s *Summary) facts() table {
	delivered := fmt.Sprintf("%s (%s)", value(s.DeliveredRate, show.Rate), value(s.DeliveredShare, show.Percent))
	if s.AskedRate.IsKnown() {
		delivered += " of " + value(s.AskedRate, show.Rate) + " asked"
	}
	facts := table{
		{"Scheduled", count(s.Scheduled)},
		{"Delivered", delivered},
		{"Status", cmp.Or(listCounts(s.Status), "none")},
		{"Errors", cmp.Or(listCounts(s.Errors), "none")},
	}
	for _, failure := range slices.Sorted(maps.Keys(s.ErrorDetails)) {
		facts = append(facts, []string{"", fmt.Sprintf("%s: %s", failure, s.ErrorDetails[failure])})
	}
	return append(facts, []string{"Not sent", cmp.Or(listCounts(s.NotSentCauses), "none")})
}

func (s *Summary) latencyTable() table {
	row := func(name string, p Percentiles) []string {
		cells := []string{name}
		for _, v := range []scrape.Value{p.P50, p.P90, p.P99, p.P999, p.Max} {
			cells = append(cells, value(v, show.Seconds))
		}
		return cells
	}
	t := table{{"", "P50", "P90", "P99", "P99.9", "max"}, row("Latency, from due", s.Latency), row("Service time, from sent", s.ServiceTime)}
	if s.Lateness.Max.IsKnown() {
		t = append(t, row("loadgen's own lateness", s.Lateness))
	}
	return t
}

func (s *Summary) requestTable() table {
	if len(s.Requests) < 2 {
		return nil
	}
	t := table{{"Request", "scheduled", "failed", "P50", "P99", "max"}}
	for _, r := range s.Requests {
		t = append(t, []string{r.Name, count(r.Scheduled), value(r.ErrorShare, show.Percent),
			value(r.Latency.P50, show.Seconds), value(r.Latency.P99, show.Seconds), value(r.Latency.Max, show.Seconds)})
	}
	return t
}

func (s *Server) table() table {
	if s == nil {
		return nil
	}
	t := table{{"Server, at its worst", "breaker", "fallbacks", "P99", "attempts", "in use", "pool", "suggested"}}
	for _, d := range s.Dependencies {
		t = append(t, []string{d.String(), cmp.Or(string(d.Breaker), "-"), value(d.Fallbacks, show.Number),
			bound(d.PeakP99Seconds, d.P99AtLeast, show.Seconds), bound(d.PeakAmplification, d.AmplificationAtLeast, times),
			value(d.PeakSaturation, show.Percent), value(d.PoolSize, show.Number), value(d.Suggested, show.Number)})
	}
	return t
}

// findings are the likely causes and the advice.
func (s *Server) findings() (lines []string) {
	if s == nil {
		return nil
	}
	for _, cause := range s.Causes {
		lines = append(lines, fmt.Sprintf("Likely cause, as of %.0f s: %s", cause.Seconds, cause.Message))
	}
	for _, d := range s.Dependencies {
		for _, advice := range d.Advice {
			lines = append(lines, fmt.Sprintf("Advice for %s: %s", d.Edge, advice))
		}
	}
	return lines
}

// timeline is the events, with any alert that was firing before the run began.
func (s *Server) timeline() []Event {
	if s == nil {
		return nil
	}
	events := slices.Clone(s.Events)
	for _, a := range s.Alerts {
		subject := subjectOf(a.Edge, a.Source)
		if !slices.ContainsFunc(s.Events, func(e Event) bool { return e.Kind == string(tuning.AlertEvent) && e.Subject == subject }) {
			events = append(events, Event{a.Seconds, string(tuning.AlertEvent), subject, a.Message})
		}
	}
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.Seconds, b.Seconds) })
	return events
}

func (e Event) String() string {
	return show.Text(fmt.Sprintf("%4.0f s  %-7s  %s: %s", e.Seconds, e.Kind, e.Subject, e.Message))
}
