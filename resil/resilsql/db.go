// Package resilsql puts a guard under database/sql, for any driver. The guard's
// bulkhead is the connection pool.
package resilsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"math"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/sqlerror"
)

// OpenDB returns an ordinary database handle, each use of which is a call of the
// guard: a statement, a query with its rows, a transaction, or an [sql.Conn].
// The call holds a slot for as long as it holds its connection, so the server
// sees no more connections than Bulkhead.Size, also when that is changed.
//
// Timeout limits each wait for the server, and cancels the statement there.
// Rows or a transaction that are left unused for Transport.Idle, or else for 20
// times Timeout, are closed. No statement is sent twice: to have one retried, run
// it inside [resil.Do] with the same guard, and declare it safe.
func OpenDB(g *resil.Guard, connector driver.Connector) *sql.DB {
	g.Classify(sqlerror.Classify)
	db := sql.OpenDB(newPool(g, connector))
	// What database/sql pools are handles, which cost nothing while they are idle.
	db.SetMaxIdleConns(math.MaxInt32)
	return db
}

// Connector returns the connector of a registered driver, as [sql.Open] would use it.
func Connector(driverName, dataSource string) (driver.Connector, error) {
	db, err := sql.Open(driverName, dataSource)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	if d, ok := db.Driver().(driver.DriverContext); ok {
		return d.OpenConnector(dataSource)
	}
	return plainConnector{db.Driver(), dataSource}, nil
}

type plainConnector struct {
	driver     driver.Driver
	dataSource string
}

func (c plainConnector) Connect(context.Context) (driver.Conn, error) {
	return c.driver.Open(c.dataSource)
}
func (c plainConnector) Driver() driver.Driver { return c.driver }

// Raw is [sql.Conn.Raw] for a connection from [OpenDB]: it gives f the driver's
// own connection. The guard sets no time limit on what f does.
func Raw(ctx context.Context, conn *sql.Conn, f func(driverConn any) error) error {
	return conn.Raw(func(raw any) error {
		h, ok := raw.(*handle)
		if !ok {
			return errors.New("resilsql.Raw needs a connection of a database from resilsql.OpenDB")
		}
		if err := h.do(ctx, "", func(context.Context) error { return nil }); err != nil {
			return err
		}
		return f(h.conn.Conn)
	})
}
