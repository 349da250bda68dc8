//go:build linux

package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/testdb"
	"github.com/resiltop/resiltop/internal/testdb/stock"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/tuning"
	"github.com/resiltop/resiltop/tuning/connections"
)

// keepBusy has that many callers repeat a call until the test ends.
func keepBusy(t *testing.T, callers int, call func(context.Context)) {
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for t.Context().Err() == nil {
				call(t.Context())
			}
		})
	}
	t.Cleanup(running.Wait)
}

func openPlain(t *testing.T, url string) *sql.DB {
	// PgBouncer keeps no prepared statements.
	db, err := sql.Open("pgx", url+"&default_query_exec_mode=simple_protocol")
	if err != nil {
		t.Fatal(err)
	}
	db.SetMaxIdleConns(100)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestOnPostgres(t *testing.T) {
	t.Parallel()
	postgres := testdb.Postgres(t, "max_connections=90")
	exporter := testdb.Exporter(t, postgres)
	t.Run("tune and the dashboard resize the real pool", func(t *testing.T) { resizeOnPostgres(t, postgres) })
	t.Run("size and doctor add up the fleet", func(t *testing.T) { addUpOnPostgres(t, postgres, exporter) })
	t.Run("a starved pool is the cause", func(t *testing.T) { starveOnPostgres(t, postgres) })
	t.Run("PgBouncer's pool is read", func(t *testing.T) { readRealPgBouncer(t, postgres, exporter) })
}

func resizeOnPostgres(t *testing.T, postgres *testdb.Server) {
	t.Parallel()
	const callers = 8
	service := stock.Start(t, postgres, tuneToken, resil.Bulkhead{Size: 6, Queue: 50}, 100*time.Millisecond)
	keepBusy(t, callers, func(ctx context.Context) {
		service.Config.Handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	})
	serverHas := func(want int) {
		t.Helper()
		for giveUp := time.Now().Add(longestWait); service.Connections(t) != want; time.Sleep(20 * time.Millisecond) {
			if time.Now().After(giveUp) {
				t.Fatalf("the server has %d connections, want %d", service.Connections(t), want)
			}
		}
	}
	serverHas(6)
	expectCommand(t, "tune "+service.Listener.Addr().String()+" postgres bulkhead.size=3", 0)
	serverHas(3)

	withToken := terminalOptions{width: 160, height: 40, env: []string{tuning.TokenVariable + "=" + tuneToken}}
	s := startTerminal(t, withToken, "--timeout=30s", service.URL+"/metrics")
	s.shows("↑").press("a").shows("bulkhead.size from 3 to").press("y").shows("Changed bulkhead.size")
	serverHas(min(service.Guard.Policy().Bulkhead.Size, callers))
	s.press("uy").shows("Restored bulkhead.size")
	serverHas(3)
}

func addUpOnPostgres(t *testing.T, postgres *testdb.Server, exporter string) {
	t.Parallel()
	var instances []string
	for range 3 {
		// Queries are long, so that a busy machine cannot make them look slow.
		service := stock.Start(t, postgres, tuneToken, resil.Bulkhead{Size: 30}, 200*time.Millisecond)
		if instances = append(instances, service.URL+"/metrics"); len(instances) == 1 {
			keepBusy(t, 24, func(ctx context.Context) {
				service.Config.Handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
			})
		}
	}
	doctor, two := "doctor --window 100ms ", strings.Join(instances[:2], " ")
	three := two + " " + instances[2]
	expectCommand(t, doctor+two+" "+exporter, 0, "60 connections", "within its limit of 87")
	expectCommand(t, doctor+three+" "+exporter, 1, "pools_exceed_database", "90 in stock on 3 instances", "over its limit of 87 (max_connections 90, less 3 reserved)")
	expectCommand(t, doctor+"--max-connections postgres=50 "+two, 1, "over its limit of 50")
	expectCommand(t, doctor+"--max-connections postgers=50 "+two, 2, `no pool leads to "postgers"`)

	var plan struct {
		Suggested float64
		Database  connections.Total
	}
	stdout := expectCommand(t, "size --json --window 5s --times 20 --instances 20 "+instances[0]+" "+exporter, 0)
	if err := json.Unmarshal([]byte(stdout), &plan); err != nil || !plan.Database.Over || plan.Database.Pooled != 20*plan.Suggested || plan.Database.Open.Or(0) < 4 {
		t.Errorf("%v in %s", err, stdout)
	}
}

func TestSizeFromNumbersKeepsToALimit(t *testing.T) {
	const size = "size --rate 1000 --p99 141ms --mean 50ms --instances 2 --max-connections "
	expectCommand(t, size+"200", 0, "Warning: with this size, the pools may open 212 connections")
	expectCommand(t, size+"212 --dependency orders/store", 0, "In all: with this size, the pools may open 212 connections to store")
	expectCommand(t, size+"212 --dependency orders\x1b[2J/store\x1b[2J", 0, "In all")
	expectCommand(t, size+"lots", 2, "want a number of connections")
}

func reportAndJSON(t *testing.T, source string) (report diagnose.Report, text string) {
	text = expectCommand(t, "snapshot --json "+source, 0)
	if err := json.Unmarshal([]byte(text), &report); err != nil {
		t.Fatal(err)
	}
	return report, text
}

func starveOnPostgres(t *testing.T, postgres *testdb.Server) {
	t.Parallel()
	guards, page, db := resil.NewRegistry("web"), prometheus.NewRegistry(), openPlain(t, postgres.URL("starved"))
	guard, err := guards.Guard("postgres", resil.Policy{Timeout: 10 * time.Second, Bulkhead: resil.Bulkhead{Size: 10}})
	if err != nil {
		t.Fatal(err)
	}
	db.SetMaxOpenConns(2)
	page.MustRegister(guards, collectors.NewDBStatsCollector(db, "shop"))
	server := httptest.NewServer(promhttp.HandlerFor(page, promhttp.HandlerOpts{}))
	t.Cleanup(server.Close)
	keepBusy(t, 10, func(ctx context.Context) {
		_, _ = resil.Do(ctx, guard, func(ctx context.Context) (sql.Result, error) { return db.ExecContext(ctx, "SELECT pg_sleep(0.04)") })
	})
	report, text := reportAndJSON(t, server.URL+"/metrics")
	if len(report.Causes) != 1 || report.Causes[0].Subject != "web -> shop" || !strings.HasPrefix(report.Causes[0].Action, "Raise MaxOpenConns") ||
		!strings.Contains(text, `"rough": true`) {
		t.Error(text)
	}
}

// pgbouncerMetrics has, for each of the console's tables, the names that pgbouncer_exporter gives its columns.
var pgbouncerMetrics = map[string]map[string]string{
	"databases": {"pool_size": "pool_size", "reserve_pool": "reserve_pool", "max_connections": "max_connections"},
	"pools":     {"cl_active": "client_active_connections", "cl_waiting": "client_waiting_connections", "sv_active": "server_active_connections"},
	"stats_totals": {
		"xact_count": "sql_transactions_pooled_total", "xact_time": "server_in_transaction_seconds_total", "wait_time": "client_wait_seconds_total",
	},
}

// exportPgBouncer stands in for pgbouncer_exporter, which Debian does not have.
func exportPgBouncer(t *testing.T, bouncer *testdb.Server) string {
	console, err := pgconn.Connect(t.Context(), strings.Replace(bouncer.URL("console"), "/postgres?", "/pgbouncer?", 1))
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for table, metrics := range pgbouncerMetrics {
			results, err := console.Exec(context.Background(), "SHOW "+table).ReadAll()
			if err != nil {
				t.Error(err)
				return
			}
			for _, values := range results[0].Rows {
				row := map[string]string{}
				for i, field := range results[0].FieldDescriptions {
					row[field.Name] = string(values[i])
				}
				for column, metric := range metrics {
					n, _ := strconv.ParseFloat(row[column], 64)
					if strings.Contains(metric, "seconds") {
						n /= 1e6
					}
					fmt.Fprintf(w, "pgbouncer_%s_%s{database=%q,host=%q,name=%q,port=%q,user=%q} %v\n", table, metric, row["database"], row["host"], row["name"], row["port"], row["user"], n)
				}
			}
		}
	}))
	t.Cleanup(func() {
		server.Close()
		_ = console.Close(context.Background())
	})
	return server.URL + "/metrics"
}

func readRealPgBouncer(t *testing.T, postgres *testdb.Server, exporter string) {
	t.Parallel()
	bouncer := testdb.PgBouncer(t, postgres, "pool_mode=transaction", "default_pool_size=2", "reserve_pool_size=90", "reserve_pool_timeout=600")
	page, db := exportPgBouncer(t, bouncer), openPlain(t, bouncer.URL("pooled"))
	keepBusy(t, 6, func(ctx context.Context) { _, _ = db.ExecContext(ctx, "SELECT pg_sleep(0.2)") })

	// Each transaction waits twice as long as it runs.
	report, text := reportAndJSON(t, page)
	row := report.Dependencies[0]
	if len(report.Dependencies) != 1 || row.Bulkhead.Size.Or(0) != 2 || math.Abs(row.MeanSeconds.Or(0)-0.2) > 0.12 || math.Abs(row.Rate.Or(0)-10) > 4 ||
		len(row.Advice) != 1 || row.Advice[0].Setting != "pool_size" {
		t.Error(text)
	}
	expectCommand(t, "doctor --window 100ms "+page+" "+exporter, 1, "92 connections to PostgreSQL at "+postgres.Addr)
}
