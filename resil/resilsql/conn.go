package resilsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"reflect"
	"time"
)

const (
	// trustedFor is how long an idle connection is used without a ping.
	trustedFor = time.Second
	// closeTime is the longest that a connection which is closing keeps its place in the pool.
	closeTime = 2 * time.Second
)

// conn is a real connection. Its methods call the best interface that the driver has.
type conn struct {
	driver.Conn
	opener    *handle
	thread    mysqlThread
	idleSince time.Time

	// spare holds prepared statements that no handle is using, by their text.
	spare map[string]driver.Stmt
	swept uint64 // see preparedQueries.sweep
}

// ready checks a connection that has been idle. As nothing is ever sent twice,
// one that the server has closed must be found before it is used.
func (c *conn) ready(ctx context.Context, lost time.Time, prepared *preparedQueries) bool {
	if resetter, ok := c.Conn.(driver.SessionResetter); ok && resetter.ResetSession(ctx) != nil {
		return false
	}
	if (time.Since(c.idleSince) > trustedFor || c.idleSince.Before(lost)) && c.ping(ctx) != nil {
		return false
	}
	prepared.sweep(c)
	return true
}

func (c *conn) valid() bool {
	validator, ok := c.Conn.(driver.Validator)
	return !ok || validator.IsValid()
}

// closeAndWait returns once the server has let go, as far as the driver can tell.
func (c *conn) closeAndWait() {
	_ = c.Close()
	// pgx cancels a statement and closes in the background. To ask it by reflection
	// keeps it out of the programs that use other drivers.
	if t := reflect.TypeOf(c.Conn); t.Kind() != reflect.Pointer || t.Elem().PkgPath() != "github.com/jackc/pgx/v5/stdlib" {
		return
	}
	wire := reflect.ValueOf(c.Conn).MethodByName("Conn").Call(nil)[0].MethodByName("PgConn").Call(nil)[0]
	if cleaner, ok := wire.Interface().(interface{ CleanupDone() chan struct{} }); ok {
		select {
		case <-cleaner.CleanupDone():
		case <-time.After(closeTime):
		}
	}
}

func (c *conn) ping(ctx context.Context) error {
	if pinger, ok := c.Conn.(driver.Pinger); ok {
		return pinger.Ping(ctx)
	}
	return nil
}

func (c *conn) exec(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	execer, ok := c.Conn.(driver.ExecerContext)
	if !ok {
		return nil, driver.ErrSkip
	}
	args, err := convert(c.Conn, nil, args)
	if err != nil {
		return nil, err
	}
	return execer.ExecContext(ctx, query, args)
}

func (c *conn) query(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	queryer, ok := c.Conn.(driver.QueryerContext)
	if !ok {
		return nil, driver.ErrSkip
	}
	args, err := convert(c.Conn, nil, args)
	if err != nil {
		return nil, err
	}
	return queryer.QueryContext(ctx, query, args)
}

// prepare takes a spare statement, or prepares one.
func (c *conn) prepare(ctx context.Context, query string) (driver.Stmt, error) {
	if s, ok := c.spare[query]; ok {
		delete(c.spare, query)
		return s, nil
	}
	if preparer, ok := c.Conn.(driver.ConnPrepareContext); ok {
		return preparer.PrepareContext(ctx, query)
	}
	return c.Prepare(query)
}

// keep stores a statement for the next handle that needs it.
func (c *conn) keep(query string, s driver.Stmt) {
	if c.spare[query] != nil {
		_ = s.Close()
		return
	}
	if c.spare == nil {
		c.spare = map[string]driver.Stmt{}
	}
	c.spare[query] = s
}

func (c *conn) begin(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if beginner, ok := c.Conn.(driver.ConnBeginTx); ok {
		return beginner.BeginTx(ctx, options)
	}
	if options.ReadOnly || options.Isolation != driver.IsolationLevel(sql.LevelDefault) {
		return nil, errors.New("sql: the driver supports no options for a transaction")
	}
	return c.Begin()
}
