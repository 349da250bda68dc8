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
}

// tally counts the requests of one name, or without a name all of them.
func (r *Run) tally(request string) *load.Tally {
	if request == "" {
		return &r.Result.Tally
	}
	if i := slices.Index(r.Result.Setup.Names, request); i >= 0 {
		return &r.Result.Requests[i]
	}
	return &load.Tally{}
}

// Summary is the verdict on a run, with its figures. It is what --json prints.
type Summary struct {
	Counts
	ServiceTime Percentiles `json:"service_time_seconds"`
	// Lateness is the generator's own part of the latency.
	Lateness Percentiles `json:"lateness_seconds"`
	// CPUShare is how much of its cores the generator used.
	CPUShare scrape.Value `json:"cpu_share"`

	Mode    string    `json:"mode"` // open_loop or closed_loop
	Start   time.Time `json:"start"`
	Seconds float64   `json:"duration_seconds"`
	Seed    uint64    `json:"seed"`
	Shards  []int     `json:"shards"`

	// AskedRate is unknown in a closed loop.
	AskedRate scrape.Value `json:"asked_rate"`
	// DeliveredRate counts the requests that were written.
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

	Requests []Request `json:"requests"`
	Server   *Server   `json:"server"`
	Checks   []Check   `json:"checks"`
	Notes    []string  `json:"notes,omitempty"`
	Passed   bool      `json:"passed"`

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
	// ErrorShare counts whatever got no answer, or a status from 400 up.
	ErrorShare scrape.Value `json:"error_share"`
	Latency    Percentiles  `json:"latency_seconds"`
}

// Request holds the results of one name in the mix.
type Request struct {
	Name string `json:"name"`
	Counts
}

// Percentiles are in seconds.
type Percentiles struct {
	P50  scrape.Value `json:"p50"`
	P90  scrape.Value `json:"p90"`
	P99  scrape.Value `json:"p99"`
	P999 scrape.Value `json:"p999"`
	Max  scrape.Value `json:"max"`
}

// Summarize works out a run's figures and checks its thresholds.
func Summarize(run *Run) *Summary {
	r := run.Result
	s := &Summary{
		Counts:      countsOf(&r.Tally),
		ServiceTime: percentilesOf(r.ServiceTime), Lateness: percentilesOf(r.Lateness),
		CPUShare: share(int64(r.CPU), int64(r.CPULimit)),
		Mode:     "open_loop", Start: r.Setup.Start, Seed: r.Setup.Seed, Shards: run.Shards,
		Interrupted: r.Interrupted, Waited: r.Waited, OwnLimit: r.OwnLimit, Bytes: r.Bytes, ErrorDetails: r.Details,
		Server: run.Server, run: run,
	}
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
		s.Requests = append(s.Requests, Request{name, countsOf(&r.Requests[i])})
	}
	s.measureDelivery()
	s.addNotes()
	s.judge()
	return s
}

func countsOf(t *load.Tally) Counts {
	c := Counts{
		Scheduled: t.Scheduled, NotSent: t.Unsent(), Latency: percentilesOf(t.Latency),
		NotSentCauses: map[load.Obstacle]int64{}, Status: map[load.Status]int64{}, Errors: map[load.Failure]int64{},
		ErrorShare: errorShare(t),
	}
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

func percentilesOf(h load.Histogram) Percentiles {
	return Percentiles{quantile(h, 0.5), quantile(h, 0.9), quantile(h, 0.99), quantile(h, 0.999), quantile(h, 1)}
}

func quantile(h load.Histogram, q float64) scrape.Value {
	if h.IsZero() {
		return scrape.Value{}
	}
	return scrape.Known(h.Quantile(q).Seconds())
}

func share(part, whole int64) scrape.Value { return scrape.Known(float64(part) / float64(whole)) }
