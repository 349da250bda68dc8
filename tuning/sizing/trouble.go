package sizing

import (
	"math"
	"time"

	"github.com/resiltop/resiltop/internal/show"
)

// FailingShare is the share of failures from which calls say nothing of a pool's needs.
const FailingShare = 0.2

// State is the verdict on an instance's calls, which the alerts go by too.
type State struct {
	// Trouble says why they are not to be sized from, if they are not. It began
	// at Since, where that is known, or even before the first snapshot if FromStart.
	Trouble   string
	Since     time.Time
	FromStart bool
	// FailuresExplained means that Trouble accounts for any failures too, as an injected fault does.
	FailuresExplained bool
	// TimeoutsExplained means that the dependency, or one behind it, is known to have slowed. The timeout is then not at fault.
	TimeoutsExplained bool
	// Suspect means that they may be turning slow.
	Suspect bool
	// Rebaselined means that their slower speed has just been taken as usual.
	Rebaselined bool
	// HeldBack says why they are only part of the traffic, if they are.
	HeldBack string
}

// trouble is a reason not to size from the latest calls.
type trouble struct {
	why string
	// from is the first pending part that it affects.
	from int
	// inferred means that the slowdown was not seen, but read from the counters.
	inferred bool
	// above means that the dependency is well, and a guard further up hides its traffic.
	above bool
	// timeouts is the share of calls that time out, when that is the trouble and nothing else explains it.
	timeouts float64
}

func (t trouble) found() bool { return t.why != "" }

// notes say what the trouble means for the figures.
func (t trouble) notes(baseline bool) []string {
	switch {
	case t.above && baseline:
		return []string{t.why + ". These figures are from before that."}
	case t.above:
		return []string{t.why + ". Mend that first: a size for these calls alone would be too small."}
	case baseline:
		return []string{t.why + ". These figures are from before that; a bigger pool is not the cure."}
	}
	notes := []string{t.why + ". There is no healthy baseline to size from, and a bigger pool is not the cure."}
	if t.inferred {
		notes = append(notes, "If this is their usual speed, and the quick calls were of another kind, restart the caller or give the rate and times to resiltop size.")
	}
	return notes
}

// findTrouble adds to the verdict what spoils a measurement without being an incident.
func (s *Sizer) findTrouble(state State) trouble {
	// Parts that are already excluded are skipped, or one short failure would exclude everything after it.
	start := max(len(s.pending)-1, 0)
	for start > 0 && !s.pending[start-1].excluded {
		start--
	}
	found := findFailures(sum(s.pending[start:]))
	switch {
	case found.found() && !state.FailuresExplained:
		if found.from = start; state.TimeoutsExplained {
			found.timeouts = 0
		}
	case state.Trouble != "":
		found = trouble{why: state.Trouble, inferred: state.FromStart}
		// It may have begun at the very end of the part before.
		for found.from+1 < len(s.pending) && s.pending[found.from+1].end.Before(state.Since) {
			found.from++
		}
	case state.HeldBack != "":
		found = trouble{why: state.HeldBack, above: true}
	}
	return found
}

func findFailures(t tally) trouble {
	overChance := func(count, share float64) bool {
		return count > share*t.ended+3*math.Sqrt(share*t.ended)+1
	}
	switch {
	case overChance(t.timeouts, 0.01):
		return timingOut(t)
	case overChance(t.failures, FailingShare):
		return trouble{why: "Many calls fail, are given up, or are not sent"}
	}
	return trouble{}
}

func timingOut(t tally) trouble {
	share := t.timeouts / max(t.ended, t.timeouts)
	return trouble{why: show.Percent(share) + " of the calls that are sent time out, so their P99 is only the timeout", timeouts: share}
}
