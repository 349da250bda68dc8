package load

import (
	"cmp"
	"maps"
	"time"
)

// Tally counts requests. Over a whole run, Scheduled is the sum of NotSent,
// Status and Errors, and Latency holds every one of them.
type Tally struct {
	Scheduled int64              `json:"scheduled,omitempty"`
	NotSent   map[Obstacle]int64 `json:"not_sent,omitempty"`
	Status    map[Status]int64   `json:"status,omitempty"`
	Errors    map[Failure]int64  `json:"errors,omitempty"`
	// FailedChecks groups the answers that failed a check, by the first that they failed.
	FailedChecks map[string]FailedCheck `json:"failed_checks,omitempty"`
	// Overruled counts the answers with an error status that must not count as
	// failures by that status: it was expected, or they are in FailedChecks already.
	Overruled int64 `json:"overruled,omitempty"`
	// Skipped counts steps after a failed one, or after an interruption. They are not among the Scheduled.
	Skipped int64 `json:"skipped,omitempty"`
	// Latency runs from the moment a request was due.
	Latency Histogram `json:"latency,omitzero"`
}

// FailedCheck counts the answers that failed one check.
type FailedCheck struct {
	Count int64 `json:"count"`
	// Example quotes one of them, without its secrets. It comes in a later
	// interval than its count, unless the run ends first.
	Example string `json:"example"`
}

func (t *Tally) addFailedCheck(name string, more FailedCheck) {
	if t.FailedChecks == nil {
		t.FailedChecks = map[string]FailedCheck{}
	}
	known := t.FailedChecks[name]
	t.FailedChecks[name] = FailedCheck{known.Count + more.Count, cmp.Or(known.Example, more.Example)}
}

func (t *Tally) count(o *outcome, latency time.Duration) {
	t.countOutcome(o)
	t.Latency.Record(latency)
}

func (t *Tally) countOutcome(o *outcome) {
	switch {
	case o.Status != 0:
		addTo(&t.Status, o.Status, 1)
		if o.failed != nil {
			t.addFailedCheck(o.failed.name, FailedCheck{Count: 1})
		}
		if o.Status.Failed() && (o.expected || o.failed != nil) {
			t.Overruled++
		}
	case o.Failure != "":
		addTo(&t.Errors, o.Failure, 1)
	default:
		addTo(&t.NotSent, o.Obstacle, 1)
	}
}

// Merge adds another tally.
func (t *Tally) Merge(other *Tally) {
	t.Scheduled += other.Scheduled
	addAll(&t.NotSent, other.NotSent)
	addAll(&t.Status, other.Status)
	addAll(&t.Errors, other.Errors)
	for name, failed := range other.FailedChecks {
		t.addFailedCheck(name, failed)
	}
	t.Overruled += other.Overruled
	t.Skipped += other.Skipped
	t.Latency.Merge(other.Latency)
}

// Unsent counts the requests that were never sent.
func (t *Tally) Unsent() int64 { return sum(t.NotSent) }

// Answered counts the requests that got an answer, whatever its status.
func (t *Tally) Answered() int64 { return sum(t.Status) }

// Ended counts the requests whose outcome is known.
func (t *Tally) Ended() int64 { return t.Unsent() + t.Answered() + sum(t.Errors) }

// Failed counts the requests that ended without an answer or with a bad one.
// Those cut off by an interruption are not among them.
func (t *Tally) Failed() int64 {
	return t.BadAnswers() + t.Unsent() + sum(t.Errors) - t.NotSent[Interrupted] - t.Errors[Unfinished]
}

// BadAnswers counts the answers that failed a check, or whose status is a
// failure that was not expected.
func (t *Tally) BadAnswers() int64 {
	bad := t.ChecksFailed() - t.Overruled
	for status, n := range t.Status {
		if status.Failed() {
			bad += n
		}
	}
	return bad
}

// ChecksFailed counts the answers that failed a check.
func (t *Tally) ChecksFailed() (n int64) {
	for _, failed := range t.FailedChecks {
		n += failed.Count
	}
	return n
}

// GivenUp counts the requests that stand in Latency as the timeout, though
// they would have taken longer.
func (t *Tally) GivenUp() int64 { return t.Errors[Timeout] + t.Unsent() }

