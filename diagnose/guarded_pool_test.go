package diagnose_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// sleepyDatabase takes as long for a statement as its argument says.
type sleepyDatabase struct{}

func (d sleepyDatabase) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (sleepyDatabase) Driver() driver.Driver                          { return nil }
func (sleepyDatabase) Prepare(string) (driver.Stmt, error)            { return nil, errors.ErrUnsupported }
func (sleepyDatabase) Begin() (driver.Tx, error)                      { return nil, errors.ErrUnsupported }
func (sleepyDatabase) Close() error                                   { return nil }

func (sleepyDatabase) ExecContext(ctx context.Context, _ string, args []driver.NamedValue) (driver.Result, error) {
	takes, _ := args[0].Value.(int64)
	select {
	case <-time.After(time.Duration(takes)):
		return driver.ResultNoRows, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type handlerTransport struct{ http.Handler }

func (h handlerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	r.Header.Del("Accept-Encoding")
	h.ServeHTTP(w, r)
	return w.Result(), nil
}

type queries struct{ rate, mean float64 }

// guardedPool runs database/sql behind a bulkhead of 10, with one kind of traffic
// for 40 s and then another for 20 s. It gives a report for each second.
func guardedPool(t *testing.T, name string, size int, before, after queries) (reports []*diagnose.Report) {
	synctest.Test(t, func(t *testing.T) {
		guards := resil.NewRegistry("web")
		guard, err := guards.Guard("postgres", resil.Policy{Timeout: time.Second, Bulkhead: resil.Bulkhead{Size: 10}})
		if err != nil {
			t.Fatal(err)
		}
		db := sql.OpenDB(sleepyDatabase{})
		defer db.Close()
		db.SetMaxOpenConns(size)
		page := prometheus.NewRegistry()
		page.MustRegister(guards, collectors.NewDBStatsCollector(db, name))

		var calls sync.WaitGroup
		defer calls.Wait()
		calls.Go(func() {
			random, start := rand.New(rand.NewPCG(1, 2)), time.Now()
			for q := before; time.Since(start) < time.Minute; time.Sleep(time.Duration(random.ExpFloat64() / q.rate * 1e9)) {
				if time.Since(start) > 40*time.Second {
					q = after
				}
				takes := int64(q.mean * (0.5 + random.Float64()) * 1e9)
				calls.Go(func() {
					_, _ = resil.Do(t.Context(), guard, func(ctx context.Context) (sql.Result, error) { return db.ExecContext(ctx, "", takes) })
				})
			}
		})
		reports = watchPage(t, page, 60)
	})
	return reports
}

// watchPage gives a report for each second.
func watchPage(t *testing.T, page *prometheus.Registry, seconds int) (reports []*diagnose.Report) {
	feed, err := scrape.Open(scrape.Config{Sources: []string{"http://web.test/metrics"}, Transport: handlerTransport{promhttp.HandlerFor(page, promhttp.HandlerOpts{})}})
	if err != nil {
		t.Fatal(err)
	}
	defer feed.Close()
	for analyzer := diagnose.NewAnalyzer(); len(reports) < seconds; {
		snapshot, err := feed.Next(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		reports = append(reports, analyzer.Observe(snapshot))
	}
	return reports
}

func TestAStarvedPoolBeneathAGuardIsTheCauseUnlessItsDatabaseIsSlow(t *testing.T) {
	t.Parallel()
	const pool, database = "has too small a pool (", "postgres is slow"
	for name, c := range map[string]struct {
		size          int
		before, after queries
		want          string
	}{
		"starved from the start": {2, queries{100, 0.04}, queries{100, 0.04}, pool},
		"traffic outgrows it":    {2, queries{10, 0.04}, queries{100, 0.04}, pool},
		"the database slows":     {5, queries{40, 0.04}, queries{40, 0.4}, database},
		"the database hangs":     {5, queries{40, 0.04}, queries{40, 30}, database},
	} {
		for _, poolName := range []string{"postgres", "shop"} {
			t.Run(name+", named "+poolName, func(t *testing.T) {
				for second, r := range guardedPool(t, poolName, c.size, c.before, c.after)[40:] {
					right := len(r.Causes) == 1 && strings.Contains(r.Causes[0].Message, c.want)
					advised := len(r.Causes) > 0 && strings.HasPrefix(r.Causes[0].Action, "Raise MaxOpenConns")
					if second >= 5 && (!right || advised != (c.want == pool)) || advised && c.want == database {
						t.Fatalf("after %d s:\n%s", second, describeReport(r))
					}
					for _, row := range r.Dependencies {
						// The guard's times are mostly waits, and a slow database is no reason to grow.
						if second >= 10 && (slices.ContainsFunc(row.Advice, func(a sizing.Advice) bool { return a.Setting != diagnose.AdaptiveSetting })) != (c.want == pool && row.Dependency != "postgres") {
							t.Fatalf("after %d s, %s has the advice %v", second, row.Edge, row.Advice)
						}
					}
				}
			})
		}
	}
}

func TestAPoolThatCountsNoCallsIsNotStalledByTrafficThatBegins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		page := `go_sql_max_open_connections{db_name="db"} 30
			go_sql_wait_count_total{db_name="db"} 0
			go_sql_in_use_connections{db_name="db"} ` + strings.Repeat("0,", 60) + strings.Repeat("3,2,4,3,1,2,", 20) + "3"
		r := checkOnce(t, scrape.Config{
			Sources: []string{"http://app.test/metrics"}, Window: 150 * time.Second, Interval: 5 * time.Second,
			Transport: livePages{time.Now(), map[string]string{"app.test": page}},
		})
		// The best size for a load of 2.5 is 9.
		if minimum := r.Dependencies[0].Sizing.Minimum.Or(0); len(r.Events) > 0 || minimum < 9 || minimum > 11 {
			t.Errorf("minimum is %v\n%s", minimum, describeReport(r))
		}
	})
}
