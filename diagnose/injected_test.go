package diagnose_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil"
)

var drills = flag.Int("drills", 9, "number of seeded drills to run")

func oneOf[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// drillCase is a fault on one edge of gateway -> orders -> risk -> credit. The gateway also calls search, first.
type drillCase struct {
	caller, dependency, fault string
	instances, on             int
	about                     string
}

func (f *simFleet) addDrillCase(random *rand.Rand) drillCase {
	c := drillCase{instances: oneOf(random, 1, 1, 3)}
	c.on = oneOf(random, 1, c.instances)
	names, hop := []string{"gateway", "orders", "risk", "credit"}, random.IntN(3)
	var timeouts []time.Duration
	for i := range 3 {
		link := simLink{to: names[i+1], policy: resil.Policy{
			Timeout:  oneOf(random, time.Duration(3-i)*600*millisecond, 5*time.Second),
			Bulkhead: oneOf(random, resil.Bulkhead{}, resil.Bulkhead{Size: 20}, resil.Bulkhead{Size: 20, Queue: 50}),
			Breaker:  oneOf(random, resil.Breaker{}, resil.Breaker{Window: 20, OpenFor: 3 * time.Second}, resil.Breaker{Window: 20, OpenFor: 15 * time.Second}),
			Retry:    oneOf(random, resil.Retry{}, resil.Retry{Attempts: 2, Backoff: 20 * millisecond}),
		}}
		if random.IntN(4) == 0 {
			link.fallback = popularItems
		}
		links := []simLink{link}
		if i == 0 {
			links = []simLink{{to: "search", policy: resil.Policy{Timeout: time.Second}, fallback: popularItems}, link}
		}
		f.add(names[i], pick(i == hop, c.instances, 1), answersIn(2*millisecond), links...)
		timeouts, c.about = append(timeouts, link.policy.Timeout), c.about+fmt.Sprintf("\n  %s (fallback %t): %s", link.to, link.fallback != nil, link.policy)
	}
	f.add("credit", random.IntN(2), answersIn(30*millisecond))
	f.add("search", 0, answersIn(20*millisecond))
	c.caller, c.dependency = names[hop], names[hop+1]
	c.fault = oneOf(random, "fault.errors=1", "fault.errors=0.4", "fault.hang=on", "fault.delay=400ms", "fault.delay=400ms fault.errors=0.5",
		"fault.delay="+(timeouts[hop]*9/10).String())
	c.about = fmt.Sprintf("%s in %s on %d of %d%s", c.fault, c.caller, c.on, c.instances, c.about)
	f.drive("gateway", 40)
	return c
}

func isReal(c diagnose.Cause) bool     { return !c.Injected }
func isInjected(c diagnose.Cause) bool { return c.Injected }

func TestEveryCauseInADrillIsMarkedAsInjectedAndARealOneBesideItIsNot(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*drills) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			simulate(t, seed, func(f *simFleet) {
				c, alsoReal := f.addDrillCase(rand.New(rand.NewPCG(seed, 16))), seed%3 == 0
				f.watch(10)
				f.inject(c.caller, c.dependency, c.on, c.fault, 12)
				if alsoReal {
					f.change("search", failing(0.6))
				}
				during := f.watch(11)
				for _, r := range slices.Concat(during, f.watch(20)) {
					for _, cause := range r.Causes {
						if real := cause.Subject == "search"; cause.Injected == real || strings.Contains(cause.Message, "because of an injected fault") == real {
							f.t.Fatalf("%s\nat %s:\n%s", c.about, r.At.Format(time.TimeOnly), describeReport(r))
						}
					}
				}
				r := during[len(during)-1]
				if len(r.Faults) != 1 || r.Faults[0].Instances != c.on || !slices.ContainsFunc(r.Causes, isInjected) || alsoReal != slices.ContainsFunc(r.Causes, isReal) {
					f.t.Fatalf("%s\nthe faults are %+v, and:\n%s", c.about, r.Faults, describeReport(r))
				}
			})
		})
	}
}

func TestAFaultIsShownForExactlyAsLongAsItIsOn(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(f *simFleet) {
		f.addPair(3, simLink{})
		f.drive("shop", 30)
		for range 2 {
			wantAlerts(f.t, f.after(3))
			f.inject("shop", "stock", 1, "fault.delay=1ms", 4.5)
			r := f.after(1)
			wantAlerts(f.t, r, "fault_injected shop -> stock")
			wantText(f.t, r.Alerts[0].Message, "on 1 of 3 instances: fault.delay=1ms, for another ")
			if r = f.after(5); len(r.Faults)+len(r.Causes)+len(r.Alerts) > 0 {
				f.t.Fatalf("after the end: %+v\n%s", r.Faults, describeReport(r))
			}
		}

		f.inject("shop", "stock", 3, "fault.errors=1", 0.3)
		wantText(f.t, f.after(2).Alerts[0].Message, "between two scrapes")

		f.inject("shop", "stock", 3, "fault.errors=1", 60)
		f.watch(2)
		f.restart("shop", 0)
		if row := f.after(2).Dependencies[0]; len(row.LostOverrides) > 0 {
			f.t.Errorf("a restart has ended a fault, and the advice is %v", row.Advice)
		}
	})
}

