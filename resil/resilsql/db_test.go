package resilsql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"go.uber.org/goleak"

	"github.com/resiltop/resiltop/internal/testdb"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
	"github.com/resiltop/resiltop/resil/internal/pooltest"
	"github.com/resiltop/resiltop/resil/resilsql"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type statements struct {
	db interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	}
}

func (s statements) Exec(ctx context.Context, query string) error {
	_, err := s.db.ExecContext(ctx, query)
	return err
}

func (s statements) Query(ctx context.Context, query string) (func() (int, bool, error), error) {
	rows, err := s.db.QueryContext(ctx, query)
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
	db *sql.DB
}

func (p pool) Begin(ctx context.Context) (pooltest.Statements, func() error, error) {
	tx, err := p.db.BeginTx(ctx, nil)
	return statements{tx}, tx.Commit, err
}

func (p pool) One(ctx context.Context, query string) error {
	return p.db.QueryRowContext(ctx, query).Scan(new(int))
}

func open(t *testing.T, g *resil.Guard, driver, source string) *sql.DB {
	connector, err := resilsql.Connector(driver, source)
	must(t, err)
	db := resilsql.OpenDB(g, connector)
	t.Cleanup(func() { db.Close() })
	return db
}

func opener(driver, source string) func(*testing.T, *resil.Guard) pooltest.Pool {
	return func(t *testing.T, g *resil.Guard) pooltest.Pool {
		db := open(t, g, driver, source)
		return pool{statements{db}, db}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnPostgreSQL(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{"pgx", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			db := pooltest.Postgres(t, testdb.Postgres(t))
			db.Open = opener(driver, db.URL("guarded"))
			pooltest.Run(t, db)
		})
	}
}

func TestOnMariaDB(t *testing.T) {
	t.Parallel()
	must(t, mysql.SetLogger(&mysql.NopLogger{}))
	server := testdb.MariaDB(t)
	source := "test@tcp(" + server.Addr + ")/test"
	admin, err := sql.Open("mysql", source)
	must(t, err)
	defer admin.Close()
	admin.SetMaxOpenConns(1)
	const others = "SELECT count(*) FROM information_schema.PROCESSLIST WHERE ID <> CONNECTION_ID()"
	pooltest.Run(t, pooltest.Database{
		Server: server, Open: opener("mysql", source), Admin: admin, Connections: others, Busy: others + " AND INFO LIKE 'SELECT BENCH%'",
		Pause: "SELECT SLEEP(0.02)", Endless: "SELECT BENCHMARK(2000000000, MD5('a'))", ManyRows: "SELECT seq FROM seq_1_to_100000",
	})

	t.Run("commits and closes that hang", func(t *testing.T) {
		rig := guardtest.New(t, resil.Policy{Timeout: time.Second})
		db := open(t, rig.Guard, "mysql", source)
		const stalling = "SELECT IF(seq < 100, REPEAT('x', 20000), SLEEP(20)) FROM seq_1_to_100"
		if err := db.QueryRow(stalling).Scan(new(string)); !errors.Is(err, resil.ErrTimeout) {
			t.Errorf("rows that stall gave %v", err)
		}
		tx, err := db.Begin()
		must(t, err)
		_, err = tx.Exec("INSERT INTO writes (n) VALUES (1)")
		must(t, err)
		_, err = admin.Exec("FLUSH TABLES WITH READ LOCK")
		must(t, err)
		unlock := func() { _, _ = admin.Exec("UNLOCK TABLES") }
		defer unlock()
		defer time.AfterFunc(20*time.Second, unlock).Stop()
		if err := tx.Commit(); !errors.Is(err, resil.ErrTimeout) {
			t.Errorf("a commit that hangs gave %v", err)
		}
	})
	t.Run("arguments and errors", func(t *testing.T) {
		rig := guardtest.New(t, resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: 1}})
		db := open(t, rig.Guard, "mysql", source)
		var big uint64
		must(t, db.QueryRow("SELECT ?", uint64(1<<63+1)).Scan(&big)) // Only the driver's own converter takes it.
		_, err := db.Exec("INSERT INTO writes (u) VALUES (?), (?)", 5, 5)
		if e, ok := err.(*mysql.MySQLError); !ok || e.Number != 1062 || big != 1<<63+1 { //nolint:errorlint // As GORM does.
			t.Errorf("got %d, and then %#v", big, err)
		}
		rig.Expect(guardtest.Series{"arrivals_total": 2, "calls_total{ignored}": 1})
	})
}

var roomy = resil.Policy{Timeout: time.Minute, Breaker: resil.Breaker{Consecutive: 3}, Bulkhead: resil.Bulkhead{Size: 3, Queue: 50}}

