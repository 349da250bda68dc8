package alert

import (
	"time"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/measure"
)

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
	// unconfirmed signs still stand, but the latest calls add nothing to them: the alert keeps its words.
	unconfirmed bool
	// exact signs cannot come and go by chance, so their alert ends when they do.
	exact bool
	// since is when the condition began, if that is known.
	since time.Time
	// covers lists the kinds on the same edge that say nothing more than this one.
	covers []string
	// fault is what lies behind it, where that is known.
	fault *cause.Fault
}

// edgeRules is in the order that an edge's alerts are shown. A check returns
// nil when its condition does not hold.
var edgeRules = []struct {
	kind  string
	check func(*cause.Edge) *sign
	// blame finds the fault behind the sign. It is nil for a sign that is no trouble by itself.
	blame func(*cause.Blame, *cause.Edge) *cause.Fault
}{
	{FaultInjected, checkInjected, nil},
	{BreakerOpen, checkOpen, (*cause.Blame).OfCalls},
	{BreakerFlapping, checkFlapping, (*cause.Blame).OfCalls},
	{BreakerTripped, checkTripped, (*cause.Blame).OfCalls},
	{BreakerForced, checkForced, ofSwitch},
	{DegradeOn, checkDegraded, ofSwitch},
	{MembersOut, checkMembers, (*cause.Blame).OfCalls},
	{LimitLowered, checkLimit, (*cause.Blame).OfGuard},
	{BulkheadSaturated, checkSaturated, (*cause.Blame).OfGuard},
	{RetryAmplification, checkRetries, (*cause.Blame).OfCalls},
	{DependencySlow, checkIll(cause.Slow), (*cause.Blame).OfCalls},
	{DependencyFailing, checkIll(cause.Failing), (*cause.Blame).OfCalls},
	{OnFallback, checkOnFallback, ofFallback},
	{FallbackFailing, checkFallback, ofFallback},
	{LoadShed, checkShed, (*cause.Blame).OfGuard},
	{RateLimited, checkRateLimit, (*cause.Blame).OfGuard},
}

var illKinds = []string{DependencySlow, DependencyFailing, OnFallback}

// ofSwitch gives no fault for a breaker that is only disabled.
func ofSwitch(b *cause.Blame, e *cause.Edge) *cause.Fault {
	if e.Any((*measure.Instance).Degraded) || e.Any((*measure.Instance).ForcedOpen) {
		return b.OfGuard(e)
	}
	return nil
}

func ofFallback(b *cause.Blame, e *cause.Edge) *cause.Fault {
	if f := b.OfGuard(e); f != nil || e.Pool.Full > 0 {
		return f
	}
	return b.OfCalls(e)
}

func (b *Board) checkEdge(e *cause.Edge, blame *cause.Blame) {
	if len(e.Live) == 0 {
		return
	}
	for order, rule := range edgeRules {
		if s := rule.check(e); s != nil {
			if s.since.IsZero() {
				s.since = e.StepBegan()
			}
			if rule.blame != nil && !s.past && !s.unconfirmed {
				s.fault = rule.blame(blame, e)
			}
			b.post(key{Edge: e.Edge, kind: rule.kind, order: order}, s, e.Target)
		}
	}
}

func criticalIf(bad bool) Severity {
	if bad {
		return Critical
	}
	return Warning
}
