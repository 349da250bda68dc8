package diagnose_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

// otelAPI is proxy -> api -> db, as OpenTelemetry shows it. A report takes a long query, and a lookup a short one.
type otelAPI struct {
	random             *rand.Rand
	pages              map[string]http.Handler
	proxy, server, sql *prometheus.HistogramVec
}

func newOtelAPI(seed uint64) *otelAPI {
	a := &otelAPI{random: rand.New(rand.NewPCG(seed, 7)), pages: map[string]http.Handler{}}
	registries := map[string]*prometheus.Registry{"proxy": prometheus.NewRegistry(), "api": prometheus.NewRegistry()}
	histogram := func(service, name, label string) *prometheus.HistogramVec {
		h := prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: name, ConstLabels: prometheus.Labels{"service_name": service, "http_response_status_code": "200"},
			Buckets: []float64{0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10},
		}, []string{label})
		registries[service].MustRegister(h)
		a.pages[service+":80"] = promhttp.HandlerFor(registries[service], promhttp.HandlerOpts{DisableCompression: true})
		return h
	}
	a.proxy = histogram("proxy", "http_client_request_duration_seconds", "server_address")
	a.server = histogram("api", "http_server_request_duration_seconds", "http_route")
	a.sql = histogram("api", "db_client_operation_duration_seconds", "server_address")
	return a
}

func (a *otelAPI) RoundTrip(r *http.Request) (*http.Response, error) {
	page := httptest.NewRecorder()
	a.pages[r.URL.Host].ServeHTTP(page, r)
	return page.Result(), nil
}

// serve takes one second's requests.
func (a *otelAPI) serve(reports, slowdown float64) {
	for range 100 {
		route, query := "/lookup", 0.008
		if a.random.Float64() < reports {
			route, query = "/report", 0.2
		}
		query *= slowdown * math.Exp(0.3*a.random.NormFloat64())
		a.sql.WithLabelValues("db").Observe(query)
		a.server.WithLabelValues(route).Observe(query + 0.002)
		a.proxy.WithLabelValues("api").Observe(query + 0.003)
	}
}

func TestMoreRequestsForASlowRouteAreNoSlowdownUnlessARouteHasSlowed(t *testing.T) {
	t.Parallel()
	for seed, c := range []struct{ before, after, slowdown float64 }{
		{0.01, 0.5, 1}, {0, 0.3, 1}, {0.02, 0.95, 1}, {0.2, 1, 1},
		{0.01, 0.01, 4}, {0.01, 0.5, 3}, {0, 0.3, 4},
	} {
		for _, watched := range []int{15, 0} {
			t.Run(fmt.Sprint(c, watched), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					api := newOtelAPI(uint64(seed))
					for range 60 {
						api.serve(c.before, 1)
					}
					feed, err := scrape.Open(scrape.Config{Sources: []string{"http://proxy:80/metrics", "http://api:80/metrics"}, Transport: api})
					if err != nil {
						t.Fatal(err)
					}
					defer feed.Close()
					analyzer := diagnose.NewAnalyzer()
					var r *diagnose.Report
					for second := range watched + 30 {
						api.serve(pick(second < watched, c.before, c.after), pick(second < watched, 1, c.slowdown))
						snapshot, err := feed.Next(t.Context())
						if err != nil {
							t.Fatal(err)
						}
						if r = analyzer.Observe(snapshot); c.slowdown == 1 {
							wantAlerts(t, r)
						}
					}
					if c.slowdown > 1 {
						wantCause(t, r, "db is slow")
					}
				})
			})
		}
	}
}

func TestAQueryInALoopIsNoChangeOfMix(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(f *simFleet) {
		f.add("web", 1, answersIn(millisecond), simLink{to: "seats"})
		f.add("seats", 1, answersIn(millisecond), simLink{to: "db"})
		f.add("db", 0, answersIn(20*millisecond))
		f.drive("web", 50)
		f.watch(20)
		f.change("seats", func(s *simService) { s.links = slices.Repeat(s.links, 6) })
		f.watch(5)
		for _, r := range append(f.watch(15), checkOnce(f.t, f.sources())) {
			wantCause(f.t, r, "seats is slow", "it calls db ", " times for each request")
		}
	})
}
