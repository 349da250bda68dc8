package capacity

import (
	"fmt"
	"io"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
)

func (s Step) String() string {
	verdict := "ok"
	if !s.Passed {
		var names []string
		for _, c := range s.Failures() {
			names = append(names, c.Name)
		}
		verdict = "FAILED " + strings.Join(names, ", ")
	}
	p99, failed := "-", "-"
	if s.Latency.P99.IsKnown() {
		p99, failed = s.Latency.Show("p99"), show.Percent(s.ErrorShare.Or(0))
	}
	return show.Text(fmt.Sprintf("%10s  P99 %8s  failed %6s  %s", show.Rate(s.Rate), p99, failed, verdict))
}

// WriteText writes the answer and what gave way. The steps are left to
// Search.Progress.
func (r *Result) WriteText(w io.Writer) error {
	var lines []string
	rate, known := r.Capacity.Get()
	switch {
	case !known && r.GaveWay != nil:
		lines = append(lines, "Capacity: not found, because the first rate failed. Try a lower --from.")
	case !known:
		lines = append(lines, "Capacity: not found")
	case r.AtLeast:
		lines = append(lines, "Capacity: at least "+show.Rate(rate))
	default:
		lines = append(lines, "Capacity: "+show.Rate(rate))
	}
	if r.Unfinished != "" {
		lines = append(lines, "The search stopped early: "+r.Unfinished+".")
	}
	if l := r.GaveWay; l != nil {
		who := map[Side]string{Target: "the target", Loadgen: "loadgen itself"}[l.Side]
		lines = append(lines, fmt.Sprintf("At %s, %s gave way:", show.Rate(l.Rate), who))
		for _, reason := range l.Reasons {
			lines = append(lines, "  "+reason)
		}
	} else if r.Unfinished == "" {
		lines = append(lines, "Nothing gave way. Raise --to to go on.")
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, show.Text(line)); err != nil {
			return err
		}
	}
	return nil
}
