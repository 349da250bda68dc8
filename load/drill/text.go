package drill

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/load/lease"
)

// WriteText writes each drill, and then the table of verdicts.
func (r *Result) WriteText(w io.Writer) error {
	var lines []string
	for _, d := range r.Drills {
		lines = append(lines, fmt.Sprintf("%s %s: %s", title(d.Edge), d.Fault, d.Verdict))
		for _, fact := range d.facts() {
			lines = append(lines, "  "+fact)
		}
		for _, a := range d.Advice {
			if lines = append(lines, "  "+a.sentence()); a.Command != "" {
				lines = append(lines, "    "+a.Command)
			}
		}
	}
	lines = slices.Concat(lines, []string{""}, show.Table(r.table(), 1+len(allFaults)), []string{""}, r.Remarks(), []string{r.conclusion()})
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, show.Text(line)); err != nil {
			return err
		}
	}
	return nil
}

// grid has a row for each dependency, and a column for each fault that ran.
// A cell holds a drill's index, or -1.
func (r *Result) grid() (faults []Fault, rows [][]int) {
	faults = slices.DeleteFunc(slices.Clone(allFaults), func(f Fault) bool {
		return !slices.ContainsFunc(r.Drills, func(d Drill) bool { return d.Fault == f })
	})
	for i, d := range r.Drills {
		if i == 0 || d.Edge != r.Drills[i-1].Edge {
			rows = append(rows, slices.Repeat([]int{-1}, len(faults)))
		}
		rows[len(rows)-1][slices.Index(faults, d.Fault)] = i
	}
	return faults, rows
}

func (r *Result) table() [][]string {
	faults, rows := r.grid()
	table := [][]string{{"Dependency"}}
	for _, fault := range faults {
		table[0] = append(table[0], string(fault))
	}
	for _, row := range rows {
		cells := []string{title(r.Drills[slices.Max(row)].Edge)}
		for _, i := range row {
			if i < 0 {
				cells = append(cells, "-")
			} else {
				cells = append(cells, r.Drills[i].cell())
			}
		}
		table = append(table, cells)
	}
	return table
}

// Remarks go under the table, where a single point of failure would look like any other "isolated".
func (r *Result) Remarks() (remarks []string) {
	for _, d := range r.Drills {
		partly := func(h Harm) bool { return h.Spread || h.Failed < 0.9 }
		if d.Fault == Failing && d.Verdict == Isolated && len(r.Requests) > 1 && len(d.Requests) == len(r.Requests) && !slices.ContainsFunc(d.Requests, partly) {
			remarks = append(remarks, fmt.Sprintf("Every request needs %s.", title(d.Edge)))
		}
	}
	return append(remarks, r.Notes...)
}

// cell puts what fails the run in capitals.
func (d *Drill) cell() string {
	switch {
	case d.Passed():
		return string(d.Verdict)
	case d.Verdict == Contained || d.Verdict == Isolated:
		return string(d.Verdict) + ", UNMET"
	}
	return strings.ToUpper(string(d.Verdict))
}

func (r *Result) conclusion() string {
	if r.Passed {
		return fmt.Sprintf("PASSED: %s at %s.", show.Count(len(r.Drills), "drill"), show.Rate(r.Rate))
	}
	var parts []string
	count := func(what string, such func(Drill) bool) {
		if n := len(r.Drills) - len(slices.DeleteFunc(slices.Clone(r.Drills), such)); n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", what))
		}
	}
	for _, verdict := range []Verdict{Spread, Stuck, Untested} {
		count(string(verdict), func(d Drill) bool { return d.Verdict == verdict })
	}
	count("with an expectation unmet", func(d Drill) bool { return len(d.Unmet) > 0 })
	return fmt.Sprintf("FAILED: %s, of %s at %s.", list(parts), show.Count(len(r.Drills), "drill"), show.Rate(r.Rate))
}

