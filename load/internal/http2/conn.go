package http2

import (
	"bytes"
	"io"
	"math"
	"slices"
	"time"

	"golang.org/x/net/http2"

	"github.com/resiltop/resiltop/load/internal/socket"
	"github.com/resiltop/resiltop/load/internal/wire"
)

const (
	// The protocol's own values, until settings change them.
	firstWindow = 65535
	frameSize   = 16 << 10
	maxStreamID = math.MaxInt32

	// Answers are dropped as they come, so a wide window costs no memory.
	streamWindow = 16 << 20
	connWindow   = 64 << 20

	// maxWrite is about the most that goes into one write. A goroutine of the
	// connection's own writes the rest, so that no sender of a large body is held up.
	maxWrite = 64 << 10
)

// conn is one connection and its streams. The sender's lock guards it.
type conn struct {
	sender *Sender
	socket *socket.Conn

	// ready means that the server's settings have come. They must by readyBy.
	ready   bool
	readyBy time.Duration
	// lastRead is when the server last said anything.
	lastRead  time.Duration
	gotGoAway bool
	atQuota   bool
	closed    bool

	streams map[uint32]*stream
	spare   []*stream
	started int64
	// The server's limits on streams, and on what may be sent.
	maxStreams           int
	window, streamWindow int64
	uploads              []*stream // with some of their body to go, oldest first

	out      bytes.Buffer
	framer   *http2.Framer // writes to out
	encoder  *encoder
	draining bool // a goroutine is waiting to write
}

// stream is a call that has been written, or has begun to be.
type stream struct {
	id      uint32
	call    *wire.Call
	written time.Duration

	body   []byte // that has yet to be sent
	window int64

	status wire.Status // 0 until the final header
	// length is what Content-Length promises, or -1.
	length, bodyBytes int64
	bytes             int64
	unacknowledged    uint32
}

func newConn(s *Sender, sock *socket.Conn, readyBy time.Duration) *conn {
	c := &conn{
		sender: s, socket: sock, readyBy: readyBy, streams: map[uint32]*stream{},
		maxStreams: s.server.maxStreams, window: firstWindow, streamWindow: firstWindow,
		encoder: newEncoder(s.server.origin.Secure()),
	}
	// The framer fails only on arguments that the protocol forbids.
	c.framer = http2.NewFramer(&c.out, nil)
	_, _ = io.WriteString(&c.out, http2.ClientPreface)
	_ = c.framer.WriteSettings(
		http2.Setting{ID: http2.SettingEnablePush, Val: 0},
		http2.Setting{ID: http2.SettingHeaderTableSize, Val: 0}, // see decoder
		http2.Setting{ID: http2.SettingInitialWindowSize, Val: streamWindow},
		http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: wire.MaxHeader},
	)
	_ = c.framer.WriteWindowUpdate(0, connWindow-firstWindow)
	return c
}

// write sends what it can without waiting.
func (c *conn) write() {
	if !c.draining && !c.closed && c.writeSome() {
		c.draining = true
		c.sender.run.Workers.Go(c.drain)
	}
}

// writeSome reports whether there is more to do.
func (c *conn) writeSome() (more bool) {
	c.frameBodies()
	c.startStreams()
	if c.out.Len() == 0 {
		return false
	}
	full := c.out.Len() >= maxWrite
	_, _ = c.socket.Write(c.out.Bytes()) // the reader meets any failure
	c.out.Reset()
	return full || c.socket.Backlog() > 0
}

func (c *conn) drain() {
	s := c.sender
	for {
		err := c.socket.Drain()
		s.mu.Lock()
		if err != nil || c.closed || !c.writeSome() {
			c.draining = false
			s.unlock(nil)
			return
		}
		s.mu.Unlock()
	}
}

func (c *conn) startStreams() {
	s := c.sender
	if len(s.pending) == 0 || !c.ready {
		return
	}
	now, n := s.run.Now(), 0
	// One stream starts even behind a full write, so that an upload cannot starve the rest.
	for n < len(s.pending) && c == s.current && len(c.streams) < c.maxStreams && (n == 0 || c.out.Len() < maxWrite) {
		if call := s.pending[n]; now < call.Deadline {
			c.start(call, now)
		} else {
			s.end(call, wire.Outcome{Obstacle: wire.ConnectionLimit}, now)
		}
		n++
	}
	s.pending = slices.Delete(s.pending, 0, n)
}

