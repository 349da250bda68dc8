package diagnose_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// hasWorkers makes requests wait their turn, and be worked on whether or not their callers still wait.
func hasWorkers(n int) func(*simService) {
	return func(s *simService) { s.workers, s.deaf = make(chan struct{}, n), true }
}

func wantNoSmallPool(t *testing.T, reports []*diagnose.Report) {
	t.Helper()
	for _, r := range reports {
		small := slices.ContainsFunc(r.Causes, func(c diagnose.Cause) bool { return c.Kind == "undersized" })
		for _, d := range r.Dependencies {
			small = small || slices.ContainsFunc(d.Advice, func(a sizing.Advice) bool { return strings.Contains(a.Message, "Raise it") })
		}
		if small {
			t.Fatalf("at %s a pool is called too small:\n%s", r.At.Format(time.TimeOnly), describeReport(r))
		}
	}
}

func TestALimitThatHasComeDownMeansOverloadAndNeverASmallPool(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		queue, seen, upstream := int(seed%2)*30, int(seed/2%2), seed/4 == 1
		t.Run(fmt.Sprintf("queue %d, stock's instances read %d, adaptive upstream %t", queue, seen, upstream), func(t *testing.T) {
			t.Parallel()
			simulate(t, seed, func(f *simFleet) {
				pool := resil.Bulkhead{Size: 30, Queue: queue, Adaptive: true}
				f.add("front", 1, answersIn(millisecond), simLink{to: "shop", policy: resil.Policy{Timeout: 2 * time.Second, Bulkhead: resil.Bulkhead{Size: 150, Adaptive: upstream}}})
				f.add("shop", 2, answersIn(millisecond), simLink{to: "stock", policy: resil.Policy{Timeout: time.Second, Bulkhead: pool}})
				f.add("stock", seen, answersIn(50*millisecond))
				f.drive("front", 100)
				healthy, _ := f.after(15).Find("stock")

				f.change("stock", hasWorkers(2))
				wantNoSmallPool(f.t, f.watch(15))
				for _, r := range f.watch(10) {
					wantCause(f.t, r, "stock is overloaded")
					// Either limit may be the one that holds the load down.
					down := slices.ContainsFunc(r.Dependencies, func(d diagnose.Dependency) bool { return d.Bulkhead.Limit.Float() < d.Bulkhead.Size.Float()*2/3 })
					if row, _ := r.Find("stock"); !down || row[0].Sizing.Suggested != healthy[0].Sizing.Suggested && !row[0].Sizing.Baseline {
						f.t.Fatalf("the pool is %+v, and its sizes are %+v", row[0].Bulkhead, row[0].Sizing)
					}
				}
				late := checkOnce(f.t, f.sources())
				wantCause(f.t, late, "stock is overloaded", "the adaptive limit of "+pick(upstream, "", "shop has come down to "))
				if kinds := alertKinds(late); !strings.Contains(kinds, "limit_lowered") || strings.Contains(kinds, "bulkhead_saturated") {
					f.t.Errorf("a late look gives:\n%s", describeReport(late))
				}

				f.change("stock", hasWorkers(100))
				reports := f.watch(40)
				wantNoSmallPool(f.t, reports)
				r := reports[len(reports)-1]
				wantAlerts(f.t, r)
				row, _ := r.Find("stock")
				wantMinimum(f.t, row[0].Sizing, healthy[0].Sizing.Minimum.Or(0))
			})
		})
	}
}

func TestAnAdaptivePoolWhoseCeilingIsTooLowIsStillTooSmall(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(f *simFleet) {
		f.addPair(1, simLink{policy: resil.Policy{Bulkhead: resil.Bulkhead{Size: 4, Adaptive: true}}})
		f.drive("shop", 100)
		r := f.after(15)
		wantCause(f.t, r, "shop -> stock has too small a pool")
		wantText(f.t, strings.Join(r.Dependencies[0].Sizing.Notes, " "), "ceiling")
	})
}

