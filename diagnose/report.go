// Package diagnose turns snapshots into reports. It wires these steps, each a
// package that takes the values of those before it:
//
//   - measure merges the instances of each edge and service into figures.
//   - health says which of them are worse than usual, and since when.
//   - cause says whose fault that is.
//   - alert raises the alerts, and groups them under their causes.
package diagnose

import (
	"time"

	"github.com/resiltop/resiltop/diagnose/alert"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// Report is everything that resiltop knows at one moment. The dashboard draws
// it, and --json prints it. Nothing changes a report once it is returned.
type Report struct {
	At           time.Time    `json:"at"`
	Sources      []Source     `json:"sources"`
	Dependencies []Dependency `json:"dependencies"` // worst first
	Alerts       []Alert      `json:"alerts"`       // worst first
	Causes       []Cause      `json:"causes"`       // most likely first
	Services     []Service    `json:"services"`     // by name
	// Faults are those that are injected now.
	Faults []Fault `json:"faults,omitempty"`
	// Users is who is hurt. It is nil when no entry service has figures.
	Users *Users `json:"users,omitempty"`
	// Unread says what should have been read and was not. Nothing is known to
	// be well while it has an entry.
	Unread []string `json:"unread,omitempty"`
	// Notes concern all sources, such as targets that have no known metric.
	Notes []string `json:"notes,omitempty"`
	// OpenBreakers counts breakers, over all instances, that are not passing normal traffic.
	OpenBreakers int `json:"open_breakers"`
	// Chain is the call tree in drawing order.
	Chain []Hop `json:"chain"`
	// Events is the timeline so far, oldest first and bounded in length.
	Events []Event `json:"events"`
}

// Fault is one that an operator has injected into a guard, as in a drill.
type Fault struct {
	Edge
	// Settings are as resiltop tune takes them: "fault.delay=2s fault.errors=0.5".
	Settings string `json:"settings"`
	// Instances counts those of the caller that have it.
	Instances   int          `json:"instances"`
	SecondsLeft scrape.Value `json:"seconds_left"`
}

// AdaptiveSetting is the setting of the [sizing.Advice] to turn an adaptive limit on.
const AdaptiveSetting = measure.AdaptiveSetting

// IsFaultSetting reports a setting that belongs to an injected fault.
func IsFaultSetting(name string) bool { return measure.IsFaultSetting(name) }

// Source says how reading one source goes.
type Source struct {
	Source  string   `json:"source"`
	URL     string   `json:"-"`
	Up      bool     `json:"up"`
	Pending bool     `json:"pending,omitempty"`
	Problem string   `json:"problem,omitempty"`
	Notes   []string `json:"notes,omitempty"`
	// AgeSeconds is the time since the last good read.
	AgeSeconds scrape.Value `json:"age_seconds"`
}

// Users is what the entry services answer: those that no other service calls.
type Users struct {
	Services []string `json:"services"`
	Answers
	// FallbackShare is the highest share of calls that get a fallback, on any edge with an alert.
	FallbackShare scrape.Value `json:"fallback_share"`
}

// Answers is how requests are answered, beside how they usually are.
type Answers struct {
	Rate scrape.Value `json:"rate"`
	// ErrorShare is of the requests that arrived: those answered with a server error.
	ErrorShare  scrape.Value `json:"error_share"`
	MeanSeconds scrape.Value `json:"mean_seconds"`
	P99Seconds  scrape.Value `json:"p99_seconds"`
	InFlight    scrape.Value `json:"in_flight"`
	// ClientErrorShare is that of the answers with a 4xx or the like. It is known only while they are the trouble.
	ClientErrorShare scrape.Value `json:"client_error_share,omitzero"`

	UsualRate        scrape.Value `json:"usual_rate"`
	UsualErrorShare  scrape.Value `json:"usual_error_share"`
	UsualMeanSeconds scrape.Value `json:"usual_mean_seconds"`
	UsualP99Seconds  scrape.Value `json:"usual_p99_seconds"`

	// These mark a P99 that was read from a wide bucket, and may be off by a quarter or more.
	P99Rough      bool `json:"p99_rough,omitempty"`
	UsualP99Rough bool `json:"usual_p99_rough,omitempty"`

	// Slow and Failing are the verdict. Slow counts requests that have not ended, which the times cannot.
	Slow    bool `json:"slow,omitempty"`
	Failing bool `json:"failing,omitempty"`
}

// Service is what one service answers its own callers, over its live instances.
type Service struct {
	Name      string `json:"name"`
	Instances int    `json:"instances"`
	// Entry means that no other service is seen to call it.
	Entry bool `json:"entry,omitempty"`
	Answers
	// Limit is how many requests its instances admit at once now, where that adapts, and Ceiling the most.
	Limit   scrape.Value `json:"limit,omitzero"`
	Ceiling scrape.Value `json:"ceiling,omitzero"`
	// Severity is that of its worst alert, and Cause the Subject of the cause that it suffers from.
	Severity    Severity `json:"severity,omitempty"`
	Cause       string   `json:"cause,omitempty"`
	PerInstance []View   `json:"per_instance,omitempty"`
}

// View is the answers of one instance, or those that one caller gets.
type View struct {
	Name string `json:"name"`
	// Down means that the instance cannot be read, or has been taken out.
	Down bool `json:"down,omitempty"`
	Answers
}

// Evidence is the figures that a cause rests on.
type Evidence struct {
	// Service is the one that the figures are about: for an edge, its target.
	Service string `json:"service"`
	// A request takes OwnSeconds in the service, and BelowSeconds in its dependencies.
	OwnSeconds        scrape.Value `json:"own_seconds"`
	UsualOwnSeconds   scrape.Value `json:"usual_own_seconds"`
	BelowSeconds      scrape.Value `json:"below_seconds"`
	UsualBelowSeconds scrape.Value `json:"usual_below_seconds"`
	// OwnErrorShare is the share of requests that fail although no dependency failed them.
	OwnErrorShare scrape.Value `json:"own_error_share"`
	ByInstance    []View       `json:"by_instance,omitempty"`
	ByCaller      []View       `json:"by_caller,omitempty"`
	ByDependency  []View       `json:"by_dependency,omitempty"`
}

// Dependency is one row: an edge over all its instances.
type Dependency struct {
	Edge
	Target string `json:"target"`
	// Outside means that the caller is no service, but whoever calls from outside.
	Outside bool `json:"outside,omitempty"`
	// Instances counts those behind the figures: the live ones, or all when
	// none is live. StaleInstances counts those whose source is down.
	Instances      int `json:"instances"`
	StaleInstances int `json:"stale_instances,omitempty"`
	// Severity is that of its worst alert. A row whose alerts are all folded
	// into others is a warning.
	Severity Severity `json:"severity,omitempty"`
	// Cause is the Subject of the cause that this row suffers from.
	Cause string `json:"cause,omitempty"`
	Figures
	// AmplificationAtMost means that traffic has just fallen, so the window holds
	// the retries of calls from before it.
	AmplificationAtMost bool `json:"amplification_at_most,omitempty"`
	// Sizing is per instance, for the one that needs most.
	Sizing *sizing.Sizes   `json:"sizing"`
	Advice []sizing.Advice `json:"advice,omitempty"`
	// LostOverrides are those that a restart has lately taken away.
	LostOverrides []Setting  `json:"lost_overrides,omitempty"`
	PerInstance   []Instance `json:"per_instance"`
}

// Instance is an edge as one source shows it.
type Instance struct {
	Source string `json:"source"`
	Figures
	Sizing *sizing.Sizes `json:"sizing"`
	// Settings are those in force; empty when the source does not export them.
	Settings []Setting `json:"settings,omitempty"`
}

// These types are defined by the steps that make them.
type (
	Edge     = measure.Edge
	Figures  = measure.Figures
	Breaker  = measure.Breaker
	Bulkhead = measure.Bulkhead
	Setting  = measure.Setting
	Hop      = measure.Hop
	Alert    = alert.Alert
	Severity = alert.Severity
)

// The severities, mildest first.
const (
	Info     = alert.Info
	Warning  = alert.Warning
	Critical = alert.Critical
)

// The kinds of alert.
const (
	BreakerOpen        = alert.BreakerOpen
	SilentOpenBreaker  = alert.SilentOpenBreaker
	BreakerTripped     = alert.BreakerTripped
	BreakerFlapping    = alert.BreakerFlapping
	BreakerForced      = alert.BreakerForced
	MembersOut         = alert.MembersOut
	BulkheadSaturated  = alert.BulkheadSaturated
	LimitLowered       = alert.LimitLowered
	RetryAmplification = alert.RetryAmplification
	DependencySlow     = alert.DependencySlow
	DependencyFailing  = alert.DependencyFailing
	FallbackFailing    = alert.FallbackFailing
	LoadShed           = alert.LoadShed
	RateLimited        = alert.RateLimited
	DegradeOn          = alert.DegradeOn
	AbandonedWork      = alert.AbandonedWork
	ServiceFailing     = alert.ServiceFailing
	ServiceSlow        = alert.ServiceSlow
	OnFallback         = alert.OnFallback
	FaultInjected      = alert.FaultInjected
	SourceDown         = alert.SourceDown
)

// Cause is a fault that explains a group of alerts.
type Cause struct {
	Edge
	// Subject is what is at fault: a service, or an edge whose own settings are.
	Subject string `json:"subject"`
	// Kind is slow, failing, undersized, limited, switched_off, link, setting or overloaded.
	Kind string `json:"kind"`
	// Severity is that of its worst alert.
	Severity Severity `json:"severity"`
	// Message is one line: the subject, what is wrong, the figures, and who is affected.
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
	// Action says what to do.
	Action string `json:"action"`
	// Instances names those at fault, when the others are well.
	Instances []string `json:"instances,omitempty"`
	// Candidates are other subjects that the evidence fits as well.
	Candidates []string  `json:"candidates,omitempty"`
	Evidence   *Evidence `json:"evidence,omitempty"`
	// Injected means that the cause is an injected fault, or what one has left behind.
	Injected bool `json:"injected,omitempty"`
	// Easing means that the condition of every one of its alerts has just ended.
	Easing bool `json:"easing,omitempty"`

	// Timeless is Message without "42 s ago".
	Timeless string `json:"-"`
}

// EventKind says what an event is about.
type EventKind string

// The kinds of event.
const (
	BreakerEvent EventKind = "breaker"
	AlertEvent   EventKind = "alert"
	ClearEvent   EventKind = "cleared"
	RestartEvent EventKind = "restart"
	TuningEvent  EventKind = "tuning"
)

// Event is one entry of the timeline.
type Event struct {
	At   time.Time `json:"at"`
	Kind EventKind `json:"kind"`
	Edge
	Source  string `json:"source,omitempty"`
	Message string `json:"message"`
}
