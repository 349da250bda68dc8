package resilsql

import (
	"context"
	"database/sql/driver"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"
)

// mysqlCanceller stops statements on MySQL and MariaDB. Their driver only hangs
// up, which the server does not notice until the statement has finished.
type mysqlCanceller struct {
	connector driver.Connector
	mu        sync.Mutex // One at a time, as each takes a connection beyond the pool.
}

func cancellerFor(connector driver.Connector) *mysqlCanceller {
	if !strings.Contains(fmt.Sprintf("%T", connector.Driver()), "mysql.") {
		return nil
	}
	return &mysqlCanceller{connector: connector}
}

// mysqlThread is a connection as the server knows it. Its id is 0 if it would not say.
type mysqlThread struct {
	id     uint64
	server string
}

const serverName = "CONCAT(@@hostname, ':', @@port)"

func identify(ctx context.Context, c driver.Conn) mysqlThread {
	id, server := askPair(ctx, c, "SELECT CONCAT(CONNECTION_ID()), "+serverName)
	n, _ := strconv.ParseUint(id, 10, 64)
	return mysqlThread{n, server}
}

func (m *mysqlCanceller) cancel(thread mysqlThread, query string) {
	if thread.id == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTime)
	defer cancel()
	m.mu.Lock()
	defer m.mu.Unlock()
	c, err := m.connector.Connect(ctx)
	if err != nil {
		return
	}
	defer c.Close()
	// Behind a proxy, the same id may be another server's or another client's.
	start, _, _ := strings.Cut(query, "?")
	start = strings.Trim(start[:min(len(start), 60)], "; \t\r\n")
	runsOurs := func() bool {
		server, text := askPair(ctx, c, fmt.Sprintf("SELECT %s, INFO FROM information_schema.PROCESSLIST WHERE ID = %d", serverName, thread.id))
		return server == thread.server && strings.Contains(text, start)
	}
	if execer, ok := c.(driver.ExecerContext); ok && runsOurs() {
		_, err = execer.ExecContext(ctx, fmt.Sprintf("KILL %d", thread.id), nil)
		for err == nil && runsOurs() { // until the context ends, at the latest
			time.Sleep(time.Millisecond)
		}
	}
}

// drain reads what is left of a result. The driver's Close would too, but it
// stops watching the context first.
func drain(rows driver.Rows) (err error) {
	for sets, _ := rows.(driver.RowsNextResultSet); err == nil; {
		for values := make([]driver.Value, len(rows.Columns())); err == nil; {
			err = rows.Next(values)
		}
		if err == io.EOF && sets != nil && sets.HasNextResultSet() { //nolint:errorlint // Only the bare one is the end.
			err = sets.NextResultSet()
		}
	}
	if err == io.EOF { //nolint:errorlint // As above.
		return nil
	}
	return err
}

// askPair returns the two texts of a query's first row, or nothing.
func askPair(ctx context.Context, c driver.Conn, query string) (first, second string) {
	queryer, ok := c.(driver.QueryerContext)
	if !ok {
		return "", ""
	}
	rows, err := queryer.QueryContext(ctx, query, nil)
	if err != nil {
		return "", ""
	}
	defer rows.Close()
	var values [2]driver.Value
	if rows.Next(values[:]) != nil {
		return "", ""
	}
	a, _ := values[0].([]byte)
	b, _ := values[1].([]byte)
	return string(a), string(b)
}
