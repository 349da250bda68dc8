// Package proof checks a pool size under load. It drives a target, reads the
// sizing, sets one size after another through the admin endpoint, and measures
// each beside its prediction.
package proof

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/report"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// maxRemeasures is how often the measuring is extended while calls come and give no size.
const maxRemeasures = 2

// Proof says what to prove. Only Dependency, Sizes and Progress may be zero.
type Proof struct {
	// Plan is the load. Its stages are replaced by Rate, for as long as it takes.
	Plan load.Plan
	Rate float64
	// Feed reads the instances that have the guard. The caller closes it.
	Feed   scrape.Feed
	Client *tuning.Client
	// Dependency is NAME or CALLER/NAME. It may be empty if there is only one.
	Dependency string

	// Measure is how long the sizing is measured for, and Step how long each size is.
	Measure, Step time.Duration
	// Sizes are those to try. The default is little_p99, minimum, suggested, the size in
	// force, one that 1% of the calls should find full, and the least that a queue allows.
	Sizes    []int
	Progress func(line string)
}

// session is one run of a proof.
type session struct {
	*Proof
	analyzer *diagnose.Analyzer
	snapshot *scrape.Snapshot
	report   *diagnose.Report
	edge     diagnose.Edge
	// sizedMean is the mean slot time that the predictions rest on.
	sizedMean float64

	mu sync.Mutex
	// requests are those that ended since they were last taken.
	requests load.Tally
	// setup is nil until the load has begun.
	setup atomic.Pointer[load.Setup]
}

// Run leaves every pool as it found it, however it ends. When ctx is cancelled
// or a step fails, the result has what was measured until then, if anything.
func (p *Proof) Run(ctx context.Context) (*Result, error) {
	s := &session{Proof: p, analyzer: diagnose.NewAnalyzer()}
	plan := p.Plan.Steady(p.Rate)
	plan.OnInterval = s.count
	if err := plan.Check(); err != nil {
		return nil, err
	}
	if err := s.prepare(ctx); err != nil {
		return nil, err
	}

	loading, stop := context.WithCancel(ctx)
	plan.OnStart = func(setup load.Setup) error {
		s.setup.Store(&setup)
		return nil
	}
	var sent *load.Result
	var loadErr error
	var running sync.WaitGroup
	running.Go(func() {
		defer stop()
		sent, loadErr = load.Run(loading, plan)
	})
	result, err := s.prove(loading)
	stop()
	running.Wait()
	if loadErr != nil {
		return nil, errors.Join(loadErr, withoutCancel(err))
	}
	if result != nil {
		result.Interrupted = ctx.Err() != nil
		result.Undelivered = report.Summarize(&report.Run{Result: sent}).Undelivered
		result.judge()
		return result, withoutCancel(err)
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted before there was a size to try; nothing was changed")
	}
	return nil, err
}

// withoutCancel keeps an error that says more than that the run was stopped.
func withoutCancel(err error) error {
	if err == context.Canceled { //nolint:errorlint // One that wraps it has more to say.
		return nil
	}
	return err
}

// prepare finds the guard, and checks that it can be changed, before any load.
func (s *session) prepare(ctx context.Context) error {
	for s.snapshot == nil || slices.ContainsFunc(s.snapshot.Sources, func(source scrape.SourceStatus) bool { return source.Pending }) {
		if err := s.next(ctx); err != nil {
			return err
		}
	}
	for _, source := range s.snapshot.Sources {
		if !source.Up {
			return errors.New(source.Problem)
		}
	}
	found, err := s.report.Find(s.Dependency)
	if err != nil {
		return err
	}
	if len(found) > 1 {
		return fmt.Errorf("pick one dependency with --dependency: %s", diagnose.NameAll(found))
	}
	s.edge = found[0].Edge
	for _, in := range s.instances() {
		if _, err := s.Client.State(ctx, s.urlOf(in.Source), s.edge.Dependency); err != nil {
			return fmt.Errorf("checking that %s can be changed: %w", in.Source, err)
		}
	}
	return nil
}

