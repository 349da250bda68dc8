package drill

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resiladmin"
)

// shop has "browse", which needs nothing, and "buy", which calls stock.
func shop(policy resil.Policy, fallback bool) *world {
	return &world{
		rate: 80, seed: 1, plan: Plan{Step: 6 * time.Second},
		mix: []entry{{"browse", "browse", 1}, {"buy", "buy", 1}},
		services: []*service{
			{name: "web", work: 2 * ms, policies: map[string]resil.Policy{"stock": policy}, routes: map[string][]call{"buy": {{to: "stock", fallback: fallback}}}},
			{name: "stock", work: 20 * ms},
		},
	}
}

var quick = resil.Policy{Timeout: 300 * ms}

func wantVerdicts(t *testing.T, r *Result, want string, texts ...string) {
	t.Helper()
	var got []string
	for _, d := range r.Drills {
		got = append(got, string(d.Verdict))
	}
	missing := slices.DeleteFunc(texts, func(text string) bool { return strings.Contains(textOf(r), text) })
	if strings.Join(got, " ") != want || len(missing) > 0 {
		t.Errorf("want %s, and %q, in:\n%s", want, missing, textOf(r))
	}
}

func TestChanceAgreesWithASimulation(t *testing.T) {
	// One unknown share, drawn from the prior and the earlier sample, makes both samples.
	r, earlier, now := rand.New(rand.NewPCG(1, 1)), share{2, 40}, share{6, 30}
	var hits int
	const rounds = 200_000
	for range rounds {
		bad, good, drawn := earlier.bad+0.5, earlier.all-earlier.bad+priorRequests+0.5, 0.0
		for range int(now.all) { // Pólya's urn
			if r.Float64() < bad/(bad+good) {
				bad, drawn = bad+1, drawn+1
			} else {
				good++
			}
		}
		if drawn >= now.bad {
			hits++
		}
	}
	if got, want := now.chance(earlier, 0), float64(hits)/rounds; math.Abs(got-want) > 0.05*want {
		t.Errorf("got %v, and the simulation %v", got, want)
	}
}

func TestFiguresOfADrill(t *testing.T) {
	t.Parallel()
	w := shop(resil.Policy{Timeout: 300 * ms, Retry: resil.Retry{Attempts: 2, Backoff: ms, Budget: 2}, Breaker: resil.Breaker{MinCalls: 160, Window: 160, FailureRate: 1, OpenFor: 25 * time.Second}}, true)
	w.plan.Faults = []Fault{Failing}
	r := drillOnce(t, w)
	wantVerdicts(t, r, "contained")
	// 40 calls a second make 160 failed attempts in 2 s. The breaker then outlasts the fault by 21 s, behind a fallback.
	d := r.Drills[0]
	for name, c := range map[string][3]float64{
		"calls": {d.Calls.Or(0), 240, 45}, "breaker": {d.BreakerSeconds.Or(0), 2, 0.5}, "fallbacks": {d.FallbackShare.Or(0), 1, 0.02},
		"amplification": {d.Amplification.Or(0), 2, 0.05}, "recovery": {d.RecoverySeconds.Or(0), 21, 1.5},
	} {
		if math.Abs(c[0]-c[1]) > c[2] {
			t.Errorf("%s is %v, want %v", name, c[0], c[1])
		}
	}
}

func TestRetriesOfTwoLayersMultiply(t *testing.T) {
	t.Parallel()
	eager := resil.Policy{Retry: resil.Retry{Attempts: 3, Backoff: ms, Budget: 3}}
	w := shop(eager, false)
	edge := &service{name: "edge", policies: map[string]resil.Policy{"web": eager}, routes: map[string][]call{"buy": {{to: "web", route: "buy"}}, "browse": {{to: "web"}}}}
	w.services, w.plan.Dependencies, w.plan.Faults = slices.Insert(w.services, 0, edge), []string{"stock"}, []Fault{Failing}
	if got := drillOnce(t, w).Drills[0].Amplification.Or(0); math.Abs(got-9) > 2 {
		t.Errorf("three attempts of three attempts gave %v", got)
	}
}

