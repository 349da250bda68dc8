package diagnose_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil"
)

const millisecond = time.Millisecond

func answersIn(median time.Duration) simBehaviour { return simBehaviour{median: median, spread: 0.4} }

// addChain adds gateway -> orders -> risk -> credit, with a policy for each hop from the top.
func (f *simFleet) addChain(policies ...resil.Policy) {
	names := []string{"gateway", "orders", "risk", "credit"}
	for i, policy := range policies {
		f.add(names[i], 1, answersIn(2*millisecond), simLink{to: names[i+1], policy: policy})
	}
	f.add("credit", 0, answersIn(50*millisecond))
}

// addPair adds shop -> stock.
func (f *simFleet) addPair(instances int, link simLink) {
	link.to = "stock"
	f.add("shop", instances, answersIn(millisecond), link)
	f.add("stock", 0, answersIn(50*millisecond))
}

func failing(share float64) func(*simService) { return func(s *simService) { s.fails = share } }
func slowedTo(median time.Duration) func(*simService) {
	return func(s *simService) { s.median = median }
}

func alertNames(r *diagnose.Report) []string {
	var names []string
	for _, a := range r.Alerts {
		names = append(names, strings.TrimSpace(a.Kind+" "+a.String()))
	}
	slices.Sort(names)
	return names
}

func wantAlerts(t *testing.T, r *diagnose.Report, want ...string) {
	t.Helper()
	if got := alertNames(r); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("at %s the alerts are %q, want %q\n%s", r.At.Format(time.TimeOnly), got, want, describeReport(r))
	}
}

func wantAlertsThroughout(t *testing.T, reports []*diagnose.Report, want ...string) {
	t.Helper()
	for _, r := range reports {
		wantAlerts(t, r, want...)
	}
}

func wantCause(t *testing.T, r *diagnose.Report, parts ...string) {
	t.Helper()
	if len(r.Causes) != 1 {
		t.Fatalf("want one cause:\n%s", describeReport(r))
	}
	wantText(t, r.Causes[0].Message, parts...)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

func eventLog(r *diagnose.Report) string {
	var log strings.Builder
	for _, e := range r.Events {
		fmt.Fprintf(&log, "  %s %s %s: %s\n", e.At.Format(time.TimeOnly), e.Kind, e.Edge, e.Message)
	}
	return log.String()
}

func describeReport(r *diagnose.Report) string {
	var text strings.Builder
	for _, c := range r.Causes {
		fmt.Fprintf(&text, "  cause: %s\n", c.Message)
	}
	for _, a := range r.Alerts {
		fmt.Fprintf(&text, "  %s %s %s [%s]: %s\n", a.Severity, a.Kind, a.Edge, a.Cause, a.Message)
	}
	return text.String() + eventLog(r)
}

func TestCascadeUnderLaxSettingsIsTracedToTheSlowLeaf(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(f *simFleet) {
		lax := resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: 60, Queue: 500}}
		f.addChain(lax, lax, lax)
		f.drive("gateway", 40)
		wantAlertsThroughout(f.t, f.watch(5))

		f.change("credit", slowedTo(30*time.Second))
		saturated := []string{"bulkhead_saturated gateway -> orders", "bulkhead_saturated orders -> risk", "bulkhead_saturated risk -> credit"}
		r := f.after(5)
		wantAlerts(f.t, r, saturated...)
		wantCause(f.t, r, "credit is slow (P99 1", " ms -> at least ", "3 callers upstream are saturated because of it")
		if row := r.Dependencies[0]; row.Dependency != "credit" || !row.P99AtLeast || row.P99Seconds.Or(0) < 4 {
			f.t.Errorf("the first row is %s with P99 %v; want credit, over 4 s", row.Edge, row.P99Seconds)
		}
		for _, a := range r.Alerts {
			wantText(f.t, a.Action, "Look at credit first")
		}

		f.closeFeed()
		time.Sleep(time.Minute)
		r = f.check()
		wantAlerts(f.t, r, saturated...)
		wantCause(f.t, r, "credit is slow")
	})
}

