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
	// Latency runs from the moment a request was due.
	Latency Histogram `json:"latency,omitzero"`
}

func (t *Tally) count(o *outcome, latency time.Duration) {
	switch {
	case o.Status != 0:
		addTo(&t.Status, o.Status, 1)
	case o.Failure != "":
		addTo(&t.Errors, o.Failure, 1)
	default:
		addTo(&t.NotSent, o.Obstacle, 1)
	}
	t.Latency.Record(latency)
}

// Merge adds another tally.
func (t *Tally) Merge(other *Tally) {
	t.Scheduled += other.Scheduled
	addAll(&t.NotSent, other.NotSent)
	addAll(&t.Status, other.Status)
	addAll(&t.Errors, other.Errors)
	t.Latency.Merge(other.Latency)
}

// Unsent counts the requests that were never sent.
func (t *Tally) Unsent() int64 { return sum(t.NotSent) }

// Answered counts the requests that got an answer, whatever its status.
func (t *Tally) Answered() int64 { return sum(t.Status) }

// Ended counts the requests whose outcome is known.
func (t *Tally) Ended() int64 { return t.Unsent() + t.Answered() + sum(t.Errors) }

// Failed counts the requests that ended without an answer or with a status
// that says so. Those cut off by an interruption are not among them.
func (t *Tally) Failed() int64 {
	failed := t.Unsent() + sum(t.Errors) - t.NotSent[Interrupted] - t.Errors[Unfinished]
	for status, n := range t.Status {
		if status.Failed() {
			failed += n
		}
	}
	return failed
}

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
	// OwnLimit is FileLimit or PortLimit, if one kept a connection from opening.
	OwnLimit Obstacle `json:"own_limit,omitempty"`
	// CPU is the processor time that the process used, of CPULimit that it could have.
	CPU      time.Duration `json:"cpu_nanoseconds,omitempty"`
	CPULimit time.Duration `json:"cpu_limit_nanoseconds,omitempty"`
	// Bytes is the size of the answers.
	Bytes int64 `json:"bytes,omitempty"`
	// LastSent is when the last request was written, from the start of the run.
	LastSent time.Duration `json:"last_sent_nanoseconds,omitempty"`
	// Details hold a message for some kinds of failure.
	Details map[Failure]string `json:"details,omitempty"`
}

func (m *Measures) merge(other *Measures) {
	m.ServiceTime.Merge(other.ServiceTime)
	m.Lateness.Merge(other.Lateness)
	m.Waited += other.Waited
	m.OwnLimit = cmp.Or(m.OwnLimit, other.OwnLimit)
	m.CPU += other.CPU
	m.CPULimit += other.CPULimit
	m.Bytes += other.Bytes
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
	Warmup   Tally   `json:"warmup,omitzero"`
	Measures
	// Sent counts the requests written, those of the warm-up too.
	Sent int64 `json:"sent"`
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
	in.Warmup.Merge(&other.Warmup)
	in.merge(&other.Measures)
	in.Sent += other.Sent
	in.Connections += other.Connections
	in.Outstanding += other.Outstanding
}