func TestADependencyThatIsOnlySlowerOrAnswersNothingIsNotCalledOverloaded(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(f *simFleet) {
		f.addPair(1, simLink{policy: resil.Policy{Timeout: 3 * time.Second, Bulkhead: resil.Bulkhead{Size: 200, Adaptive: true}}})
		f.drive("shop", 100)
		f.watch(10)
		f.change("stock", slowedTo(700*millisecond))
		f.watch(4)
		for _, r := range f.watch(20) {
			wantCause(f.t, r, "stock is slow")
		}
	})
	simulate(t, 1, func(f *simFleet) {
		f.addPair(1, simLink{policy: resil.Policy{Timeout: 500 * millisecond, Bulkhead: resil.Bulkhead{Size: 30, Adaptive: true}}})
		f.drive("shop", 100)
		f.watch(10)
		f.change("stock", slowedTo(time.Minute))
		wantNoSmallPool(f.t, f.watch(15))
		wantCause(f.t, f.after(1), "stock is slow")
	})
}

func TestAServiceThatShedsLoadIsOverloadedUnlessItWaitsForAnother(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		service string
		fault   func(*simService)
		cause   string
	}{
		"short of workers":  {"api", hasWorkers(2), "api is overloaded: its limit on concurrency is down to "},
		"waiting for stock": {"stock", slowedTo(2 * time.Second), "stock is slow"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, 1, func(f *simFleet) {
				f.limits = resil.Limits{Concurrency: 60}
				f.add("api", 1, answersIn(30*millisecond), simLink{to: "stock"})
				f.limits = resil.Limits{}
				f.add("front", 1, answersIn(millisecond), simLink{to: "api"})
				f.add("stock", 0, answersIn(10*millisecond))
				f.drive("front", 100)
				wantAlertsThroughout(f.t, f.watch(10))
				f.change(c.service, c.fault)
				f.watch(10)
				for _, r := range f.watch(8) {
					wantCause(f.t, r, c.cause)
					if c.service == "api" && strings.Contains(describeReport(r), "time out") {
						f.t.Fatalf("refusals pass for timeouts:\n%s", describeReport(r))
					}
					if api := r.Services[0]; api.ErrorShare.Or(0) < 0.2 || api.Ceiling.Or(0) != 60 || !slices.Contains(alertNames(r), "limit_lowered api") {
						f.t.Fatalf("api is %+v, and:\n%s", api, describeReport(r))
					}
				}
			})
		})
	}
}

func TestAnOverloadUnderAFixedPoolBringsTheAdviceToAdapt(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(f *simFleet) {
		f.addPair(1, simLink{policy: resil.Policy{
			Timeout: 250 * millisecond, Retry: resil.Retry{Attempts: 3, Backoff: millisecond, Budget: 2}, Bulkhead: resil.Bulkhead{Size: 50},
		}})
		f.change("stock", hasWorkers(8))
		f.drive("shop", 80)
		advised := func(r *diagnose.Report) bool {
			return slices.ContainsFunc(r.Dependencies[0].Advice, func(a sizing.Advice) bool { return a.Setting == diagnose.AdaptiveSetting })
		}
		if advised(f.after(10)) {
			f.t.Error("it is advised while all is well")
		}
		stop := f.drive("shop", 200)
		wantCause(f.t, f.after(5), "stock is overloaded: calls from shop rose")
		stop()
		r := f.after(20)
		wantCause(f.t, r, "stock is still overloaded: the surge is over, and the retries of shop")
		wantText(f.t, r.Causes[0].Action, "bulkhead.adaptive")
		if !advised(r) {
			f.t.Errorf("the advice is %v", r.Dependencies[0].Advice)
		}

		f.tune("shop", "stock", func(p *resil.Policy) { p.Bulkhead.Adaptive = true })
		reports := f.watch(45)
		wantNoSmallPool(f.t, reports)
		if wantAlerts(f.t, reports[len(reports)-1]); advised(reports[1]) {
			f.t.Error("it is still advised once it is on")
		}
	})
}
