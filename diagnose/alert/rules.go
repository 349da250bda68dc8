package alert

import (
	"time"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/measure"
)

// condition is a rule's condition, as seen in one snapshot.
type condition struct {
	// kind is set by a rule that has more than one.
	kind string
	// severity is empty to keep the one that the alert has.
	severity        Severity
	message, action string
	// raises means that the condition is strong enough to raise an alert. A weaker one only keeps up an
	// alert that is already raised, so that a figure near the threshold does not flicker.
	raises bool
	// ended means that the window still shows the condition, but its latest steps do not.
	ended bool
	// unconfirmed means that the latest calls neither confirm nor end the condition. The alert keeps its
	// last message.
	unconfirmed bool
	// noHold means that the alert ends the moment the condition does, as that cannot come and go by
	// chance.
	noHold bool
	// since is when the condition began, if that is known.
	since time.Time
	// implies lists the kinds of alert that would only repeat this one on the same edge. They are folded
	// into it.
	implies []string
	// fault is what lies behind it, where that is known.
	fault *cause.Fault
}

// edgeRules is in the order that an edge's alerts are shown. A check returns
// nil when its condition does not hold.
var edgeRules = []struct {
	kind  string
	check func(*cause.Edge) *condition
	// blame finds the fault behind the condition. It is nil for a condition that is no trouble by itself.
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
	{DependencySlow, checkCalls(cause.Slow), (*cause.Blame).OfCalls},
	{DependencyFailing, checkCalls(cause.Failing), (*cause.Blame).OfCalls},
	{OnFallback, checkOnFallback, ofFallback},
	{FallbackFailing, checkFallback, ofFallback},
	{LoadShed, checkShed, (*cause.Blame).OfGuard},
	{RateLimited, checkRateLimit, (*cause.Blame).OfGuard},
}

var healthKinds = []string{DependencySlow, DependencyFailing, OnFallback}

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
			if rule.blame != nil && !s.ended && !s.unconfirmed {
				s.fault = rule.blame(blame, e)
			}
			b.record(key{Edge: e.Edge, kind: rule.kind, order: order}, s, e.Target)
		}
	}
}

func criticalIf(bad bool) Severity {
	if bad {
		return Critical
	}
	return Warning
}