func TestSlowCallsStayInsideTheTimeoutOfASlowDependency(t *testing.T) {
	t.Parallel()
	for _, policy := range []resil.Policy{{Timeout: 800 * ms}, {Timeout: 5 * time.Second, Deadline: 800 * ms}} {
		w := shop(policy, false)
		w.services[1].work, w.plan.Faults = 200*ms, []Fault{Slow} // its P99 is 470 ms
		r := drillOnce(t, w)
		delay, _ := time.ParseDuration(strings.TrimPrefix(r.Drills[1].Injected, "fault.delay="))
		if wantVerdicts(t, r, "isolated contained"); delay < 150*ms || delay > 330*ms {
			t.Errorf("the delay is %s", delay)
		}
	}
}

func TestVerdicts(t *testing.T) {
	pausing := func(d time.Duration) resil.Policy {
		return resil.Policy{Timeout: 300 * ms, Breaker: resil.Breaker{OpenFor: d}}
	}
	for name, c := range map[string]struct {
		policy   resil.Policy
		fallback bool
		change   func(*world)
		want     string
		texts    []string
	}{
		"background errors":                  {quick, true, func(w *world) { w.services[0].errors = 0.03 }, "contained contained contained", nil},
		"a guard with few calls":             {quick, true, func(w *world) { w.mix[1].weight = 0.008 }, "untested untested untested", []string{"reached the guard"}},
		"a guard with none":                  {quick, true, func(w *world) { w.mix = w.mix[:1] }, "untested untested untested", []string{"no call reached"}},
		"a degraded guard":                   {resil.Policy{Degrade: true}, true, nil, "untested untested untested", []string{"it is degraded"}},
		"a wait for the guard's own timeout": {resil.Policy{}, true, nil, "contained contained contained", nil},
		"a wait past the user's threshold": {resil.Policy{}, true, func(w *world) { w.thresholds = []string{"p99<500ms", "alerts=0"} },
			"contained spread spread", []string{"web/stock timeout=", "that the thresholds leave", "left out [alerts=0]"}},
		"a request's own threshold":    {resil.Policy{}, true, func(w *world) { w.thresholds = []string{"p99<500ms", "buy:p99<2s"} }, "contained contained contained", nil},
		"another status when it hangs": {quick, false, func(w *world) { w.thresholds = []string{"status.504<1%"} }, "isolated contained isolated", nil},
		"a dependency of every request": {resil.Policy{Timeout: 300 * ms, Bulkhead: resil.Bulkhead{Size: 10}}, false,
			func(w *world) { w.services[0].routes["browse"] = w.services[0].routes["buy"] }, "isolated isolated isolated", []string{"Every request needs web -> stock.", "pool refused "}},
		"errors that are allowed": {quick, false, func(w *world) { w.thresholds = []string{"buy:errors<=100%"} }, "contained contained contained", nil},
		"a timeout longer than the step": {resil.Policy{Timeout: 12 * time.Second}, true, func(w *world) { w.timeout, w.plan.Step = 10*time.Second, 2*time.Second },
			"contained spread spread", nil},
		"a queue for workers, with no error": {resil.Policy{Timeout: time.Second}, false, func(w *world) { w.services[0].workers, w.timeout = 12, time.Minute },
			"isolated spread spread", []string{"the workers of web", "browse: ", "bulkhead.size="}},
		"an admin endpoint that the fault crowds out": {resil.Policy{Timeout: time.Minute}, false, func(w *world) { w.services[0].workers, w.services[0].crowded = 12, true },
			"isolated spread spread", []string{"bulkhead.size="}},
		"workers that wait to retry": {resil.Policy{Timeout: 300 * ms, Retry: resil.Retry{Backoff: 400 * ms, Budget: 3}}, false, func(w *world) {
			w.services[0].workers, w.services[0].wait, w.plan.Faults = 15, 100*ms, []Fault{Hung}
		}, "spread spread", []string{"it does not call stock", "bulkhead.size="}},
		"a breaker that outlasts the step": {pausing(time.Minute), false, nil, "isolated contained isolated", nil},
		"a breaker that outlasts the time allowed": {pausing(time.Minute), true, func(w *world) { w.plan.Recovery = 20 * time.Second },
			"stuck contained stuck", []string{"web/stock breaker.open_for=5s"}},
		"a breaker that stays open": {pausing(time.Hour), true, nil, "stuck untested untested", []string{"had not recovered", "breaker.open_for="}},
		"harm over the limit":       {quick, false, func(w *world) { w.plan.MaxHarm = 0.3 }, "untested contained untested", []string{"after 1 s", "the harm limit is 30%"}},
		"a hang that fails nothing, over the limit": {resil.Policy{Timeout: time.Minute}, false, func(w *world) {
			w.plan, w.timeout = Plan{MaxHarm: 0.3, Faults: []Fault{Hung}}, time.Minute
		}, "untested untested", []string{"after 4 s"}},
		"a rare call that takes the only worker": {resil.Policy{Timeout: time.Minute}, false, func(w *world) {
			w.services[0].workers, w.mix[1].weight, w.plan.Faults = 1, 0.012, []Fault{Hung}
		}, "untested spread", nil},
		"one URL, most of which needs it": {resil.Policy{Timeout: time.Minute}, false, func(w *world) {
			w.services[0].workers, w.mix[0].name, w.mix[1].weight, w.plan.Faults = 30, "buy", 2, []Fault{Hung}
		}, "isolated spread", []string{"of them need stock"}},
		"one URL that calls it late": {resil.Policy{Timeout: 4 * time.Second}, false, func(w *world) {
			w.rate, w.services[0].work, w.mix, w.plan.Step, w.plan.Faults = 200, 1500*ms, w.mix[1:], 4*time.Second, []Fault{Hung}
		}, "isolated isolated", nil},
		"a total outage": {quick, false, func(w *world) { w.mix, w.plan.Step = w.mix[1:], time.Minute },
			"isolated contained isolated", []string{"Cut short: after 5 s, over 90% of every request failed"}},
		"harm under the limit": {quick, false, func(w *world) { w.plan.MaxHarm = 0.8 }, "isolated contained isolated", nil},
		"many rare requests": {resil.Policy{Timeout: 400 * ms}, false, func(w *world) {
			w.services[0].workers, w.services[0].wait, w.mix = 14, 20*ms, w.mix[1:]
			for i := range 60 {
				w.mix = append(w.mix, entry{fmt.Sprint("page-", i), "browse", 1.0 / 60})
			}
		}, "isolated spread spread", nil},
		"a fallback further up": {quick, false, func(w *world) {
			edge := &service{name: "edge", policies: map[string]resil.Policy{"web": {}}, routes: map[string][]call{"buy": {{"web", "buy", true}}}}
			w.services, w.plan.Dependencies = slices.Insert(w.services, 0, edge), []string{"stock"}
		}, "contained contained contained", []string{"Fallbacks also answered", "edge -> web"}},
		"a service that allows no faults": {quick, true, func(w *world) {
			edge := &service{name: "edge", noFaults: true, policies: map[string]resil.Policy{"web": {}}, routes: map[string][]call{"buy": {{"web", "buy", false}}}}
			w.services, w.plan.Faults = slices.Insert(w.services, 0, edge), []Fault{Hung}
		}, "untested untested contained contained", []string{"edge does not allow faults"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := shop(c.policy, c.fallback)
			if c.change != nil {
				c.change(w)
			}
			wantVerdicts(t, drillOnce(t, w), c.want, c.texts...)
		})
	}
}

