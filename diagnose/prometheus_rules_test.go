package diagnose_test

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose/alert"
	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/resil"
)

// promSeries holds what a Prometheus would have stored of a simulated fleet.
type promSeries struct {
	scrapes int
	values  map[string][]string
}

func (p *promSeries) add(series, value string) {
	gap := slices.Repeat([]string{"_"}, p.scrapes-len(p.values[series]))
	p.values[series] = append(append(p.values[series], gap...), value)
}

func (p *promSeries) scrape(f *simFleet, times int) {
	for range times {
		for host := range f.hosts {
			target := fmt.Sprintf(`job="shop",instance=%q,namespace="prod"`, host)
			response, err := f.RoundTrip(httptest.NewRequest(http.MethodGet, "http://"+host+"/metrics", nil))
			if err != nil {
				p.add("up{"+target+"}", "0")
				continue
			}
			p.add("up{"+target+"}", "1")
			for lines := bufio.NewScanner(response.Body); lines.Scan(); {
				if series, value, ok := strings.Cut(lines.Text(), "} "); ok && !strings.Contains(series, "_bucket{") {
					p.add(series+","+target+"}", value)
				}
			}
		}
		p.scrapes++
		time.Sleep(30 * time.Second)
	}
}

// breakEverything builds one caller for each alert, and returns what starts their faults.
func breakEverything(f *simFleet) (start func()) {
	var faults []func()
	pair := func(name string, link simLink, fault func(*simService)) {
		link.to = name + "_dep"
		f.add(name, 1, answersIn(millisecond), link)
		f.add(link.to, 0, answersIn(50*millisecond))
		f.drive(name, 0.6)
		faults = append(faults, func() { f.change(link.to, fault) })
	}
	unharmed := func(*simService) {}
	breaker := resil.Policy{Breaker: resil.Breaker{Window: 5}}
	pair("healthy", simLink{policy: resil.Policy{Breaker: resil.Breaker{Window: 30}, Bulkhead: resil.Bulkhead{Size: 9}}}, unharmed)
	pair("loud", simLink{policy: breaker}, failing(1))
	pair("silent", simLink{policy: breaker, fallback: popularItems}, failing(1))
	pair("stalled", simLink{policy: resil.Policy{Timeout: time.Hour, Bulkhead: resil.Bulkhead{Size: 9}}}, slowedTo(time.Hour))
	pair("nofallback", simLink{fallback: func(_ context.Context, err error) (bool, error) { return false, err }}, failing(1))
	pair("switched", simLink{policy: resil.Policy{Degrade: true, Breaker: resil.Breaker{Force: resil.ForceDisabled}}}, unharmed)
	pair("limited", simLink{}, unharmed)
	pair("drilled", simLink{}, unharmed)
	pair("dead", simLink{}, unharmed)

	twice := resil.Policy{Retry: resil.Retry{Attempts: 2, Backoff: millisecond, EveryLayer: true}}
	pair("inner", simLink{policy: twice}, failing(1))
	twice.Target = "inner"
	f.add("outer", 1, answersIn(millisecond), simLink{to: "via", policy: twice})
	f.services["via"] = f.services["inner"]
	f.drive("outer", 0.6)

	return func() {
		for _, fault := range faults {
			fault()
		}
		f.tune("limited", "limited_dep", func(p *resil.Policy) { p.RateLimit.Rate = 0.1 })
		f.inject("drilled", "drilled_dep", 1, "fault.delay=1ms", 3600)
		f.change("dead", func(s *simService) { s.instances[0].down = true })
	}
}