func addTo[K comparable](counts *map[K]int64, key K, n int64) {
	if *counts == nil {
		*counts = map[K]int64{}
	}
	(*counts)[key] += n
}

func addAll[K comparable](counts *map[K]int64, more map[K]int64) {
	for key, n := range more {
		addTo(counts, key, n)
	}
}

func sum[K comparable](counts map[K]int64) (total int64) {
	for _, n := range counts {
		total += n
	}
	return total
}

// Measures are what a run measures over all its requests, without the warm-up.
type Measures struct {
	// ServiceTime runs from the moment a request was written.
	ServiceTime Histogram `json:"service_time,omitzero"`
	// Lateness is how long after its due time the generator got round to a
	// request. The wait for a connection is not part of it.
	Lateness Histogram `json:"lateness,omitzero"`
	// Waited counts the requests that found every connection busy.
	Waited int64 `json:"waited,omitempty"`
	// ServerStreams is a server's limit on streams, if requests waited and it was below ours.
	ServerStreams int `json:"server_streams,omitempty"`
	// OwnLimit is FileLimit or PortLimit, if one kept a connection from opening.
	OwnLimit Obstacle `json:"own_limit,omitempty"`
	// CPU is the processor time that the process used, of CPULimit that it could have.
	CPU      time.Duration `json:"cpu_nanoseconds,omitempty"`
	CPULimit time.Duration `json:"cpu_limit_nanoseconds,omitempty"`
	// Bytes is the size of the answers.
	Bytes    int64    `json:"bytes,omitempty"`
	Renewals Renewals `json:"renewals,omitzero"`
	// LastSent is when the last request or flow of the schedule went out, from the start of the run.
	LastSent time.Duration `json:"last_sent_nanoseconds,omitempty"`
	// Details hold a message for some kinds of failure, and for gRPC statuses by their names.
	Details map[Failure]string `json:"details,omitempty"`
}

func (m *Measures) merge(other *Measures) {
	m.ServiceTime.Merge(other.ServiceTime)
	m.Lateness.Merge(other.Lateness)
	m.Waited += other.Waited
	m.ServerStreams = cmp.Or(other.ServerStreams, m.ServerStreams)
	m.OwnLimit = cmp.Or(m.OwnLimit, other.OwnLimit)
	m.CPU += other.CPU
	m.CPULimit += other.CPULimit
	m.Bytes += other.Bytes
	m.Renewals.merge(other.Renewals)
	m.LastSent = max(m.LastSent, other.LastSent)
	if m.Details == nil {
		m.Details = map[Failure]string{}
	}
	maps.Copy(m.Details, other.Details)
}

// Interval is about a second of a run. A request is scheduled in the interval
// in which it was due, and its outcome counts in the one in which it ended.
type Interval struct {
	At     time.Duration `json:"at_nanoseconds"` // from the start of the run
	Length time.Duration `json:"length_nanoseconds"`

	Requests []Tally `json:"requests"` // in the order of Setup.Names
	// Flows counts whole flows, each with the outcome of the step that ended it.
	Flows  []Tally `json:"flows,omitempty"`
	Warmup Tally   `json:"warmup,omitzero"`
	Measures
	// Started counts the plain requests and the flows that came due, and Sent all
	// requests written. Both include the warm-up.
	Started int64 `json:"started,omitempty"`
	Sent    int64 `json:"sent"`
	// Connections and Outstanding requests are as of the interval's end.
	Connections int64 `json:"connections"`
	Outstanding int64 `json:"outstanding"`
}

// Merge adds the same second of another shard.
func (in *Interval) Merge(other *Interval) {
	end := max(in.At+in.Length, other.At+other.Length)
	in.At = min(in.At, other.At)
	in.Length = end - in.At
	for i := range other.Requests {
		in.Requests[i].Merge(&other.Requests[i])
	}
	for i := range other.Flows {
		in.Flows[i].Merge(&other.Flows[i])
	}
	in.Started += other.Started
	in.Warmup.Merge(&other.Warmup)
	in.merge(&other.Measures)
	in.Sent += other.Sent
	in.Connections += other.Connections
	in.Outstanding += other.Outstanding
}