func TestCallsThatHangUnderATimeoutThatWasJustRaisedHaveTheirCause(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(f *simFleet) {
		lax := resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: 110}}
		retried := resil.Policy{Timeout: 500 * millisecond, Deadline: time.Second, Retry: resil.Retry{Attempts: 2, Backoff: 50 * millisecond}, Bulkhead: lax.Bulkhead}
		tight := resil.Policy{Timeout: 1500 * millisecond, Bulkhead: lax.Bulkhead}
		f.addChain(tight, tight, retried)
		f.drive("gateway", 50)
		wantAlertsThroughout(f.t, f.watch(6))

		f.change("credit", slowedTo(30*time.Second))
		time.Sleep(100 * millisecond) // The calls of this moment time out.
		for caller, dependency := range map[string]string{"gateway": "orders", "orders": "risk", "risk": "credit"} {
			f.tune(caller, dependency, func(p *resil.Policy) { *p = lax })
		}
		wantCause(f.t, f.after(5), "credit is slow")
	})
}

func TestStallFromTheFirstCallIsSlowNotUndersized(t *testing.T) {
	t.Parallel()
	simulate(t, 18, func(f *simFleet) {
		lax := resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: 10}}
		f.addChain(lax, lax, lax)
		f.change("credit", slowedTo(time.Minute))
		f.drive("gateway", 20)
		time.Sleep(2 * time.Second)
		wantCause(f.t, f.check(), "credit is slow (10 calls in flight, the oldest for ", "3 callers upstream are saturated")
	})
}

func TestTheFirstMomentOfAStallIsNotBlamedOnThePool(t *testing.T) {
	t.Parallel()
	for _, untilScrape := range []time.Duration{150 * millisecond, 250 * millisecond, 400 * millisecond} {
		simulate(t, 19, func(f *simFleet) {
			roomy := resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: 500}}
			f.addChain(roomy, roomy, resil.Policy{Timeout: 500 * millisecond, Bulkhead: resil.Bulkhead{Size: 5}})
			f.drive("gateway", 200)
			wantCause(f.t, f.after(4), "has too small a pool")
			f.tune("risk", "credit", func(p *resil.Policy) { p.Bulkhead.Size = 30 })
			wantAlerts(f.t, f.after(12))

			time.Sleep(time.Second - untilScrape)
			f.change("credit", slowedTo(2*time.Second))
			reports := f.watch(3)
			for _, r := range reports {
				for _, cause := range r.Causes {
					if cause.Kind == "undersized" {
						f.t.Errorf("%s into a stall: %s", untilScrape, cause.Message)
					}
				}
			}
			wantCause(f.t, reports[2], "credit is slow")
		})
	}
}

func TestCascadeUnderSoundSettingsStaysOnOneEdge(t *testing.T) {
	t.Parallel()
	simulate(t, 2, func(f *simFleet) {
		sound := func(timeout time.Duration) resil.Policy {
			return resil.Policy{Timeout: timeout, Breaker: resil.Breaker{OpenFor: 3 * time.Second}, Bulkhead: resil.Bulkhead{Size: 60}}
		}
		f.addChain(sound(2*time.Second), sound(time.Second), sound(300*millisecond))
		f.services["risk"].links[0].fallback = popularItems
		f.drive("gateway", 40)
		wantAlertsThroughout(f.t, f.watch(4))

		f.change("credit", slowedTo(30*time.Second))
		f.watch(3)
		for _, r := range f.watch(8) {
			wantAlerts(f.t, r, "silent_open_breaker risk -> credit")
			wantCause(f.t, r, "credit is slow", "a fallback in risk hides it")
		}
		f.change("credit", slowedTo(50*millisecond))
		wantAlerts(f.t, f.after(8))
	})
}

