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
	"github.com/resiltop/resiltop/internal/teststall"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/scrape"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// stage is a running demo, watched as the dashboard watches it.
type stage struct {
	*demo.Demo
	t        testing.TB
	ledger   ledger
	analyzer *diagnose.Analyzer
	snapshot *scrape.Snapshot
	report   *diagnose.Report
}

// perform plays a scene on a new shop.
func perform(t *testing.T, traffic demo.Traffic, scene func(*stage)) {
	teststall.Run(t, func(t testing.TB) {
		s := &stage{t: t, analyzer: diagnose.NewAnalyzer()}
		var err error
		s.Demo, err = demo.Start(fixtures.Config{Trace: s.ledger.add}, scrape.Config{}, traffic)
		s.must(err)
		t.Cleanup(func() {
			if err := s.Close(); err != nil {
				t.Error(err)
			}
		})
		s.beginHealthy()
		scene(s)
	})
}

func (s *stage) must(err error) {
	if err != nil {
		s.t.Fatal(err)
	}
}

// beginHealthy watches for one window, in which no alert may fire.
func (s *stage) beginHealthy() {
	// On a busy machine the shop itself stalls, and would then rightly reject calls.
	roomy := fixtures.Sound()
	roomy.Orders.Bulkhead.Size, roomy.Risk.Bulkhead.Size = 100, 100
	roomy.Credit.Bulkhead.Size, roomy.Recommendations.Bulkhead.Size = 100, 100
	s.must(s.Shop.Apply(roomy))
	for range 6 {
		if s.next(); len(s.report.Alerts) > 0 {
			s.t.Fatalf("an alert while healthy: %#v", s.report.Alerts)
		}
	}
}

func (s *stage) next() {
	var err error
	s.snapshot, err = s.Feed.Next(s.t.Context())
	s.must(err)
	s.report = s.analyzer.Observe(s.snapshot)
}

func (s *stage) play(name string) {
	scene, err := demo.FindScene(name)
	s.must(err)
	s.must(scene.Stage(s.Shop))
}

// tune changes a setting of one of the gateway's guards.
func (s *stage) tune(dependency, setting, value string) {
	_, err := s.Client.Apply(s.t.Context(), s.Shop.Gateway.MetricsURL(), resiladmin.Change{Dependency: dependency, Set: map[string]string{setting: value}})
	s.must(err)
}

// within waits for a report that passes every check. Reports come once a second.
func (s *stage) within(seconds int, checks ...func() error) {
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
