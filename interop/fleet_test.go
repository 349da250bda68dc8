package interop

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	scrapeInterval = 2 * time.Second
	// pageLag covers a read, and the service graph's wait for a span that never comes.
	pageLag = 4 * time.Second
	// storeLag adds the time between a store's scrapes.
	storeLag = pageLag + 2*scrapeInterval
	// discovery is how long Prometheus waits before its first scrapes.
	discovery = 5 * time.Second
	// hidden is how long VictoriaMetrics keeps a new sample from most queries, by default.
	hidden = 30 * time.Second
)

func TestFiguresAgreeWithWhatWasCounted(t *testing.T) {
	r := build(t)
	shop, bank := startShop(t, ""), startMiddleware(t)
	atOnce(t, cases{
		"libraries": func(t *testing.T) {
			r.readEveryWay(t,
				shop.seenOn("otel", shop.pages...),
				shop.seenOn("otel-with-dots", shop.dottedPages...),
				shop.seenOn("otel-collector", shop.collector.metricsPage),
				shop.serviceGraph(),
				shop.seenOn("otel-and-service-graph", append([]page{shop.collector.graphPage}, shop.pages...)...),
				bank)
		},
		"proxy":             func(t *testing.T) { r.readEveryWay(t, startTraefik(t)) },
		"unlabelled-pages":  func(t *testing.T) { r.readUnlabelledPages(t, shop) },
		"native-histograms": func(t *testing.T) { r.readNativeHistograms(t, bank) },
		"pushed":            r.readPushedMetrics,
		"many-targets":      func(t *testing.T) { r.readManyTargets(t, bank) },
		"many-series":       func(t *testing.T) { r.readManySeries(t, shop, bank) },
	})
}

type cases map[string]func(*testing.T)

// atOnce is t.Parallel without its limit, as these tests mostly wait for a window to fill.
func atOnce(t *testing.T, all cases) {
	var running sync.WaitGroup
	for name, test := range all {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

func (r resiltop) readEveryWay(t *testing.T, systems ...system) {
	each := func(t *testing.T, lag time.Duration, args func(s system, selector string) []string) {
		all := cases{}
		for _, s := range systems {
			all[s.name] = func(t *testing.T) {
				r.expect(t, expectation{s, lag, 1}, args(s, fmt.Sprintf("{system=%q}", s.name))...)
			}
		}
		atOnce(t, all)
	}
	query := func(t *testing.T, store string, lag time.Duration) {
		time.Sleep(discovery + lag + window)
		each(t, lag, func(_ system, selector string) []string {
			return []string{"--prometheus", store, "--selector", selector}
		})
	}
	config := scrapeConfig(t, scrapeInterval, targetsOf(systems...), "")

	atOnce(t, cases{
		"pages": func(t *testing.T) {
			time.Sleep(pageLag)
			each(t, pageLag, func(s system, _ string) []string { return []string{"--sources", writeTargets(t, targetsOf(s))} })
		},
		"prometheus2":      func(t *testing.T) { query(t, startPrometheus(t, "prometheus", config), storeLag) },
		"prometheus3":      func(t *testing.T) { query(t, startPrometheus(t, "prometheus3", config), storeLag) },
		"victoria-metrics": func(t *testing.T) { query(t, startVictoriaMetrics(t, config), storeLag+hidden) },
		"federate": func(t *testing.T) {
			store := startPrometheus(t, "prometheus", config)
			time.Sleep(discovery + storeLag)
			each(t, storeLag, func(_ system, selector string) []string {
				return []string{store + "/federate?match[]=" + url.QueryEscape(selector)}
			})
		},
	})
}

// With only addresses to go by, a service's name must come from its target_info.
func (r resiltop) readUnlabelledPages(t *testing.T, shop *shop) {
	var addresses []string
	for _, p := range shop.pages {
		addresses = append(addresses, p.address)
	}
	time.Sleep(pageLag)
	r.expect(t, expectation{shop.seenOn("otel"), pageLag, 1}, addresses...)
}

func (r resiltop) readNativeHistograms(t *testing.T, s system) {
	read := func(t *testing.T, program, settings string, flags ...string) {
		store := startPrometheus(t, program, scrapeConfig(t, scrapeInterval, targetsOf(s), settings), flags...)
		time.Sleep(discovery + storeLag + window)
		requireNative(t, store, "grpc_client_handling_seconds")
		r.expect(t, expectation{s, storeLag, 1}, "--prometheus", store)
	}
	atOnce(t, cases{
		"prometheus2": func(t *testing.T) { read(t, "prometheus", "", "--enable-feature=native-histograms") },
		"prometheus3": func(t *testing.T) { read(t, "prometheus3", "scrape_native_histograms: true") },
	})
}

// Metrics that are pushed to Prometheus have no target, and so no `up`.
func (r resiltop) readPushedMetrics(t *testing.T) {
	store := startPrometheus(t, "prometheus3", writeFile(t, "prometheus.yml", ""), "--web.enable-otlp-receiver")
	shop := startShop(t, store+"/api/v1/otlp/v1/metrics")
	time.Sleep(storeLag + window)
	requireNative(t, store, "http_client_request_duration_seconds")
	r.expect(t, expectation{shop.seenOn("otel"), storeLag, 1}, "--prometheus", store)
}

// requireNative makes sure that the store has no classic histogram to fall back on.
func requireNative(t *testing.T, store, histogram string) {
	t.Helper()
	answer, err := http.Get(store + "/api/v1/label/__name__/values")
	must(t, err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	must(t, err)
	if names := string(text); !strings.Contains(names, `"`+histogram+`"`) || strings.Contains(names, histogram+"_sum") {
		t.Fatalf("%s is not stored as a native histogram alone: %s", histogram, names)
	}
}

// VictoriaMetrics refuses a query of over 16 KiB, which one that names 550 targets is.
func (r resiltop) readManyTargets(t *testing.T, s system) {
	const copies, interval = 300, 10 * time.Second
	var targets []target
	for i := range copies {
		for _, copied := range targetsOf(s) {
			copied.Labels["instance"] = fmt.Sprintf("%s-7c9d8b6f54-%05d.bank.svc.cluster.local:9101", copied.Labels["job"], i)
			targets = append(targets, copied)
		}
	}
	store := startVictoriaMetrics(t, scrapeConfig(t, interval, targets, ""))
	lag := hidden + 2*interval
	time.Sleep(interval + lag + window)
	r.expect(t, expectation{s, lag, copies}, "--prometheus", store)
}

// With this many series, resiltop has the store add them up.
func (r resiltop) readManySeries(t *testing.T, shop *shop, bank system) {
	const interval, lag = 5 * time.Second, pageLag + 10*time.Second
	all := system{
		name:     "all",
		pages:    slices.Concat(shop.pages, bank.pages, []page{shop.collector.graphPage, serveIdleMethods(t, 500)}),
		edges:    slices.Concat(shop.edges, bank.edges),
		services: slices.Concat(shop.services, bank.services),
	}
	config := scrapeConfig(t, interval, targetsOf(all), "")
	read := func(t *testing.T, store string, lag time.Duration) {
		time.Sleep(discovery + lag + window)
		r.expect(t, expectation{all, lag, 1}, "--prometheus", store)
	}
	atOnce(t, cases{
		"prometheus2":      func(t *testing.T) { read(t, startPrometheus(t, "prometheus", config), lag) },
		"prometheus3":      func(t *testing.T) { read(t, startPrometheus(t, "prometheus3", config), lag) },
		"victoria-metrics": func(t *testing.T) { read(t, startVictoriaMetrics(t, config), lag+hidden) },
	})
}
