package resilpgx_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	"go.uber.org/goleak"

	"github.com/resiltop/resiltop/internal/testdb"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
	"github.com/resiltop/resiltop/resil/internal/pooltest"
	"github.com/resiltop/resiltop/resil/resilpgx"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type statements struct {
	db interface {
		Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
		Query(context.Context, string, ...any) (pgx.Rows, error)
	}
}

func (s statements) Exec(ctx context.Context, query string) error {
	_, err := s.db.Exec(ctx, query)
	return err
}

func (s statements) Query(ctx context.Context, query string) (func() (int, bool, error), error) {
	rows, err := s.db.Query(ctx, query)
	return func() (n int, ok bool, err error) {
		if !rows.Next() {
			return 0, false, rows.Err()
		}
		err = rows.Scan(&n)
		return n, err == nil, err
	}, err
}

type pool struct {
	statements
	db *pgxpool.Pool
}

func (p pool) Begin(ctx context.Context) (pooltest.Statements, func() error, error) {
	tx, err := p.db.Begin(ctx)
	return statements{tx}, func() error { return tx.Commit(context.Background()) }, err
}

func (p pool) One(ctx context.Context, query string) error {
	return p.db.QueryRow(ctx, query).Scan(new(int))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnPostgreSQL(t *testing.T) {
	t.Parallel()
	db := pooltest.Postgres(t, testdb.Postgres(t))
	db.Open = func(t *testing.T, g *resil.Guard) pooltest.Pool {
		p, err := resilpgx.New(t.Context(), g, db.URL("guarded"))
		must(t, err)
		t.Cleanup(func() { go p.Close() }) // It would wait for ever for what a failed check has not released.
		return pool{statements{p}, p}
	}
	pooltest.Run(t, db)
}

type counting struct{ queries atomic.Int32 }

func (c *counting) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	c.queries.Add(1)
	return ctx
}

func (c *counting) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestItIsAnOrdinaryPool(t *testing.T) {
	t.Parallel()
	server, ctx := testdb.Postgres(t), t.Context()
	config, err := pgxpool.ParseConfig(server.URL("guarded"))
	must(t, err)
	theirs := new(counting)
	config.ConnConfig.Tracer = theirs
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error { _, err := conn.Exec(ctx, "LISTEN news"); return err }
	rig := guardtest.New(t, resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: 2}})
	p, err := resilpgx.NewWithConfig(ctx, rig.Guard, config)
	must(t, err)
	defer p.Close()

	_, err = p.Exec(ctx, "CREATE TABLE copied (n int)")
	must(t, err)
	_, err = p.CopyFrom(ctx, pgx.Identifier{"copied"}, []string{"n"}, pgx.CopyFromRows([][]any{{1}, {2}}))
	must(t, err)
	var batch pgx.Batch
	var sum int
	batch.Queue("INSERT INTO copied VALUES ($1)", 4)
	batch.Queue("SELECT sum(n) FROM copied").QueryRow(func(row pgx.Row) error { return row.Scan(&sum) })
	if must(t, p.SendBatch(ctx, &batch).Close()); sum != 7 || theirs.queries.Load() == 0 {
		t.Errorf("the sum is %d, and the program's tracer saw %d queries", sum, theirs.queries.Load())
	}
	rig.Expect(guardtest.Series{"calls_total{success}": 3, "in_flight": 0})

	const short = 300 * time.Millisecond
	must(t, rig.SetPolicy(resil.Policy{Timeout: short, Transport: resil.Transport{Idle: short}, Bulkhead: resil.Bulkhead{Size: 2}}))
	listener, err := p.Acquire(ctx)
	must(t, err)
	must(t, rig.SetPolicy(resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: 2}}))
	time.AfterFunc(3*short, func() { _, _ = p.Exec(ctx, "NOTIFY news") })
	_, err = listener.Conn().WaitForNotification(ctx)
	must(t, err)
	must(t, listener.Hijack().Close(ctx))
	rig.Await(guardtest.Series{"calls_total{success}": 5, "in_flight": 0})

	must(t, rig.SetPolicy(resil.Policy{Timeout: short}))
	batch = pgx.Batch{}
	batch.Queue("SELECT pg_sleep(100)")
	if err := p.SendBatch(ctx, &batch).Close(); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a hung batch gave %v", err)
	}
	rig.Expect(guardtest.Series{"calls_total{timeout}": 1, "attempt_failures_total": 1})
}

func TestWithoutABulkheadAFullPoolIsNotTheServersFault(t *testing.T) {
	t.Parallel()
	rig := guardtest.New(t, resil.Policy{Timeout: time.Second})
	p, err := resilpgx.New(t.Context(), rig.Guard, testdb.Postgres(t).URL("guarded")+"&pool_max_conns=1")
	must(t, err)
	defer p.Close()
	held, err := p.Acquire(t.Context())
	must(t, err)
	if err := p.Ping(t.Context()); !errors.Is(err, resil.ErrFull) {
		t.Errorf("got %v", err)
	}
	held.Release()
	must(t, p.Ping(t.Context()))
	rig.Expect(guardtest.Series{"attempt_failures_total": 0})
}
