// Package stock is a service on a real PostgreSQL, for the tests of the commands that size and tune its pool.
package stock

import (
	"database/sql"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"

	"github.com/resiltop/resiltop/internal/testdb"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilsql"
)

// Service is the caller "stock", whose guard "postgres" is its pool. Each request to it makes one query.
type Service struct {
	*httptest.Server
	Guard *resil.Guard
	// name tells its connections from others, and watcher asks the server about them.
	name    string
	watcher *sql.DB
}

// Start serves until the test ends. A query takes from a half to one and a half times mean.
func Start(t testing.TB, postgres *testdb.Server, token string, pool resil.Bulkhead, mean time.Duration) *Service {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	reg, mux := resil.NewRegistry("stock"), http.NewServeMux()
	guard, err := reg.Guard("postgres", resil.Policy{Timeout: 10 * time.Second, Bulkhead: pool})
	check(err)
	admin, err := reg.AdminHandler(token, resil.AdminLog(slog.New(slog.DiscardHandler)))
	check(err)
	s := &Service{Server: httptest.NewUnstartedServer(mux), Guard: guard}
	s.name = s.Listener.Addr().String()
	connector, err := resilsql.Connector("pgx", postgres.URL(s.name))
	check(err)
	db := resilsql.OpenDB(guard, connector)
	s.watcher, err = sql.Open("pgx", postgres.URL("watcher"))
	check(err)

	mux.Handle("/metrics", reg.Handler())
	mux.Handle("/resil/", admin)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if _, err := db.ExecContext(r.Context(), "SELECT pg_sleep($1 * (0.5 + random()))", mean.Seconds()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	s.Start()
	t.Cleanup(func() {
		s.Close()
		_, _ = db.Close(), s.watcher.Close()
	})
	return s
}

// Connections is the server's own count of the service's connections.
func (s *Service) Connections(t testing.TB) (n int) {
	if err := s.watcher.QueryRow("SELECT count(*) FROM pg_stat_activity WHERE application_name = $1", s.name).Scan(&n); err != nil {
		t.Error(err)
	}
	return n
}