// Nine in ten calls to web need stock, so the breaker in front of it opens before a page view has come by.
func TestBreakerFurtherUpDoesNotPassForNeed(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*world)
		want   string
	}{
		"browse does not need it":  {func(*world) {}, "spread spread"},
		"both need it":             {func(w *world) { w.services[1].routes["browse"] = w.services[1].routes["buy"] }, "isolated isolated"},
		"it cannot be held closed": {func(w *world) { w.services[0].noFaults, w.mix[0].weight = true, 0.03 }, "untested untested"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				w := shop(quick, false)
				edge := &service{name: "edge", policies: map[string]resil.Policy{"web": {Breaker: resil.Breaker{Consecutive: 3}}},
					routes: map[string][]call{"buy": {{to: "web", route: "buy"}}, "browse": {{to: "web", route: "browse"}}}}
				w.services, w.mix[0].weight = slices.Insert(w.services, 0, edge), 0.1
				w.plan.Dependencies, w.plan.Faults = []string{"stock"}, []Fault{Hung}
				c.change(w)
				w.start(t)
				r := must(w.drill(t.Context()))
				wantVerdicts(t, r, c.want, "The breaker of edge -> web opened")
				if r.Drills[0].Verdict == Spread && !strings.Contains(textOf(r), "breaker.consecutive=0") {
					t.Errorf("a run of failures would still open it, after:\n%s", textOf(r))
				}
				if force := edge.up[0].guards["web"].Policy().Breaker.Force; force != "" || strings.Contains(textOf(r), "bulkhead.size") {
					t.Errorf("the breaker is left %q, after:\n%s", force, textOf(r))
				}
			})
		})
	}
}

