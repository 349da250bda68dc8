// Package http1 sends HTTP/1.1 requests, one at a time on a connection.
package http1

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resiltop/resiltop/load/internal/socket"
	"github.com/resiltop/resiltop/load/internal/wire"
)

const (
	// largeBody is the size from which a body is written in parts, on a goroutine
	// of its own, while the answer is read.
	largeBody = 16 << 10
	bodyPart  = 64 << 10
	// uploadIdleLimit is how long an upload may stand still after its answer.
	uploadIdleLimit = 250 * time.Millisecond
)

// Sender is a [wire.Sender].
type Sender struct {
	run    *wire.Run
	origin *socket.Origin
	last   *conn // only the call in progress uses it
}

// NewSender does not connect yet.
func NewSender(run *wire.Run, origin *socket.Origin) *Sender {
	return &Sender{run: run, origin: origin}
}

// Streams is 1.
func (*Sender) Streams() int { return 1 }

// Send writes the request at once, if the connection is still good.
func (s *Sender) Send(call *wire.Call) {
	if s.last == nil || !s.last.reuse(call) {
		s.run.Workers.Go(func() { s.connect(call) })
	}
}

// Flush has nothing to do.
func (*Sender) Flush() {}

// Close closes the connection.
func (s *Sender) Close() {
	if s.last != nil {
		s.last.socket.Interrupt()
	}
}

func (s *Sender) connect(call *wire.Call) {
	sock, failed := s.origin.Connect(s.run, call.Deadline)
	now := s.run.Now()
	if sock != nil && now >= call.Deadline {
		sock.Close()
		sock, failed = nil, wire.Outcome{Obstacle: wire.ConnectTimeout}
	}
	if sock == nil {
		call.Outcome, call.Outcome.Ended = failed, now
		call.Done()
		return
	}
	c := &conn{run: s.run, socket: sock}
	c.timer, c.finishWriting = s.run.NewTimer(c.expire), c.writeRest
	s.last = c
	c.mu.Lock()
	c.write(call)
	c.mu.Unlock()
	c.serve()
}

// conn is one connection. Its goroutine is always reading, so it also sees the
// server close an idle connection.
type conn struct {
	run    *wire.Run
	socket *socket.Conn

	mu       sync.Mutex
	call     *wire.Call // nil while idle
	written  time.Duration
	timer    wire.Timer
	timedOut bool
	closed   bool
	out      []byte

	// What Send could not write is left to finishWriting, a method value that
	// would allocate on each use.
	finishWriting func()
	body, tail    []byte
	uploading     atomic.Bool
	writer        sync.WaitGroup
	parts         atomic.Int64 // written so far
}

func (c *conn) reuse(call *wire.Call) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || !c.socket.Silent() {
		c.close()
		return false
	}
	c.write(call)
	return true
}

// write leaves a failure to the reader, which finds the server's last word or the cause.
func (c *conn) write(call *wire.Call) {
	c.call, c.written = call, c.run.Now()
	c.timer.Watch(call.Deadline)
	c.run.Sent.Add(1)
	c.body = call.Request.Body
	c.out, c.tail = appendHead(c.out[:0], call.Request)
	large := len(c.body) >= largeBody
	if large {
		c.uploading.Store(true)
	} else {
		c.out, c.body, c.tail = append(append(c.out, c.body...), c.tail...), nil, nil
	}
	_, _ = c.socket.Write(c.out)
	if large || c.socket.Backlog() > 0 {
		c.writer.Add(1)
		go c.finishWriting()
	}
}

func (c *conn) writeRest() {
	defer c.writer.Done()
	for _, rest := range [...][]byte{c.body, c.tail} {
		for part := range slices.Chunk(rest, bodyPart) {
			if _, _ = c.socket.Write(part); c.socket.Drain() != nil {
				return
			}
			c.parts.Add(1)
		}
	}
	if c.socket.Drain() == nil {
		c.uploading.Store(false)
	}
}

func (c *conn) serve() {
	answers := newAnswerReader(c.socket)
	defer c.socket.Close()
	for {
		answers.await()
		call := c.answered()
		if call == nil {
			return
		}
		var reusable bool
		call.Outcome, reusable = answers.read(call.Request, &call.Answer)
		call.Outcome.Written, call.Outcome.Ended = c.written, c.run.Now()
		if reusable && c.uploading.Load() {
			reusable = call.Outcome.Status < 300 && c.uploadEnds()
		}
		if !c.finish(reusable && !call.Request.Closes) {
			c.socket.Close()
			call.Done()
			return
		}
		c.socket.BeforeRead(call.Done)
	}
}

// answered returns the call that the server is answering. Without one, whatever
// the server said ends the connection.
func (c *conn) answered() *wire.Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.call == nil {
		c.close()
	}
	return c.call
}

// uploadEnds lets a server that answered early have the rest, for as long as it reads.
func (c *conn) uploadEnds() bool {
	ended := make(chan struct{})
	c.run.Workers.Go(func() {
		c.writer.Wait()
		close(ended)
	})
	for {
		parts := c.parts.Load()
		select {
		case <-ended:
			return !c.uploading.Load()
		case <-time.After(uploadIdleLimit):
			if c.parts.Load() == parts {
				return false
			}
		}
	}
}

// finish frees the connection for the next call, or else closes it.
func (c *conn) finish(reusable bool) bool {
	if !reusable {
		c.socket.Interrupt()
	}
	c.writer.Wait() // the body is the call's, which is about to be used again
	c.mu.Lock()
	defer c.mu.Unlock()
	if o := &c.call.Outcome; c.timedOut && o.Status == 0 {
		o.Failure, o.Detail = wire.Timeout, nil
	}
	if c.call = nil; !reusable || c.closed {
		c.close()
	}
	return !c.closed
}

func (c *conn) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.timer.Clear(); {
	case c.call == nil:
	case c.run.Now() < c.call.Deadline:
		c.timer.Watch(c.call.Deadline)
	default:
		c.timedOut = true
		c.close()
	}
}

// close leaves the socket itself to the connection's goroutine.
func (c *conn) close() {
	c.closed = true
	c.timer.Clear()
	c.socket.Interrupt()
}
