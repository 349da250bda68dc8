// Package report judges a load run and presents it: as text, as JSON, as one
// HTML page, and as a run file that can be read back and merged.
package report

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/scrape"
)

// Run is all that is known of one run.
type Run struct {
	Result     *load.Result
	Server     *Server // nil when nothing was scraped
	Thresholds []Threshold
	// Shards lists those that the result holds; nil means its own alone.
	Shards []int
	// Gaps say what is missing from the run's files.
	Gaps []string
	// Drill holds the records that a drill wrote to the file, in their order.
	Drill []json.RawMessage

	reference *reference // nil without a baseline
}

// tally counts the requests or flows of one name, or without a name all requests.
func (r *Run) tally(request string) *load.Tally {
	if request == "" {
		return &r.Result.Tally
	}
	if i := slices.Index(r.Result.Setup.Names, request); i >= 0 {
		return &r.Result.Requests[i]
	}
	if i := slices.IndexFunc(r.Result.Setup.Flows, func(f load.Flow) bool { return f.Name == request }); i >= 0 {
		return &r.Result.Flows[i]
	}
	return &load.Tally{}
}

// Summary is the verdict on a run, with its figures. It is what --json prints.
type Summary struct {
	Counts
	ServiceTime        Percentiles `json:"service_time_seconds"`
	ServiceTimeAtLeast []string    `json:"service_time_at_least,omitempty"`
	// Lateness is the generator's own part of the latency.
	Lateness Percentiles `json:"lateness_seconds"`
	// CPUShare is how much of its cores the generator used.
	CPUShare scrape.Value `json:"cpu_share"`

	Mode    string    `json:"mode"` // open_loop or closed_loop
	Start   time.Time `json:"start"`
	Seconds float64   `json:"duration_seconds"`
	Seed    uint64    `json:"seed"`
	Shards  []int     `json:"shards"`

	// The rates count plain requests and flows. AskedRate is unknown in a closed loop.
	AskedRate scrape.Value `json:"asked_rate"`
	// DeliveredRate counts those that were written; a flow, unless one of its steps could not be.
	DeliveredRate  scrape.Value `json:"delivered_rate"`
	DeliveredShare scrape.Value `json:"delivered_share"`
	// Undelivered says why some load did not go out; empty when all did.
	Undelivered string `json:"undelivered,omitempty"`
	Interrupted bool   `json:"interrupted"`

	// Connections is the most that were open at the end of any second.
	Connections int64 `json:"connections"`
	// Waited counts the requests that found every connection busy.
	Waited int64 `json:"waited"`
	// OwnLimit is a limit of this machine that kept a connection from opening.
	OwnLimit     load.Obstacle           `json:"own_limit,omitempty"`
	Bytes        int64                   `json:"bytes_received"`
	ErrorDetails map[load.Failure]string `json:"error_details,omitempty"`

	// Requests has the plain requests and each step of the Flows.
	Requests    []Request     `json:"requests"`
	Flows       []Flow        `json:"flows"`
	CheckGroups []CheckGroup  `json:"failed_check_groups"`
	Renewals    load.Renewals `json:"setup_repeats,omitzero"`

	Server *Server  `json:"server"`
	Checks []Check  `json:"checks"`
	Notes  []string `json:"notes,omitempty"`
	Passed bool     `json:"passed"`

	run *Run
}

// Counts says what became of some requests. Scheduled is always the sum of
// NotSent, Status and Errors.
type Counts struct {
	Scheduled     int64                   `json:"scheduled"`
	NotSent       int64                   `json:"not_sent"`
	NotSentCauses map[load.Obstacle]int64 `json:"not_sent_causes"`
	Status        map[load.Status]int64   `json:"status"`
	Errors        map[load.Failure]int64  `json:"errors"`
	// FailedChecks counts the answers that failed their expect, or had no value to save.
	FailedChecks int64 `json:"failed_checks"`
	// BadAnswers adds to those the answers whose status is an unexpected failure.
	BadAnswers int64 `json:"bad_answers"`
	// Skipped counts steps after a failed one or an interruption, which are not among the Scheduled.
	Skipped int64 `json:"skipped"`
	// ErrorShare counts whatever got no answer, or a bad one.
	ErrorShare scrape.Value `json:"error_share"`
	Latency    Percentiles  `json:"latency_seconds"`
	// LatencyAtLeast names the percentiles that are lower bounds.
	LatencyAtLeast []string `json:"latency_at_least,omitempty"`
}

// Request holds the results of one name in the mix.
type Request struct {
	Name string `json:"name"`
	Counts
}

// Summarize works out a run's figures and checks its thresholds.
func Summarize(run *Run) *Summary {
	r := run.Result
	s := &Summary{
		Lateness: percentilesOf(func(q float64) figure { return exact(quantile(r.Lateness, q)) }),
		CPUShare: share(int64(r.CPU), int64(r.CPULimit)),
		Mode:     "open_loop", Start: r.Setup.Start, Seed: r.Setup.Seed, Shards: run.Shards,
		Interrupted: r.Interrupted, Waited: r.Waited, OwnLimit: r.OwnLimit, Bytes: r.Bytes, ErrorDetails: r.Details,
		Renewals: r.Renewals, Server: run.Server, run: run,
	}
	s.Counts, s.ServiceTime = s.countsOf(&r.Tally), percentilesOf(s.serviceTime)
	s.ServiceTimeAtLeast = s.ServiceTime.lowerBounds()
	if r.Setup.ClosedLoop {
		s.Mode = "closed_loop"
	}
	if s.Shards == nil {
		s.Shards = []int{r.Setup.Shard.Index}
	}
	for _, p := range r.Timeline {
		s.Connections = max(s.Connections, p.Connections)
	}
	for i, name := range r.Setup.Names {
		s.Requests = append(s.Requests, Request{name, s.countsOf(&r.Requests[i])})
	}
	s.addFlows()
	s.groupChecks()
	s.measureDelivery()
	s.addNotes()
	s.judge()
	return s
}

func (s *Summary) countsOf(t *load.Tally) Counts {
	c := Counts{
		Scheduled: t.Scheduled, NotSent: t.Unsent(), Latency: percentilesOf(func(q float64) figure { return s.latency(t, q) }),
		NotSentCauses: map[load.Obstacle]int64{}, Status: map[load.Status]int64{}, Errors: map[load.Failure]int64{},
		FailedChecks: t.ChecksFailed(), BadAnswers: t.BadAnswers(), Skipped: t.Skipped, ErrorShare: errorShare(t),
	}
	c.LatencyAtLeast = c.Latency.lowerBounds()
	maps.Copy(c.NotSentCauses, t.NotSent)
	maps.Copy(c.Status, t.Status)
	maps.Copy(c.Errors, t.Errors)
	return c
}

// completed leaves out the requests that an interruption cut off.
func completed(t *load.Tally) int64 {
	return t.Ended() - t.Errors[load.Unfinished] - t.NotSent[load.Interrupted]
}

func errorShare(t *load.Tally) scrape.Value { return share(t.Failed(), completed(t)) }

func quantile(h load.Histogram, q float64) scrape.Value {
	if h.IsZero() {
		return scrape.Value{}
	}
	return scrape.Known(h.Quantile(q).Seconds())
}

func share(part, whole int64) scrape.Value { return scrape.Known(float64(part) / float64(whole)) }
