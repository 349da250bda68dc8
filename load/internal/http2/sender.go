// Package http2 sends HTTP/2 requests, many at once on a connection.
//
// It never sends a request again, not even one that the server says it did not
// process. Only a request that is still unwritten moves to a new connection.
package http2

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resiltop/resiltop/load/internal/socket"
	"github.com/resiltop/resiltop/load/internal/wire"
)

var errNotOffered = errors.New("the server does not offer HTTP/2 over TLS; it chose HTTP/1.1")

// Server is an origin, and what its connections have shown of its limits.
type Server struct {
	origin *socket.Origin
	// maxStreams is our own limit on a connection's streams, and streams the
	// lower of that and the server's.
	maxStreams int
	streams    atomic.Int64
	// quota is the number of requests after which the server last sent GOAWAY, as
	// nginx does after 1,000; or 0. Requests written past that count were lost, so
	// other connections stop at it.
	quota atomic.Int64
}

// NewServer takes the most streams to use on a connection.
func NewServer(origin *socket.Origin, maxStreams int) *Server {
	s := &Server{origin: origin, maxStreams: maxStreams}
	s.streams.Store(int64(maxStreams))
	return s
}

// Sender is a [wire.Sender]. It starts streams on one connection, while those
// that it has retired finish theirs.
type Sender struct {
	run     *wire.Run
	server  *Server
	streams atomic.Int64

	// mu guards the connections too.
	mu          sync.Mutex
	pending     []*wire.Call // not yet written, oldest first
	connecting  bool
	current     *conn
	conns       []*conn // the current one, and the retired
	timer       wire.Timer
	unusedConns int // see maxUnusedConns
	// ended calls are handed back once the lock is let go.
	ended []*wire.Call
	// finishing counts the goroutines that are handing calls back. Each flushes
	// afterwards, so that the calls which follow those share one write.
	finishing int
	closed    bool
}

// NewSender does not connect yet.
func (server *Server) NewSender(run *wire.Run) *Sender {
	s := &Sender{run: run, server: server}
	s.streams.Store(server.streams.Load())
	s.timer = run.NewTimer(s.expire)
	return s
}

// Streams follows the server's settings.
func (s *Sender) Streams() int { return int(s.streams.Load()) }

// Send holds the call until Flush.
func (s *Sender) Send(call *wire.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = append(s.pending, call)
	s.timer.Watch(call.Deadline)
}

// Flush writes what the connection has room for.
func (s *Sender) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.finishing > 0 || len(s.pending) == 0 {
		return
	}
	if c := s.current; c != nil && len(c.streams) == 0 && !c.socket.Silent() {
		// The server may have closed the idle connection. Its reader finds out and
		// flushes, or else the timer does: TLS keeps some of what comes to itself.
		s.timer.Watch(s.run.Now() + time.Millisecond)
		return
	}
	if s.flush(); len(s.ended) > 0 {
		s.run.Workers.Go(s.handBack)
	}
}

// Close closes the connections.
func (s *Sender) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.timer.Clear()
	for _, c := range s.conns {
		c.close()
	}
}

func (s *Sender) flush() {
	if c := s.current; c != nil && c.ready {
		// The server may allow fewer streams than the engine took it to.
		for keep := max(s.Streams()-len(c.streams), 0); len(s.pending) > keep; {
			last := len(s.pending) - 1
			s.end(s.pending[last], wire.Outcome{Obstacle: wire.NoStream}, s.run.Now())
			s.pending = s.pending[:last]
		}
	}
	for _, c := range s.conns {
		c.write()
	}
	if len(s.pending) > 0 && s.current == nil && !s.connecting {
		s.connecting = true
		deadline := s.pending[len(s.pending)-1].Deadline
		s.run.Workers.Go(func() { s.connect(deadline) })
	}
}

// unlock hands back the calls that have ended, flushes, and lets go of the lock.
// It takes an empty slice to use, and returns one for the next time.
func (s *Sender) unlock(spare []*wire.Call) []*wire.Call {
	for flushed := false; !flushed; flushed = len(s.ended) == 0 {
		if len(s.ended) > 0 {
			s.ended, spare = spare[:0], s.ended
			s.finishing++
			s.mu.Unlock()
			for _, call := range spare {
				call.Done()
			}
			s.mu.Lock()
			s.finishing--
		}
		s.flush()
	}
	s.mu.Unlock()
	return spare
}

func (s *Sender) handBack() {
	s.mu.Lock()
	s.unlock(nil)
}

func (s *Sender) end(call *wire.Call, o wire.Outcome, now time.Duration) {
	call.Outcome, call.Outcome.Ended = o, now
	s.ended = append(s.ended, call)
}

func (s *Sender) failPending(o wire.Outcome) {
	for _, call := range s.pending {
		s.end(call, o, s.run.Now())
	}
	s.pending = s.pending[:0]
}

func (s *Sender) connect(deadline time.Duration) {
	sock, failed := s.server.origin.Connect(s.run, deadline)
	s.mu.Lock()
	s.connecting = false
	switch {
	case failed.Obstacle == wire.ConnectTimeout:
		s.expirePending(s.run.Now()) // the younger ones try again
	case sock == nil:
		s.failPending(failed)
	case s.closed || sock.Protocol == "http/1.1":
		sock.Close()
		s.failPending(wire.Outcome{Failure: wire.Protocol, Detail: errNotOffered})
	default:
		c := newConn(s, sock, deadline)
		s.current, s.conns = c, append(s.conns, c)
		s.timer.Watch(deadline)
		s.mu.Unlock()
		newReader(c).serve()
		return
	}
	s.unlock(nil)
}

// expire runs on the timer's goroutine, which the run does not wait for. So it
// leaves the handing back to one that it does.
func (s *Sender) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer.Clear(); s.closed {
		return
	}
	now := s.run.Now()
	s.expirePending(now)
	for _, c := range s.conns {
		c.expire(now)
	}
	s.run.Workers.Go(s.handBack)
}

func (s *Sender) expirePending(now time.Duration) {
	why := wire.ConnectTimeout
	if s.current != nil && s.current.ready {
		why = wire.ConnectionLimit
	}
	s.pending = slices.DeleteFunc(s.pending, func(call *wire.Call) bool {
		if call.Deadline > now {
			s.timer.Watch(call.Deadline)
			return false
		}
		s.end(call, wire.Outcome{Obstacle: why}, now)
		return true
	})
}
