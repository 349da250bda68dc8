package load

import (
	"fmt"
	"slices"
	"time"
)

// Setup is what a report needs to know of a plan, with the defaults filled in.
// It holds no header, body, query or secret.
type Setup struct {
	Start    time.Time `json:"start"`
	Names    []string  `json:"names"`
	Flows    []Flow    `json:"flows,omitempty"`
	MaxFlows int       `json:"max_flows,omitempty"`
	// Checks is a digest of the checks' names, to tell runs apart that check different things.
	Checks      uint32        `json:"checks,omitempty"`
	Stages      []Stage       `json:"stages"`
	Warmup      time.Duration `json:"warmup_nanoseconds,omitempty"`
	ClosedLoop  bool          `json:"closed_loop,omitempty"`
	Arrivals    Arrivals      `json:"arrivals"`
	Burst       int           `json:"burst,omitempty"`
	Count       int64         `json:"count,omitempty"`
	Seed        uint64        `json:"seed"`
	Connections int           `json:"connections"`
	// Protocols is empty when all requests are HTTP/1.1, and Streams is then 0.
	Protocols []string      `json:"protocols,omitempty"`
	Streams   int           `json:"streams,omitempty"`
	Timeout   time.Duration `json:"timeout_nanoseconds"`
	Shard     Shard         `json:"shard"`
}

func newSetup(p *Plan, names []string) Setup {
	return Setup{
		Names: names, Stages: p.Stages, Warmup: p.Warmup,
		ClosedLoop: p.ClosedLoop, Arrivals: p.Arrivals, Burst: p.Burst, Count: p.Count, Seed: p.Seed,
		Connections: p.Connections, Timeout: p.Timeout, Shard: p.Shard,
	}
}

// Check reports what is wrong with a setup that was read from a file.
func (s *Setup) Check() error {
	if len(s.Names) > maxStepNames || len(s.Flows) > len(s.Names) {
		return fmt.Errorf("there are %d request names and %d flows; the limit is %d", len(s.Names), len(s.Flows), maxStepNames)
	}
	for _, f := range s.Flows {
		if len(f.Steps) == 0 || slices.Min(f.Steps) < 0 || slices.Max(f.Steps) >= len(s.Names) {
			return fmt.Errorf("the steps of flow %q are not among the requests", f.Name)
		}
	}
	plan := Plan{
		Requests: make([]Request, len(s.Names)), Stages: s.Stages, Warmup: s.Warmup,
		ClosedLoop: s.ClosedLoop, Arrivals: s.Arrivals, Shard: s.Shard,
	}
	return plan.validate()
}

// Duration is the length of the stages, without the warm-up.
func (s *Setup) Duration() (total time.Duration) {
	for _, stage := range s.Stages {
		total += stage.Duration
	}
	return total
}

// Entry is an item of the mix: a plain request or a flow.
type Entry struct {
	Name string
	// Request is its place in Setup.Names, or that of its first step.
	Request int
	// Flow is its place in Setup.Flows, or -1.
	Flow int
}

// Mix lists what the rate counts, in the plan's order.
func (s *Setup) Mix() (mix []Entry) {
	for i, name := range s.Names {
		flow := slices.IndexFunc(s.Flows, func(f Flow) bool { return slices.Contains(f.Steps, i) })
		if flow < 0 {
			mix = append(mix, Entry{name, i, -1})
		} else if s.Flows[flow].Steps[0] == i {
			mix = append(mix, Entry{s.Flows[flow].Name, i, flow})
		}
	}
	return mix
}

// MixNames are the names of the entries of the mix.
func (s *Setup) MixNames() (names []string) {
	for _, e := range s.Mix() {
		names = append(names, e.Name)
	}
	return names
}

// AllNames lists what a threshold can be set on: requests, steps and flows.
func (s *Setup) AllNames() []string {
	names := slices.Clone(s.Names)
	for _, f := range s.Flows {
		names = append(names, f.Name)
	}
	return names
}

// IsLowerBound reports whether a percentile of latency falls among requests
// that were given up, of which there are this many.
func (s *Setup) IsLowerBound(percentile time.Duration, givenUp int64) bool {
	return givenUp > 0 && percentile >= s.Timeout.Truncate(time.Microsecond)
}

// Result is what a run measured. Only its timeline includes the warm-up.
type Result struct {
	Setup Setup
	// Tally counts all requests, and Requests those of each of Setup.Names.
	Tally
	Requests []Tally
	// Flows counts whole flows, in the order of Setup.Flows. Their steps are in Requests.
	Flows []Tally
	Measures
	// Timeline has a point for each second. A run that lasts Forever keeps only
	// its last hour or two.
	Timeline []Point
	// Elapsed runs from the start to the last answer.
	Elapsed time.Duration
	// Interrupted means that the context was cancelled.
	Interrupted bool
}

// Point is the summary of an [Interval].
type Point struct {
	At, Length                     time.Duration
	Scheduled, Sent, Ended, Failed int64
	Started, GivenUp               int64
	Connections, Outstanding       int64
	// The latencies are of the requests that ended.
	P50, P90, P99, Max time.Duration
	// Lateness is the generator's own, at P99.
	Lateness time.Duration
}

const foreverPoints = 3600

// NewResult returns an empty result, to which intervals can be added.
func NewResult(setup Setup) *Result {
	return &Result{Setup: setup, Requests: make([]Tally, len(setup.Names)), Flows: make([]Tally, len(setup.Flows))}
}

// Of counts an entry of the mix.
func (r *Result) Of(e Entry) *Tally {
	if e.Flow >= 0 {
		return &r.Flows[e.Flow]
	}
	return &r.Requests[e.Request]
}

// Started counts what the rate counts: plain requests and flows.
func (r *Result) Started() (n int64) {
	for _, e := range r.Setup.Mix() {
		n += r.Of(e).Scheduled
	}
	return n
}

// Add takes in the next interval.
func (r *Result) Add(in *Interval) {
	for i := range in.Requests {
		r.Requests[i].Merge(&in.Requests[i])
		r.Merge(&in.Requests[i])
	}
	for i := range in.Flows {
		r.Flows[i].Merge(&in.Flows[i])
	}
	r.merge(&in.Measures)
	r.Elapsed = max(r.Elapsed, in.At+in.Length)
	if r.Setup.Duration() == Forever && len(r.Timeline) == 2*foreverPoints {
		r.Timeline = slices.Delete(r.Timeline, 0, foreverPoints)
	}
	r.Timeline = append(r.Timeline, in.Point())
}

// Point sums up the interval, warm-up included.
func (in *Interval) Point() Point {
	var all Tally
	all.Merge(&in.Warmup)
	for i := range in.Requests {
		all.Merge(&in.Requests[i])
	}
	return Point{
		At: in.At, Length: in.Length,
		Scheduled: all.Scheduled, Sent: in.Sent, Ended: all.Ended(), Failed: all.Failed(),
		Started: in.Started, GivenUp: all.GivenUp(),
		Connections: in.Connections, Outstanding: in.Outstanding,
		P50: all.Latency.Quantile(0.5), P90: all.Latency.Quantile(0.9),
		P99: all.Latency.Quantile(0.99), Max: all.Latency.Quantile(1),
		Lateness: in.Lateness.Quantile(0.99),
	}
}
