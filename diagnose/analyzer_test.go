package diagnose_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/diagnose/summary"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape"
)

// script feeds an analyzer snapshots that a test spells out, a second apart.
type script struct {
	analyzer *diagnose.Analyzer
	now      time.Time
}

func newScript() *script {
	return &script{diagnose.NewAnalyzer(), time.Date(2026, 3, 1, 3, 0, 0, 0, time.UTC)}
}

func (s *script) next(edges ...scrape.Edge) *diagnose.Report {
	s.now = s.now.Add(time.Second)
	for _, edge := range edges {
		for i := range edge.Instances {
			edge.Instances[i].At = s.now
		}
	}
	return s.analyzer.Observe(&scrape.Snapshot{At: s.now, Edges: edges})
}

// steadyEdge has 100 calls a second, changed by whatever is given.
func steadyEdge(caller, target string, changes ...func(*scrape.Instance)) scrape.Edge {
	in := scrape.Instance{Source: caller, Step: scrape.Counts{Seconds: 1, Arrivals: scrape.Known(100), FirstAttempts: scrape.Known(100), Retries: scrape.Known(0)}}
	in.Step.Calls[scrape.Success] = scrape.Known(100)
	for _, change := range changes {
		change(&in)
	}
	for range 5 {
		in.Window = in.Window.Then(in.Step)
	}
	return scrape.Edge{Caller: caller, Dependency: target, Target: target, Instances: []scrape.Instance{in}}
}

func retrying(retries float64) func(*scrape.Instance) {
	return func(in *scrape.Instance) { in.Step.Retries = scrape.Known(retries) }
}

func ending(outcome scrape.Outcome, calls float64) func(*scrape.Instance) {
	return func(in *scrape.Instance) {
		in.Step.Calls[outcome], in.Step.Calls[scrape.Success] = scrape.Known(calls), scrape.Known(100-calls)
	}
}

func TestMildRetriesAreReportedWhereTheirProductPassesTwo(t *testing.T) {
	r := newScript().next(steadyEdge("a", "b", retrying(30)), steadyEdge("b", "c", retrying(30)), steadyEdge("c", "d", retrying(30)), steadyEdge("d", "e"))
	wantAlerts(t, r, "retry_amplification c -> d")
	wantText(t, r.Alerts[0].Message, "1.3 attempts per call, about 2.2x along a -> b -> c -> d")
}

func TestHedgesAndThinTrafficAreNotARetryAlert(t *testing.T) {
	hedged := steadyEdge("a", "b", func(in *scrape.Instance) { in.Step.Hedges = scrape.Known(90) })
	thin := func() scrape.Edge {
		return steadyEdge("c", "d", retrying(4), func(in *scrape.Instance) { in.Step.FirstAttempts = scrape.Known(2) })
	}
	s := newScript()
	for range 9 {
		wantAlerts(t, s.next(hedged, thin()))
	}
	// The twentieth call has now been made.
	wantAlerts(t, s.next(hedged, thin()), "retry_amplification c -> d")
}

func TestChainHasEachEdgeOnceHoweverManyPathsThereAre(t *testing.T) {
	const diamonds = 60 // 2^60 paths
	var edges []scrape.Edge
	for i := range diamonds {
		top, bottom := fmt.Sprintf("%02d", i), fmt.Sprintf("%02d", i+1)
		edges = append(edges, steadyEdge(top, top+"l"), steadyEdge(top, top+"r", retrying(1)), steadyEdge(top+"l", bottom), steadyEdge(top+"r", bottom))
	}
	edges = append(edges, steadyEdge("60", "00"), steadyEdge("self", "self"))
	r := newScript().next(edges...)

	repeats := 0
	for _, hop := range r.Chain {
		if hop.Repeat {
			repeats++
		}
		if want := math.Pow(1.01, diamonds); hop.Caller == "60" && math.Abs(hop.Amplification.Or(0)-want) > 1e-9 {
			t.Errorf("the worst path gives %v, want %v", hop.Amplification, want)
		}
	}
	if len(r.Chain) != len(edges) || repeats != diamonds+2 {
		t.Errorf("%d hops for %d edges, with %d repeats", len(r.Chain), len(edges), repeats)
	}
}

func TestFailingCycleHasOneCause(t *testing.T) {
	s, fails := newScript(), ending(scrape.Failure, 90)
	for second := range 10 {
		r := s.next(steadyEdge("a", "b", fails), steadyEdge("b", "c", fails), steadyEdge("c", "a", fails), steadyEdge("top", "a", fails))
		if second >= 2 && (len(r.Causes) != 1 || len(r.Alerts) > 2) {
			t.Fatal(describeReport(r))
		}
	}
}

