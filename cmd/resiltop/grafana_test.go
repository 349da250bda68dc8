package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"

	"github.com/resiltop/resiltop/cmd/resiltop/demo"
	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/fixtures"
	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning"
)

// figures holds values by "caller/dependency". A service has no dependency, and a total has neither.
type figures map[string]float64

// shownByResiltop gives what each query must return, by its panel's title and its letter.
func shownByResiltop(r *diagnose.Report) map[string]figures {
	all := map[string]figures{}
	put := func(query, key string, v scrape.Value) {
		if all[query] == nil {
			all[query] = figures{}
		}
		if v.IsKnown() {
			all[query][key] = v.Float()
		}
	}
	put("Users' errors A", "/", r.Users.ErrorShare)
	put("Users' P99 A", "/", r.Users.P99Seconds)
	put("Breakers open A", "/", scrape.Known(float64(r.OpenBreakers)))
	put("Faults injected A", "/", scrape.Known(float64(len(r.Faults))))
	for _, s := range r.Services {
		put("Adaptive limits on requests A", s.Name+"/", s.Limit.Over(s.Ceiling))
		put("Requests A", s.Name+"/", s.Rate)
		put("Requests that fail A", s.Name+"/", s.ErrorShare)
		put("P99 of requests A", s.Name+"/", s.P99Seconds)
	}
	for _, d := range r.Dependencies {
		key, little := d.Caller+"/"+d.Dependency, scrape.Known(math.Ceil(d.Rate.Float()*d.P99Seconds.Float()))
		put("Calls A", key, d.Rate)
		put("Calls that fail A", key, d.ErrorShare)
		put("P99 of calls A", key, d.P99Seconds)
		put("Fallbacks A", key, d.FallbackRate)
		put("Amplification A", key, d.Amplification)
		if d.Breaker != nil {
			put("Open breakers A", key, scrape.Known(float64(d.Breaker.OpenInstances)))
		}
		put("Adaptive limits of guards A", key, d.Bulkhead.Limit.Over(d.Bulkhead.Size))
		put("Saturation A", key, d.Bulkhead.Saturation)
		put("Rejected by the pool A", key, d.Bulkhead.RejectRate)
		put("Little's Law over the pool's size A", key, little.Over(d.Bulkhead.Size))
		put("Each pool against Little's Law A", key, d.Bulkhead.Size)
		put("Each pool against Little's Law B", key, d.Bulkhead.Saturation.Times(d.Bulkhead.Size.Float()))
		put("Each pool against Little's Law C", key, little)
	}
	return all
}

// agree needs a figure over 0, as a wrong query can give 0 too.
func (want figures) agree(got figures) error {
	some := false
	for key, w := range want {
		g, found := got[key]
		if some = some || w > 0; !found || math.Abs(g-w) > 0.08*w+1e-3 {
			return fmt.Errorf("%s: Grafana would show %v, and resiltop shows %v", key, got, want)
		}
	}
	if !some || len(got) > len(want) {
		return fmt.Errorf("Grafana would show %v, and resiltop shows %v", got, want)
	}
	return nil
}

func askPrometheus(t *testing.T, address, query string, at time.Time) figures {
	t.Helper()
	resp, err := http.PostForm("http://"+address+"/api/v1/query", url.Values{"query": {query}, "time": {at.Format(time.RFC3339Nano)}})
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	var answer struct {
		Error string
		Data  struct {
			Result []struct {
				Metric map[string]string
				Value  [2]json.RawMessage
			}
		}
	}
	if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil || answer.Error != "" {
		t.Fatalf("%s: %v %s", query, err, answer.Error)
	}
	got := figures{}
	for _, series := range answer.Data.Result {
		// NaN is a gap in a chart.
		if v, err := strconv.ParseFloat(strings.Trim(string(series.Value[1]), `"`), 64); err == nil && !math.IsNaN(v) {
			got[series.Metric["caller"]+"/"+series.Metric["dependency"]] = v
		}
	}
	return got
}

// dashboardQueries returns the queries as Grafana sends them, with one namespace picked.
func dashboardQueries(t *testing.T, window time.Duration) map[string]string {
	text := expectCommand(t, "grafana --by namespace", 0)
	var board struct {
		Panels []struct {
			Title   string
			Targets []struct{ RefID, Expr string }
		}
	}
	if err := json.Unmarshal([]byte(text), &board); err != nil {
		t.Fatal(err)
	}
	variables := strings.NewReplacer("${namespace}", "shop", "${caller}", ".*", "$__rate_interval", window.String())
	queries := map[string]string{}
	for _, p := range board.Panels {
		for _, target := range p.Targets {
			queries[p.Title+" "+target.RefID] = variables.Replace(target.Expr)
		}
	}
	return queries
}