func TestHarmFromElsewhereIsNotCalledSpread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := shop(quick, true)
		w.services = append(w.services, &service{name: "pages", work: 5 * ms})
		w.services[0].policies["pages"], w.services[0].routes["browse"] = quick, []call{{to: "pages"}}
		w.plan.Dependencies, w.plan.Faults = []string{"stock"}, []Fault{Hung}
		w.start(t)
		hit := false
		time.AfterFunc(21*time.Second, func() {
			hit = w.services[0].up[0].guards["stock"].Policy().Fault.Hang
			must(w.client().Apply(t.Context(), "web-0.test:9100", resiladmin.Change{Dependency: "pages", Set: map[string]string{"timeout": "1ms"}, TTLSeconds: 1}))
		})
		if wantVerdicts(t, must(w.drill(t.Context())), "contained contained"); !hit {
			t.Error("the other trouble missed the drill")
		}
	})
}

func TestStarvedSystemIsNotCalledStuck(t *testing.T) {
	for says, starved := range map[string][]string{
		"untested": {"stock", "pages"},
		"stuck":    {"stock"}, // only what the fault touched
	} {
		synctest.Test(t, func(t *testing.T) {
			w := shop(quick, true)
			w.services = append(w.services, &service{name: "pages", work: 5 * ms})
			w.services[0].policies["pages"], w.services[0].routes["browse"] = quick, []call{{to: "pages"}}
			w.plan.Dependencies, w.plan.Faults = []string{"stock"}, []Fault{Failing}
			w.start(t)
			time.AfterFunc(14*time.Second, func() {
				for _, name := range starved {
					w.service(name).starved.Store(true)
				}
			})
			wantVerdicts(t, must(w.drill(t.Context())), says)
		})
	}
}

func TestRecoveryIsNotJudgedWhileLoadgenKeepsStalling(t *testing.T) {
	for period, want := range map[time.Duration]Verdict{2 * time.Second: Untested, 20 * time.Second: Stuck} {
		synctest.Test(t, func(t *testing.T) {
			w := shop(quick, true)
			w.plan.Faults = []Fault{Failing}
			w.start(t)
			time.AfterFunc(14*time.Second, func() { w.service("stock").starved.Store(true) })
			w.running.Go(func() {
				for w.sleep(context.Background(), period) == nil {
					l := w.sent.Load()
					l.mu.Lock()
					l.generator.noteLateness(l.now()-200*ms, l.now())
					l.mu.Unlock()
				}
			})
			wantVerdicts(t, must(w.drill(t.Context())), string(want))
		})
	}
}

func TestFewFailuresCountWhenTheGuardRefusedThem(t *testing.T) {
	g := &guard{Edge: diagnose.Edge{Caller: "web", Dependency: "stock"}}
	// second has 240 requests, of which the first ones fail.
	second := func(from time.Duration, failing int, c counts) stretch {
		c.seconds, c.arrived, c.ended = 1, 240, 240
		s := stretch{from: from, to: from + time.Second}
		s.readings = []reading{{from: s.from, to: s.to, guards: map[diagnose.Edge]counts{g.Edge: c}}}
		for i := range 240 {
			s.requests = append(s.requests, request{due: from + time.Duration(i)*ms, latency: ms, failed: i < failing})
		}
		return s
	}
	u := users{names: []string{"buy"}, think: []time.Duration{0}, timeout: 5 * time.Second}
	b, errors := newBaseline(u, graph{g}, second(0, 0, counts{}), nil), second(time.Second, 240, counts{})
	for refused, want := range map[float64]Verdict{0: Contained, 6: Isolated} {
		slow := &trial{guard: g, fault: Slow, think: u.think, need: &need{whole: errors, early: errors},
			began: 2 * time.Second, healing: 3 * time.Second, seen: second(2*time.Second, 6, counts{full: refused, refused: refused})}
		if d := b.judge(slow, recovery{recovered: true}); d.Verdict != want {
			t.Errorf("with %v refused: %s, %s", refused, d.Verdict, d.Reason)
		}
	}
}