func TestBudgetShrinksOnlyWhereTheDeadlineArrives(t *testing.T) {
	limited := func(timeout time.Duration, inherited float64) func(*scrape.Instance) {
		return func(in *scrape.Instance) {
			in.Policy, in.Step.Inherited = &resil.Policy{Timeout: timeout, Deadline: 2 * timeout}, scrape.Known(inherited)
		}
	}
	r := newScript().next(steadyEdge("a", "b", limited(time.Second, 0)),
		steadyEdge("b", "c", limited(time.Minute, 100)), steadyEdge("b", "d", limited(time.Minute, 0)), steadyEdge("b", "e"))
	var got []scrape.Value
	for _, hop := range r.Chain {
		got = append(got, hop.BudgetSeconds)
	}
	if want := []scrape.Value{scrape.Known(2), scrape.Known(1), scrape.Known(120), {}}; !slices.Equal(got, want) {
		t.Errorf("the budgets are %v, want %v", got, want)
	}
}

func TestConditionThatComesAndGoesDoesNotFlickerOrMoveRows(t *testing.T) {
	s, random := newScript(), rand.New(rand.NewPCG(1, 2))
	var r *diagnose.Report
	for second := range 120 {
		rejected := 0.0
		if second%8 == 0 {
			rejected = 1 + float64(random.IntN(9))
		}
		r = s.next(steadyEdge("a", "x", retrying(float64(random.IntN(30)))), steadyEdge("b", "x", retrying(float64(random.IntN(30)))),
			steadyEdge("c", "y", retrying(float64(45+(second+1)%2*10))), steadyEdge("d", "z", ending(scrape.RejectedFull, rejected)))
		if second >= 8 {
			wantAlerts(t, r, "bulkhead_saturated d -> z", "retry_amplification c -> y")
			if order := r.Dependencies[0].Caller + r.Dependencies[1].Caller + r.Dependencies[2].Caller; order != "dca" {
				t.Fatalf("at %d s the rows are %s", second, order)
			}
		}
	}
	if n := strings.Count(eventLog(r), " cleared "); n != 1 {
		t.Errorf("want only the first gap to clear an alert:\n%s", eventLog(r))
	}
}

func TestSheddingAndLateCallsAreNotAFullPool(t *testing.T) {
	shed := steadyEdge("a", "b", ending(scrape.RejectedFull, 10), func(in *scrape.Instance) { in.Step.Shed = scrape.Known(10) })
	r := newScript().next(shed, steadyEdge("c", "d", ending(scrape.RejectedDeadline, 10)))
	wantAlerts(t, r, "load_shed a -> b", "load_shed c -> d")
}

func TestStaleInstanceIsLeftOutOfARowThatHasALiveOne(t *testing.T) {
	edge := steadyEdge("a", "b")
	edge.Instances = append(edge.Instances, steadyEdge("a2", "b", ending(scrape.RejectedFull, 90), func(in *scrape.Instance) {
		in.Stale, in.Breaker = true, &scrape.Breaker{State: scrape.Opened}
	}).Instances...)
	r := newScript().next(edge)
	wantAlerts(t, r)
	if row := r.Dependencies[0]; row.Instances != 1 || row.StaleInstances != 1 || row.Rate != scrape.Known(100) || row.Breaker != nil || r.OpenBreakers != 0 {
		t.Errorf("the row is %+v", row)
	}
}

func TestOverrideIsNotedAndSoIsItsLossInARestart(t *testing.T) {
	degrade := func(left scrape.Value) func(*scrape.Instance) {
		return func(in *scrape.Instance) {
			in.Policy = &resil.Policy{Degrade: true}
			in.Overrides = []scrape.Override{{Setting: "degrade", Value: "true", Configured: "false", SecondsLeft: left}}
		}
	}
	configured := func(in *scrape.Instance) { in.Policy = &resil.Policy{} }
	s := newScript()
	s.next(steadyEdge("a", "b", configured))
	r := s.next(steadyEdge("a", "b", degrade(scrape.Known(600))))
	if setting := r.Dependencies[0].PerInstance[0].Settings[0]; r.Alerts[0].Severity != diagnose.Info || !setting.Overridden {
		t.Errorf("the setting is %+v:\n%s", setting, describeReport(r))
	}
	if r = s.next(steadyEdge("a", "b", degrade(scrape.Value{}))); r.Alerts[0].Severity != diagnose.Warning {
		t.Errorf("a switch with no end is only a note:\n%s", describeReport(r))
	}
	r = s.next(steadyEdge("a", "b", configured, func(in *scrape.Instance) { in.Restarted = true }))
	const lost = "the override degrade=true was lost in a restart"
	wantText(t, eventLog(r), "degrade false -> true (override)", " restart a: ", lost)
	wantText(t, s.next(steadyEdge("a", "b", configured)).Dependencies[0].Advice[0].Message, lost)
}

