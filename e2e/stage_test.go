package e2e

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/resiltop/resiltop/cmd/resiltop/demo"
	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/fixtures"
	"github.com/resiltop/resiltop/scrape"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// stage is a running demo, watched as the dashboard watches it.
type stage struct {
	*demo.Demo
	t        *testing.T
	ledger   ledger
	analyzer *diagnose.Analyzer
	snapshot *scrape.Snapshot
	report   *diagnose.Report
}

// start runs a healthy shop for one window, in which no alert may fire.
func start(t *testing.T, traffic demo.Traffic) *stage {
	t.Parallel()
	s := &stage{t: t, analyzer: diagnose.NewAnalyzer()}
	var err error
	if s.Demo, err = demo.Start(fixtures.Config{Trace: s.ledger.add}, scrape.Config{}, traffic); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	// On a busy machine the shop itself stalls, and would then rightly reject calls.
	roomy := fixtures.Sound()
	roomy.Orders.Bulkhead.Size, roomy.Risk.Bulkhead.Size = 100, 100
	roomy.Credit.Bulkhead.Size, roomy.Recommendations.Bulkhead.Size = 100, 100
	if err := s.Shop.Apply(roomy); err != nil {
		t.Fatal(err)
	}
	for range 6 {
		if s.next(); len(s.report.Alerts) > 0 {
			t.Fatalf("an alert while healthy: %#v", s.report.Alerts)
		}
	}
	return s
}

func (s *stage) next() {
	s.t.Helper()
	var err error
	if s.snapshot, err = s.Feed.Next(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
	s.report = s.analyzer.Observe(s.snapshot)
}

func (s *stage) play(name string) {
	s.t.Helper()
	scene, err := demo.FindScene(name)
	if err == nil {
		err = scene.Stage(s.Shop)
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

// within waits for a report that passes every check. Reports come once a second.
func (s *stage) within(seconds int, checks ...func() error) {
	s.t.Helper()
	var err error
	for range seconds {
		s.next()
		err = nil
		for _, check := range checks {
			err = errors.Join(err, check())
		}
		if err == nil {
			return
		}
	}
	s.t.Fatalf("after %d s: %v\nalerts: %#v", seconds, err, s.report.Alerts)
}

func (s *stage) row(dependency string) diagnose.Dependency {
	s.t.Helper()
	i := slices.IndexFunc(s.report.Dependencies, func(d diagnose.Dependency) bool { return d.Dependency == dependency })
	if i < 0 {
		s.t.Fatalf("no row for %s", dependency)
	}
	return s.report.Dependencies[i]
}

// truth reads the ledger over the very stretch that the row's figures cover.
func (s *stage) truth(dependency string) (truth, float64) {
	i := slices.IndexFunc(s.snapshot.Edges, func(e scrape.Edge) bool { return e.Dependency == dependency })
	in := s.snapshot.Edges[i].Instances[0]
	return s.ledger.over(in.At, in.Window.Seconds, dependency), in.Window.Seconds
}

func near(what string, got scrape.Value, want, tolerance float64) error {
	if n, ok := got.Get(); !ok || !(math.Abs(n-want) <= tolerance*want) {
		return fmt.Errorf("%s is %v, want %.4g within %.0f%%", what, got.Or(math.NaN()), want, tolerance*100)
	}
	return nil
}

func (s *stage) rateAgrees(dependencies ...string) func() error {
	return func() (err error) {
		for _, d := range dependencies {
			counted, seconds := s.truth(d)
			// In a trickle, one call at the window's edge is more than 5%.
			tolerance := max(0.05, 1.1/max(counted.calls, 1))
			err = errors.Join(err, near("the rate to "+d, s.row(d).Rate, counted.calls/seconds, tolerance))
		}
		return err
	}
}

// amplificationAgrees is for edges that refuse no call.
func (s *stage) amplificationAgrees(dependencies ...string) func() error {
	return func() (err error) {
		for _, d := range dependencies {
			counted, _ := s.truth(d)
			err = errors.Join(err, near("amplification to "+d, s.row(d).Amplification, counted.requests/counted.calls, 0.05))
		}
		return err
	}
}

func (s *stage) p99Agrees(dependencies ...string) func() error {
	return func() (err error) {
		for _, d := range dependencies {
			counted, _ := s.truth(d)
			err = errors.Join(err, near("P99 of "+d, s.row(d).P99Seconds, counted.p99, 0.15))
		}
		return err
	}
}

func (s *stage) alert(kind, dependency string) func() error {
	return func() error {
		if !slices.ContainsFunc(s.report.Alerts, func(a diagnose.Alert) bool { return a.Kind == kind && a.Dependency == dependency }) {
			return fmt.Errorf("no %s alert on %s", kind, dependency)
		}
		return nil
	}
}

func (s *stage) cause(subject string) func() error {
	return func() error {
		if len(s.report.Causes) == 0 || s.report.Causes[0].Subject != subject {
			return fmt.Errorf("the causes are %+v, want %s first", s.report.Causes, subject)
		}
		return nil
	}
}

// usersFail checks the share of errors that the gateway answers.
func (s *stage) usersFail(least, most float64) func() error {
	return func() error {
		i := slices.IndexFunc(s.report.Services, func(service diagnose.Service) bool { return service.Name == "gateway" })
		if share := s.report.Services[i].ErrorShare.Or(-1); share < least || share > most {
			return fmt.Errorf("users get %.3f errors, want %v to %v", share, least, most)
		}
		return nil
	}
}
