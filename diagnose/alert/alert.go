// Package alert holds the rules that raise alerts, the board that keeps them
// steady and folds one into another, and the same rules for Prometheus.
package alert

import (
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose/measure"
)

// Severity ranks alerts. The zero value means none.
type Severity string

// The severities, mildest first.
const (
	Info     Severity = "info"
	Warning  Severity = "warning"
	Critical Severity = "critical"
)

// Rank rises with the severity.
func (s Severity) Rank() int { return slices.Index([]Severity{Info, Warning, Critical}, s) }

func worse(a, b Severity) Severity {
	if b.Rank() > a.Rank() {
		return b
	}
	return a
}

// The kinds of alert.
const (
	BreakerOpen        = "breaker_open"
	SilentOpenBreaker  = "silent_open_breaker"
	BreakerTripped     = "breaker_tripped"
	BreakerFlapping    = "breaker_flapping"
	BreakerForced      = "breaker_forced"
	MembersOut         = "members_out"
	BulkheadSaturated  = "bulkhead_saturated"
	LimitLowered       = "limit_lowered"
	RetryAmplification = "retry_amplification"
	DependencySlow     = "dependency_slow"
	DependencyFailing  = "dependency_failing"
	FallbackFailing    = "fallback_failing"
	LoadShed           = "load_shed"
	RateLimited        = "rate_limited"
	DegradeOn          = "degrade_on"
	AbandonedWork      = "abandoned_work"
	ServiceFailing     = "service_failing"
	ServiceSlow        = "service_slow"
	OnFallback         = "on_fallback"
	FaultInjected      = "fault_injected"
	SourceDown         = "source_down"
)

// Alert is a condition that someone should look at.
type Alert struct {
	Kind     string   `json:"kind"`
	Severity Severity `json:"severity"`
	measure.Edge
	// Source is set on alerts about a source.
	Source string `json:"source,omitempty"`
	// Message gives the evidence, and Action what to do.
	Message string    `json:"message"`
	Action  string    `json:"action"`
	Since   time.Time `json:"since"`
	// Easing marks an alert whose condition has just ended. It stays a moment,
	// in case the condition returns.
	Easing bool `json:"easing,omitempty"`
	// Cause is the Subject of the cause that this alert belongs to.
	Cause string `json:"cause,omitempty"`
	// Injected means that this cause is an injected fault.
	Injected bool `json:"injected,omitempty"`
}

// Label is the alert's kind, with a mark if an injected fault explains it.
func (a *Alert) Label() string {
	if a.Injected && a.Kind != FaultInjected {
		return a.Kind + " (injected)"
	}
	return a.Kind
}
