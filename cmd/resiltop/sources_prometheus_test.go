package main

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/fixtures"
	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/scrape"
)

// startPrometheus scrapes the gateway and orders as one job, and the gateway
// again as another.
func startPrometheus(t *testing.T, shop *fixtures.Shop) (address string) {
	dir, host := t.TempDir(), func(s *fixtures.Service) string { return strings.TrimPrefix(s.URL(), "http://") }
	config := fmt.Sprintf(`
global: {scrape_interval: 1s}
scrape_configs:
- {job_name: shop, static_configs: [{targets: [%[1]q, %[2]q]}]}
- {job_name: twice, static_configs: [{targets: [%[1]q]}]}
`, host(shop.Gateway), host(shop.Orders))
	address = testprog.FreeAddress(t)
	testprog.Serve(t, address, "prometheus", "--web.listen-address="+address,
		"--config.file="+savedIn(t, dir, "prometheus.yml", config), "--storage.tsdb.path="+filepath.Join(dir, "data"))
	return address
}

func TestARealPrometheusGivesTheShopLiveAndInThePast(t *testing.T) {
	t.Parallel()
	shop, err := fixtures.Start(fixtures.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer shop.Close()
	browse := func(n int) {
		for range n {
			resp, err := http.Get(shop.Gateway.URL() + "/browse")
			if err != nil {
				t.Fatal(err)
			}
			_, _ = io.Copy(io.Discard, resp.Body)
			_ = resp.Body.Close()
		}
	}
	patient := fixtures.Sound()
	patient.Recommendations.Timeout, patient.Recommendations.Deadline = time.Minute, 0 // so that a busy machine opens no breaker
	if err := shop.Apply(patient); err != nil {
		t.Fatal(err)
	}
	shop.Recommendations.SetServiceTime(func() time.Duration { return 5 * time.Millisecond })
	address := startPrometheus(t, shop)
	live := watchThrough(t, &sourceFlags{config: scrape.Config{Prometheus: address, Interval: 500 * time.Millisecond, Window: time.Minute}})
	caughtUp := func() {
		since := time.Now()
		live.until(func(r *diagnose.Report) bool {
			behind := func(s scrape.SourceStatus) bool { return !s.Up || s.LastRead.Before(since) }
			return len(r.Sources) == 3 && !slices.ContainsFunc(live.snap.Sources, behind)
		})
	}
	caughtUp()

	const calls = 40
	browse(calls)
	caughtUp()
	healthy, seen := live.snap.At, live.snap.Edges[1]
	if in := seen.Instances[0]; seen.Dependency != "recommendations" || len(seen.Instances) != 1 || in.Window.Arrivals != scrape.Known(calls) {
		t.Fatalf("got %+v", seen)
	}
	direct := watchThrough(t, &sourceFlags{}, shop.Gateway.MetricsURL())
	direct.until(func(r *diagnose.Report) bool { return len(r.Dependencies) > 0 })
	got, want := seen.Instances[0], direct.snap.Edges[1].Instances[0]
	if !reflect.DeepEqual(got.Window.SlotTime.Buckets, want.Total.SlotTime.Buckets) || *got.Policy != *want.Policy || *got.Bulkhead != *want.Bulkhead {
		t.Errorf("Prometheus gave\n%+v\nand the page\n%+v", got, want)
	}

	shop.Recommendations.SetFault(fixtures.Fault{Errors: 1})
	browse(calls)
	caughtUp()
	now := snapshotOf(t, "--prometheus", address, "--selector", `caller="gateway"`)
	if !slices.Contains(alertKindsOn(now, "recommendations"), "silent_open_breaker") || len(now.Dependencies) != 2 {
		t.Errorf("now: %+v", now)
	}
	past := snapshotOf(t, "--prometheus", address, "--selector", `{job="shop"}`, "--window=1m", "--at", healthy.Format(time.RFC3339Nano))
	if row := rowOf(t, past, "recommendations"); row.Breaker.State != scrape.Closed || row.Rate.Or(0) == 0 || !past.At.Equal(healthy) || len(past.Dependencies) != 3 {
		t.Errorf("in the past: %+v", past)
	}
	if status, _, stderr := runResiltop(t, "snapshot", "--prometheus", address, "--selector", `job="typo"`); status != 2 || !strings.Contains(stderr, "no known metric") {
		t.Errorf("status %d: %s", status, stderr)
	}
}
