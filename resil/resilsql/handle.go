package resilsql

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/sqlerror"
)

// handle is what database/sql takes for a connection. At its first use it begins
// a session of the guard and borrows a real one, which it gives back when
// database/sql is done with it.
type handle struct {
	pool   *pool
	closed atomic.Bool

	// database/sql makes one call at a time, but the guard may abandon a session between them.
	mu      sync.Mutex
	session *resil.Session
	conn    *conn
	using   []*stmt // those that hold a statement of conn's
	running string  // the text of the latest statement
	// over is why the connection was taken away. To borrow another in its place
	// would go on without the transaction, or the settings, that it had.
	over error
}

// do runs one operation on the connection, as a step of its own.
func (h *handle) do(ctx context.Context, query string, operation func(context.Context) error) error {
	step, err := h.start(ctx, query, operation)
	if err == nil {
		_ = step.End(nil)
	}
	return err
}

// start is do for a step that stays open, as that of rows or a transaction does.
func (h *handle) start(ctx context.Context, query string, operation func(context.Context) error) (*resil.Step, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.over != nil {
		return nil, h.over
	}
	if h.session == nil {
		session, err := resil.Begin(ctx, h.pool.guard, h.abandon)
		if err != nil {
			return nil, err
		}
		h.session = session
	}
	step := h.session.Step(ctx)
	h.running = query
	err := h.await(func() (err error) {
		if h.conn == nil {
			if h.conn, err = h.pool.get(step.Context(), h); err != nil {
				return err
			}
		}
		return operation(step.Context())
	})
	if err != nil {
		return nil, h.fail(step, err)
	}
	return step, nil
}

// resume runs a further operation of an open step. If it fails, the step has ended.
func (h *handle) resume(step *resil.Step, operation func() error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.over != nil {
		return h.over
	}
	if err := h.await(operation); err != nil {
		return h.fail(step, err)
	}
	return nil
}

// finish is resume for the last operation of a step.
func (h *handle) finish(step *resil.Step, operation func() error) error {
	err := h.resume(step, operation)
	if err == nil {
		_ = step.End(nil)
	}
	return err
}

func (h *handle) await(operation func() error) error {
	h.session.StartWait()
	defer h.session.EndWait()
	return operation()
}

// fail ends a step, and returns the error for the caller: the driver's own where
// it can, as programs look at its type.
func (h *handle) fail(step *resil.Step, err error) error {
	if err == driver.ErrSkip { //nolint:errorlint // database/sql compares it so.
		_ = step.End(nil)
		return err
	}
	interrupted := step.Context().Err() != nil
	known, failure := sqlerror.Recognise(err)
	_, network := errors.AsType[net.Error](err)
	broken := h.conn == nil || interrupted || network || !h.conn.valid() ||
		errors.Is(err, driver.ErrBadConn) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
	if errors.Is(err, driver.ErrBadConn) {
		err = errLost
	}
	meaning := err
	switch {
	case h.conn == nil && known && !failure:
		meaning = resil.Blameless(err) // Such as a wrong password, which is no answer to the query.
	case !known && !broken:
		meaning = resil.Ignore(err)
	}
	if timeout := step.End(meaning); timeout != nil {
		err = timeout
	}
	if broken && !interrupted || failure {
		h.pool.recheckIdle()
	}
	if broken {
		h.drop(err, interrupted)
	}
	return err
}

// drop ends the session, and closes its connection.
func (h *handle) drop(cause error, interrupted bool) {
	if h.conn != nil {
		if !interrupted {
			h.running = ""
		}
		h.pool.discard(h.conn, h.running)
		h.over = cause
	}
	for _, s := range h.using {
		s.real = nil
	}
	h.session.End()
	h.session, h.conn, h.using = nil, nil, nil
}

// abandon is called by the guard when rows or a transaction have been forgotten.
func (h *handle) abandon() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.session != nil && h.session.Err() != nil {
		h.drop(h.session.Err(), true)
	}
}

// IsValid is called when database/sql is done with the handle for now. The
// connection goes back before the slot does, so that the next call finds it.
func (h *handle) IsValid() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.session == nil:
	case h.conn == nil || h.session.Err() != nil || !h.conn.valid():
		h.drop(nil, false)
	default:
		for _, s := range h.using {
			h.conn.keep(s.query, s.real)
			s.real = nil
		}
		h.pool.put(h.conn)
		h.session.End()
		h.session, h.conn, h.using = nil, nil, h.using[:0]
	}
	h.over = nil
	return true
}

func (h *handle) Close() error {
	h.closed.Store(true)
	h.mu.Lock()
	if h.session != nil { // Its state is not known, as after a transaction whose context ended.
		h.drop(nil, false)
	}
	h.mu.Unlock()
	h.pool.retire(h)
	return nil
}

// CheckNamedValue leaves arguments as they are, until there is a connection to check them.
func (h *handle) CheckNamedValue(*driver.NamedValue) error { return nil }

func (h *handle) Ping(ctx context.Context) error {
	return h.do(ctx, "", func(ctx context.Context) error { return h.conn.ping(ctx) })
}

func (h *handle) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (result driver.Result, err error) {
	err = h.do(ctx, query, func(ctx context.Context) (err error) {
		result, err = h.conn.exec(ctx, query, args)
		return err
	})
	return result, err
}

func (h *handle) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return openRows(ctx, h, query, func(ctx context.Context) (driver.Rows, error) { return h.conn.query(ctx, query, args) })
}

func (h *handle) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	s := &stmt{handle: h, query: query}
	if err := h.do(ctx, query, s.prepare); err != nil {
		return nil, err
	}
	h.pool.prepared.add(query, 1)
	return s, nil
}

func (h *handle) BeginTx(ctx context.Context, options driver.TxOptions) (_ driver.Tx, err error) {
	t := &tx{handle: h}
	t.step, err = h.start(ctx, "", func(ctx context.Context) (err error) {
		t.real, err = h.conn.begin(ctx, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (h *handle) Prepare(query string) (driver.Stmt, error) {
	return h.PrepareContext(context.Background(), query)
}

func (h *handle) Begin() (driver.Tx, error) {
	return h.BeginTx(context.Background(), driver.TxOptions{})
}

type tx struct {
	handle *handle
	step   *resil.Step
	real   driver.Tx
}

func (t *tx) Commit() error   { return t.end("COMMIT", t.real.Commit) }
func (t *tx) Rollback() error { return t.end("ROLLBACK", t.real.Rollback) }

func (t *tx) end(statement string, operation func() error) error {
	h := t.handle
	return h.finish(t.step, func() error {
		if h.pool.mysql == nil {
			return operation()
		}
		// The MySQL driver sends just this, but with no context.
		h.running = statement
		_, err := h.conn.exec(t.step.Context(), statement, nil)
		return err
	})
}