func TestRetryStormIsOneAlertOnItsLastHop(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(f *simFleet) {
		storm := resil.Policy{Timeout: 10 * time.Second, Retry: resil.Retry{Attempts: 3, Backoff: millisecond, Budget: 10, EveryLayer: true}}
		f.addChain(storm, storm, storm)
		f.change("credit", slowedTo(5*millisecond))
		f.drive("gateway", 10)
		wantAlertsThroughout(f.t, f.watch(3))

		f.change("credit", failing(1))
		wantAlerts(f.t, f.after(4), "retry_amplification risk -> credit")
		r := f.after(3)
		wantAlerts(f.t, r, "retry_amplification risk -> credit")
		wantCause(f.t, r, "credit is failing", "retries multiply the load about 2")
		wantText(f.t, r.Alerts[0].Message, "along gateway -> orders -> risk -> credit")
		if got := r.Chain[2].Amplification.Or(0); got < 25 || got > 27 {
			f.t.Errorf("amplification along the chain is %.1f, want 27", got)
		}

		f.change("credit", failing(0))
		r = f.after(9)
		wantAlerts(f.t, r)
		if n := strings.Count(eventLog(r), " cleared "); n != 1 {
			f.t.Errorf("%d alerts cleared, want 1:\n%s", n, eventLog(r))
		}
	})
}

func TestOpenBreakerIsSilentBehindAFallbackAndStaysUntilItCloses(t *testing.T) {
	t.Parallel()
	simulate(t, 4, func(f *simFleet) {
		f.addPair(1, simLink{fallback: popularItems, policy: resil.Policy{Retry: resil.Retry{Attempts: 3}, Breaker: resil.Breaker{OpenFor: 4 * time.Second}}})
		stop := f.drive("shop", 40)
		wantAlertsThroughout(f.t, f.watch(3))

		const silent = "silent_open_breaker shop -> stock"
		f.change("stock", failing(1))
		f.watch(1)
		reports := f.watch(10)
		wantAlertsThroughout(f.t, reports, silent)
		if r := reports[9]; r.OpenBreakers != 1 || r.Alerts[0].Severity != diagnose.Critical || r.Services[0].ErrorShare.Or(1) != 0 {
			f.t.Errorf("want one open breaker, a critical alert and no errors for users:\n%s", describeReport(r))
		}

		stop()
		reports = f.watch(12)
		wantAlertsThroughout(f.t, reports, silent)
		for _, r := range []*diagnose.Report{reports[11], f.check()} {
			wantAlerts(f.t, r, silent)
			if !r.Dependencies[0].Breaker.Untested || r.Alerts[0].Severity != diagnose.Warning {
				f.t.Errorf("want an untested breaker and a warning:\n%s", describeReport(r))
			}
		}
	})
}

func TestOpenBreakerWithoutAFallbackIsNotSilent(t *testing.T) {
	t.Parallel()
	simulate(t, 5, func(f *simFleet) {
		f.addPair(1, simLink{policy: resil.Policy{Breaker: resil.Breaker{OpenFor: time.Minute}}})
		f.change("stock", failing(1))
		stop := f.drive("shop", 40)
		time.Sleep(2 * time.Second)
		wantAlerts(f.t, f.check(), "breaker_open shop -> stock")
		stop()
		time.Sleep(time.Second)
		wantAlerts(f.t, f.check(), "breaker_open shop -> stock")
	})
}

func TestSmallPoolIsBlamedOnItselfAndGetsASize(t *testing.T) {
	t.Parallel()
	simulate(t, 6, func(f *simFleet) {
		pool := resil.Policy{Bulkhead: resil.Bulkhead{Size: 40}}
		f.addChain(pool, pool, pool)
		f.drive("gateway", 80)
		wantAlertsThroughout(f.t, f.watch(3))

		f.tune("risk", "credit", func(p *resil.Policy) { p.Bulkhead.Size = 3 })
		reports := f.watch(6)
		wantAlertsThroughout(f.t, reports, "bulkhead_saturated risk -> credit")
		r := reports[5]
		wantCause(f.t, r, "risk -> credit has too small a pool (rejects ", "after bulkhead.size 40 -> 3")
		wantText(f.t, eventLog(r), "tuning risk -> credit: bulkhead.size 40 -> 3")
		suggested := r.Dependencies[0].Sizing.Suggested.Or(0)
		if suggested < 10 {
			f.t.Fatalf("the suggested size is %v", suggested)
		}

		f.tune("risk", "credit", func(p *resil.Policy) { p.Bulkhead.Size = int(suggested) })
		wantCause(f.t, f.after(1), "had too small a pool", "of 3 slots")
		wantAlerts(f.t, f.after(3))
	})
}

