package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load"
)

// Flow holds the results of whole flows. Each counts under the outcome of the
// step that ended it, and its latency is the sum of its steps'.
type Flow struct {
	Name string `json:"name"`
	Counts
	// Completed counts the flows all of whose steps succeeded.
	Completed int64 `json:"completed"`
	// Steps are names among the summary's Requests.
	Steps []string `json:"steps"`
}

// CheckGroup is the answers to one request that failed the same check.
type CheckGroup struct {
	Request string `json:"request"`
	Check   string `json:"check"`
	load.FailedCheck
}

func (s *Summary) addFlows() {
	r := s.run.Result
	s.Flows = []Flow{}
	for i, f := range r.Setup.Flows {
		t := &r.Flows[i]
		flow := Flow{Name: f.Name, Counts: s.countsOf(t), Completed: completed(t) - t.Failed()}
		for _, step := range f.Steps {
			flow.Steps = append(flow.Steps, r.Setup.Names[step])
		}
		s.Flows = append(s.Flows, flow)
	}
}

// groupChecks puts the largest group first.
func (s *Summary) groupChecks() {
	r := s.run.Result
	s.CheckGroups = []CheckGroup{}
	for i, name := range r.Setup.Names {
		failed := r.Requests[i].FailedChecks
		for _, check := range slices.Sorted(maps.Keys(failed)) {
			s.CheckGroups = append(s.CheckGroups, CheckGroup{name, check, failed[check]})
		}
	}
	slices.SortStableFunc(s.CheckGroups, func(a, b CheckGroup) int { return cmp.Compare(b.Count, a.Count) })
}

// flowFacts are for a run that has flows, or logs in again as it goes.
func (s *Summary) flowFacts() (facts table) {
	if len(s.Flows) > 0 {
		var started, done int64
		for _, f := range s.Flows {
			started, done = started+f.Scheduled, done+f.Completed
		}
		text := fmt.Sprintf("%s scheduled, %s completed", count(started), count(done))
		if s.Skipped > 0 {
			text += "; " + show.Count(int(s.Skipped), "step") + " skipped"
		}
		facts = append(facts, []string{"Flows", text})
	}
	if renewals := s.Renewals; renewals.Count > 0 {
		facts = append(facts, []string{"Setup", fmt.Sprintf("%s during the run, %s failed", show.Count(int(renewals.Count), "repeat"), count(renewals.Failed))})
	}
	return facts
}

func (s *Summary) renewalNotes() (notes []string) {
	if r := s.Renewals; r.Failed > 0 {
		notes = append(notes, fmt.Sprintf("%s of setup failed, and requests went on with the values from before. The first: %s", show.Count(int(r.Failed), "repeat"), r.Example))
	}
	if r := s.Renewals; r.Late > 0 {
		notes = append(notes, fmt.Sprintf("%s of setup began late, because others were slow, so tokens may have expired. Use fewer rows, or a longer setup_every.", show.Count(int(r.Late), "repeat")))
	}
	return notes
}

// checkGroupLines shows as many groups as it does events.
func (s *Summary) checkGroupLines() (lines []string) {
	if len(s.CheckGroups) == 0 {
		return nil
	}
	lines = append(lines, "Failed checks")
	width := len(count(s.CheckGroups[0].Count))
	for i, g := range s.CheckGroups {
		if i == textEvents {
			return append(lines, fmt.Sprintf("  and %d more, which --json lists", len(s.CheckGroups)-i))
		}
		lines = append(lines, fmt.Sprintf("  %*s  %s: %s", width, count(g.Count), g.Request, g.Check))
		if g.Example != "" { // a killed run may lack it
			lines = append(lines, fmt.Sprintf("  %*s    %s", width, "", g.Example))
		}
	}
	return lines
}