func TestItIsAnOrdinaryDatabase(t *testing.T) {
	t.Parallel()
	server := testdb.Postgres(t, "max_connections=8")
	with := func(name, driver string, test func(*testing.T, *guardtest.Rig, *sql.DB)) {
		t.Run(name, func(t *testing.T) {
			rig := guardtest.New(t, roomy)
			test(t, rig, open(t, rig.Guard, driver, server.URL("guarded")))
			rig.Await(guardtest.Series{"in_flight": 0})
		})
	}
	with("sqlx and a driver's own types", "pgx", func(t *testing.T, _ *guardtest.Rig, db *sql.DB) {
		var got []struct{ N int }
		must(t, sqlx.NewDb(db, "pgx").Select(&got, "SELECT unnest($1::int[]) AS n", []int{4, 5}))
		rows, err := db.Query("SELECT 'a'::varchar(7)")
		must(t, err)
		defer rows.Close()
		types, _ := rows.ColumnTypes()
		length, _ := types[0].Length()
		if summary := fmt.Sprint(got, types[0].DatabaseTypeName(), length); summary != "[{4} {5}]VARCHAR7" {
			t.Errorf("got %s", summary)
		}
	})
	with("prepared statements", "postgres", func(t *testing.T, rig *guardtest.Rig, db *sql.DB) {
		statement, err := db.Prepare("SELECT $1::int + 1")
		must(t, err)
		var all sync.WaitGroup
		for i := range 40 {
			all.Go(func() {
				var n int
				if err := statement.QueryRow(i).Scan(&n); n != i+1 {
					t.Errorf("%d + 1 gave %d, %v", i, n, err)
				}
			})
		}
		all.Wait()
		must(t, rig.SetPolicy(resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: 1}}))
		must(t, statement.QueryRow(1).Scan(new(int)))
		for _, want := range []int{1, 0} {
			var prepared int
			if must(t, db.QueryRow("SELECT count(*) FROM pg_prepared_statements").Scan(&prepared)); prepared != want {
				t.Errorf("the connection has %d statements, want %d", prepared, want)
			}
			must(t, statement.Close())
		}
	})
	with("COPY", "postgres", func(t *testing.T, _ *guardtest.Rig, db *sql.DB) {
		_, err := db.Exec("CREATE TABLE copied (n int)")
		must(t, err)
		for range 2 {
			tx, err := db.Begin()
			must(t, err)
			in, err := tx.Prepare("COPY copied (n) FROM STDIN")
			must(t, err)
			_, err = in.Exec(3)
			must(t, err)
			_, err = in.Exec()
			must(t, errors.Join(err, in.Close(), tx.Commit()))
		}
		var sum int
		if must(t, db.QueryRow("SELECT sum(n) FROM copied").Scan(&sum)); sum != 6 {
			t.Errorf("the sum is %d", sum)
		}
	})
	with("a connection of one's own", "pgx", func(t *testing.T, rig *guardtest.Rig, db *sql.DB) {
		p := roomy
		p.Transport.Idle = 50 * time.Millisecond
		must(t, rig.SetPolicy(p))
		conn, err := db.Conn(t.Context())
		must(t, err)
		defer conn.Close()
		first, cancel := context.WithCancel(t.Context())
		_, err = conn.ExecContext(first, "SELECT pg_advisory_lock(1)")
		cancel()
		must(t, err)
		time.Sleep(4 * p.Transport.Idle)
		var held bool
		must(t, resilsql.Raw(t.Context(), conn, func(raw any) error {
			return raw.(*stdlib.Conn).Conn().QueryRow(t.Context(), "SELECT pg_advisory_unlock(1)").Scan(&held)
		}))
		if !held {
			t.Error("the lock was lost")
		}
		rig.Expect(guardtest.Series{"in_flight": 1})
	})
	with("lifetimes", "pgx", func(t *testing.T, _ *guardtest.Rig, db *sql.DB) {
		var pids [3]int
		for i := range pids {
			if i == 2 {
				db.SetConnMaxLifetime(time.Nanosecond)
			}
			must(t, db.QueryRow("SELECT pg_backend_pid()").Scan(&pids[i]))
		}
		if pids[0] != pids[1] || pids[1] == pids[2] {
			t.Errorf("the server's processes were %v", pids)
		}
	})
	with("a write whose connection is lost", "postgres", func(t *testing.T, rig *guardtest.Rig, db *sql.DB) {
		_, err := db.Exec("CREATE SEQUENCE runs")
		must(t, err)
		const dying = "SELECT nextval('runs'), pg_terminate_backend(pg_backend_pid()), pg_sleep(5)"
		if _, err := db.Exec(dying); err == nil {
			t.Error("it succeeded")
		}
		p := roomy
		p.Retry, p.Breaker = resil.Retry{Attempts: 2, Backoff: time.Millisecond}, resil.Breaker{}
		must(t, rig.SetPolicy(p))
		_, _ = resil.Do(t.Context(), rig.Guard, func(ctx context.Context) (sql.Result, error) { return db.ExecContext(ctx, dying) }, resil.Idempotent())
		var runs int
		if must(t, db.QueryRow("SELECT last_value FROM runs").Scan(&runs)); runs != 1+2 {
			t.Errorf("it ran %d times, want once undeclared and twice declared", runs)
		}
		rig.Expect(guardtest.Series{"attempt_failures_total": 3})
	})
	with("transactions that Do leaves open", "pgx", func(t *testing.T, rig *guardtest.Rig, db *sql.DB) {
		func() {
			defer func() { _ = recover() }()
			_, _ = resil.Do(t.Context(), rig.Guard, func(ctx context.Context) (int, error) {
				_, err := db.BeginTx(ctx, nil)
				panic(fmt.Sprint("a bug after ", err))
			})
		}()
		rig.Await(guardtest.Series{"in_flight": 0})
		must(t, rig.SetPolicy(resil.Policy{Timeout: time.Second}))
		_, err := resil.Do(t.Context(), rig.Guard, func(ctx context.Context) (*sql.Tx, error) { return db.BeginTx(ctx, nil) })
		must(t, err)
		rig.Await(guardtest.Series{"in_flight": 0, "attempt_failures_total": 0})
	})
	with("closing with calls queued", "pgx", func(t *testing.T, rig *guardtest.Rig, db *sql.DB) {
		must(t, rig.SetPolicy(resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: 1, Queue: 1}}))
		tx, err := db.Begin()
		must(t, err)
		queued := make(chan error)
		go func() { _, err := db.Exec("SELECT 1"); queued <- err }()
		rig.Await(guardtest.Series{"bulkhead_queued": 1})
		time.AfterFunc(200*time.Millisecond, func() { _ = tx.Rollback() })
		must(t, db.Close())
		if err := <-queued; err == nil {
			t.Error("the queued statement ran")
		}
		rig.Expect(guardtest.Series{"attempt_failures_total": 0})
	})
	with("too many connections", "postgres", func(t *testing.T, rig *guardtest.Rig, db *sql.DB) {
		must(t, rig.SetPolicy(resil.Policy{Timeout: time.Minute, Breaker: resil.Breaker{Consecutive: 1}}))
		for range 9 {
			tx, err := db.Begin()
			if e, ok := errors.AsType[*pq.Error](err); ok && e.Code == "53300" {
				break
			}
			must(t, err)
			defer func() { _ = tx.Rollback() }()
		}
		rig.Expect(guardtest.Series{"breaker_state{open}": 1})
	})
}