func TestGroupThatWasOffIsNotReportedAsZero(t *testing.T) {
	with := func(p resil.Policy) func(*scrape.Instance) { return func(in *scrape.Instance) { in.Policy = &p } }
	s := newScript()
	s.next(steadyEdge("a", "b", with(resil.Policy{})))
	wantText(t, eventLog(s.next(steadyEdge("a", "b", with(resil.Policy{Retry: resil.Retry{Attempts: 3}})))), "retry.attempts off -> 3")
}

func TestQuickRefusalsDoNotMakeAStuckPoolLookFast(t *testing.T) {
	stuck := steadyEdge("a", "b", ending(scrape.RejectedFull, 90), func(in *scrape.Instance) {
		in.InFlight, in.OldestCall, in.Step.BusySeconds = scrape.Known(98), scrape.Known(10), scrape.Known(98)
		in.Bulkhead = &scrape.Bulkhead{Size: scrape.Known(100), InUse: in.InFlight}
		in.Step.SlotTime = scrape.Histogram{Count: scrape.Known(10), Sum: scrape.Known(0.1), Bounds: []float64{0.013, 60, math.Inf(1)}, Buckets: []float64{10, 0, 0}}
		in.Step.AttemptTime = in.Step.SlotTime
	})
	if row := newScript().next(stuck).Dependencies[0]; !row.P99AtLeast || row.P99Seconds != scrape.Known(10) {
		t.Errorf("P99 is %v, at least: %v", row.P99Seconds, row.P99AtLeast)
	}
}

func TestDependencyThatIsSlowerForGoodBecomesUsual(t *testing.T) {
	taking := func(mean float64, buckets ...float64) func(*scrape.Instance) {
		return func(in *scrape.Instance) {
			in.Step.SlotTime = scrape.Histogram{Count: scrape.Known(100), Sum: scrape.Known(100 * mean), Bounds: []float64{0.01, 0.4, 0.5, 4, 5, math.Inf(1)}, Buckets: buckets}
		}
	}
	fast, slow, slower := taking(0.006, 100, 0, 0, 0, 0, 0), taking(0.45, 0, 0, 100, 0, 0, 0), taking(4.5, 0, 0, 0, 0, 100, 0)
	s := newScript()
	after := func(seconds int, speed func(*scrape.Instance)) (r *diagnose.Report) {
		for range seconds {
			r = s.next(steadyEdge("a", "b", speed), steadyEdge("b", "c", speed))
		}
		return r
	}
	after(5, fast)
	after(5, slow)
	s.now = s.now.Add(59 * time.Minute)
	wantAlerts(t, after(30, slow), "dependency_slow b -> c")
	r := after(30, slow)
	wantAlerts(t, r)
	if n := strings.Count(eventLog(r), "now taken as usual"); n != 2 {
		t.Errorf("want it said once of each edge:\n%s", eventLog(r))
	}
	wantCause(t, after(5, slower), "c is slow (mean 450 ms -> 4.5 s")
}

func TestReportsDoNotChangeLater(t *testing.T) {
	s := newScript()
	first := s.next(steadyEdge("a", "b", retrying(90)))
	before := fmt.Sprintf("%+v", first)
	for range 9 {
		s.next(steadyEdge("a", "b", ending(scrape.Failure, 90)))
	}
	if after := fmt.Sprintf("%+v", first); after != before {
		t.Errorf("the report was\n%s\nand is now\n%s", before, after)
	}
}

// Not parallel, because it reads the size of the heap.
func TestMemoryIsFlatWhileNamesComeAndGo(t *testing.T) {
	s := newScript()
	var incident summary.Summary
	heapAfter := func(from, to int) int {
		for second := from; second < to; second++ {
			churning := steadyEdge("a", "b", func(in *scrape.Instance) {
				in.Source, in.Breaker = fmt.Sprint("pod", second/2), &scrape.Breaker{State: []scrape.BreakerState{scrape.Closed, scrape.Opened}[second%2]}
			})
			incident.Add(s.next(churning, steadyEdge("c", fmt.Sprint("tenant", second), ending(scrape.Failure, 90))))
		}
		var memory runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return int(memory.HeapAlloc)
	}
	early, late := heapAfter(0, 700), heapAfter(700, 2000)
	if late-early > 300<<10 {
		t.Errorf("the heap grew from %d to %d bytes", early, late)
	}
	runtime.KeepAlive(s)
	runtime.KeepAlive(&incident)
}