func TestCallsThatFailAtTheirDeadlineAreSlowAndSizeNoPoolUpstream(t *testing.T) {
	t.Parallel()
	simulate(t, 14, func(f *simFleet) {
		f.addChain(resil.Policy{Timeout: 3 * time.Second}, resil.Policy{Timeout: 2 * time.Second},
			resil.Policy{Timeout: time.Second, Breaker: resil.Breaker{OpenFor: 2 * time.Second}})
		f.services["risk"].links[0].fallback = popularItems
		f.add("credit", 1, answersIn(50*millisecond))
		f.drive("gateway", 40)
		suggested := func(r *diagnose.Report) float64 {
			i := slices.IndexFunc(r.Dependencies, func(row diagnose.Dependency) bool { return row.Caller == "gateway" })
			return r.Dependencies[i].Sizing.Suggested.Or(0)
		}
		before := suggested(f.after(10))

		f.change("credit", func(s *simService) { s.median = 30 * time.Second })
		wantCause(f.t, f.after(10), "credit is slow")
		f.change("credit", func(s *simService) { s.median = 50 * millisecond })
		r := f.after(20)
		wantAlerts(f.t, r)
		for _, r := range f.reports[10:] {
			if got := suggested(r); before == 0 || got > 1.3*before {
				f.t.Fatalf("at %s the size for gateway went from %v to %v", r.At, before, got)
			}
		}
		for _, row := range r.Dependencies {
			if row.Sizing.Baseline {
				f.t.Errorf("%s is still taken to be in trouble", row.Edge)
			}
		}
	})
}

func TestQuickFailuresLongAgoDoNotMakeHealthLookSlow(t *testing.T) {
	t.Parallel()
	simulate(t, 15, func(f *simFleet) {
		f.addChain(resil.Policy{}, resil.Policy{}, resil.Policy{})
		f.services["orders"].links[0].fallback = popularItems
		f.change("credit", func(s *simService) { s.fails, s.median = 1, millisecond })
		f.drive("gateway", 40)
		time.Sleep(15 * time.Second)
		f.change("credit", func(s *simService) { s.fails, s.median = 0, 100*millisecond })
		time.Sleep(5 * time.Second)
		wantAlerts(f.t, f.check())
	})
}

func TestCulpritIsFoundAfterABreakerAboveHasCutItsTraffic(t *testing.T) {
	t.Parallel()
	simulate(t, 16, func(f *simFleet) {
		f.addChain(resil.Policy{Breaker: resil.Breaker{OpenFor: time.Minute}}, resil.Policy{}, resil.Policy{})
		f.drive("gateway", 40)
		time.Sleep(2 * time.Second)
		f.change("credit", failing(1))
		time.Sleep(5 * time.Second)
		r := f.check()
		wantAlerts(f.t, r, "breaker_open gateway -> orders")
		wantCause(f.t, r, "credit is failing", "of its last calls failed")
	})
}

func TestStallWithoutAPoolIsSeenWhileItLasts(t *testing.T) {
	t.Parallel()
	simulate(t, 7, func(f *simFleet) {
		f.addPair(1, simLink{policy: resil.Policy{Timeout: time.Minute}})
		f.drive("shop", 20)
		f.watch(3)
		f.change("stock", slowedTo(30*time.Second))
		f.watch(3)
		wantAlertsThroughout(f.t, f.watch(5), "dependency_slow shop -> stock")
	})
}