func TestCommandMustBeSeenToAct(t *testing.T) {
	requests := func(from, latency time.Duration) (s stretch) {
		for i := range 100 {
			s.requests = append(s.requests, request{due: from + time.Duration(i)*10*ms, latency: latency, status: 200})
		}
		s.from, s.to = from, from+time.Second
		return s
	}
	u := users{names: []string{"buy"}, think: []time.Duration{0}, timeout: 5 * time.Second}
	for _, c := range []struct {
		latency   time.Duration
		confirmed bool
		want      Verdict
	}{{10 * ms, false, Untested}, {10 * ms, true, Contained}, {300 * ms, false, Contained}} {
		fault := &trial{guard: &guard{}, fault: Failing, byCommand: true, confirmed: c.confirmed, think: u.think,
			began: time.Second, healing: 2 * time.Second, seen: requests(time.Second, c.latency)}
		if d := newBaseline(u, nil, requests(0, 10*ms), nil).judge(fault, recovery{recovered: true}); d.Verdict != c.want {
			t.Errorf("%+v: %s, %s", c, d.Verdict, d.Reason)
		}
	}
}

func TestInstanceThatIsNotScrapedGivesNoVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := shop(quick, true)
		edge := &service{name: "edge", policies: map[string]resil.Policy{"web": {}}, routes: map[string][]call{"buy": {{to: "web", route: "buy"}}}}
		w.services[0].instances, w.plan.Dependencies, w.plan.Faults = 2, []string{"stock"}, []Fault{Failing}
		w.services = slices.Insert(w.services, 0, edge)
		w.start(t)
		delete(w.hosts, "web-1.test:9100")
		wantVerdicts(t, must(w.drill(t.Context())), "untested", "every instance")
	})
}

func TestExpectations(t *testing.T) {
	for unmet, e := range map[string]Expectation{
		"": {Dependency: "web/stock", Survives: []string{"browse"}, Recovery: 10 * time.Second},
		"stock should be optional, and buy suffered": {Dependency: "stock", Optional: true},
		"buy should survive":                         {Survives: []string{"browse", "buy"}},
		"recovery should take under 2 s":             {Recovery: 2 * time.Second},
	} {
		w := shop(resil.Policy{Timeout: 300 * ms, Breaker: resil.Breaker{OpenFor: 10 * time.Second}}, false)
		w.plan.Faults, w.plan.Expect = []Fault{Failing}, []Expectation{e}
		r := drillOnce(t, w)
		if wantVerdicts(t, r, "isolated", unmet); r.Passed != (unmet == "") {
			t.Errorf("%+v:\n%s", e, textOf(r))
		}
	}
}

func (w *world) faultsOn() (n int) {
	for _, s := range w.services {
		for _, in := range s.up {
			for _, g := range in.guards {
				if g.Policy().Fault.On() {
					n++
				}
			}
		}
	}
	return n
}

func TestNothingIsInjectedWhenTheStartIsWrong(t *testing.T) {
	for want, change := range map[string]func(*world){
		`of the requests "browse" fail`:                       func(w *world) { w.services[0].errors = 0.2 },
		"of the requests miss p99<10ms":                       func(w *world) { w.thresholds = []string{"p99<10ms"} },
		"of the calls on web -> stock fail":                   func(w *world) { w.services[1].errors = 0.5 },
		`no dependency "stok" to drill; there are: web/stock`: func(w *world) { w.plan.Expect = []Expectation{{Dependency: "stok", Optional: true}} },
		"a fault is already on":                               nil,
	} {
		synctest.Test(t, func(t *testing.T) {
			w := shop(quick, true)
			if change != nil {
				change(w)
			}
			if w.start(t); change == nil {
				must(w.client().Apply(t.Context(), "web-0.test:9100", resiladmin.Change{Dependency: "stock", Set: map[string]string{"fault.delay": "1ms"}, TTLSeconds: 60}))
			}
			version := func() string { return must(w.client().State(t.Context(), "web-0.test:9100", "stock")).Version }
			before := version()
			if r, err := w.drill(t.Context()); r != nil || err == nil || !strings.Contains(err.Error(), want) || version() != before {
				t.Errorf("want %q; got %v", want, err)
			}
		})
	}
}

