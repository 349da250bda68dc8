// Package pooltest holds what every guarded SQL pool must do, checked against the server's own counts.
package pooltest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resiltop/resiltop/internal/testdb"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
)

// Statements is a pool, or a transaction in it.
type Statements interface {
	Exec(ctx context.Context, query string) error
	// Query returns a function that reads the next row's one integer.
	Query(ctx context.Context, query string) (next func() (n int, ok bool, err error), err error)
}

// Pool is what the checks need of an adapter.
type Pool interface {
	Statements
	Begin(ctx context.Context) (tx Statements, commit func() error, err error)
	// One reads a single integer, and fails if there is no row.
	One(ctx context.Context, query string) error
}

// Database is a server, with the SQL in which servers differ.
type Database struct {
	*testdb.Server
	// Open returns a guarded pool, which it closes when the test ends.
	Open func(*testing.T, *resil.Guard) Pool
	// Admin is a plain connection, which Connections and Busy leave out.
	Admin             *sql.DB
	Connections, Busy string
	Pause             string // of 20 ms
	Endless           string // that does not notice a client leaving
	ManyRows          string // from 1 to 100,000
}

type check struct {
	*testing.T
	*guardtest.Rig
	Database
	pool Pool
}

// patient has limits that a busy machine does not reach.
func patient(size int) resil.Policy {
	return resil.Policy{Timeout: 30 * time.Second, Breaker: resil.Breaker{Consecutive: 3}, Bulkhead: resil.Bulkhead{Size: size, Queue: 100}}
}

// Run runs every check.
func Run(t *testing.T, db Database) {
	for _, c := range []struct {
		name string
		run  func(*check)
	}{
		{"the bulkhead is the pool", (*check).size},
		{"rows and transactions hold their slot", (*check).holding},
		{"results outlive Do", (*check).outliving},
		{"nested statements", (*check).nesting},
		{"answers do not count", (*check).answers},
		{"a timeout cancels on the server", (*check).timeout},
		{"a long read", (*check).longRead},
		{"forgotten rows and transactions", (*check).forgotten},
		{"callers that leave", (*check).leaving},
		{"injected faults", (*check).faults},
		{"a restart under load", (*check).restart},
	} {
		t.Run(c.name, func(t *testing.T) {
			ch := &check{T: t, Rig: guardtest.New(t, patient(2)), Database: db}
			ch.awaitCount(db.Connections, 0) // The last check's pool has let go of all that it had.
			for _, query := range []string{"DROP TABLE IF EXISTS writes", "CREATE TABLE writes (n integer, u integer UNIQUE)"} {
				_, err := db.Admin.Exec(query)
				ch.must(err)
			}
			ch.pool = db.Open(t, ch.Guard)
			c.run(ch)
			ch.Await(guardtest.Series{"in_flight": 0})
			if end := ch.Read(); end.Total("calls_total") != end["arrivals_total"] {
				t.Errorf("%v calls had %v outcomes", end["arrivals_total"], end.Total("calls_total"))
			}
		})
	}
}

func (c *check) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *check) count(query string) (n int) {
	c.Helper()
	c.must(c.Admin.QueryRow(query).Scan(&n))
	return n
}

func (c *check) awaitCount(query string, want int) {
	c.Helper()
	for giveUp := time.Now().Add(15 * time.Second); c.count(query) != want; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(giveUp) {
			c.Fatalf("%s gives %d, want %d", query, c.count(query), want)
		}
	}
}

// load runs that many callers until stop is called, or for 20,000 calls each.
func load(callers int, call func()) (stop func()) {
	var stopped atomic.Bool
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for i := 0; i < 20_000 && !stopped.Load(); i++ {
				call()
			}
		})
	}
	return sync.OnceFunc(func() { stopped.Store(true); all.Wait() })
}

func (c *check) size() {
	stop := load(16, func() {
		if err := c.pool.Exec(c.Context(), c.Pause); err != nil {
			c.Error(err)
		}
	})
	defer stop()
	for _, size := range []int{2, 9, 4} {
		c.must(c.SetPolicy(patient(size)))
		c.awaitCount(c.Connections, size)
		for range 50 {
			if n := c.count(c.Connections); n > size {
				c.Fatalf("the server has %d connections from a pool of %d", n, size)
			}
			time.Sleep(4 * time.Millisecond)
		}
	}
	stop()
	c.must(c.SetPolicy(patient(1)))
	c.awaitCount(c.Connections, 1)
}

func readAll(next func() (int, bool, error), each func(rows int)) (sum int, _ error) {
	for rows := 0; ; rows++ {
		each(rows)
		n, ok, err := next()
		if !ok {
			return sum, err
		}
		sum += n
	}
}

