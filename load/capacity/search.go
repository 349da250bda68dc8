// Package capacity finds the highest rate at which a target meets its
// thresholds.
package capacity

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load/report"
	"github.com/resiltop/resiltop/scrape"
)

// Search doubles the rate until a step fails, and then halves the gap between
// the highest rate that passed and the lowest that failed.
type Search struct {
	// From is a rate that the target surely takes, and To the highest to try.
	From, To float64
	// Step is how long each rate is held.
	Step time.Duration
	// Precision is the gap, as a share of the answer, at which the search ends.
	Precision float64
	// Recovery is how long the target may take to be well again after a failed step.
	Recovery time.Duration

	// Try holds a rate for a time, and judges the run.
	Try func(ctx context.Context, rate float64, d time.Duration) (*report.Summary, error)
	// Progress is told in one line what the search has just done.
	Progress func(string)
}

// Result is what a search found.
type Result struct {
	// Capacity is the highest rate that passed; unknown when none did.
	Capacity scrape.Value `json:"capacity"`
	// AtLeast means that the target may well take more.
	AtLeast bool `json:"at_least"`
	// GaveWay is from the lowest rate that failed; nil when none did.
	GaveWay *Limit `json:"gave_way"`
	// Unfinished says why the search stopped early.
	Unfinished string `json:"unfinished,omitempty"`
	Steps      []Step `json:"steps"`
}

// Step is one rate that was tried.
type Step struct {
	Rate float64 `json:"rate"`
	*report.Summary
}

// Found reports whether the search came to an answer about the target.
func (r *Result) Found() bool {
	return r.Capacity.IsKnown() && r.Unfinished == "" && (r.GaveWay == nil || r.GaveWay.Side == Target)
}

// Run searches. Cancelling the context gives the result so far.
func (s *Search) Run(ctx context.Context) (*Result, error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	r := &Result{Steps: []Step{}}
	passed, failed := 0.0, math.Inf(1)
	for rate, more := s.From, true; more && r.Unfinished == ""; {
		summary, err := s.Try(ctx, rate, s.Step)
		if ctx.Err() != nil {
			r.Unfinished = "it was interrupted"
			break
		}
		if err != nil {
			return nil, err
		}
		step := Step{rate, summary}
		r.Steps = append(r.Steps, step)
		s.Progress(step.String())
		if summary.Passed {
			passed, r.Capacity = rate, scrape.Known(rate)
		} else {
			failed, r.GaveWay = rate, limitOf(step, r.Steps[0])
		}
		if rate, more = s.next(passed, failed); more && !summary.Passed {
			if r.Unfinished, err = s.awaitRecovery(ctx); err != nil {
				return nil, err
			}
		}
	}
	r.AtLeast = passed > 0 && (r.GaveWay == nil || !r.Found())
	return r, nil
}

func (s *Search) validate() error {
	switch {
	case !(s.From > 0 && s.To >= s.From):
		return fmt.Errorf("cannot search from %g to %g a second; the first rate must be over 0, and not over the last", s.From, s.To)
	case !(s.Precision >= 0.001 && s.Precision < 1):
		return fmt.Errorf("the precision is %g; use a share from 0.001 to below 1, such as 0.05", s.Precision)
	case s.Step <= 0 || s.Recovery <= 0:
		return fmt.Errorf("the step is %s and the recovery time %s; both must be over 0", s.Step, s.Recovery)
	}
	return nil
}

func (s *Search) next(passed, failed float64) (rate float64, more bool) {
	if math.IsInf(failed, 1) {
		return min(2*passed, s.To), passed < s.To
	}
	rate = (passed + failed) / 2
	if failed-passed > 2 {
		rate = math.Round(rate)
	}
	return rate, passed > 0 && failed-passed > s.Precision*passed
}

// probeTime is the length of one look at a recovering target.
const probeTime = 2 * time.Second

// awaitRecovery sends the first rate until that passes again. Silence would
// not do: it shows no backlog, and a breaker needs calls to close.
func (s *Search) awaitRecovery(ctx context.Context) (unfinished string, err error) {
	began := time.Now()
	length := min(s.Step, max(probeTime, time.Duration(float64(time.Second)/s.From)))
	for {
		probe, err := s.Try(ctx, s.From, length)
		switch {
		case ctx.Err() != nil:
			return "it was interrupted", nil
		case err != nil:
			return "", err
		case probe.Passed:
			s.Progress(fmt.Sprintf("%10s  recovered within %s", "", show.Seconds(time.Since(began).Seconds())))
			return "", nil
		case time.Since(began) >= s.Recovery:
			return fmt.Sprintf("the target did not recover within %s, even at %s (%s)", s.Recovery, show.Rate(s.From), probe.Failures()[0]), nil
		}
	}
}

// Thresholds returns those that a search judges by. It adds one on latency where
// there is none, and drops those on the rate or on a baseline, since the search
// chooses the rate. With scraped services it adds one on alerts. The one on errors
// is built into every run.
func Thresholds(given []report.Threshold, scraped bool) []report.Threshold {
	all := slices.DeleteFunc(slices.Clone(given), func(t report.Threshold) bool { return t.OnRate() || t.IsRelative() })
	fallBackOn := func(text string, replaces func(report.Threshold) bool) {
		if !slices.ContainsFunc(all, replaces) {
			threshold, _ := report.ParseThreshold(text)
			all = append(all, threshold)
		}
	}
	fallBackOn("p99<1s", report.Threshold.OnLatency)
	if scraped {
		// A full pool whose rejections a fallback answers shows in no other.
		fallBackOn("alerts=0", report.Threshold.OnFaults)
	}
	return all
}