func (c *conn) start(call *wire.Call, now time.Duration) {
	var st *stream
	if last := len(c.spare) - 1; last >= 0 {
		st, c.spare = c.spare[last], c.spare[:last]
	} else {
		st = new(stream)
	}
	*st = stream{id: uint32(2*c.started + 1), call: call, written: now, body: call.Request.Body, window: c.streamWindow}
	c.streams[st.id] = st
	c.started++
	c.sender.run.Sent.Add(1)

	block := c.encoder.encode(call.Request)
	n := min(len(block), frameSize)
	_ = c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: st.id, BlockFragment: block[:n], EndHeaders: n == len(block), EndStream: len(st.body) == 0})
	for block = block[n:]; len(block) > 0; block = block[n:] {
		n = min(len(block), frameSize)
		_ = c.framer.WriteContinuation(st.id, n == len(block), block[:n])
	}
	if !c.frameBody(st) {
		c.uploads = append(c.uploads, st)
	}
	if c.atQuota = c.started == c.sender.server.quota.Load(); c.atQuota || call.Request.Closes || st.id == maxStreamID {
		c.retire()
	}
}

func (c *conn) frameBodies() { c.uploads = slices.DeleteFunc(c.uploads, c.frameBody) }

// frameBody frames as much as the windows allow, and reports whether that was all.
func (c *conn) frameBody(st *stream) bool {
	for len(st.body) > 0 {
		n := min(int64(len(st.body)), frameSize, st.window, c.window)
		if n <= 0 || c.out.Len() >= maxWrite {
			return false
		}
		_ = c.framer.WriteData(st.id, n == int64(len(st.body)), st.body[:n])
		st.body = st.body[n:]
		st.window -= n
		c.window -= n
	}
	return true
}

// end hands a stream's call back. With cancel it tells the server too.
func (c *conn) end(st *stream, o wire.Outcome, now time.Duration, cancel bool) {
	if cancel {
		_ = c.framer.WriteRSTStream(st.id, http2.ErrCodeCancel)
	}
	if len(st.body) > 0 {
		c.uploads = slices.DeleteFunc(c.uploads, func(other *stream) bool { return other == st })
	}
	o.Written = st.written
	c.sender.end(st.call, o, now)
	delete(c.streams, st.id)
	c.spare = append(c.spare, st)
	c.closeIfDone()
}

// retire starts no more streams here.
func (c *conn) retire() {
	if c.sender.current == c {
		c.sender.current = nil
	}
	c.closeIfDone()
}

func (c *conn) closeIfDone() {
	if c.sender.current == c || len(c.streams) > 0 || c.closed {
		return
	}
	if c.atQuota && !c.gotGoAway {
		c.sender.server.quota.Store(0) // the server did not close it at that count, so it has no such limit
	}
	c.close()
}

// close closes the connection, with a GOAWAY if the socket takes that at once.
func (c *conn) close() {
	if !c.closed {
		c.closed = true
		_ = c.framer.WriteGoAway(0, http2.ErrCodeNo, nil)
		_, _ = c.socket.Write(c.out.Bytes())
		c.socket.Close()
	}
}

// fail ends every stream. If there has never been one, it also fails the calls
// that wait: they would otherwise connect again and again.
func (c *conn) fail(o wire.Outcome) {
	s := c.sender
	if c == s.current && c.started == 0 {
		s.failPending(o)
	}
	c.retire()
	for _, st := range c.streams {
		c.end(st, o, s.run.Now(), false)
	}
}

func (c *conn) expire(now time.Duration) {
	timer := &c.sender.timer
	if !c.ready && now >= c.readyBy {
		c.retire()
	} else if !c.ready {
		timer.Watch(c.readyBy)
	}
	for _, st := range c.streams {
		if now < st.call.Deadline {
			// Each firing looks at every stream, so they are kept a little apart.
			timer.Watch(max(st.call.Deadline, now+time.Millisecond))
			continue
		}
		// After a whole timeout of silence the connection itself may be dead.
		if c.lastRead <= st.written {
			c.retire()
		}
		c.end(st, wire.Outcome{Failure: wire.Timeout}, now, true)
	}
}
