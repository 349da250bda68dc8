package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/scrape"
)

// table is rows of cells, which the text and the page both lay out. The first
// row is the heading.
type table [][]string

func count(n int64) string { return show.Number(float64(n)) }

// bound writes a figure that may be only a lower bound.
func bound(v scrape.Value, atLeast bool, write func(float64) string) string {
	if atLeast && v.IsKnown() {
		return ">" + v.Show(write)
	}
	return v.Show(write)
}

func times(n float64) string { return show.Number(n) + "x" }

// facts are the run's counts, as labels and values.
func (s *Summary) facts() table {
	delivered := fmt.Sprintf("%s (%s)", s.DeliveredRate.Show(show.Rate), s.DeliveredShare.Show(show.Percent))
	if s.AskedRate.IsKnown() {
		delivered += " of " + s.AskedRate.Show(show.Rate) + " asked"
	}
	scheduled, failed := count(s.Scheduled), fmt.Sprintf("%s (%s)", count(s.run.Result.Failed()), s.ErrorShare.Show(show.Percent))
	if len(s.Flows) > 0 {
		scheduled, delivered = show.Count(int(s.Scheduled), "request"), delivered+", counting a flow as one"
	}
	if s.FailedChecks > 0 {
		failed += ", " + count(s.FailedChecks) + " of them under Failed checks"
	}
	facts := table{
		{"Scheduled", scheduled},
		{"Delivered", delivered},
		{"Status", cmp.Or(listCounts(s.Status), "none")},
		{"Failed", failed},
		{"No answer", cmp.Or(listCounts(s.Errors), "none")},
	}
	afterStatus := 1 + slices.IndexFunc(facts, func(fact []string) bool { return fact[0] == "Status" })
	for _, kind := range slices.Sorted(maps.Keys(s.ErrorDetails)) {
		at := len(facts)
		if _, err := load.ParseStatus(string(kind)); err == nil {
			at, afterStatus = afterStatus, afterStatus+1
		}
		facts = slices.Insert(facts, at, []string{"", fmt.Sprintf("%s: %s", kind, s.ErrorDetails[kind])})
	}
	facts = append(facts, []string{"Not sent", cmp.Or(listCounts(s.NotSentCauses), "none")})
	return append(facts, s.flowFacts()...)
}

func (s *Summary) latencyTable() table {
	row := func(name string, p Percentiles) []string {
		cells := []string{name}
		for _, percentile := range percentileNames {
			cells = append(cells, p.Show(percentile))
		}
		return cells
	}
	t := table{{"", "P50", "P90", "P99", "P99.9", "max"}, row("Latency, from due", s.Latency), row("Service time, from sent", s.ServiceTime)}
	if s.Lateness.Max.IsKnown() {
		t = append(t, row("loadgen's own lateness", s.Lateness))
	}
	return t
}

// requestTable has a flow's steps under it.
func (s *Summary) requestTable() table {
	if len(s.Requests) < 2 && len(s.Flows) == 0 {
		return nil
	}
	t := table{{"Request", "scheduled", "skipped", "failed", "P50", "P99", "max"}}
	add := func(name, skipped string, c *Counts) {
		t = append(t, []string{name, count(c.Scheduled), skipped, c.ErrorShare.Show(show.Percent), c.Latency.Show("p50"), c.Latency.Show("p99"), c.Latency.Show("max")})
	}
	setup := &s.run.Result.Setup
	for _, e := range setup.Mix() {
		if e.Flow < 0 {
			add(e.Name, "", &s.Requests[e.Request].Counts)
			continue
		}
		add(e.Name+", whole", "", &s.Flows[e.Flow].Counts)
		for _, i := range setup.Flows[e.Flow].Steps {
			add("  "+s.Requests[i].Name, count(s.Requests[i].Skipped), &s.Requests[i].Counts)
		}
	}
	if s.Skipped == 0 {
		for i := range t {
			t[i] = slices.Delete(t[i], 2, 3)
		}
	}
	return t
}

func (s *Server) table() table {
	if s == nil {
		return nil
	}
	t := table{{"Server, at its worst", "breaker", "fallbacks", "P99", "attempts", "in use", "pool", "suggested"}}
	for _, d := range s.Dependencies {
		p99 := bound(d.PeakP99Seconds, d.P99AtLeast, show.Seconds)
		if d.P99Rough && !d.P99AtLeast {
			p99 = "~" + p99
		}
		t = append(t, []string{d.String(), cmp.Or(string(d.Breaker), "-"), d.Fallbacks.Show(show.Number),
			p99, bound(d.PeakAmplification, d.AmplificationAtLeast, times),
			d.PeakSaturation.Show(show.Percent), d.PoolSize.Show(show.Number), d.Suggested.Show(show.Number)})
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
