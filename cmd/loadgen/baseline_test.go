package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resiltop/resiltop/internal/teststall"
	"github.com/resiltop/resiltop/resil"
)

func TestABuildWithFourTimesTheQueriesFailsAgainstItsBaseline(t *testing.T) {
	teststall.Run(t, func(t testing.TB) {
		registry, mux := resil.NewRegistry("web"), http.NewServeMux()
		db, err := registry.Guard("db", resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: 1000}})
		if err != nil {
			t.Fatal(err)
		}
		var queries atomic.Int64
		mux.Handle("/metrics", registry.Handler())
		mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) {
			for range queries.Load() {
				_, _ = resil.Do(r.Context(), db, func(context.Context) (bool, error) {
					time.Sleep(200 * time.Millisecond)
					return true, nil
				})
			}
		})
		server := httptest.NewServer(mux)
		defer server.Close()
		scenario := writeTemp(t, "web.yaml", "rate: 200\nduration: 500ms\nrequests: [{url: "+server.URL+"}]\nscrape: ["+server.URL+"/metrics]\nthresholds: [p50<2.5x, calls<baseline+20%]")
		good, bad := filepath.Join(t.TempDir(), "good"), filepath.Join(t.TempDir(), "bad")

		queries.Store(1)
		invoke(t, "run", scenario).expect(t, 2, "give one with --baseline")
		invoke(t, "run", "--out", good, scenario).expect(t, 1, "there is no baseline")
		invoke(t, "report", "--baseline", good, good).expect(t, 0, "ok      p50<2.5x", "ok      calls<baseline+20%: measured 1 on web -> db")
		invoke(t, "run", "--baseline", good, "--out", good, scenario).expect(t, 2, "overwrite")
		invoke(t, "run", "--baseline", good, "--rate", "300", scenario).expect(t, 2, "it was 200/s")

		queries.Store(4)
		const tooMany = "FAILED  calls<baseline+20%: measured 4 on web -> db; the baseline has 1, so the limit is 1.2"
		invoke(t, "run", "--baseline", good, "--out", bad, scenario).expect(t, 1, tooMany, "web -> db: calls a request")
		invoke(t, "report", bad).expect(t, 1, tooMany)
		invoke(t, "report", "--threshold", "p90<2x", bad).expect(t, 2, "give one with --baseline")
	})
}
