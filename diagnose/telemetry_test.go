package diagnose_test

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/resiltop/resiltop/diagnose"
)

// These tests are about services that export request telemetry, and have no guards.

// statusPage gives web's calls to fx, by their status.
func statusPage(counts map[int]string) string {
	var page strings.Builder
	for status, count := range counts {
		fmt.Fprintf(&page, "http_client_request_duration_seconds_count{service_name=\"web\",server_address=\"fx\",http_response_status_code=\"%d\"} %s\n", status, count)
	}
	return page.String()
}

func TestADependencyThatHasComeToRefuseEveryCallIsAnAlert(t *testing.T) {
	t.Parallel()
	r := checkLive(t, statusPage(map[int]string{200: "20000", 403: "+50"}))
	wantAlerts(t, r, "dependency_failing web -> fx")
	wantCause(t, r, "fx refuses the calls of web (100% get a 4xx")

	for _, usual := range []map[int]string{{404: "+50"}, {200: "+15", 404: "+35"}, {200: "+1", 404: "+49"}} {
		wantAlerts(t, checkLive(t, statusPage(usual)))
	}
}

func TestAServiceThatHasComeToRefuseAllItsUsersIsAnAlert(t *testing.T) {
	t.Parallel()
	telemetry := func(answered, refused string) string {
		return fmt.Sprintf(`http_server_request_duration_seconds_count{service_name="web",http_response_status_code="200"} %s
			http_server_request_duration_seconds_count{service_name="web",http_response_status_code="401"} %s`, answered, refused)
	}
	guarded := func(all, refused string) string {
		return fmt.Sprintf(`resil_requests_total{caller="web"} %s
			resil_request_errors_total{caller="web"} 0
			resil_request_client_errors_total{caller="web"} %s`, all, refused)
	}
	for _, page := range []string{telemetry("20000", "+50"), guarded("20000,20050,20100,20150,20200,20250", "+50")} {
		r := checkLive(t, page)
		wantAlerts(t, r, "service_failing web")
		wantCause(t, r, "web refuses its users (100% of requests get a 4xx")
		if r.Alerts[0].Severity != diagnose.Critical || r.Users.ClientErrorShare.Or(0) < 0.99 {
			t.Error(describeReport(r))
		}
	}
	wantCause(t, checkLive(t, statusPage(map[int]string{200: "20000", 401: "+50"})+telemetry("20000", "+50")), "fx refuses the calls of web")
	for _, usual := range []string{telemetry("0", "+50"), telemetry("+15", "+35"), telemetry("+1", "+49"), guarded("+50", "+35")} {
		wantAlerts(t, checkLive(t, usual))
	}
}

func TestQuickRefusalsInTheCountersDoNotMakeHealthyCallsSlow(t *testing.T) {
	t.Parallel()
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			calls := prometheus.NewHistogramVec(prometheus.HistogramOpts{
				Name: "http_client_request_duration_seconds", ConstLabels: prometheus.Labels{"service_name": "web", "server_address": "fx"},
				Buckets: []float64{0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5},
			}, []string{"http_response_status_code"})
			page, random := prometheus.NewRegistry(), rand.New(rand.NewPCG(seed, 1))
			page.MustRegister(calls)
			healthy := func() { calls.WithLabelValues("200").Observe(0.04 + 0.04*random.Float64()) }
			for range 240 {
				calls.WithLabelValues("403").Observe(0.02)
			}
			for range 2200 {
				healthy()
			}
			var traffic sync.WaitGroup
			defer traffic.Wait()
			traffic.Go(func() {
				for range 240 {
					healthy()
					time.Sleep(time.Second / 12)
				}
			})
			wantAlertsThroughout(t, watchPage(t, page, 20))
		})
	}
}

func TestErrorsThatUsersGetKeepTheAlertThatStandsForThemCritical(t *testing.T) {
	t.Parallel()
	r := checkLive(t, strings.TrimSpace(statusPage(map[int]string{200: "20000", 403: "+50"}))+`
		http_server_request_duration_seconds_count{service_name="web",http_response_status_code="200"} +100
		http_server_request_duration_seconds_count{service_name="web",http_response_status_code="502"} +50`)
	if wantAlerts(t, r, "dependency_failing web -> fx"); r.Alerts[0].Severity != diagnose.Critical {
		t.Error(describeReport(r))
	}
}