func TestRealTroubleOnTheSameEdgeDoesNotPassForInjected(t *testing.T) {
	t.Parallel()
	breaker := resil.Policy{Timeout: 2 * time.Second, Breaker: resil.Breaker{Window: 20, OpenFor: 3 * time.Second}}
	for name, c := range map[string]struct {
		policy       resil.Policy
		fault        string
		real         func(*simService)
		before, ends bool
	}{
		"errors beside a delay":       {fault: "fault.delay=300ms", real: failing(0.4)},
		"a stall beside errors":       {fault: "fault.errors=0.3", real: slowedTo(20 * time.Second)},
		"many errors beside a few":    {fault: "fault.errors=0.05", real: failing(0.6)},
		"a long delay beside a short": {fault: "fault.delay=20ms", real: slowedTo(time.Second)},
		"an outage that came first":   {policy: breaker, fault: "fault.delay=100ms", real: failing(1), before: true},
		"an outage that outlasts it":  {policy: breaker, fault: "fault.errors=1", real: failing(1), ends: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, 2, func(f *simFleet) {
				f.addPair(1, simLink{policy: c.policy})
				f.drive("shop", 40)
				f.watch(8)
				if f.change("stock", c.real); c.before {
					f.watch(5)
				}
				f.inject("shop", "stock", 1, c.fault, pick(c.ends, 5.0, 60))
				f.watch(pick(c.before, 0, 12))
				for _, r := range f.watch(5) {
					if len(r.Causes) != 1 || r.Causes[0].Injected {
						f.t.Fatalf("at %s:\n%s", r.At.Format(time.TimeOnly), describeReport(r))
					}
				}
			})
		})
	}
}

func TestOneLookTellsABreakerThatAFaultOpenedFromOneThatAnOutageDid(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(f *simFleet) {
		breaker := resil.Policy{Timeout: time.Second, Breaker: resil.Breaker{Window: 20, OpenFor: 30 * time.Second}}
		f.addChain(breaker, breaker, breaker)
		f.drive("gateway", 40)
		look := func(injected bool) {
			f.t.Helper()
			if r := f.check(); len(r.Causes) != 1 || r.Causes[0].Injected != injected || r.Causes[0].Subject != "credit" {
				f.t.Fatalf("want credit, injected %t:\n%s", injected, describeReport(r))
			}
		}
		time.Sleep(10 * time.Second)
		f.inject("risk", "credit", 1, "fault.errors=1", 10)
		time.Sleep(2 * time.Second)
		look(true)
		time.Sleep(8 * time.Second)
		look(true)

		time.Sleep(90 * time.Second)
		wantAlerts(f.t, f.check())
		f.change("credit", failing(1))
		time.Sleep(3 * time.Second)
		look(false)
	})
}

func TestAServiceThatHasMostlyKnownDrillsIsWellAfterThem(t *testing.T) {
	t.Parallel()
	for _, fallback := range []bool{false, true} {
		simulate(t, 5, func(f *simFleet) {
			f.add("front", 1, answersIn(millisecond), simLink{to: "pricing"})
			f.add("pricing", 1, answersIn(8*millisecond), simLink{to: "tax", fallback: pick(fallback, popularItems, nil)})
			f.add("tax", 0, answersIn(30*millisecond))
			f.drive("front", 30)
			time.Sleep(3 * time.Second)
			f.inject("pricing", "tax", 1, "fault.errors=1", 60)
			time.Sleep(65 * time.Second)
			wantAlertsThroughout(f.t, f.watch(15))

			f.inject("pricing", "tax", 1, "fault.errors=1", 60)
			if r := f.after(5); len(r.Causes) != 1 || r.At.Sub(r.Causes[0].Since) > 6500*millisecond {
				f.t.Errorf("the next fault began 5 s ago:\n%s", describeReport(r))
			}
		})
	}
}

func TestASwitchWithATimeLimitStaysANoteWhileFallbacksAnswer(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(f *simFleet) {
		f.addPair(1, simLink{fallback: popularItems})
		f.drive("shop", 40)
		f.watch(3)
		f.inject("shop", "stock", 1, "degrade=on", 60)
		if r := f.after(8); len(r.Alerts) != 1 || r.Alerts[0].Severity != diagnose.Info {
			f.t.Error(describeReport(r))
		}
	})
}

func TestSizesAndBaselinesDoNotLearnFromInjectedSeconds(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"fault.delay=20ms", "fault.errors=0.15", "fault.delay=1s"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			simulate(t, 4, func(f *simFleet) {
				f.addChain(resil.Policy{}, resil.Policy{}, resil.Policy{})
				f.drive("gateway", 50)
				healthy := f.after(20)
				same := func(when string, r *diagnose.Report, tolerance float64) {
					f.t.Helper()
					near := func(what string, got, want float64) {
						f.t.Helper()
						if !(got >= want*(1-tolerance) && got <= want*(1+tolerance)) {
							f.t.Errorf("%s, %s is %.3g, and was %.3g\n%s", when, what, got, want, describeReport(r))
						}
					}
					near("the users' usual mean", r.Users.UsualMeanSeconds.Float(), healthy.Users.UsualMeanSeconds.Float())
					near("their usual share of good answers", 1-r.Users.UsualErrorShare.Float(), 1)
					for _, was := range healthy.Dependencies {
						is, _ := r.Find(was.Dependency)
						near("the load on "+was.Dependency, is[0].Sizing.Rate.Float()*is[0].Sizing.MeanSeconds.Float(), was.Sizing.Rate.Float()*was.Sizing.MeanSeconds.Float())
					}
				}
				f.inject("orders", "risk", 1, fault, 45)
				f.watch(8)
				late := checkOnce(f.t, f.sources()).Users
				if late.UsualRate.Or(0) > 60 || late.UsualMeanSeconds.Or(0) > 1.2*healthy.Users.UsualMeanSeconds.Float() {
					f.t.Errorf("a look that begins in the fault gives %+v", late)
				}
				same("during the fault", f.after(30), 0.08)
				same("after it", f.after(13), 0.08)
				f.closeFeed()
				same("to a resiltop that starts after it", f.after(10), 0.15)
			})
		})
	}
}
