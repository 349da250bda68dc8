package resilsql

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"sync"
)

// stmt is a handle's prepared statement. The handle may get another connection
// each time, so it is prepared on each that it meets.
type stmt struct {
	handle *handle
	query  string
	real   driver.Stmt // on the handle's present connection, or nil
}

func (s *stmt) prepare(ctx context.Context) error {
	if s.real != nil {
		return nil
	}
	real, err := s.handle.conn.prepare(ctx, s.query)
	if err == nil {
		s.real, s.handle.using = real, append(s.handle.using, s)
	}
	return err
}

func (s *stmt) bind(ctx context.Context, args []driver.NamedValue) ([]driver.NamedValue, error) {
	if err := s.prepare(ctx); err != nil {
		return nil, err
	}
	return convert(s.handle.conn.Conn, s.real, args)
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (result driver.Result, err error) {
	err = s.handle.do(ctx, s.query, func(ctx context.Context) error {
		args, err := s.bind(ctx, args)
		if err != nil {
			return err
		}
		if real, ok := s.real.(driver.StmtExecContext); ok {
			result, err = real.ExecContext(ctx, args)
			return err
		}
		values, err := positional(args)
		if err == nil {
			result, err = s.real.Exec(values) //nolint:staticcheck // It is all that such a driver has.
		}
		return err
	})
	return result, err
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return openRows(ctx, s.handle, s.query, func(ctx context.Context) (driver.Rows, error) {
		args, err := s.bind(ctx, args)
		if err != nil {
			return nil, err
		}
		if real, ok := s.real.(driver.StmtQueryContext); ok {
			return real.QueryContext(ctx, args)
		}
		values, err := positional(args)
		if err != nil {
			return nil, err
		}
		return s.real.Query(values) //nolint:staticcheck // It is all that such a driver has.
	})
}

func (s *stmt) Close() error {
	h := s.handle
	h.pool.prepared.add(s.query, -1)
	h.mu.Lock()
	real := s.real
	s.real, h.using = nil, slices.DeleteFunc(h.using, func(other *stmt) bool { return other == s })
	h.mu.Unlock()
	if real == nil {
		return nil
	}
	return h.do(context.Background(), "", func(context.Context) error { return real.Close() })
}

// NumInput leaves the count to convert, which has the real statement.
func (s *stmt) NumInput() int { return -1 }

var errNoContext = errors.New("resilsql: a statement needs a context")

// Exec and Query are never called by database/sql, which prefers the methods above.
func (s *stmt) Exec([]driver.Value) (driver.Result, error) { return nil, errNoContext }
func (s *stmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errNoContext }

// preparedQueries counts the open statements of each text, so that connections
// keep no others prepared.
type preparedQueries struct {
	mu    sync.Mutex
	open  map[string]int
	ended uint64 // how often a count has fallen to zero
}

func (p *preparedQueries) add(query string, n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open == nil {
		p.open = map[string]int{}
	}
	if p.open[query] += n; p.open[query] == 0 {
		delete(p.open, query)
		p.ended++
	}
}

// sweep closes a connection's spare statements that nobody has open any more.
func (p *preparedQueries) sweep(c *conn) {
	if len(c.spare) == 0 {
		return
	}
	var unused []driver.Stmt
	p.mu.Lock()
	if c.swept != p.ended {
		c.swept = p.ended
		for query, s := range c.spare {
			if p.open[query] == 0 {
				unused = append(unused, s)
				delete(c.spare, query)
			}
		}
	}
	p.mu.Unlock()
	for _, s := range unused {
		_ = s.Close()
	}
}