const sumOfManyRows = 100_000 * 100_001 / 2

func (c *check) holding() {
	c.must(c.SetPolicy(resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: 2}}))
	next, err := c.pool.Query(c.Context(), c.ManyRows)
	c.must(err)
	tx, commit, err := c.pool.Begin(c.Context())
	c.must(err)
	if err := c.pool.Exec(c.Context(), "SELECT 1"); !errors.Is(err, resil.ErrFull) {
		c.Errorf("a third use gave %v", err)
	}
	c.must(tx.Exec(c.Context(), "INSERT INTO writes VALUES (1, 1)"))
	c.must(commit())
	_, err = readAll(next, func(int) {})
	c.must(err)
	c.Expect(guardtest.Series{"calls_total{success}": 2, "calls_total{rejected_full}": 1, "in_flight": 0})
}

func (c *check) outliving() {
	next, err := resil.Do(c.Context(), c.Guard, func(ctx context.Context) (func() (int, bool, error), error) {
		return c.pool.Query(ctx, c.ManyRows)
	})
	c.must(err)
	if sum, err := readAll(next, func(int) {}); sum != sumOfManyRows || err != nil {
		c.Errorf("the rows add up to %d, with %v", sum, err)
	}
	commit, err := resil.Do(c.Context(), c.Guard, func(ctx context.Context) (func() error, error) {
		tx, commit, err := c.pool.Begin(ctx)
		if err == nil {
			err = tx.Exec(ctx, "INSERT INTO writes VALUES (1, 1)")
		}
		return commit, err
	})
	c.must(err)
	c.must(commit())
	c.awaitCount("SELECT count(*) FROM writes", 1)
	c.Expect(guardtest.Series{"arrivals_total": 2, "calls_total{success}": 2})
}

func (c *check) nesting() {
	c.must(c.SetPolicy(resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: 1}}))
	_, err := resil.Do(c.Context(), c.Guard, func(ctx context.Context) (int, error) {
		c.must(c.pool.One(ctx, "SELECT 1"))
		_, commit, err := c.pool.Begin(ctx)
		c.must(err)
		if err := c.pool.One(ctx, "SELECT 1"); !errors.Is(err, resil.ErrFull) {
			c.Errorf("a second connection in one slot gave %v", err)
		}
		return 0, commit()
	})
	c.must(err)
}

func (c *check) answers() {
	c.must(c.pool.Exec(c.Context(), "INSERT INTO writes VALUES (1, 1)"))
	for _, query := range []string{"SELECT n FROM writes WHERE n = 7", "INSERT INTO writes VALUES (1, 1)", "SELEKT", "SELECT 'no number'"} {
		for range 4 {
			plain := c.pool.One(c.Context(), query)
			_, around := resil.Do(c.Context(), c.Guard, func(ctx context.Context) (int, error) { return 0, c.pool.One(ctx, query) })
			if plain == nil || fmt.Sprintf("%T %[1]v", plain) != fmt.Sprintf("%T %[1]v", around) {
				c.Fatalf("%s gave %v, and inside Do %v", query, plain, around)
			}
		}
	}
	_, _ = resil.Do(c.Context(), c.Guard, func(ctx context.Context) (int, error) {
		c.must(c.pool.One(ctx, "SELECT 1"))
		return 0, errors.New("record not found") // as an ORM says it
	})
	c.Expect(guardtest.Series{"attempt_failures_total": 0})
}

func (c *check) timeout() {
	c.must(c.pool.One(c.Context(), "SELECT 1"))
	p := patient(1)
	p.Timeout = 500 * time.Millisecond
	c.must(c.SetPolicy(p))
	for range 3 {
		if err := c.pool.Exec(c.Context(), c.Endless); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
			c.Errorf("got %v", err)
		}
		c.awaitCount(c.Busy, 0)
	}
	c.Expect(guardtest.Series{"calls_total{timeout}": 3, "timeouts_total{attempt}": 3, "breaker_state{open}": 1})
}

func (c *check) longRead() {
	c.must(c.pool.One(c.Context(), "SELECT 1"))
	const timeout = 2 * time.Second
	c.must(c.SetPolicy(resil.Policy{Timeout: timeout, Breaker: resil.Breaker{Window: 1, SlowCall: timeout}}))
	next, err := c.pool.Query(c.Context(), c.ManyRows)
	c.must(err)
	sum, err := readAll(next, func(rows int) {
		if rows == 50_000 {
			time.Sleep(timeout * 5 / 4)
		}
	})
	if sum != sumOfManyRows || err != nil {
		c.Errorf("the rows add up to %d, with %v", sum, err)
	}
	c.Expect(guardtest.Series{"calls_total{success}": 2, "breaker_state{closed}": 1})
}

