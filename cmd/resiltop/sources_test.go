package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/scrape"
)

func snapshotOf(t *testing.T, args ...string) *diagnose.Report {
	t.Helper()
	status, stdout, stderr := runResiltop(t, append([]string{"snapshot", "--json"}, args...)...)
	report := new(diagnose.Report)
	if err := json.Unmarshal([]byte(stdout), report); status != 0 || err != nil {
		t.Fatalf("status %d, %v: %s", status, err, stderr)
	}
	return report
}

func rowOf(t *testing.T, r *diagnose.Report, dependency string) diagnose.Dependency {
	t.Helper()
	i := slices.IndexFunc(r.Dependencies, func(d diagnose.Dependency) bool { return d.Dependency == dependency })
	if i < 0 {
		t.Fatalf("no row for %s in %+v", dependency, r)
	}
	return r.Dependencies[i]
}

func alertKindsOn(r *diagnose.Report, dependency string) (kinds []string) {
	for _, a := range r.Alerts {
		if a.Dependency == dependency {
			kinds = append(kinds, a.Kind)
		}
	}
	return kinds
}

func TestForeignPagesRaiseTheRightAlert(t *testing.T) {
	// N grows by 100 with each read.
	const breaker = `
resilience4j_circuitbreaker_state{application="shop",name="stock",state="open",} 1.0
resilience4j_circuitbreaker_calls_seconds_count{application="shop",kind="failed",name="stock",} 20.0
resilience4j_circuitbreaker_not_permitted_calls_total{application="shop",name="stock",} N
`
	for _, c := range []struct{ want, path, page string }{
		{"silent_open_breaker", "/actuator/prometheus", breaker + `http_server_requests_seconds_count{application="shop",status="200",uri="/items",} N`},
		{"breaker_open", "/actuator/prometheus", breaker + `http_server_requests_seconds_count{application="shop",status="500",uri="/items",} N`},
		{"bulkhead_saturated", "/stats/prometheus", `
envoy_cluster_circuit_breakers_default_rq_open{envoy_cluster_name="stock"} 1
envoy_cluster_upstream_rq_active{envoy_cluster_name="stock"} 100
envoy_cluster_upstream_rq_completed{envoy_cluster_name="stock"} N0
envoy_cluster_upstream_rq_pending_overflow{envoy_cluster_name="stock"} N`},
	} {
		t.Run(c.want, func(t *testing.T) {
			t.Parallel()
			var reads atomic.Int32
			mux := http.NewServeMux()
			mux.HandleFunc(c.path, func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, strings.ReplaceAll(c.page, "N", fmt.Sprint(100*reads.Add(1))))
			})
			server := httptest.NewServer(mux)
			defer server.Close()
			saved := savedAs(t, "saved.prom", strings.ReplaceAll(c.page, "N", "100"))
			for _, source := range []string{server.Listener.Addr().String(), saved} {
				if got := alertKindsOn(snapshotOf(t, "--window=300ms", source), "stock"); !slices.Equal(got, []string{c.want}) {
					t.Errorf("%s raised %v", source, got)
				}
			}
		})
	}
}

func TestOneReadableSourceIsEnoughForASnapshot(t *testing.T) {
	dead, page := testprog.FreeAddress(t), savedAs(t, "app.prom", `go_sql_in_use_connections{db_name="db"} 1`)
	if status, _, stderr := runResiltop(t, "snapshot", dead, "missing.prom"); status != 2 || !strings.Contains(stderr, "refused") || !strings.Contains(stderr, "no such file") {
		t.Errorf("status %d: %s", status, stderr)
	}
	if r := snapshotOf(t, dead, page, "--alias", "app=orders"); rowOf(t, r, "db").Caller != "orders" || len(r.Sources) != 2 {
		t.Errorf("got %+v", r)
	}
}

func TestRecordWritesANewFileOnly(t *testing.T) {
	dir := t.TempDir()
	page, path := savedIn(t, dir, "app.prom", `go_sql_in_use_connections{db_name="db"} 1`), filepath.Join(dir, "incident")
	runResiltop(t, "snapshot", "--record", path, "ftp://typo")
	snapshotOf(t, "--record", path, page)
	if status, _, stderr := runResiltop(t, "snapshot", "--record", path, page); status != 2 || !strings.Contains(stderr, "name a new file") {
		t.Errorf("status %d: %s", status, stderr)
	}
	feed, err := scrape.OpenRecording(path)
	if err != nil {
		t.Fatal(err)
	}
	defer feed.Close()
	if snap, err := feed.Next(t.Context()); err != nil || len(snap.Edges) != 1 {
		t.Errorf("got %+v, %v", snap, err)
	}
}

func TestHTTPConfigFindsFilesBesideItAndQuotesNoSecret(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == "hunter2" {
			_, _ = io.WriteString(w, `go_sql_in_use_connections{db_name="db"} 1`)
		}
	}))
	defer server.Close()
	dir := t.TempDir()
	savedIn(t, dir, "password", "hunter2\r\n")
	settings := savedIn(t, dir, "http.yml", "\ufeffbasic_auth:\r\n  username: ann\r\n  password_file: password\r\n")
	rowOf(t, snapshotOf(t, "--window=10ms", "--http-config", settings, server.URL), "db")

	settings = savedIn(t, dir, "http.yml", "\nauthorization: hunter2\n")
	if status, _, stderr := runResiltop(t, "snapshot", "--http-config", settings, server.URL); status != 2 || !strings.Contains(stderr, "line 2") || strings.Contains(stderr, "hunter") {
		t.Errorf("status %d: %s", status, stderr)
	}
}

func TestMomentsAreLocalUnlessTheySayOtherwise(t *testing.T) {
	now := time.Date(2026, 3, 1, 4, 0, 0, 0, time.FixedZone("", 2*3600))
	for _, text := range []string{"48m", "48m ago", "2026-03-01 03:12", "2026-03-01T03:12:00", "2026-03-01T01:12:00Z"} {
		if at, err := parseMoment(text, now); err != nil || now.Sub(at) != 48*time.Minute {
			t.Errorf("%s gave %v, %v", text, at, err)
		}
	}
	if _, err := parseMoment("01/03/2026", now); err == nil {
		t.Error("an ambiguous date was guessed at")
	}
}
