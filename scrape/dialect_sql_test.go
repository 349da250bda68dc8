package scrape

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/resiltop/resiltop/scrape/internal/valuetest"
)

// database holds every statement until it is let go, and counts those it holds.
type database struct {
	running atomic.Int32
	letGo   chan struct{}
}

func (d *database) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d *database) Driver() driver.Driver                        { return nil }
func (d *database) Prepare(string) (driver.Stmt, error)          { return nil, errors.ErrUnsupported }
func (d *database) Begin() (driver.Tx, error)                    { return nil, errors.ErrUnsupported }
func (d *database) Close() error                                 { return nil }

func (d *database) ExecContext(context.Context, string, []driver.NamedValue) (driver.Result, error) {
	d.running.Add(1)
	defer d.running.Add(-1)
	<-d.letGo
	return driver.ResultNoRows, nil
}

func TestARealDatabaseSQLPoolAgreesWithItsDatabase(t *testing.T) {
	const statements = 10
	for size, want := range map[int]Bulkhead{4: {Kind: DatabaseSQL, Size: Known(4)}, 0: {Kind: DatabaseSQL, Unlimited: true}} {
		synctest.Test(t, func(t *testing.T) {
			backend := &database{letGo: make(chan struct{})}
			db := sql.OpenDB(backend)
			defer db.Close()
			db.SetMaxOpenConns(size)
			reg := prometheus.NewRegistry()
			reg.MustRegister(collectors.NewDBStatsCollector(db, "orders"))
			feed := open(t, Config{Sources: []string{"app:1"}, Transport: network{"app": promhttp.HandlerFor(reg, promhttp.HandlerOpts{}).ServeHTTP}})
			advance(t, feed, 1)

			var callers sync.WaitGroup
			for range statements {
				callers.Go(func() { _, _ = db.Exec("SELECT 1") })
			}
			in := only(t, advance(t, feed, 1))
			held := float64(backend.running.Load())
			want.InUse = Known(held)
			wantPool(t, in, want)
			valuetest.Equal(t, "waits", in.Window.Waits, statements-held)
			valuetest.Unknown(t, "the rate", rate(in))

			close(backend.letGo)
			callers.Wait()
			valuetest.Equal(t, "in use afterwards", only(t, advance(t, feed, 1)).Bulkhead.InUse, 0)
		})
	}
}

func TestUnlimitedIsNeitherEmptyNorFull(t *testing.T) {
	in := only(t, saved(t, "go_sql_stats_connections_in_use{db_name=\"a\"} 3\ngo_sql_stats_connections_max_open{db_name=\"a\"} 0"))
	wantPool(t, in, Bulkhead{Kind: DatabaseSQL, Unlimited: true, InUse: Known(3)})
}