func (s *session) prove(ctx context.Context) (*Result, error) {
	// A scenario's login may take long, and there is nothing to measure until it is over.
	for s.Plan.Login != nil && s.setup.Load() == nil {
		if err := s.next(ctx); err != nil {
			return nil, err
		}
	}
	s.say("Sending %s, and measuring %s for %s.", show.Rate(s.Rate), s.edge, s.Measure)
	// Connections open and caches fill in the first moments, which are not the
	// traffic to size for.
	if err := s.watch(ctx, max(s.Plan.Warmup, s.settleTime()+s.Plan.LongestThink()), nil); err != nil {
		return nil, err
	}
	s.analyzer = diagnose.NewAnalyzer()
	if err := s.watch(ctx, s.Measure, nil); err != nil {
		return nil, err
	}
	// A pause of the service, or thin traffic, can leave too few calls to size from.
	for again := 0; again < maxRemeasures && !s.hasSize() && s.row().Rate.Or(0) > 0; again++ {
		s.say("There is no size yet; measuring for another %s.", s.Measure)
		if err := s.watch(ctx, s.Measure, nil); err != nil {
			return nil, err
		}
	}
	row := s.row()
	if !s.hasSize() {
		return nil, s.noSize(row.Sizing)
	}
	s.sizedMean = row.Sizing.MeanSeconds.Or(0)
	pool := row.Sizing.Pool()
	result := &Result{Edge: s.edge, Rate: s.Rate, Instances: row.Instances, Sizing: row.Sizing, Queue: pool.Queue, Trials: []Trial{}}
	for _, prediction := range s.predictions(row) {
		trial, err := s.try(ctx, prediction)
		if trial != nil {
			result.Trials = append(result.Trials, *trial)
			s.say("Size %d rejected %s of %s.", trial.Size, show.Percent(trial.Rejections.Or(0)), show.Count(int(trial.Calls), "call"))
		}
		if err != nil {
			return result, err
		}
	}
	return result, nil
}

// hasSize is false for a size that was kept from before the dependency turned slow.
func (s *session) hasSize() bool {
	figures := s.row().Sizing
	return figures != nil && figures.Minimum.IsKnown() && !figures.Baseline
}

func (s *session) noSize(figures *sizing.Sizes) error {
	why := "It is no longer in the metrics."
	if figures != nil && len(figures.Notes) > 0 {
		why = figures.Notes[0]
	}
	if requests := s.takeRequests(); requests.Failed() > 0 {
		why += fmt.Sprintf(" Of %s, %d failed.", show.Count(int(requests.Ended()), "request"), requests.Failed())
	}
	return fmt.Errorf("no size to prove for %s. %s Check that the load reaches it, or try another --rate or a longer --measure", s.edge, why)
}

// predictions come largest first, so that the harm done by a small pool, such
// as a breaker opened upstream, spoils no other trial.
func (s *session) predictions(row diagnose.Dependency) []sizing.Prediction {
	pool, figures := row.Sizing.Pool(), row.Sizing
	sizes := slices.Clone(s.Sizes)
	if len(sizes) == 0 {
		short := row.Plan(sizing.Goal{Rejections: 0.01}).Minimum
		sizes = []int{pool.Size, int(short.Or(0)), int(figures.LittleP99.Or(0)), int(figures.Minimum.Or(0)), int(figures.Suggested.Or(0)), figures.WithQueue(pool)}
	}
	predictions := figures.PredictSizes(pool, sizes)
	slices.Reverse(predictions)
	return predictions
}

func (s *session) next(ctx context.Context) error {
	snapshot, err := s.Feed.Next(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("reading the metrics: %w", err)
	}
	s.snapshot, s.report = snapshot, s.analyzer.Observe(snapshot)
	return nil
}

// watch reads snapshots for about this long, and at least one.
func (s *session) watch(ctx context.Context, length time.Duration, each func()) error {
	for start := s.snapshot.At; ; {
		before := s.snapshot.At
		if err := s.next(ctx); err != nil {
			return err
		}
		if each != nil {
			each()
		}
		if now := s.snapshot.At; now.Sub(start)+now.Sub(before)/2 >= length {
			return nil
		}
	}
}

func (s *session) row() diagnose.Dependency {
	for _, d := range s.report.Dependencies {
		if d.Edge == s.edge {
			return d
		}
	}
	return diagnose.Dependency{}
}

func (s *session) instances() []scrape.Instance {
	for _, e := range s.snapshot.Edges {
		if e.Caller == s.edge.Caller && e.Dependency == s.edge.Dependency {
			return e.Instances
		}
	}
	return nil
}

func (s *session) urlOf(source string) string {
	for _, status := range s.snapshot.Sources {
		if status.Source == source {
			return status.URL
		}
	}
	return ""
}

func (s *session) count(in *load.Interval) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range in.Requests {
		s.requests.Merge(&in.Requests[i])
	}
}

func (s *session) takeRequests() load.Tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.requests
	s.requests = load.Tally{}
	return taken
}

func (s *session) say(format string, args ...any) {
	if s.Progress != nil {
		s.Progress(show.Text(fmt.Sprintf(format, args...)))
	}
}
