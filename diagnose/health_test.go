package diagnose_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/resil"
)

// These tests are about faults that the baseline or the window cannot show by itself.

func TestErrorsThatWereAlwaysThereAreAnAlertPastATenth(t *testing.T) {
	t.Parallel()
	const alert = "dependency_failing shop -> stock"
	for _, rate := range []float64{8, 50} {
		simulate(t, 30, func(f *simFleet) {
			f.addPair(1, simLink{})
			f.change("stock", failing(0.15))
			f.drive("shop", rate)
			time.Sleep(time.Duration(600/rate) * time.Second)
			f.watch(int(250 / rate))
			wantAlertsThroughout(f.t, f.watch(20), alert)
			r := f.after(1)
			wantCause(f.t, r, "stock is failing (1", "% of attempts fail, for at least")
			if r.Dependencies[0].Sizing.Suggested.Or(0) == 0 {
				f.t.Errorf("there is no size: %+v", r.Dependencies[0].Sizing)
			}

			f.change("stock", failing(0.02))
			wantAlerts(f.t, f.after(int(600/rate)+3))
			wantAlerts(f.t, f.check())
		})
	}
}

func TestSteadyErrorsAreTracedDownAndDoNotHideASmallPool(t *testing.T) {
	t.Parallel()
	simulate(t, 31, func(f *simFleet) {
		f.addChain(resil.Policy{}, resil.Policy{}, resil.Policy{})
		f.change("credit", failing(0.15))
		f.drive("gateway", 60)
		time.Sleep(5 * time.Second)
		r := f.check()
		wantAlerts(f.t, r, "dependency_failing risk -> credit")
		wantCause(f.t, r, "credit is failing")

		f.tune("risk", "credit", func(p *resil.Policy) { p.Bulkhead.Size = 2 })
		if r = f.check(); len(r.Causes) != 2 || r.Causes[0].Kind != "undersized" || r.Causes[1].Subject != "credit" {
			f.t.Errorf("want the pool, and then credit:\n%s", describeReport(r))
		}
	})
}

func TestHangFromTheFirstCallAlertsWithinFiveSeconds(t *testing.T) {
	t.Parallel()
	simulate(t, 32, func(f *simFleet) {
		f.addPair(1, simLink{policy: resil.Policy{Timeout: time.Minute}})
		f.change("stock", slowedTo(time.Hour))
		f.drive("shop", 20)
		wantAlerts(f.t, f.after(4), "dependency_slow shop -> stock")
	})
}

func TestDependencyWhoseFewCallsHaveAllBeenLongIsNotHung(t *testing.T) {
	t.Parallel()
	simulate(t, 33, func(f *simFleet) {
		f.addPair(1, simLink{policy: resil.Policy{Timeout: time.Minute}})
		f.change("stock", slowedTo(8*time.Second))
		f.drive("shop", 0.4)
		time.Sleep(20 * time.Second)
		wantAlertsThroughout(f.t, f.watch(30))
	})
}

func TestHangAtOneCallASecondIsSeenAndStaysSeen(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		simulate(t, seed, func(f *simFleet) {
			f.addPair(1, simLink{})
			f.drive("shop", 1)
			time.Sleep(time.Duration(seed%2) * 10 * time.Second)
			f.change("stock", slowedTo(time.Hour))
			f.watch(12)
			wantAlertsThroughout(f.t, f.watch(15), "dependency_slow shop -> stock")
			wantCause(f.t, f.check(), "stock is slow")
		})
	}
}

func TestCheckFindsASlowdownThatIsMostOfTheHistory(t *testing.T) {
	t.Parallel()
	for _, slow := range []time.Duration{200 * millisecond, 2 * time.Second} {
		for _, pool := range []int{0, 5} {
			t.Run(fmt.Sprint(slow, " with a pool of ", pool), func(t *testing.T) {
				simulate(t, 34, func(f *simFleet) {
					f.addPair(1, simLink{policy: resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: pool}}})
					f.drive("shop", 30)
					time.Sleep(5 * time.Second)
					f.change("stock", slowedTo(slow))
					time.Sleep(20 * time.Second)
					wantCause(f.t, f.check(), "stock is slow (", ", for at least ")
				})
			})
		}
	}
}

