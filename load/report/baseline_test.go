package report

import (
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/load"
)

const ms = time.Millisecond

// runOf has n requests that took this long.
func runOf(t *testing.T, thresholds string, n int64, latency time.Duration) *Run {
	return summarize(t, thresholds, answered(9, n, 200, latency)).run
}

// against gives the failed checks, or the reason why the baseline was refused.
func against(baseline, run *Run) string {
	if err := run.UseBaseline(Summarize(baseline)); err != nil {
		return "refused: " + err.Error()
	}
	return failures(Summarize(run))
}

func TestRelativeThresholds(t *testing.T) {
	// The latency rises from 100 to 130 ms, and the rate falls by a fifth.
	for text, want := range map[string]bool{
		"p50<1.5x": true, "p50<1.25x": false, "p99<baseline+35%": true, "p99<baseline+25%": false, "p50<=baseline": false,
		"p50<baseline+40ms": true, "browse:p50<baseline+20ms": false, "p50<baseline+150%": true,
		"rate>baseline-25%": true, "rate>baseline-15%": false, "rate>0.75x": true, "rate>baseline-10": false,
	} {
		if got := against(runOf(t, "", 2500, 100*ms), runOf(t, text, 2000, 130*ms)); (got == "") != want || strings.Contains(got, "refused") {
			t.Errorf("%s: got %q", text, got)
		}
	}
	for _, text := range []string{"errors<2x", "max<2x", "amplification<1.5x", "p50<0x", "p50<x", "p50<infx", "p50<baseline20%", "p50<baseline+20", "p50<baseline-100%", "p50<2*baseline", "calls<baseline+NaN"} {
		if _, err := ParseThreshold(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestOnlyLikeIsComparedWithLike(t *testing.T) {
	named := func(r *Run, names ...string) { r.Result.Setup.Names = names }
	second := func(r *Run, n int64) {
		named(r, "browse", "buy")
		r.Result.Requests = append(r.Result.Requests, load.Tally{Scheduled: n})
	}
	for name, c := range map[string]struct {
		change func(before, now *Run)
		want   string
	}{
		"another duration":  {func(b, _ *Run) { b.Result.Setup.Stages[0].Duration *= 2 }, ""},
		"another host":      {func(b, n *Run) { named(b, "GET http://blue:1/a"); named(n, "GET http://green:2/a") }, ""},
		"another path":      {func(b, n *Run) { named(b, "GET http://blue/a"); named(n, "GET http://blue/b") }, `it has no request named "GET http://blue/b"`},
		"another rate":      {func(b, _ *Run) { b.Result.Setup.Stages[0] = load.Hold(500, 10*time.Second) }, "it was 500/s for 10s"},
		"a closed loop":     {func(b, _ *Run) { b.Result.Setup.ClosedLoop = true }, "it was closed loop"},
		"a request less":    {func(b, _ *Run) { second(b, 1000) }, `it has a request named "buy"`},
		"other weights":     {func(b, n *Run) { second(b, 1000); second(n, 250) }, "browse is 80% of this run and 50% of the baseline"},
		"the same weights":  {func(b, n *Run) { second(b, 1000); second(n, 1090) }, ""},
		"a short baseline":  {func(b, _ *Run) { *b = *runOf(t, "", 999, 100*ms) }, "the baseline has only 999 requests, and comparing p99 takes 1,000"},
		"a short run":       {func(_, n *Run) { *n = *runOf(t, "p99<2x", 999, 100*ms) }, "not compared: this run has only 999 requests"},
		"a broken baseline": {func(b, _ *Run) { b.Result.Add(answered(9, 100, 500, ms)) }, "since it failed errors<1%"},
		"a killed baseline": {func(b, _ *Run) { b.Gaps = []string{"no end"} }, "since it failed incomplete"},
		"a baseline of timeouts": {func(b, _ *Run) {
			*b = *summarize(t, "errors<50% delivered>1%", answered(9, 1000, 200, ms), unanswered(load.Tally{Errors: map[load.Failure]int64{load.Timeout: 50}})).run
		}, "only a lower bound"},
	} {
		before, now := runOf(t, "", 1000, 100*ms), runOf(t, "p99<2x", 1000, 100*ms)
		c.change(before, now)
		if got := against(before, now); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: want %q, got %q", name, c.want, got)
		}
	}
}

func TestOneSlowRequestDoesNotHideBehindTheOthers(t *testing.T) {
	// Half of "buy" takes under the median given, in even steps from 0.
	mixed := func(thresholds string, buys int, median time.Duration) *Run {
		run := runOf(t, thresholds, 1000, 40*ms)
		buy := load.Tally{Scheduled: int64(buys), Status: map[load.Status]int64{200: int64(buys)}}
		for i := range buys {
			buy.Latency.Record(2 * median * time.Duration(i+1) / time.Duration(buys))
		}
		r := run.Result
		r.ServiceTime.Merge(buy.Latency)
		r.Setup.Names, r.Requests = []string{"browse", "buy"}, append(r.Requests, buy)
		r.Merge(&buy)
		return run
	}
	for _, c := range []struct {
		thresholds string
		buys       int
		median     time.Duration
		want       string
	}{
		{"p50<1.5x", 400, 180 * ms, "p50<1.5x: measured 180 ms on buy; the baseline has 60 ms, so the limit is 90 ms"},
		{"p50<1.5x", 400, 80 * ms, ""},
		{"p50<1.5x", 100, 100 * ms, ""}, // over the limit, but so few may be by chance
		{"p50<1.5x buy:p50<4x", 400, 180 * ms, ""},
	} {
		if got := against(mixed("", c.buys, 60*ms), mixed(c.thresholds, c.buys, c.median)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestCallsAreComparedOnEachDependency(t *testing.T) {
	calling := func(thresholds string, calls map[string]float64) *Run {
		run, r := runOf(t, thresholds, 1000, ms), &reading{At: 10 * time.Second, Up: true}
		for name, n := range calls {
			r.Samples = append(r.Samples, sample{Edge: diagnose.Edge{Caller: "web", Dependency: name}, Calls: n})
		}
		run.Server = newServer(0)
		run.Server.add(r)
		return run
	}
	for want, calls := range map[string]map[string]float64{
		"": {"cache": 9000, "db": 1100, "mail": 12}, // a few calls triple by chance
		"calls<1.5x: measured 4 on web -> db; the baseline has 1, so the limit is 1.5":  {"cache": 9000, "db": 4000},
		"calls<1.5x: measured 0.5 on web -> new; the baseline has 0, so the limit is 0": {"cache": 9000, "db": 1000, "new": 500},
		"calls<1.5x: not compared: no dependency got 100 calls":                         {"mail": 4},
	} {
		if got := against(calling("", map[string]float64{"cache": 9000, "db": 1000, "mail": 4}), calling("calls<1.5x", calls)); got != want {
			t.Errorf("want %q, got %q", want, got)
		}
	}
	if got := against(runOf(t, "", 1000, ms), calling("calls<2x", nil)); !strings.Contains(got, "did not measure") {
		t.Errorf("with a baseline that was not scraped: %q", got)
	}
}

func TestCallsOfTheWarmupDoNotCountAgainstTheRun(t *testing.T) {
	run := summarize(t, "", answered(0, 100, 200, ms), answered(1, 100, 200, ms)).run
	run.Server = newServer(time.Second)
	run.Server.add(&reading{At: 250 * ms, Samples: []sample{{Edge: risk, Calls: 50}}})
	run.Server.add(&reading{At: 2250 * ms, Samples: []sample{{Edge: risk, Calls: 350}}})
	if got := run.callsPerRequest(0)[risk.String()]; got != 2 {
		t.Errorf("two calls a request read as %v", got)
	}
}
