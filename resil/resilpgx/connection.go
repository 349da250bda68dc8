package resilpgx

import (
	"context"
	"net"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/resiltop/resiltop/resil"
)

// socket tells the session when a statement is waiting for the server. pgx has
// no hook for a single row, and a long read must not be taken for a hung one.
type socket struct {
	net.Conn
	busy atomic.Pointer[resil.Session] // while a statement runs
}

func (s *socket) Read(p []byte) (int, error) {
	if session := s.busy.Load(); session != nil {
		session.StartWait()
		defer session.EndWait()
	}
	return s.Conn.Read(p)
}

func (s *socket) Write(p []byte) (int, error) {
	if session := s.busy.Load(); session != nil {
		session.StartWait()
		defer session.EndWait()
	}
	return s.Conn.Write(p)
}

// connection is what we keep of one of the pool's.
type connection struct {
	socket    *socket
	gone      func() // takes it out of the count, once
	abandoned chan struct{}

	mu          sync.Mutex
	session     *resil.Session // while it is acquired
	giveBack    func()         // its turn
	statements  int            // that are running, as one may prepare another
	transaction *resil.Step    // while one is open
}

const stateKey = "resilpgx"

func stateOf(conn *pgx.Conn) *connection {
	c, _ := conn.PgConn().CustomData()[stateKey].(*connection)
	return c
}

func (c *connection) acquire(session *resil.Session, giveBack func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.session, c.giveBack = session, giveBack
}

// start returns nil outside a session, as for what AfterConnect runs.
func (c *connection) start(ctx context.Context) *resil.Step {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session == nil {
		return nil
	}
	c.statements++
	c.socket.busy.Store(c.session)
	return c.session.Step(ctx)
}

// finish keeps a step open during a transaction, so that a forgotten one is found.
func (c *connection) finish(inTransaction bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session == nil {
		return
	}
	if c.statements--; c.statements == 0 {
		c.socket.busy.Store(nil)
	}
	switch {
	case inTransaction && c.transaction == nil:
		c.transaction = c.session.Step(context.Background())
	case !inTransaction && c.transaction != nil:
		_ = c.transaction.End(nil)
		c.transaction = nil
	}
}

func (c *connection) release() {
	c.mu.Lock()
	session, giveBack := c.session, c.giveBack
	c.session, c.statements, c.transaction = nil, 0, nil
	c.socket.busy.Store(nil)
	c.mu.Unlock()
	if session != nil {
		session.End()
		giveBack()
	}
}

// abandon closes the socket, which is all that is safe while the user has the connection.
func (c *connection) abandon() {
	_ = c.socket.Close()
	close(c.abandoned)
}