// outcome is the verdict in one line.
func (d *Drill) outcome() string {
	outcome := string(d.Verdict)
	if d.Verdict == Spread {
		outcome += " to " + list(d.victims())
	} else if len(d.Affected) > 0 {
		outcome += "; " + list(d.Affected) + " suffered"
	}
	if took, known := d.RecoverySeconds.Get(); known {
		outcome += "; " + recoveredIn(took)
	}
	return outcome
}

func recoveredIn(took float64) string {
	if took < 0.05 {
		return "recovered at once"
	}
	return "recovered in " + tenths(took)
}

func tenths(s float64) string {
	return show.Number(timecalc.FromSeconds(s).Round(100*time.Millisecond).Seconds()) + " s"
}

var reasonLabels = map[Verdict]string{Isolated: "Cut short: ", Spread: "Cut short: ", Stuck: "Stuck: ", Untested: "No verdict: "}

// facts are the sentences on a drill, but for its advice.
func (d *Drill) facts() (facts []string) {
	if d.Reason != "" {
		facts = append(facts, reasonLabels[d.Verdict]+d.Reason)
	}
	for _, h := range d.Requests {
		facts = append(facts, h.sentence(d.Dependency))
	}
	if figures := d.figures(); len(figures) > 0 {
		facts = append(facts, strings.Join(figures, ", "))
	}
	for _, edge := range d.AlsoOpened {
		facts = append(facts, fmt.Sprintf("The breaker of %s opened", edge))
	}
	for _, h := range d.Hidden {
		facts = append(facts, fmt.Sprintf("Fallbacks also answered %s of the calls on %s", show.Percent(h.FallbackShare), h.Edge))
	}
	if len(d.Unseen) > 0 {
		facts = append(facts, "Sent too rarely to judge: "+list(d.Unseen))
	}
	for _, unmet := range d.Unmet {
		facts = append(facts, "Unmet: "+unmet)
	}
	if d.Carrier != "" {
		facts = append(facts, "Carried by "+d.Carrier)
	}
	return facts
}

func (h *Harm) sentence(dependency string) string {
	var how []string
	if h.Failed > 0 {
		how = append(how, show.Percent(h.Failed)+" failed")
	}
	if h.Late > 0 {
		how = append(how, show.Percent(h.Late)+" were late")
	}
	name := h.Name
	if h.After {
		name += ", after the fault"
	}
	sentence := fmt.Sprintf("%s: of %s, %s; P99 %s, usually %s", name, show.Number(float64(h.Requests)),
		cmp.Or(list(how), "too many missed "+list(h.Missed)), show.Seconds(h.P99Seconds), show.Seconds(h.UsualP99Seconds))
	switch {
	case h.Spread && h.Needing > background:
		return fmt.Sprintf("%s; only %s of them need %s", sentence, show.Percent(h.Needing), dependency)
	case h.Spread:
		return sentence + "; it does not call " + dependency + ", or has a fallback"
	}
	return sentence
}

func (d *Drill) figures() (figures []string) {
	if calls, known := d.Calls.Get(); known {
		breaker := "no breaker"
		if after, opened := d.BreakerSeconds.Get(); opened {
			breaker = "breaker open after " + tenths(after)
		} else if d.HasBreaker {
			breaker = "breaker stayed closed"
		}
		figures = append(figures, show.Count(int(calls), "call"), breaker)
	}
	if share := d.FullShare.Or(0); share > 0 {
		figures = append(figures, "pool refused "+show.Percent(share))
	}
	if share, known := d.FallbackShare.Get(); known {
		figures = append(figures, "fallbacks "+show.Percent(share))
	}
	if times, known := d.Amplification.Get(); known {
		figures = append(figures, "amplification "+show.Number(times)+"x")
	}
	if took, known := d.RecoverySeconds.Get(); known {
		figures = append(figures, recoveredIn(took))
	}
	return figures
}

func (a *Advice) sentence() string {
	return fmt.Sprintf("Set %s on %s: %s", lease.Settings(a.Set), title(a.Edge), a.Why)
}

func list(names []string) string { return show.List(names, 5) }