func TestCacheHitsAndAHeavyTailMakeNoInstanceSlow(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*seededRuns) {
		simulate(t, seed, func(f *simFleet) {
			f.addPair(4, simLink{policy: resil.Policy{Timeout: time.Minute}})
			hits := []float64{0.06, 0.15, 0.5, 0.8}[(seed+1)%4]
			f.change("stock", func(s *simService) {
				s.simBehaviour = simBehaviour{median: 5 * millisecond, spread: 1.5, tail: 1 - hits, tailTime: 400 * millisecond, fails: 0.04}
			})
			f.drive("shop", 50)
			time.Sleep(5 * time.Second)
			wantAlertsThroughout(f.t, f.watch(20))
		})
	}
}

func TestCallsCutShortGiveALowerBoundOnTheDependency(t *testing.T) {
	t.Parallel()
	simulate(t, 35, func(f *simFleet) {
		f.addPair(1, simLink{policy: resil.Policy{Timeout: time.Second}})
		f.drive("shop", 40)
		f.watch(4)
		f.change("stock", slowedTo(30*time.Second))
		wantCause(f.t, f.after(7), "stock is slow (P99 1", " ms -> at least 1 s, 100% of attempts time out")
	})
}

func TestEvidenceBehindAnOpenBreakerIsNotDilutedByEarlierHealth(t *testing.T) {
	t.Parallel()
	simulate(t, 36, func(f *simFleet) {
		f.addPair(1, simLink{policy: resil.Policy{Breaker: resil.Breaker{OpenFor: 6 * time.Second}}})
		f.drive("shop", 100)
		f.watch(5)
		f.change("stock", failing(1))
		wantCause(f.t, f.after(3), "stock is failing (its breaker opened on errors, for ")
		var failed, of int
		if _, err := fmt.Sscanf(f.after(5).Causes[0].Message, "stock is failing (%d of %d probe", &failed, &of); err != nil || failed != of {
			f.t.Errorf("want all probes to fail:\n%s", describeReport(f.after(1)))
		}
	})
}

func TestErrorsThatRetriesBelowMakeLateAreTracedDown(t *testing.T) {
	t.Parallel()
	simulate(t, 38, func(f *simFleet) {
		f.addChain(resil.Policy{}, resil.Policy{}, resil.Policy{Retry: resil.Retry{Attempts: 2, Backoff: 600 * millisecond, Budget: 2}})
		f.change("credit", slowedTo(10*millisecond))
		f.drive("gateway", 30)
		f.watch(4)
		f.change("credit", failing(1))
		wantCause(f.t, f.after(7), "credit is failing")
	})
}

func TestEdgeThatABreakerAboveStarvesStaysIllUntilACallGoesWell(t *testing.T) {
	t.Parallel()
	simulate(t, 37, func(f *simFleet) {
		f.addChain(resil.Policy{Timeout: 5 * time.Second}, resil.Policy{Timeout: 3 * time.Second, Breaker: resil.Breaker{Window: 200, OpenFor: 10 * time.Second}}, resil.Policy{Timeout: 2 * time.Second})
		f.services["orders"].links[0].fallback = popularItems
		f.drive("gateway", 40)
		f.watch(6)
		f.change("credit", slowedTo(30*time.Second))
		f.watch(8)
		reports := f.watch(22)
		wantAlertsThroughout(f.t, reports, "dependency_slow risk -> credit", "silent_open_breaker orders -> risk")
		r := reports[len(reports)-1]
		wantCause(f.t, r, "credit is slow")
		if age := r.At.Sub(r.Causes[0].Since); age < 28*time.Second || strings.Contains(eventLog(r), "cleared risk") {
			f.t.Errorf("the cause is %s old, want 30 s:\n%s", age, describeReport(r))
		}
		f.change("credit", slowedTo(50*millisecond))
		wantAlerts(f.t, f.after(20))
	})
}