func TestCallsThatTimeOutSoonerThanTheyUsedToEndHaveTooShortATimeout(t *testing.T) {
	t.Parallel()
	// The page has 20,000 calls of 25 to 50 ms, and ten a second that time out at the given time.
	page := func(within25ms, seconds string) string {
		well := strings.NewReplacer("{", `{service_name="web",server_address="fx",http_response_status_code="200",`).Replace(`
			http_client_request_duration_seconds_bucket{le="0.025"} 0
			http_client_request_duration_seconds_bucket{le="0.05"} 20000
			http_client_request_duration_seconds_bucket{le="2.5"} 20000
			http_client_request_duration_seconds_bucket{le="+Inf"} 20000
			http_client_request_duration_seconds_count{} 20000
			http_client_request_duration_seconds_sum{} 800`)
		return well + strings.NewReplacer("{", `{service_name="web",server_address="fx",error_type="timeout",`).Replace(fmt.Sprintf(`
			http_client_request_duration_seconds_bucket{le="0.025"} %s
			http_client_request_duration_seconds_bucket{le="0.05"} %[1]s
			http_client_request_duration_seconds_bucket{le="2.5"} +10
			http_client_request_duration_seconds_bucket{le="+Inf"} +10
			http_client_request_duration_seconds_count{} +10
			http_client_request_duration_seconds_sum{} %s`, within25ms, seconds))
	}
	wantCause(t, checkLive(t, page("+10", "+0.2")), "web -> fx has too short a timeout (100% of attempts time out, at a mean of 20 ms")
	wantCause(t, checkLive(t, page("0", "+20")), "fx is slow")
}

func TestAP99IsHeldToWhatTheSumAllowsOrMarkedAsRough(t *testing.T) {
	t.Parallel()
	// Ten calls a second, all in the bucket from 2 s to 5 s.
	page := func(sum string) string {
		return strings.NewReplacer("{", `{service_name="web",server_address="fx",http_response_status_code="200",`).Replace(`
			http_client_request_duration_seconds_bucket{le="2"} 0
			http_client_request_duration_seconds_bucket{le="5"} +10
			http_client_request_duration_seconds_bucket{le="+Inf"} +10
			http_client_request_duration_seconds_count{} +10
			http_client_request_duration_seconds_sum{} ` + sum)
	}
	if row := checkLive(t, page("+20.02")).Dependencies[0]; row.P99Seconds.Or(0) < 2 || row.P99Seconds.Or(0) > 2.01 || row.P99Rough {
		t.Errorf("calls that all end at 2 s have a P99 of %v, rough: %v", row.P99Seconds, row.P99Rough)
	}
	if row := checkLive(t, page("+35")).Dependencies[0]; row.P99Seconds.Or(0) < 4.9 || !row.P99Rough {
		t.Errorf("calls all over the bucket have a P99 of %v, rough: %v", row.P99Seconds, row.P99Rough)
	}
}

// unguardedPool runs a server on database/sql with 5 connections and a deadline of 2 s, with
// one kind of traffic for 20 s and then another. It gives the report of 10 s into that.
func unguardedPool(t *testing.T, before, after queries) (r *diagnose.Report) {
	synctest.Test(t, func(t *testing.T) {
		db := sql.OpenDB(sleepyDatabase{})
		defer db.Close()
		db.SetMaxOpenConns(5)
		served := prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "http_server_request_duration_seconds", ConstLabels: prometheus.Labels{"service_name": "seats"},
		}, []string{"http_response_status_code"})
		page := prometheus.NewRegistry()
		page.MustRegister(served, collectors.NewDBStatsCollector(db, "postgres"))

		var requests sync.WaitGroup
		defer requests.Wait()
		requests.Go(func() {
			random, start := rand.New(rand.NewPCG(1, 2)), time.Now()
			for q := before; time.Since(start) < 30*time.Second; time.Sleep(time.Duration(random.ExpFloat64() / q.rate * 1e9)) {
				if time.Since(start) > 20*time.Second {
					q = after
				}
				takes := int64(q.mean * (0.5 + random.Float64()) * 1e9)
				requests.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
					defer cancel()
					began := time.Now()
					_, err := db.ExecContext(ctx, "", takes)
					served.WithLabelValues(pick(err == nil, "200", "500")).Observe(time.Since(began).Seconds())
				})
			}
		})
		r = watchPage(t, page, 30)[29]
	})
	return r
}

func TestAnUnguardedPoolIsSizedWhenTrafficFillsItAndNotWhenALockDoes(t *testing.T) {
	t.Parallel()
	r := unguardedPool(t, queries{50, 0.03}, queries{50, 30})
	wantCause(t, r, "postgres is slow (the connections of seats are all in use")
	if row := r.Dependencies[0]; !row.Sizing.Baseline || row.Sizing.ToSet() > 12 || len(row.Advice) > 0 || r.Alerts[0].Severity != diagnose.Critical {
		t.Errorf("under a lock, the sizes are %+v and the advice %v:\n%s", row.Sizing, row.Advice, describeReport(r))
	}

	r = unguardedPool(t, queries{50, 0.03}, queries{200, 0.03})
	wantCause(t, r, "seats -> postgres has too small a pool")
	if row := r.Dependencies[0]; row.Sizing.ToSet() <= 12 {
		t.Errorf("after a rise, the sizes are %+v", row.Sizing)
	}
}
