package main

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resiltop/resiltop/fixtures"
	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/internal/teststall"
	"github.com/resiltop/resiltop/load/proof"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/tuning"
)

var prove = flag.Duration("prove", 0, "measure each latency shape for this long, and hold the minimum to its bounds; needs an idle machine")

var proveFlags = flag.String("prove-flags", "", "more flags for loadgen size, with -prove")

// sizedShop is a shop whose pool for recommendations is far too small.
type sizedShop struct {
	*fixtures.Shop
	client *tuning.Client
	// called and received are the services' own counts.
	called, received atomic.Int64
}

func startSizedShop(t testing.TB, token string, takes fixtures.ServiceTime) *sizedShop {
	s := new(sizedShop)
	count := func(e fixtures.Event) {
		switch {
		case e.Kind == fixtures.Called && e.Dependency == "recommendations":
			s.called.Add(1)
		case e.Kind == fixtures.Received && e.Service == "recommendations":
			s.received.Add(1)
		}
	}
	var err error
	if s.Shop, err = fixtures.Start(fixtures.Config{Token: token, Trace: count}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	settings := fixtures.Sound()
	settings.Recommendations = resil.Policy{Timeout: 4 * time.Second, Bulkhead: resil.Bulkhead{Size: 12}}
	if err := s.Apply(settings); err != nil {
		t.Fatal(err)
	}
	s.Recommendations.SetServiceTime(takes)
	if s.client, err = tuning.NewClient(tuning.ClientConfig{Token: token}); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *sizedShop) size(ctx context.Context, flags string) (status int, stdout, stderr string) {
	var out, errs bytes.Buffer
	root := rootCommand()
	root.SetOut(&out)
	root.SetErr(&errs)
	root.SetArgs(strings.Fields(fmt.Sprintf("size --scrape %s --dependency recommendations %s %s/browse", s.Gateway.MetricsURL(), flags, s.Gateway.URL())))
	return cli.Run(ctx, root), out.String(), errs.String()
}

func (s *sizedShop) state(t testing.TB) *resiladmin.State {
	t.Helper()
	state, err := s.client.State(t.Context(), s.Gateway.MetricsURL(), "recommendations")
	if err != nil {
		t.Fatal(err)
	}
	return state
}

func steady(d time.Duration) fixtures.ServiceTime { return func() time.Duration { return d } }

var latencyShapes = map[string]fixtures.ServiceTime{
	"constant 50 ms":                    steady(50 * time.Millisecond),
	"lognormal, mean 50 ms, P99 141 ms": fixtures.Lognormal(50*time.Millisecond, 141*time.Millisecond),
	"98% 30 ms and 2% 1 s": func() time.Duration {
		if rand.Float64() < 0.02 {
			return time.Second
		}
		return 30 * time.Millisecond
	},
}

func TestSize(t *testing.T) {
	t.Parallel()
	run := func(name string, test func(testing.TB)) {
		t.Run(name, func(t *testing.T) { teststall.Run(t, test) })
	}
	if *prove > 0 {
		for name, takes := range latencyShapes {
			run(name, func(t testing.TB) { proveOnTheShop(t, takes) })
		}
		return
	}
	run("measures each size beside its prediction", sizeMeasures)
	run("counts flows after a login", sizeCountsFlows)
	run("puts back an override when interrupted", sizeRestores)
	run("sends nothing when it cannot do its job", sizeRefuses)
}

func proveOnTheShop(t testing.TB, takes fixtures.ServiceTime) {
	shop := startSizedShop(t, adminToken, takes)
	status, stdout, stderr := shop.size(t.Context(), fmt.Sprintf("--json --rate 500 --measure %s --step %s %s", *prove, *prove/3, *proveFlags))
	var result proof.Result
	if err := json.Unmarshal([]byte(stdout), &result); err != nil {
		t.Fatal(err, stderr)
	}
	var text strings.Builder
	_ = result.WriteText(&text)
	t.Log("\n" + text.String())
	// A size that rejects over 0.1% shows that the best one is larger.
	minimum := result.Sizing.Minimum.Or(0)
	nearBest := slices.ContainsFunc(result.Trials, func(trial proof.Trial) bool {
		return trial.Rejections.Or(0) > 0.001 && minimum <= 1.15*float64(trial.Size+1)
	})
	if status != 0 || !nearBest && len(result.Trials) > 1 {
		t.Errorf("status %d; the minimum is within 15%% of the best size: %v", status, nearBest)
	}
}

// The slot time is long, so that a busy machine hardly changes it.
const quickProof = "--rate 100 --measure 5s --step 2s --timeout 30s "

func startQuickShop(t testing.TB) *sizedShop {
	shop := startSizedShop(t, adminToken, steady(300*time.Millisecond))
	change := resiladmin.Change{Dependency: "recommendations", Set: map[string]string{"bulkhead.size": "28"}}
	if _, err := shop.client.Apply(t.Context(), shop.Gateway.MetricsURL(), change); err != nil {
		t.Fatal(err)
	}
	return shop
}

func (s *sizedShop) wantOverrideBack(t testing.TB) {
	t.Helper()
	if left := s.state(t).Overrides; len(left) != 1 || left[0].Value != "28" || left[0].SecondsLeft != nil {
		t.Errorf("the overrides are now %+v", left)
	}
}

func sizeCountsFlows(t testing.TB) {
	shop := startSizedShop(t, adminToken, steady(20*time.Millisecond))
	path := writeTemp(t, "s.yaml", "base_url: "+shop.Gateway.URL()+`
setup: [{url: /browse, think: 2s}, {url: /browse}]
requests: [{steps: [{url: /browse, think: 500ms}, {url: /browse}]}]`)
	o := invoke(t, "size", "--json", "--scrape", shop.Gateway.MetricsURL(), "--dependency", "recommendations",
		"--rate", "50", "--arrivals", "even", "--measure", "3s", "--step", "2s", "--sizes", "50", path)
	var result proof.Result
	if err := json.Unmarshal([]byte(o.stdout), &result); err != nil || len(result.Trials) != 1 {
		t.Fatalf("%v\n%s%s", err, o.stdout, o.stderr)
	}
	// 50 flows of two calls each, which hold a slot for 20 ms.
	if calls := result.Trials[0].Calls; result.Undelivered != "" || calls < 150 || calls > 300 || result.Sizing.Rate.Or(0) < 92 {
		t.Errorf("%s", o.stdout)
	}
}

func sizeMeasures(t testing.TB) {
	shop := startQuickShop(t)
	_, stdout, stderr := shop.size(t.Context(), quickProof+"--json --sizes 6,500")
	var result proof.Result
	if err := json.Unmarshal([]byte(stdout), &result); err != nil || len(result.Trials) != 2 {
		t.Fatalf("%v\n%s%s", err, stdout, stderr)
	}
	large, small := result.Trials[0], result.Trials[1]
	// 30 slots' worth of calls into 6: Erlang B says 81%.
	if large.Size != 500 || large.Rejected != 0 || large.LatencyP50.Or(0) < 0.3 ||
		math.Abs(small.Predicted.Or(0)-0.81) > 0.1 || math.Abs(small.Rejections.Or(0)-0.81) > 0.15 {
		t.Errorf("the trials are:\n%s", stdout)
	}
	if unsent := shop.called.Load() - shop.received.Load(); small.Rejected > unsent {
		t.Errorf("%d calls are said to be rejected, but only %d did not arrive", small.Rejected, unsent)
	}
	shop.wantOverrideBack(t)
}

func sizeRestores(t testing.TB) {
	shop := startQuickShop(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	done := make(chan string, 1)
	go func() {
		status, stdout, stderr := shop.size(ctx, quickProof+"--step 10s --sizes 77")
		done <- fmt.Sprint(status, " ", stdout, stderr)
	}()
	for shop.state(t).InForce["bulkhead.size"] != "77" {
		select {
		case output := <-done:
			t.Fatalf("ended early: %s", output)
		case <-time.After(50 * time.Millisecond):
		}
	}
	if set := shop.state(t).Overrides[0]; set.SecondsLeft == nil || *set.SecondsLeft > 60 || set.Then != "28" {
		t.Errorf("if loadgen were killed now, it would leave %+v", set)
	}
	interrupt()
	if output := <-done; !strings.HasPrefix(output, "1 ") || !strings.Contains(output, "UNPROVEN") {
		t.Errorf("the status and output are %s", output)
	}
	shop.wantOverrideBack(t)
}

func sizeRefuses(t testing.TB) {
	shop := startSizedShop(t, "another-token", steady(time.Millisecond))
	for flags, want := range map[string]string{
		"--rate 100":                  "token",
		"":                            "--rate",
		"--rate 100 --sizes 0":        "--sizes",
		"--rate 100 --step 0s":        "--step",
		"--rate 100 --dependency rec": "gateway/recommendations",
	} {
		if status, _, stderr := shop.size(t.Context(), flags); status != 2 || !strings.Contains(stderr, want) || strings.Contains(stderr, adminToken) {
			t.Errorf("%s: status %d, %q; want %q", flags, status, stderr, want)
		}
	}
	if calls := shop.called.Load(); calls > 0 {
		t.Errorf("%d requests were sent", calls)
	}
}
