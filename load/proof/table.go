package proof

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

// column has a heading of two lines. One whose figure no trial has is left out.
type column struct {
	group, name string
	figure      func(*Trial) scrape.Value
	write       func(float64) string
}

var columns = []column{
	{"", "size", func(t *Trial) scrape.Value { return scrape.Known(float64(t.Size)) }, show.Number},
	{"rejected:", "predicted", func(t *Trial) scrape.Value { return t.Predicted }, predictedShare},
	{"", "measured", func(t *Trial) scrape.Value { return t.Rejections }, show.Percent},
	{"waited:", "predicted", func(t *Trial) scrape.Value { return t.PredictedWaits }, predictedShare},
	{"", "measured", func(t *Trial) scrape.Value { return t.Waits }, show.Percent},
	{"", "calls", func(t *Trial) scrape.Value { return scrape.Known(float64(t.Calls)) }, show.Number},
	{"slot", "mean", func(t *Trial) scrape.Value { return t.MeanSeconds }, show.Seconds},
	{"server", "conns", func(t *Trial) scrape.Value { return t.Connections }, show.Number},
	{"client", "P50", func(t *Trial) scrape.Value { return t.LatencyP50 }, show.Seconds},
	{"", "P99", func(t *Trial) scrape.Value { return t.LatencyP99 }, show.Seconds},
	{"", "failed", func(t *Trial) scrape.Value { return scrape.Known(float64(t.Failed)) }, show.Number},
}

// predictedShare is never 0, however far the arithmetic underflows.
func predictedShare(share float64) string {
	return show.Percent(max(share, math.SmallestNonzeroFloat64))
}

func (r *Result) writeTable(out *bytes.Buffer) {
	lines := make([]string, 2+len(r.Trials))
	for _, c := range columns {
		if !slices.ContainsFunc(r.Trials, func(t Trial) bool { return c.figure(&t).IsKnown() }) {
			continue
		}
		lines[0], lines[1] = lines[0]+c.group+"\t", lines[1]+c.name+"\t"
		for i := range r.Trials {
			if t := &r.Trials[i]; c.name == "P50" && t.P50AtLeast || c.name == "P99" && t.P99AtLeast {
				lines[2+i] += ">"
			}
			lines[2+i] += c.figure(&r.Trials[i]).Show(c.write) + "\t"
		}
	}
	for i, t := range r.Trials {
		lines[2+i] += strings.TrimRight("  "+strings.Join(t.Labels, ", "), " ")
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, strings.Join(lines, "\n"))
	_ = table.Flush() // A bytes.Buffer does not fail.
}