func TestLongStreamsAreNotAStall(t *testing.T) {
	t.Parallel()
	for _, otherCalls := range []bool{false, true} {
		simulate(t, 17, func(f *simFleet) {
			f.addPair(1, simLink{})
			stop := func() {}
			if otherCalls {
				stop = f.drive("shop", 20)
			}
			f.watch(2)
			for range 8 {
				for range 5 {
					f.openStream("shop", "stock", 0)
				}
				f.watch(1)
			}
			stop()
			f.watch(7)
			if open := f.check().Dependencies[0].InFlight.Or(0); open != 40 {
				f.t.Errorf("%v streams are open, want 40", open)
			}
			wantAlertsThroughout(f.t, f.reports)
		})
	}
}

func TestStreamsThatAreSlowToOpenAreNotAStall(t *testing.T) {
	t.Parallel()
	simulate(t, 17, func(f *simFleet) {
		f.addPair(1, simLink{})
		for range 8 {
			f.openStream("shop", "stock", 900*millisecond)
			f.watch(2)
		}
		wantAlertsThroughout(f.t, f.reports)
	})
}

func TestTripBetweenTwoScrapesIsReported(t *testing.T) {
	t.Parallel()
	simulate(t, 8, func(f *simFleet) {
		f.addPair(1, simLink{policy: resil.Policy{Breaker: resil.Breaker{Consecutive: 3, OpenFor: 100 * millisecond, Probes: 1}}})
		f.change("stock", slowedTo(millisecond))
		f.drive("shop", 100)
		f.watch(2)
		trip := func() {
			f.change("stock", failing(1))
			time.Sleep(200 * millisecond)
			f.change("stock", failing(0))
		}
		trip()
		r := f.after(1)
		wantAlerts(f.t, r, "breaker_tripped shop -> stock")
		wantText(f.t, eventLog(r), "breaker shop -> stock: opened")

		for range 2 {
			trip()
			r = f.after(2)
		}
		wantAlerts(f.t, r, "breaker_flapping shop -> stock")
		wantAlerts(f.t, f.after(15))
	})
}

func TestRestartGivesNoSpikeAndNoAlert(t *testing.T) {
	t.Parallel()
	simulate(t, 9, func(f *simFleet) {
		f.addPair(2, simLink{policy: resil.Policy{Retry: resil.Retry{Attempts: 3}, Breaker: resil.Breaker{Window: 30}, Bulkhead: resil.Bulkhead{Size: 20}}})
		f.drive("shop", 100)
		time.Sleep(10 * time.Second)
		f.watch(5)
		time.Sleep(300 * millisecond)
		f.restart("shop", 0)
		reports := f.watch(4)
		f.change("shop", func(s *simService) { s.instances[1].down = true })
		reports = append(reports, f.watch(1)...)
		f.restart("shop", 1)
		reports = append(reports, f.watch(4)...)

		wantAlertsThroughout(f.t, reports)
		for _, r := range reports {
			if row := r.Dependencies[0]; row.Rate.Or(0) > 125 || row.P99Seconds.Or(0) > 0.25 {
				f.t.Errorf("a spike at %s: rate %v, P99 %v", r.At, row.Rate, row.P99Seconds)
			}
		}
		if log := eventLog(reports[len(reports)-1]); strings.Count(log, " restart shop: ") != 2 {
			f.t.Errorf("want two restarts in:\n%s", log)
		}
	})
}