func TestPrometheusRulesFireOnWhatTheLibraryExports(t *testing.T) {
	t.Parallel()
	stored := promSeries{values: map[string][]string{}}
	simulate(t, 1, func(f *simFleet) {
		start := breakEverything(f)
		stored.scrape(f, 9)
		start()
		stored.scrape(f, 10)
	})
	testWithPromtool(t, stored.values, map[string][]string{
		"4m": nil,
		"9m": {
			"critical breaker_open loud loud_dep",
			"critical silent_open_breaker silent silent_dep",
			"warning bulkhead_saturated stalled stalled_dep",
			"warning dependency_slow stalled stalled_dep",
			"warning dependency_failing stalled stalled_dep", // at its own limit of 30 s
			"warning dependency_failing nofallback nofallback_dep",
			"warning fallback_failing nofallback nofallback_dep",
			"warning degrade_on switched switched_dep",
			"warning breaker_forced switched switched_dep",
			"warning rate_limited limited limited_dep",
			"warning retry_amplification inner inner_dep",
			"warning retry_amplification outer via",
			"warning fault_injected drilled drilled_dep",
			"warning source_down",
		},
	})
}

func TestPrometheusRulesOnRareConditions(t *testing.T) {
	t.Parallel()
	series := map[string][]string{}
	add := func(caller, dependency string, lines ...string) {
		for _, line := range lines {
			name, rest, _ := strings.Cut(line, "{")
			labels, values, _ := strings.Cut(rest, "} ")
			all := fmt.Sprintf(`resil_%s{namespace="prod",caller=%q,dependency=%q,%s}`, name, caller, dependency, labels)
			series[all] = []string{values}
		}
	}
	add("idle", "a", `breaker_state{state="half_open"} 1x20`, `arrivals_total{} 9x20`, `calls_total{outcome="failure"} 9x20`, `fallbacks_total{outcome="success"} 9x20`)
	add("idle", "b", `breaker_state{state="half_open"} 1x20`, `arrivals_total{} 9x20`, `calls_total{outcome="failure"} 9x20`, `fallbacks_total{outcome="success"} 0x20`)
	add("trip", "a", `breaker_state{state="open"} 0x20`, `breaker_transitions_total{to="open"} 0x16 1x3`, `breaker_transitions_total{to="closed"} 0x16 1x3`)
	add("flap", "a", `breaker_transitions_total{to="open"} 0+1x20`, `breaker_transitions_total{to="closed"} 0+1x20`)
	add("cluster", "a", `cluster_members_out{} 1x20`)
	add("shed", "a", `calls_total{outcome="rejected_full"} 0+50x20`, `shed_total{} 0+50x20`, `busy_seconds_total{} 0+30x20`, `bulkhead_size{} 10x20`)
	add("bursty", "a", `calls_total{outcome="rejected_full"} 0+5x20`, `shed_total{} 0x20`, `busy_seconds_total{} 0+30x20`, `bulkhead_size{} 10x20`)
	add("sized", "a", `calls_total{outcome="success"} 0+15000x20`, `calls_total{outcome="rejected_full"} 0+12x16 230+12x3`, `shed_total{} 0x20`, `busy_seconds_total{} 0+15000x20`, `bulkhead_size{} 555x20`)
	add("queued", "a", `arrivals_total{} 0+100x20`, `bulkhead_waits_total{} 0+90x20`, `busy_seconds_total{} 0+299x20`, `bulkhead_size{} 10x20`)
	// Neither is too small a pool, though the limit of the first is back at every scrape.
	add("dips", "a", `calls_total{outcome="rejected_full"} 0+50x20`, `bulkhead_limited_total{} 0+50x20`, `shed_total{} 0x20`, `busy_seconds_total{} 0+30x20`, `bulkhead_size{} 10x20`, `bulkhead_limit{} 10x20`)
	add("waits", "a", `arrivals_total{} 0+100x20`, `calls_total{outcome="success"} 0+100x20`, `bulkhead_waits_total{} 0+90x20`, `busy_seconds_total{} 0+90x20`, `bulkhead_size{} 10x20`, `bulkhead_limit{} 3x20`)
	add("swamped", "", `requests_total{} 0+1000x20`, `request_errors_total{} 0x20`, `requests_refused_total{reason="overload"} 0+300x20`)
	add("front", "", `requests_total{} 0+1000x20`, `request_errors_total{} 0+60x20`)
	// A dependency that has an alert explains errors, unless they are more than it has.
	for caller, errors := range map[string]string{"passes": "0+200x20", "adds": "0+400x20"} {
		add(caller, "", `requests_total{} 0+1000x20`, `request_errors_total{} `+errors)
		add(caller, "a", `calls_total{outcome="failure"} 0+200x20`, `attempts_total{kind="first"} 0+1000x20`, `attempt_failures_total{} 0+200x20`)
	}
	add("modest", "", `requests_total{} 0+1000x20`, `request_errors_total{} 0+70x20`)
	add("modest", "a", `calls_total{outcome="failure"} 0+70x20`, `attempts_total{kind="first"} 0+1000x20`, `attempt_failures_total{} 0+70x20`)
	add("blemished", "", `requests_total{} 0+1000x20`, `request_errors_total{} 0+20x20`)
	add("refused", "a", `calls_total{outcome="ignored"} 0+80x20`, `calls_total{outcome="success"} 0+20x20`, `fallbacks_total{outcome="success"} 0+80x20`)
	add("patched", "a", `calls_total{outcome="ignored"} 0+10x20`, `calls_total{outcome="success"} 0+90x20`, `fallbacks_total{outcome="success"} 0+10x20`)
	// Both go from 50 ms to 400 ms, but only one in its own code. Its calls run three at a time.
	for caller, busy := range map[string]string{"sluggish": "0+12x20", "waiting": "0+4x8 71+39x11"} {
		add(caller, "", `request_duration_seconds_count{} 0+100x20`, `request_duration_seconds_sum{} 0+5x8 80+40x11`)
		add(caller, "a", `busy_seconds_total{} `+busy)
	}
	add("deaf", "", `requests_total{} 0+100x20`, `requests_abandoned_total{} 0+50x20`, `abandoned_seconds_total{} 0+90x20`)
	add("timed", "a", `policy_info{settings="degrade=true"} 1x20`, `override_seconds_left{setting="degrade",configured="false"} 900-30x20`)
	add("budget", "a", `attempts_total{kind="first"} 0+100x20`, `attempts_total{kind="retry"} 0+20x20`, `retries_refused_total{reason="budget"} 0+9x20`)
	add("hedged", "a", `attempts_total{kind="first"} 0+100x20`, `attempts_total{kind="retry"} 0x20`, `attempts_total{kind="hedge"} 0+90x20`)
	add("flaky", "a", `attempts_total{kind="first"} 0+100x20`, `attempt_failures_total{} 0+15x20`)
	add("noisy", "a", `attempts_total{kind="first"} 0+100x20`, `attempt_failures_total{} 0+5x20`)
	add("hung", "a", `attempts_total{kind="first"} 0+1x20`, `in_flight{} 0+1x20`, `oldest_call_seconds{} 0+30x20`, `attempt_duration_seconds_count{} 0x20`)
	for i := range 12 {
		on, busy := fmt.Sprintf(`instance="%d"} `, i), pick(i == 0, "0+5x8 70+30x11", "0+5x20")
		add("fleet", "a", `arrivals_total{`+on+"0+100x20", `attempts_total{kind="first",`+on+"0+100x20", `busy_seconds_total{`+on+busy,
			`call_duration_seconds_bucket{le="0.1",`+on+pick(i == 0, "0+100x8 800x11", "0+100x20"),
			`call_duration_seconds_bucket{le="0.4",`+on+"0+100x20", `call_duration_seconds_bucket{le="+Inf",`+on+"0+100x20")
		// Quiet instances take turns at two calls of 5 s, among those of 20 ms.
		turn := fmt.Sprintf("0+0.16x%d %v+0.16x20", 2*i, 10+0.16*float64(2*i+1))
		add("tail", "a", `arrivals_total{`+on+"0+8x20", `attempts_total{kind="first",`+on+"0+8x20", `busy_seconds_total{`+on+turn,
			`call_duration_seconds_bucket{le="0.03",`+on+fmt.Sprintf("0+8x%d %d+8x20", 2*i, 8*(2*i+1)-2),
			`call_duration_seconds_bucket{le="+Inf",`+on+"0+8x20")
	}
	// No hop passes 1.5 attempts per call, but the third takes the path past 2.
	for i := range 4 {
		add(fmt.Sprint("hop", i), "next", `attempts_total{kind="first"} 0+100x20`, `attempts_total{kind="retry"} 0+30x20`,
			fmt.Sprintf(`policy_info{settings="target=hop%d timeout=1s"} 1x20`, i+1))
	}
	testWithPromtool(t, series, map[string][]string{"9m": {
		"warning silent_open_breaker idle a",
		"warning breaker_open idle b",
		"warning breaker_tripped trip a",
		"warning breaker_flapping flap a",
		"warning members_out cluster a",
		"warning load_shed shed a",
		"warning dependency_failing flaky a",
		"warning dependency_slow hung a",
		"warning dependency_slow fleet a",
		"warning bulkhead_saturated bursty a",
		"warning bulkhead_saturated queued a",
		"warning limit_lowered dips a",
		"warning limit_lowered waits a",
		"warning limit_lowered swamped",
		"critical service_failing swamped",
		"critical service_failing front",
		"critical service_failing adds",
		"critical service_failing modest",
		"warning dependency_failing passes a",
		"warning dependency_failing adds a",
		"warning service_slow sluggish",
		"critical on_fallback refused a",
		"warning abandoned_work deaf",
		"warning retry_amplification budget a",
		"warning retry_amplification hop2 next",
	}})
}

