package report

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/scrape"
)

// Comparison sets a run beside an earlier one.
type Comparison struct {
	Baseline *Summary `json:"baseline"`
	Run      *Summary `json:"run"`
	Changes  []Change `json:"changes"`
	Notes    []string `json:"notes,omitempty"`
}

// Change is one figure in both runs.
type Change struct {
	Name     string       `json:"name"`
	Baseline scrape.Value `json:"baseline"`
	Run      scrape.Value `json:"run"`
	// These mark a lower bound.
	BaselineAtLeast bool `json:"baseline_at_least,omitempty"`
	RunAtLeast      bool `json:"run_at_least,omitempty"`
	// Ratio is Run over Baseline. It is unknown when either is a bound.
	Ratio scrape.Value `json:"ratio"`

	write func(float64) string
}

// Compare lists the figures that either run has.
func Compare(baseline, run *Summary) *Comparison {
	c := &Comparison{Baseline: baseline, Run: run}
	c.add("Delivered rate", "", metrics["rate"])
	c.add("Failed requests", "", metrics["errors"])
	if baseline.FailedChecks+run.FailedChecks > 0 {
		c.add("Failed checks", "", metrics["failed_checks"])
	}
	c.add("P50", "", latencyMetric(0.5))
	c.add("P90", "", latencyMetric(0.9))
	c.add("P99", "", latencyMetric(0.99))
	c.add("Max", "", metrics["max"])
	c.add("Service time P99", "", metric{unit: seconds, measure: func(s *Summary, _ *load.Tally) figure { return s.serviceTime(0.99) }})
	c.add("Alerts", "", metrics["alerts"])
	c.add("Amplification", "", metrics["amplification"])
	c.add("Saturation", "", metrics["saturation"])
	c.addCalls()
	if names := run.run.Result.Setup.AllNames(); len(names) > 1 {
		for _, name := range names {
			c.add(name+": P50", name, latencyMetric(0.5))
			c.add(name+": P99", name, latencyMetric(0.99))
			c.add(name+": failed", name, metrics["errors"])
		}
	}
	if before := &baseline.run.Result.Setup; !sameLoad(before, &run.run.Result.Setup) {
		c.Notes = append(c.Notes, fmt.Sprintf("The runs' requests or settings differ. The baseline was %s: %s.", Title(before), baseline.description()))
	}
	for _, failure := range baseline.Failures() {
		c.Notes = append(c.Notes, "The baseline failed "+failure.String())
	}
	return c
}

// addCalls has a row for each dependency that this run called.
func (c *Comparison) addCalls() {
	for _, edge := range slices.Sorted(maps.Keys(c.Run.run.callsPerRequest(0))) {
		c.add(edge+": calls a request", "", metric{unit: number, measure: func(s *Summary, _ *load.Tally) figure {
			if calls, seen := s.run.callsPerRequest(0)[edge]; seen {
				return s.Server.asFarAsRead(calls)
			}
			return figure{}
		}})
	}
}

func (c *Comparison) add(name, request string, m metric) {
	before := m.measure(c.Baseline, c.Baseline.run.tally(nameIn(&c.Baseline.run.Result.Setup, request)))
	after := m.measure(c.Run, c.Run.run.tally(request))
	if !before.IsKnown() && !after.IsKnown() {
		return
	}
	change := Change{
		Name: name, Baseline: before.Value, Run: after.Value,
		BaselineAtLeast: before.atLeast != "", RunAtLeast: after.atLeast != "", write: m.unit.show,
	}
	if !change.BaselineAtLeast && !change.RunAtLeast {
		change.Ratio = after.Over(before.Value)
	}
	c.Changes = append(c.Changes, change)
}

func (c *Comparison) table() table {
	t := table{{"", "baseline", "this run", "change"}}
	for _, change := range c.Changes {
		by := change.Ratio.Show(showChange)
		if change.Baseline == scrape.Known(0) && change.Run.Or(0) > 0 && !change.BaselineAtLeast {
			by = "up from 0"
		}
		t = append(t, []string{change.Name, bound(change.Baseline, change.BaselineAtLeast, change.write),
			bound(change.Run, change.RunAtLeast, change.write), by})
	}
	return t
}

func showChange(ratio float64) string {
	switch {
	case ratio >= 2:
		return times(ratio)
	case math.Abs(ratio-1) < 0.005:
		return "0%"
	case ratio < 1:
		return "-" + show.Percent(1-ratio)
	}
	return "+" + show.Percent(ratio-1)
}

// WriteText writes the run's report, and then the comparison.
func (c *Comparison) WriteText(w io.Writer) error {
	if err := c.Run.WriteText(w); err != nil {
		return err
	}
	var b strings.Builder
	writeTable(&b, c.table())
	writeLines(&b, c.Notes)
	_, err := io.WriteString(w, b.String())
	return err
}
