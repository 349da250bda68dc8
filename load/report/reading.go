package report

import (
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

// fewCalls is the number of calls below which amplification is mostly chance.
const fewCalls = 20

// reading is the server's side at one moment, as a run file holds it.
type reading struct {
	At time.Duration `json:"at_nanoseconds"`
	// Up means that some source showed a dependency or a service. Down names one
	// that did not answer, and Unread something else that is missing.
	Up      bool             `json:"up"`
	Down    string           `json:"down,omitempty"`
	Unread  string           `json:"unread,omitempty"`
	Samples []sample         `json:"samples"`
	Alerts  []diagnose.Alert `json:"alerts,omitempty"`
	// The likeliest cause, and any others.
	keyedCause
	OtherCauses []keyedCause `json:"other_causes,omitempty"`
	Events      []Event      `json:"events,omitempty"` // since the last reading
}

type keyedCause struct {
	Message string `json:"cause,omitempty"`
	// Key stays the same while the figures in Message change.
	Key string `json:"cause_key,omitempty"`
	// NamesInstances means that Message says which instances are at fault.
	NamesInstances bool `json:"names_instances,omitempty"`
}

// sample is one edge in a reading.
type sample struct {
	diagnose.Edge
	Breaker       scrape.BreakerState `json:"breaker,omitempty"`
	Saturation    scrape.Value        `json:"saturation,omitzero"`
	Amplification scrape.Value        `json:"amplification,omitzero"`
	// Thin means that Amplification may be too high: there were few calls, or
	// traffic has just fallen and the retries are those of earlier calls.
	Thin       bool         `json:"thin,omitempty"`
	P99Seconds scrape.Value `json:"p99_seconds,omitzero"`
	// Calls, Degraded, Fallbacks and Hidden count from the last reading.
	Calls     float64      `json:"calls,omitempty"`
	Degraded  float64      `json:"degraded_calls,omitempty"`
	Fallbacks scrape.Value `json:"fallback_calls,omitzero"`
	Hidden    float64      `json:"hidden_calls,omitempty"`
	PoolSize  scrape.Value `json:"pool_size,omitzero"`
	Minimum   scrape.Value `json:"minimum,omitzero"`
	Suggested scrape.Value `json:"suggested,omitzero"`
	Advice    []string     `json:"advice,omitempty"`
	// QueueCopes means that the pool has a queue, which Minimum takes no credit for, and refuses nothing.
	QueueCopes bool `json:"queue_copes,omitempty"`

	AmplificationAtLeast bool `json:"amplification_at_least,omitempty"`
	P99AtLeast           bool `json:"p99_at_least,omitempty"`
	P99Rough             bool `json:"p99_rough,omitempty"`
	// These tell a figure that the source withholds from one that there is
	// none of, as on an idle edge or one without a pool.
	RetriesUnknown bool `json:"retries_unknown,omitempty"`
	SizeUnknown    bool `json:"size_unknown,omitempty"`
}

// readingOf leaves out the time and the events, which depend on the run.
func readingOf(snapshot *scrape.Snapshot, seen *diagnose.Report) *reading {
	r := &reading{Alerts: seen.Alerts}
	for _, source := range snapshot.Sources {
		if source.Up {
			r.Up = !seen.Blank()
		} else {
			r.Down = source.Source
		}
	}
	if len(snapshot.Unread) > 0 {
		r.Unread = snapshot.Unread[0]
	}
	var causes []keyedCause
	for _, cause := range seen.Causes[:min(len(seen.Causes), maxCauses)] {
		causes = append(causes, keyedCause{cause.Message, cause.Kind + " " + cause.Subject, len(cause.Instances) > 0})
	}
	if len(causes) > 0 {
		r.keyedCause, r.OtherCauses = causes[0], causes[1:]
	}
	instances := map[diagnose.Edge][]scrape.Instance{}
	for _, e := range snapshot.Edges {
		instances[diagnose.Edge{Caller: e.Caller, Dependency: e.Dependency}] = e.Instances
	}
	for i := range seen.Dependencies {
		if d := &seen.Dependencies[i]; d.StaleSeconds.Or(0) == 0 {
			r.Samples = append(r.Samples, sampleOf(d, instances[d.Edge]))
		}
	}
	return r
}

func sampleOf(d *diagnose.Dependency, instances []scrape.Instance) sample {
	s := sample{Edge: d.Edge, Amplification: d.Amplification, P99Seconds: d.P99Seconds}
	s.AmplificationAtLeast, s.P99AtLeast, s.P99Rough = d.AmplificationAtLeast, d.P99AtLeast, d.P99Rough
	if d.Breaker != nil {
		s.Breaker = d.Breaker.State
	}
	if pool := d.Bulkhead; pool != nil {
		s.Saturation = pool.Saturation
		s.PoolSize = pool.Size.Over(scrape.Known(float64(d.Instances)))
		s.SizeUnknown = !pool.Saturation.IsKnown() && !pool.Unlimited && d.Rate.Or(0)+pool.InUse.Or(0) > 0
	}
	if d.Sizing != nil {
		s.Minimum, s.Suggested = d.Sizing.Minimum, d.Sizing.Suggested
	}
	for _, advice := range d.Advice {
		s.Advice = append(s.Advice, advice.Message)
	}
	var calls, refused float64
	for i := range instances {
		window, step := &instances[i].Window, &instances[i].Step
		calls += window.FirstAttempts.Or(window.Ended().Or(0))
		refused += window.Calls[scrape.RejectedFull].Or(0)
		// A connection pool exports no successes, and makes no attempts.
		madeCalls := window.Ended(scrape.Success, scrape.Failure).Or(0) > 0
		s.RetriesUnknown = s.RetriesUnknown || madeCalls && !window.Retries.IsKnown()
		s.Calls += step.Ended().Or(0)
		s.Degraded += step.Calls[scrape.Degraded].Or(0)
		s.Fallbacks = s.Fallbacks.Plus(step.FallbackSuccesses)
		s.Hidden += min(step.Calls[scrape.RejectedOpen].Or(0), step.FallbackSuccesses.Or(0))
	}
	s.QueueCopes = d.Bulkhead != nil && d.Bulkhead.QueueSize.Or(0) > 0 && refused == 0
	s.Thin = calls < fewCalls || d.AmplificationAtMost
	return s
}