func TestEachFurtherConditionGivesItsOwnAlert(t *testing.T) {
	t.Parallel()
	tuned := func(change func(*resil.Policy)) func(*simFleet) {
		return func(f *simFleet) { f.tune("shop", "stock", change) }
	}
	for name, c := range map[string]struct {
		fault func(*simFleet)
		want  []string
	}{
		"failing": {func(f *simFleet) { f.change("stock", failing(0.4)) }, []string{"dependency_failing shop -> stock"}},
		"slow":    {func(f *simFleet) { f.change("stock", slowedTo(400*millisecond)) }, []string{"dependency_slow shop -> stock"}},
		"degrade": {tuned(func(p *resil.Policy) { p.Degrade = true }), []string{"degrade_on shop -> stock"}},
		"forced":  {tuned(func(p *resil.Policy) { p.Breaker.Force = resil.ForceOpen }), []string{"breaker_forced shop -> stock"}},
		"limited": {tuned(func(p *resil.Policy) { p.RateLimit.Rate = 10 }), []string{"rate_limited shop -> stock"}},
		"budget": {func(f *simFleet) {
			f.tune("shop", "stock", func(p *resil.Policy) { p.Retry, p.Deadline = resil.Retry{Attempts: 3, Budget: 0.01}, 0 })
			f.change("stock", failing(1))
		}, []string{"retry_amplification shop -> stock"}},
		"fallback": {func(f *simFleet) {
			f.change("stock", func(s *simService) { s.fails, s.tail = 1, 1 })
		}, []string{"dependency_failing shop -> stock", "fallback_failing shop -> stock"}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 10, func(f *simFleet) {
				f.addPair(1, simLink{fallback: func(_ context.Context, err error) (bool, error) {
					if name == "fallback" {
						return false, err
					}
					return false, nil
				}})
				f.drive("shop", 40)
				wantAlertsThroughout(f.t, f.watch(2))
				c.fault(f)
				wantAlerts(f.t, f.after(5), c.want...)
			})
		})
	}
}

func TestWorkForCallersThatHaveGoneIsGroupedUnderItsCause(t *testing.T) {
	t.Parallel()
	simulate(t, 11, func(f *simFleet) {
		f.addChain(resil.Policy{Timeout: 500 * millisecond}, resil.Policy{Timeout: 5 * time.Second}, resil.Policy{Timeout: 5 * time.Second})
		f.change("orders", func(s *simService) { s.deaf = true })
		f.drive("gateway", 20)
		f.watch(3)
		f.change("credit", slowedTo(2*time.Second))
		r := f.after(5)
		wantAlerts(f.t, r, "abandoned_work orders", "dependency_slow risk -> credit")
		wantCause(f.t, r, "credit is slow")
		for _, a := range r.Alerts {
			if a.Cause != "credit" {
				f.t.Errorf("%s is grouped under %q", a.Kind, a.Cause)
			}
		}
	})
}

func TestTwoFaultsOnOnePathGiveTwoCauses(t *testing.T) {
	t.Parallel()
	simulate(t, 12, func(f *simFleet) {
		f.addChain(resil.Policy{}, resil.Policy{}, resil.Policy{Breaker: resil.Breaker{Window: 20}})
		f.services["risk"].links[0].fallback = popularItems
		f.drive("gateway", 40)
		f.watch(3)
		f.change("credit", failing(1))
		f.change("orders", failing(0.4))
		r := f.after(5)
		wantAlerts(f.t, r, "dependency_failing gateway -> orders", "silent_open_breaker risk -> credit")
		if len(r.Causes) != 2 || r.Causes[0].Subject != "orders" || r.Causes[1].Subject != "credit" {
			f.t.Errorf("want orders, which users feel, and then credit:\n%s", describeReport(r))
		}
	})
}

func TestDeadServiceIsTheCauseAndItsLastFiguresAreNotLive(t *testing.T) {
	t.Parallel()
	simulate(t, 13, func(f *simFleet) {
		f.addChain(resil.Policy{}, resil.Policy{}, resil.Policy{Breaker: resil.Breaker{Force: resil.ForceOpen}})
		f.services["risk"].links[0].fallback = popularItems
		f.drive("gateway", 30)
		f.watch(2)
		f.change("risk", func(s *simService) { s.instances[0].down = true })
		r := f.after(5)
		wantAlerts(f.t, r, "dependency_failing orders -> risk", "source_down")
		wantCause(f.t, r, "risk is failing")
		if row := r.Dependencies[2]; r.OpenBreakers != 0 || r.Alerts[1].Cause != "risk" || row.StaleSeconds.Or(0) < 4 {
			f.t.Errorf("%d open breakers, and %s is stale for %v:\n%s", r.OpenBreakers, row.Edge, row.StaleSeconds, describeReport(r))
		}
	})
}
