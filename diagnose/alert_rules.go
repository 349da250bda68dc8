package diagnose

import "time"

// sign is a rule's condition, as seen in one snapshot.
type sign struct {
	// kind is set by a rule that has more than one.
	kind string
	// severity is empty to keep the one that the alert has.
	severity        Severity
	message, action string
	// proven signs raise an alert. Others only keep one that is raised, which
	// gives every rule a gap between its thresholds.
	proven bool
	// past signs are in the window, but no longer in its latest steps.
	past bool
	// since is when the condition began, if that is known.
	since time.Time
	// covers lists the kinds on the same edge that say nothing more than this one.
	covers []string
}

// edgeRules is in the order that an edge's alerts are shown. A check returns
// nil when its condition does not hold.
var edgeRules = []struct {
	kind  string
	check func(*edgeWatch) *sign
}{
	{BreakerOpen, checkOpen},
	{BreakerFlapping, checkFlapping},
	{BreakerTripped, checkTripped},
	{BreakerForced, checkForced},
	{DegradeOn, checkDegraded},
	{MembersOut, checkMembers},
	{BulkheadSaturated, checkSaturated},
	{RetryAmplification, checkRetries},
	{DependencySlow, checkSlow},
	{DependencyFailing, checkFailing},
	{FallbackFailing, checkFallback},
	{LoadShed, checkShed},
	{RateLimited, checkRateLimit},
}

var illKinds = []string{DependencySlow, DependencyFailing}

func (a *Analyzer) checkEdge(e *edgeWatch) {
	if len(e.live) == 0 {
		return
	}
	for order, rule := range edgeRules {
		if s := rule.check(e); s != nil {
			if s.since.IsZero() {
				s.since = e.stepBegan()
			}
			a.board.post(alertKey{Edge: e.Edge, kind: rule.kind, order: order}, s, a.now)
		}
	}
}

func criticalIf(bad bool) Severity {
	if bad {
		return Critical
	}
	return Warning
}
