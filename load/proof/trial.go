package proof

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load/lease"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/connections"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// ttlMargin is how long a size outlives its trial if loadgen is killed.
const ttlMargin = 30 * time.Second

// slowerRatio is the rise in mean slot time that explains a missed prediction.
const slowerRatio = 1.25

// Trial is one size, predicted and measured.
type Trial struct {
	Size   int      `json:"size"`
	Labels []string `json:"labels,omitempty"`
	// Predicted and Rejections are shares of the calls offered to the pool.
	Predicted  scrape.Value `json:"predicted_rejections"`
	Rejections scrape.Value `json:"rejections"`
	// Calls, Rejected and the slot times are those of the instance that rejected most.
	Calls       int64        `json:"calls"`
	Rejected    int64        `json:"rejected"`
	MeanSeconds scrape.Value `json:"mean_seconds"`
	P99Seconds  scrape.Value `json:"p99_seconds"`
	// PredictedWait is the mean time in the queue.
	PredictedWait scrape.Value `json:"predicted_wait_seconds"`
	// PredictedWaits and Waits are the shares that queued. They are unknown without a queue.
	PredictedWaits scrape.Value `json:"predicted_waits"`
	Waits          scrape.Value `json:"waits"`
	// Connections is the most that the database counted, from all its clients, if its exporter is read.
	Connections scrape.Value `json:"connections"`

	// Requests, Failed and the latencies are as the load's client saw them.
	Requests   int64        `json:"requests"`
	Failed     int64        `json:"failed"`
	LatencyP50 scrape.Value `json:"latency_p50_seconds"`
	LatencyP99 scrape.Value `json:"latency_p99_seconds"`
	// These mark a percentile that falls among requests that were given up.
	P50AtLeast bool `json:"latency_p50_at_least,omitempty"`
	P99AtLeast bool `json:"latency_p99_at_least,omitempty"`

	// Spoiled says why the trial does not show what this size does.
	Spoiled string `json:"spoiled,omitempty"`
}

// try sets a size, measures it, and takes it back.
func (s *session) try(ctx context.Context, prediction sizing.Prediction) (trial *Trial, err error) {
	settle := s.settleTime()
	change := resiladmin.Change{
		Caller: s.edge.Caller, Dependency: s.edge.Dependency,
		Set:        map[string]string{"bulkhead.size": strconv.Itoa(prediction.Size)},
		TTLSeconds: (settle + s.Step + ttlMargin).Seconds(),
	}
	size, err := lease.Take(ctx, s.Client, s.sourceURLs(), change)
	if err != nil {
		return nil, err
	}
	defer func() {
		if endErr := size.End(ctx); endErr != nil {
			err = errors.Join(withoutCancel(err), endErr)
		}
	}()
	// The first snapshot may have been read before the change.
	if err := s.next(ctx); err != nil {
		return nil, err
	}
	if err := s.watch(ctx, settle, nil); err != nil {
		return nil, err
	}
	return s.measure(ctx, prediction)
}

// settleTime lets the calls that the last size admitted end.
func (s *session) settleTime() time.Duration {
	settle := min(s.Step/10, 2*time.Second)
	if sizing := s.row().Sizing; sizing != nil {
		settle = max(settle, time.Duration(min(2*sizing.P99Seconds.Or(0), s.Step.Seconds())*float64(time.Second)))
	}
	return settle
}

func (s *session) measure(ctx context.Context, prediction sizing.Prediction) (*Trial, error) {
	trial := &Trial{Size: prediction.Size, Labels: prediction.Labels, Predicted: prediction.Rejections, PredictedWait: prediction.WaitSeconds}
	trial.PredictedWaits = prediction.Waits
	counts := map[string]scrape.Counts{}
	s.takeRequests()
	err := s.watch(ctx, s.Step, func() {
		trial.Connections = trial.Connections.Max(s.openConnections())
		for _, in := range s.instances() {
			counts[in.Source] = counts[in.Source].Then(in.Step)
			if why := whyNotValid(in, trial.Size); why != "" {
				trial.Spoiled = why
			}
		}
	})
	if err != nil {
		return nil, err
	}
	if sizing := s.row().Sizing; trial.Spoiled == "" && sizing != nil && sizing.Baseline {
		trial.Spoiled = "the dependency turned slow or began to fail"
	}

	for _, c := range counts {
		trial.keepWorst(&c)
	}
	switch mean := trial.MeanSeconds.Or(0); {
	case trial.Spoiled != "":
	case trial.Calls == 0:
		trial.Spoiled = "no call reached the pool"
	case mean > slowerRatio*s.sizedMean && trial.Rejections.Or(0) > max(allowed, 2*trial.Predicted.Or(0)):
		trial.Spoiled = fmt.Sprintf("calls took %s on average, not the %s that was sized for", show.Seconds(mean), show.Seconds(s.sizedMean))
	}
	requests := s.takeRequests()
	if trial.Requests, trial.Failed = requests.Ended(), requests.Failed(); trial.Requests > 0 {
		p50, p99 := requests.Latency.Quantile(0.5), requests.Latency.Quantile(0.99)
		trial.LatencyP50, trial.P50AtLeast = scrape.Known(p50.Seconds()), s.setup.Load().IsLowerBound(p50, requests.GivenUp())
		trial.LatencyP99, trial.P99AtLeast = scrape.Known(p99.Seconds()), s.setup.Load().IsLowerBound(p99, requests.GivenUp())
	}
	return trial, nil
}

// keepWorst takes an instance's figures if it rejected the largest share yet.
func (t *Trial) keepWorst(c *scrape.Counts) {
	// Not all arrivals: those that a rate limit or a breaker refused never met the pool.
	rejected := c.Calls[scrape.RejectedFull].Or(0)
	calls := rejected + c.SlotTime.Count.Or(0)
	if calls > 0 && rejected/calls >= t.Rejections.Or(0) {
		t.Calls, t.Rejected, t.Rejections = int64(calls), int64(rejected), scrape.Known(rejected/calls)
		t.MeanSeconds, t.P99Seconds = c.SlotTime.Mean(), c.SlotTime.Quantile(0.99)
	}
	if t.PredictedWaits.IsKnown() {
		t.Waits = t.Waits.Max(c.Waits.Over(scrape.Known(calls)).AtMost(1))
	}
}

// openConnections is unknown unless the pool leads to a database whose exporter is read.
func (s *session) openConnections() scrape.Value {
	totals, _ := connections.Add(connections.In(s.snapshot), s.snapshot, nil)
	for _, total := range totals {
		if total.Includes(s.edge.Caller, s.edge.Dependency) {
			return total.Open
		}
	}
	return scrape.Value{}
}

func whyNotValid(in scrape.Instance, size int) string {
	switch {
	case in.Stale:
		return in.Source + " could not be read"
	case in.Restarted:
		return in.Source + " restarted"
	case in.Bulkhead == nil || in.Bulkhead.Size != scrape.Known(float64(size)):
		return "the size on " + in.Source + " did not stay as it was set"
	case in.Step.Limited.Or(0) > 0 || in.Bulkhead.Limit.Float() < float64(size):
		return "the adaptive limit on " + in.Source + " came down, so it refused calls that this size would take"
	}
	return ""
}

func (s *session) sourceURLs() []string {
	var urls []string
	for _, in := range s.instances() {
		urls = append(urls, s.urlOf(in.Source))
	}
	return urls
}