func TestInterruptHealsEveryInstance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := shop(quick, true)
		w.services[0].instances = 3
		w.start(t)
		ctx, interrupt := context.WithCancel(t.Context())
		var on int
		time.AfterFunc(19*time.Second, func() {
			on = w.faultsOn()
			interrupt()
		})
		r, err := w.drill(ctx)
		if wantVerdicts(t, r, "contained untested untested", "interrupted"); err != nil || on != 3 || w.faultsOn() != 0 || r.Passed {
			t.Errorf("%d faults were on, and %d are; %v", on, w.faultsOn(), err)
		}
	})
}

func TestRestartDuringAFaultGivesNoVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := shop(quick, true)
		w.plan.Faults = []Fault{Failing}
		w.start(t)
		time.AfterFunc(12*time.Second, func() {
			fresh := resil.NewRegistry("web")
			must(fresh.Guard("stock", quick))
			w.replace("web-0.test:9100", fresh.Handler())
		})
		wantVerdicts(t, must(w.drill(t.Context())), "untested", "restarted")
	})
}

func TestGeneratorsOwnStallIsTakenOutOfTheLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l log
		l.begin(time.Now(), users{names: []string{"a"}, think: []time.Duration{0}})
		l.request(load.Progress{Name: "a"})
		time.Sleep(2 * time.Second) // it stops from 100 ms on
		for _, due := range []time.Duration{100 * ms, 1500 * ms} {
			l.request(load.Progress{Name: "a", Due: due})
		}
		time.Sleep(30 * ms)
		l.request(load.Progress{Name: "a", Ended: true, Latency: 2 * time.Second})
		l.request(load.Progress{Name: "a", Ended: true, Due: 100 * ms, Latency: 1930 * ms})
		var got []time.Duration
		for _, r := range l.since(0).requests {
			got = append(got, r.latency)
		}
		if !slices.Equal(got, []time.Duration{100 * ms, 30 * ms, 30 * ms}) || !l.generator.stalled() || l.generator.strain == "" {
			t.Errorf("got %v, and the stalls %v", got, l.generator.stalls)
		}
	})
}

func TestNamesStayTextOnThePageInTheTerminalAndInAdvice(t *testing.T) {
	t.Parallel()
	const odd = "<b>it's $(x)"
	w := shop(quick, true)
	w.services[0].policies, w.services[0].routes["buy"][0].to, w.services[1].name = map[string]resil.Policy{odd: {Timeout: time.Minute}}, odd, odd
	w.mix[1].name = "buy\x1b[2J<script>"
	r := drillOnce(t, w)
	var page strings.Builder
	if err := r.WriteHTML(&page); err != nil || strings.Contains(page.String(), "<script") || strings.Contains(page.String(), "<b>it") {
		t.Errorf("%v:\n%s", err, &page)
	}
	if text := textOf(r); strings.Contains(text, "\x1b") || !strings.Contains(text, `'web/<b>it'\''s $(x)'`) {
		t.Error(text)
	}
}

func FuzzRecords(f *testing.F) {
	planned := must(json.Marshal(record{Planned: &Result{Drills: []Drill{{Fault: Slow}}}}))
	f.Add(planned, must(json.Marshal(record{Done: &Drill{Fault: Slow}, Timeline: &timeline{End: 5, Guards: []guardLine{{Breaker: mildestFirst}}}})))
	f.Add(planned, []byte(`{"done": {"fault": "other"}}`))
	f.Add(planned, []byte(`{"index": 1, "done": {}}`))
	f.Add([]byte(`{"planned": {"passed": true}}`), []byte(`{}`))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		r, err := Read([]json.RawMessage{first, second})
		if err != nil {
			return
		}
		var out strings.Builder
		if err := r.WriteHTML(&out); err != nil || r.WriteText(&out) != nil || r.Passed && len(r.Drills) == 0 {
			t.Errorf("%v: %+v", err, r)
		}
	})
}