// testWithPromtool checks that exactly the given alerts, each as "severity
// kind caller dependency", fire at each time.
func testWithPromtool(t *testing.T, series map[string][]string, firing map[string][]string) {
	promtool := testprog.Find(t, "promtool")
	rules, err := alert.PrometheusRules(2*time.Minute, []string{"namespace"})
	if err != nil {
		t.Fatal(err)
	}
	var test strings.Builder
	test.WriteString("rule_files: [rules.yml]\nevaluation_interval: 30s\ntests:\n- interval: 30s\n  input_series:\n")
	for _, name := range slices.Sorted(maps.Keys(series)) {
		fmt.Fprintf(&test, "  - {series: %q, values: %q}\n", name, strings.Join(series[name], " "))
	}
	test.WriteString("  promql_expr_test:\n")
	for at, alerts := range firing {
		const query = `count by (severity, kind, caller, dependency) (ALERTS{alertstate="firing",namespace="prod"})`
		fmt.Fprintf(&test, "  - expr: %q\n    eval_time: %s\n    exp_samples:\n", query, at)
		for _, alert := range alerts {
			var labels []string
			for i, value := range strings.Fields(alert) {
				labels = append(labels, fmt.Sprintf("%s=%q", []string{"severity", "kind", "caller", "dependency"}[i], value))
			}
			fmt.Fprintf(&test, "    - {labels: %q, value: 1}\n", "{"+strings.Join(labels, ",")+"}")
		}
	}
	dir := t.TempDir()
	for name, content := range map[string]string{"rules.yml": rules, "test.yml": test.String()} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, args := range [][]string{{"check", "rules", "--lint-fatal", "rules.yml"}, {"test", "rules", "test.yml"}} {
		cmd := exec.Command(promtool, args...)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("promtool %s: %v\n%s", args[0], err, strings.ReplaceAll(string(output), ", {", ",\n{"))
		}
	}
}

func TestPrometheusRulesRefuseWhatWouldBreakAQuery(t *testing.T) {
	for _, label := range []string{"", "a b", "x) or vector(1", "__name__", "caller", "zöne"} {
		if _, err := alert.PrometheusRules(time.Minute, []string{label}); err == nil {
			t.Errorf("the label %q was accepted", label)
		}
	}
	for _, window := range []time.Duration{0, -time.Minute, 1500 * millisecond, 2 * time.Hour} {
		if _, err := alert.PrometheusRules(window, nil); err == nil {
			t.Errorf("the window %s was accepted", window)
		}
	}
}

func pick[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}