// startTroubledShop gives every panel something to show.
func startTroubledShop(t *testing.T) *fixtures.Shop {
	shop, err := fixtures.Start(fixtures.Config{Concurrency: 500})
	if err != nil {
		t.Fatal(err)
	}
	settings := fixtures.SmallPool()
	settings.Recommendations.Bulkhead.Size, settings.CautiousScore = 1, false
	settings.Orders.Breaker, settings.Risk.Breaker, settings.Credit.Breaker.OpenFor = resil.Breaker{}, resil.Breaker{}, time.Hour
	settings.Risk.Bulkhead.Adaptive = true
	settings.Orders.Retry = resil.Retry{Attempts: 2, Backoff: time.Millisecond, Budget: 1, EveryLayer: true}
	client, err := tuning.NewClient(tuning.ClientConfig{Token: shop.Token()})
	if err = errors.Join(err, shop.Apply(settings)); err == nil {
		_, err = client.Apply(t.Context(), shop.Risk.MetricsURL(), resiladmin.Change{Dependency: "credit", Set: map[string]string{"fault.errors": "1"}, TTLSeconds: 600})
	}
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() {
		_, err := load.Run(ctx, demo.Traffic{Browse: 20, Checkout: 10}.Plan(shop, load.Forever))
		done <- err
	}()
	t.Cleanup(func() {
		stop()
		if err := errors.Join(<-done, shop.Close()); err != nil {
			t.Error(err)
		}
	})
	return shop
}

func TestEveryGrafanaQueryReturnsWhatResiltopShows(t *testing.T) {
	t.Parallel()
	testprog.Find(t, "prometheus")
	// A range needs one scrape more than a window to hold the same steps.
	const interval, window = time.Second, 3 * time.Second
	queries, shop, dir := dashboardQueries(t, window+interval), startTroubledShop(t), t.TempDir()
	host := func(s *fixtures.Service) string { return strings.TrimPrefix(s.URL(), "http://") }
	// The gateway is in a second namespace too, which must be left out.
	config := fmt.Sprintf(`
global: {scrape_interval: %[4]v}
scrape_configs:
- {job_name: shop, static_configs: [{targets: [%[1]q, %[2]q, %[3]q], labels: {namespace: shop}}]}
- {job_name: other, static_configs: [{targets: [%[1]q], labels: {namespace: other}}]}
`, host(shop.Gateway), host(shop.Orders), host(shop.Risk), interval)
	address := testprog.FreeAddress(t)
	testprog.Serve(t, address, "prometheus", "--web.listen-address="+address,
		"--config.file="+savedIn(t, dir, "prometheus.yml", config), "--storage.tsdb.path="+filepath.Join(dir, "data"))

	// A stall of the machine can cost a scrape, and set the two apart. A later look agrees.
	var err error
	for giveUp := time.Now().Add(longestWait); time.Now().Before(giveUp); time.Sleep(interval) {
		at := time.Now().Add(-interval).Truncate(time.Millisecond)
		status, text, problem := runResiltop(t, "snapshot", "--json", "--prometheus", address, "--selector", `namespace="shop"`,
			"--window", window.String(), "--history", "5s", "--at", at.Format(time.RFC3339Nano))
		var r diagnose.Report
		if err = json.Unmarshal([]byte(text), &r); status != 0 || err != nil || r.Users == nil || len(r.Dependencies) < 4 {
			err = fmt.Errorf("the shop is not read yet: %s", problem)
			continue
		}
		shown := shownByResiltop(&r)
		for name, query := range queries {
			if differs := shown[name].agree(askPrometheus(t, address, query, at)); differs != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", name, differs))
			}
		}
		if err == nil && len(queries) == len(shown) {
			return
		}
	}
	t.Fatalf("of %d queries: %v", len(queries), err)
}

func TestTheGrafanaDashboardFitsGrafanasModel(t *testing.T) {
	var board dashboard.Dashboard //nolint:staticcheck // The model that the command prints.
	for _, err := range []error{board.UnmarshalJSONStrict([]byte(expectCommand(t, "grafana", 0))), board.Validate()} {
		// The SDK gives an empty list of errors for none.
		if err != nil && err.Error() != "" {
			t.Fatal(err)
		}
	}
	var ids []uint32
	for _, p := range board.Panels {
		if p.Panel == nil {
			continue
		}
		if place := p.Panel.GridPos; slices.Contains(ids, *p.Panel.Id) || place.X+place.W > 24 {
			t.Errorf("%s has the ID of another, or runs off the grid", *p.Panel.Title)
		}
		ids = append(ids, *p.Panel.Id)
	}
	for _, by := range []string{"a)or(b", "caller", "zone,zone"} {
		expectCommand(t, "grafana --by "+by, 2, "label")
	}
}