func (c *check) forgotten() {
	p := patient(2)
	p.Transport.Idle, p.Breaker.Consecutive = 500*time.Millisecond, 1
	c.must(c.SetPolicy(p))
	next, err := c.pool.Query(c.Context(), c.ManyRows)
	c.must(err)
	tx, commit, err := c.pool.Begin(c.Context())
	c.must(err)
	c.must(tx.Exec(c.Context(), "INSERT INTO writes VALUES (1, 1)"))
	c.Await(guardtest.Series{"in_flight": 0, "timeouts_total{idle}": 2, "attempt_failures_total": 0})
	c.awaitCount(c.Connections, 0)
	c.must(c.pool.One(c.Context(), "SELECT 1"))
	if _, err := readAll(next, func(int) {}); err == nil {
		c.Error("the rows seemed whole")
	}
	if tx.Exec(c.Context(), "INSERT INTO writes VALUES (2, 2)") == nil || commit() == nil || c.count("SELECT count(*) FROM writes") != 0 {
		c.Error("the transaction went on")
	}
}

func (c *check) leaving() {
	ctx, cancel := context.WithCancel(c.Context())
	defer cancel()
	tx, commit, err := c.pool.Begin(ctx)
	c.must(err)
	time.AfterFunc(5*time.Millisecond, cancel)
	for i := 0; i < 20 && tx.Exec(c.Context(), c.Pause) == nil; i++ {
	}
	_ = commit()
	c.Await(guardtest.Series{"in_flight": 0, "attempt_failures_total": 0})
}

func (c *check) faults() {
	const write = "INSERT INTO writes (n) VALUES (1)"
	c.Inject("fault.errors=1")
	if err := c.pool.Exec(c.Context(), write); !errors.Is(err, resil.ErrInjected) {
		c.Errorf("an error gave %v", err)
	}
	c.Inject("fault.delay=1h")
	delayed := make(chan error)
	go func() { delayed <- c.pool.Exec(c.Context(), write) }()
	c.Await(guardtest.Series{"in_flight": 1, "faults_injected_total": 2})
	c.Inject("fault.hang=on")
	c.must(<-delayed)
	c.must(c.SetPolicy(resil.Policy{Timeout: 50 * time.Millisecond}))
	if _, _, err := c.pool.Begin(c.Context()); !errors.Is(err, resil.ErrTimeout) {
		c.Errorf("a hang gave %v", err)
	}
	if n := c.count("SELECT count(*) FROM writes"); n != 1 {
		c.Errorf("the server got %d writes, want only the delayed one", n)
	}
	c.Expect(guardtest.Series{"attempt_failures_total": 2})
}

func (c *check) restart() {
	p := patient(6)
	p.Retry.Attempts, p.Breaker.OpenFor = 3, 200*time.Millisecond
	c.must(c.SetPolicy(p))
	var sent, confirmed atomic.Int64
	stop := load(8, func() {
		if c.pool.Exec(c.Context(), fmt.Sprintf("INSERT INTO writes (n) VALUES (%d)", sent.Add(1))) == nil {
			confirmed.Add(1)
		}
		time.Sleep(5 * time.Millisecond)
	})
	defer stop()
	flow := func() {
		for goal, giveUp := confirmed.Load()+200, time.Now().Add(30*time.Second); confirmed.Load() < goal; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(giveUp) {
				c.Fatal("no writes are getting through")
			}
		}
	}
	flow()
	c.Stop()
	c.Await(guardtest.Series{"breaker_state{closed}": 0})
	c.Start()
	flow()
	stop()
	rows, distinct := c.count("SELECT count(*) FROM writes"), c.count("SELECT count(DISTINCT n) FROM writes")
	if rows != distinct || rows < int(confirmed.Load()) || c.count(c.Connections) > 6 {
		c.Errorf("%d writes were confirmed; there are %d rows, %d of them distinct, and %d connections", confirmed.Load(), rows, distinct, c.count(c.Connections))
	}
	c.Expect(guardtest.Series{"breaker_state{closed}": 1})
}

// Postgres fills in the SQL for a server whose guarded clients are named "guarded".
func Postgres(t *testing.T, server *testdb.Server) Database {
	admin, err := sql.Open("pgx", server.URL("admin"))
	if err != nil {
		t.Fatal(err)
	}
	admin.SetMaxIdleConns(0) // None is left over from before a restart.
	t.Cleanup(func() { admin.Close() })
	const connections = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'guarded'"
	return Database{
		Server: server, Admin: admin, Connections: connections, Busy: connections + " AND state = 'active'",
		Pause: "SELECT pg_sleep(0.02)", Endless: "SELECT pg_sleep(100)", ManyRows: "SELECT generate_series(1, 100000)",
	}
}
