// Package diagnose turns snapshots into reports: figures, alerts and likely causes.
package diagnose

import (
	"cmp"
	"slices"
	"time"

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

	UsualRate        scrape.Value `json:"usual_rate"`
	UsualErrorShare  scrape.Value `json:"usual_error_share"`
	UsualMeanSeconds scrape.Value `json:"usual_mean_seconds"`
	UsualP99Seconds  scrape.Value `json:"usual_p99_seconds"`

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

// Edge names one caller's calls to one dependency. Without a dependency it
// names the caller as a whole.
type Edge struct {
	Caller     string `json:"caller"`
	Dependency string `json:"dependency"`
}

func (e Edge) String() string {
	if e.Dependency == "" {
		return e.Caller
	}
	return e.Caller + " -> " + e.Dependency
}

// Compare orders by caller, then dependency.
func (e Edge) Compare(other Edge) int {
	return cmp.Or(cmp.Compare(e.Caller, other.Caller), cmp.Compare(e.Dependency, other.Dependency))
}

// Dependency is one row: an edge over all its instances.
type Dependency struct {
	Edge
	Target string `json:"target"`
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

// Figures are the measurements of one instance, or of all of them together.
type Figures struct {
	// StaleSeconds is the age of the figures when their sources are down.
	StaleSeconds scrape.Value `json:"stale_seconds"`
	Rate         scrape.Value `json:"rate"`
	// ErrorShare is of the calls that ended, rejections included, before any fallback.
	ErrorShare  scrape.Value `json:"error_share"`
	MeanSeconds scrape.Value `json:"mean_seconds"`
	P99Seconds  scrape.Value `json:"p99_seconds"`
	// P99AtLeast marks a lower bound, as in a stall whose calls have not ended.
	P99AtLeast           bool         `json:"p99_at_least,omitempty"`
	Amplification        scrape.Value `json:"amplification"`
	AmplificationAtLeast bool         `json:"amplification_at_least,omitempty"`
	InFlight             scrape.Value `json:"in_flight"`
	OldestCallSeconds    scrape.Value `json:"oldest_call_seconds"`
	FallbackRate         scrape.Value `json:"fallback_rate"`
	// Outcomes holds the rate of each outcome that the sources export.
	Outcomes map[string]float64 `json:"outcomes"`
	Breaker  *Breaker           `json:"breaker"`
	Bulkhead *Bulkhead          `json:"bulkhead"`
}

// Breaker is the worst state over the instances.
type Breaker struct {
	State         scrape.BreakerState `json:"state"`
	OpenInstances int                 `json:"open_instances"`
	// Seconds is the time since it was last closed, or else the time that it has been.
	Seconds scrape.Value `json:"seconds"`
	// Untested means half-open with no traffic to probe with.
	Untested bool `json:"untested,omitempty"`
	// FailureShare is the share in the breaker's own window.
	FailureShare scrape.Value `json:"failure_share"`
	// Members and MembersOut count a cluster's instances, and those taken out.
	Members    scrape.Value `json:"members"`
	MembersOut scrape.Value `json:"members_out"`
}

// Bulkhead sums the pools of the instances.
type Bulkhead struct {
	Size      scrape.Value `json:"size"`
	Unlimited bool         `json:"unlimited,omitempty"`
	InUse     scrape.Value `json:"in_use"`
	Queued    scrape.Value `json:"queued"`
	QueueSize scrape.Value `json:"queue_size"`
	// Saturation is the mean share in use, on the fullest instance.
	Saturation scrape.Value `json:"saturation"`
	RejectRate scrape.Value `json:"reject_rate"`
}

// Instance is an edge as one source shows it.
type Instance struct {
	Source string `json:"source"`
	Figures
	Sizing *sizing.Sizes `json:"sizing"`
	// Settings are those in force; empty when the source does not export them.
	Settings []Setting `json:"settings,omitempty"`
}

// Setting is one setting in force.
type Setting struct {
	Name       string `json:"name"`
	Value      string `json:"value"`
	Overridden bool   `json:"overridden,omitempty"`
	// Configured and SecondsLeft describe an override.
	Configured  string       `json:"configured,omitempty"`
	SecondsLeft scrape.Value `json:"seconds_left,omitzero"`
}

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
	SourceDown         = "source_down"
)

// Alert is a condition that someone should look at.
type Alert struct {
	Kind     string   `json:"kind"`
	Severity Severity `json:"severity"`
	Edge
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
}

// Cause is a fault that explains a group of alerts.
type Cause struct {
	Edge
	// Subject is what is at fault: a service, or an edge whose own settings are.
	Subject string `json:"subject"`
	// Kind is slow, failing, undersized, limited, switched_off, link, setting or overloaded.
	Kind string `json:"kind"`
	// Severity is that of its worst alert.
	Severity Severity `json:"severity"`
	// Message is one line with the evidence and the reach.
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
	// Action says what to do.
	Action string `json:"action"`
	// Instances names those at fault, when the others are well.
	Instances []string `json:"instances,omitempty"`
	// Candidates are other subjects that the evidence fits as well.
	Candidates []string  `json:"candidates,omitempty"`
	Evidence   *Evidence `json:"evidence,omitempty"`
	// Easing means that all its alerts are.
	Easing bool `json:"easing,omitempty"`

	weight int // of its weightiest alert
	// Timeless is Message without "42 s ago".
	Timeless string `json:"-"`
}

// Hop is one edge in the call tree.
type Hop struct {
	Edge
	Depth int `json:"depth"`
	// Amplification is multiplied along the worst path that ends in this hop,
	// which makes it an estimate.
	Amplification scrape.Value `json:"amplification"`
	// BudgetSeconds is the most time that a call on this hop can take.
	BudgetSeconds scrape.Value `json:"budget_seconds"`
	// Repeat marks a hop whose target's own hops are drawn elsewhere: a diamond or a cycle.
	Repeat bool `json:"repeat,omitempty"`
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