func TestThroughPgBouncer(t *testing.T) {
	t.Parallel()
	server := testdb.Postgres(t)
	db, front := pooltest.Postgres(t, server), testdb.PgBouncer(t, server, "pool_mode = transaction", "max_client_conn = 4")
	rig := guardtest.New(t, resil.Policy{Timeout: time.Second, Breaker: resil.Breaker{Consecutive: 2}, Bulkhead: resil.Bulkhead{Size: 5}})
	guarded := open(t, rig.Guard, "pgx", front.URL("guarded")+"&default_query_exec_mode=exec")
	if _, err := guarded.Exec(db.Endless); !errors.Is(err, resil.ErrTimeout) {
		t.Errorf("got %v", err)
	}
	for busy, giveUp := 1, time.Now().Add(15*time.Second); busy > 0; time.Sleep(10 * time.Millisecond) {
		if must(t, db.Admin.QueryRow(db.Busy).Scan(&busy)); time.Now().After(giveUp) {
			t.Fatal("the statement is still running")
		}
	}
	must(t, rig.SetPolicy(resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: 5}}))
	var err error
	for err == nil {
		var tx *sql.Tx
		if tx, err = guarded.Begin(); err == nil {
			defer func() { _ = tx.Rollback() }()
		}
	}
	if !strings.Contains(err.Error(), "no more connections allowed") {
		t.Errorf("got %v", err)
	}
	rig.Expect(guardtest.Series{"attempt_failures_total": 2})
}

func TestAPlainDatabasesResultsSayWhyTheyDoNotOutliveDo(t *testing.T) {
	t.Parallel()
	db, rig := pooltest.Postgres(t, testdb.Postgres(t)).Admin, guardtest.New(t, roomy)
	_, rowsErr := resil.Do(t.Context(), rig.Guard, func(ctx context.Context) (*sql.Rows, error) { return db.QueryContext(ctx, "SELECT 1") })
	_, txErr := resil.Do(t.Context(), rig.Guard, func(ctx context.Context) (*sql.Tx, error) { return db.BeginTx(ctx, nil) })
	for _, err := range []error{rowsErr, txErr} {
		if err == nil || !strings.Contains(err.Error(), "resil.Keep") {
			t.Errorf("got %v", err)
		}
	}
	tx, err := resil.Do(t.Context(), rig.Guard, func(context.Context) (*sql.Tx, error) { return db.Begin() })
	must(t, err)
	must(t, tx.Commit())
	for range 5 {
		_, err = resil.Do(t.Context(), rig.Guard, func(ctx context.Context) (n int, err error) {
			return n, db.QueryRowContext(ctx, "SELECT 1 WHERE false").Scan(&n)
		})
	}
	if err != sql.ErrNoRows { //nolint:errorlint // Programs compare it so.
		t.Errorf("got %v", err)
	}
	rig.Expect(guardtest.Series{"attempt_failures_total": 0})
}
