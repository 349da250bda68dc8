package resilsql

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/resiltop/resiltop/resil"
)

// shrinkEvery is how soon idle connections are closed after the bulkhead has shrunk.
const shrinkEvery = 250 * time.Millisecond

// pool holds the real connections. database/sql cannot: its limit would hide the
// demand from the guard, and without one it would dial for every waiting call.
// So it pools handles, and a handle borrows from here once it has a slot.
type pool struct {
	guard     *resil.Guard
	connector driver.Connector
	mysql     *mysqlCanceller // nil for other drivers, which obey a context by themselves
	prepared  preparedQueries

	mu      sync.Mutex
	idle    []*conn // the latest last
	open    int     // from the start of a dial until the server has let go
	closing int
	lost    time.Time     // when a connection was last found broken
	changed chan struct{} // closed when a connection becomes idle or goes; nil if nobody waits
	closed  bool

	stop    chan struct{}
	working sync.WaitGroup
}

func newPool(g *resil.Guard, connector driver.Connector) *pool {
	p := &pool{guard: g, connector: connector, mysql: cancellerFor(connector), stop: make(chan struct{})}
	p.working.Go(func() {
		tick := time.NewTicker(shrinkEvery)
		defer tick.Stop()
		for {
			select {
			case <-tick.C:
				p.mu.Lock()
				p.shrink()
				p.mu.Unlock()
			case <-p.stop:
				return
			}
		}
	})
	return p
}

func (p *pool) Connect(context.Context) (driver.Conn, error) { return &handle{pool: p}, nil }

func (p *pool) Driver() driver.Driver { return p.connector.Driver() }

// Close is called by sql.DB's. Connections that are in use close as they come back.
func (p *pool) Close() error {
	p.mu.Lock()
	for len(p.idle) > 0 {
		p.closeIdle(0)
	}
	p.closed = true
	p.wake()
	p.mu.Unlock()
	close(p.stop)
	p.working.Wait()
	if closer, ok := p.connector.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// get returns a working connection, for a handle that has a slot.
func (p *pool) get(ctx context.Context, h *handle) (*conn, error) {
	for {
		c, lost, err := p.idleOrRoom(ctx)
		switch {
		case err != nil:
			return nil, err
		case c == nil:
			return p.dial(ctx, h)
		case c.ready(ctx, lost, &p.prepared):
			return c, nil
		}
		p.discard(c, "")
		p.recheckIdle()
	}
}

// idleOrRoom takes an idle connection, or else counts one that the caller is to
// dial. With a slot there is always one or the other, once those that are closing have gone.
func (p *pool) idleOrRoom(ctx context.Context) (_ *conn, lost time.Time, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for ctx.Err() == nil {
		if p.closed {
			return nil, lost, errClosed
		}
		if last := len(p.idle) - 1; last >= 0 {
			c := p.idle[last]
			p.idle = slices.Delete(p.idle, last, last+1)
			return c, p.lost, nil
		}
		if size := p.size(); size == 0 || p.open < size {
			p.open++
			return nil, lost, nil
		}
		if p.changed == nil {
			p.changed = make(chan struct{})
		}
		changed := p.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
	return nil, lost, ctx.Err()
}

func (p *pool) size() int { return p.guard.Policy().Bulkhead.Size }

func (p *pool) dial(ctx context.Context, h *handle) (*conn, error) {
	raw, err := p.connector.Connect(ctx)
	if err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.open--
		p.wake()
		return nil, err
	}
	c := &conn{Conn: raw, opener: h}
	if p.mysql != nil {
		c.thread = identify(ctx, raw)
	}
	return c, nil
}

// put takes back a connection that works.
func (p *pool) put(c *conn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
	if p.closed || c.opener.closed.Load() {
		p.closeIdle(len(p.idle) - 1)
	}
	p.shrink()
	p.wake()
}

// discard takes back a broken connection, on which that statement may still be running.
func (p *pool) discard(c *conn, running string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.close(c, running)
}

// recheckIdle has the connections that are idle now checked before they are used.
func (p *pool) recheckIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lost = time.Now()
}

// retire closes the idle connections that a handle opened. This is how the
// lifetimes set on the sql.DB reach them.
func (p *pool) retire(h *handle) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range slices.Backward(p.idle) {
		if p.idle[i].opener == h {
			p.closeIdle(i)
		}
	}
}

// The methods below need the lock.

func (p *pool) shrink() {
	for size := p.size(); size > 0 && p.open-p.closing > size && len(p.idle) > 0; {
		p.closeIdle(0)
	}
}

func (p *pool) closeIdle(i int) {
	p.close(p.idle[i], "")
	p.idle = slices.Delete(p.idle, i, i+1)
}

// close works in the background, so that a dead server holds up no caller.
func (p *pool) close(c *conn, running string) {
	p.closing++
	work := func() {
		c.closeAndWait()
		if running != "" && p.mysql != nil {
			p.mysql.cancel(c.thread, running)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.open, p.closing = p.open-1, p.closing-1
		p.wake()
	}
	if p.closed {
		go work()
	} else {
		p.working.Go(work)
	}
}

func (p *pool) wake() {
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

// errLost stands in for driver.ErrBadConn, on which database/sql would send the
// statement again. lib/pq gives it also when the statement may have run.
var errLost = errors.New("the connection to the database was lost")

// errClosed is what database/sql says, for a call that had queued for a slot.
var errClosed = errors.New("sql: database is closed")
