// Package socket opens the connections that senders use. Writing to one never
// blocks, so any goroutine can afford to.
package socket

import (
	"context"
	"crypto/tls"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resiltop/resiltop/load/internal/wire"
)

// Conn is a TCP connection, or TLS on top of one. One goroutine may read while
// another writes. What Write cannot pass on at once waits for Drain.
type Conn struct {
	io.ReadWriter
	// Protocol is what the server chose in the TLS handshake.
	Protocol string

	tcp     *backlogged
	closing sync.Once
	run     *wire.Run
	release func() bool
}

// Connect returns a connection, or else the outcome of a request that needed it.
// The connection closes when the run is no longer alive.
func (o *Origin) Connect(run *wire.Run, deadline time.Duration) (*Conn, wire.Outcome) {
	tcp, err := o.dial(run.Alive, run.Start.Add(deadline))
	if err != nil {
		return nil, dialOutcome(err)
	}
	run.Open.Add(1)
	c := &Conn{tcp: &backlogged{system: newSystem(tcp)}, run: run}
	c.ReadWriter = c.tcp
	c.release = context.AfterFunc(run.Alive, func() { _ = c.tcp.Close() })
	if o.tls == nil {
		return c, wire.Outcome{}
	}
	secure := tls.Client(c.tcp, o.tls)
	c.tcp.blocks = true
	_ = tcp.SetDeadline(run.Start.Add(deadline))
	if err := secure.Handshake(); err != nil {
		c.Close()
		return nil, handshakeOutcome(err)
	}
	_ = tcp.SetDeadline(time.Time{})
	c.tcp.blocks = false
	c.ReadWriter, c.Protocol = secure, secure.ConnectionState().NegotiatedProtocol
	return c, wire.Outcome{}
}

// Silent reports whether nothing has come, not even a close, that Read has yet to see.
func (c *Conn) Silent() bool { return c.tcp.silent() }

// BeforeRead calls first, now or as the next Read begins. That Read may then wait
// for news, without first trying a read that would find nothing so soon after a
// request. It can miss what came earlier, so a writer must check Silent. First
// must not call Close.
func (c *Conn) BeforeRead(first func()) {
	if c.ReadWriter == c.tcp {
		c.tcp.beforeRead(first)
	} else {
		first() // TLS may have bytes in hand, and not read at all
	}
}

// Interrupt fails every Read and Drain. Unlike Close, it waits for none of them.
func (c *Conn) Interrupt() { _ = c.tcp.SetDeadline(time.Unix(1, 0)) }

// Backlog is how many written bytes have yet to be passed on.
func (c *Conn) Backlog() int64 { return c.tcp.unsent.Load() }

// Drain blocks until there is no backlog, or the connection fails.
func (c *Conn) Drain() error { return c.tcp.drain() }

// Close ends a Read or Drain in progress. It may be called again.
func (c *Conn) Close() {
	c.closing.Do(func() {
		c.release()
		_ = c.tcp.Close()
		c.run.Open.Add(-1)
	})
}

// backlogged is a TCP connection that keeps what the system would not take at once.
type backlogged struct {
	*system
	blocks bool // during the TLS handshake, when nobody would drain

	mu      sync.Mutex
	backlog []byte
	closed  bool
	unsent  atomic.Int64 // the backlog, and the part of it that is being drained

	draining sync.Mutex
	spare    []byte
}

func (b *backlogged) Write(p []byte) (int, error) {
	if b.blocks {
		return b.Conn.Write(p)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	rest := p
	if b.unsent.Load() == 0 && !b.closed {
		rest = p[b.writeNow(p):]
	}
	if len(rest) > 0 {
		b.backlog = append(b.backlog, rest...)
		b.unsent.Add(int64(len(rest)))
	}
	return len(p), nil
}

func (b *backlogged) Close() error {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	return b.Conn.Close()
}

func (b *backlogged) drain() (err error) {
	b.draining.Lock()
	defer b.draining.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.unsent.Load() > 0 && err == nil {
		b.backlog, b.spare = b.spare[:0], b.backlog
		b.mu.Unlock()
		_, err = b.Conn.Write(b.spare)
		b.mu.Lock()
		b.unsent.Add(-int64(len(b.spare)))
	}
	return err
}
