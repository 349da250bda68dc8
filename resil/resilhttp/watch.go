package resilhttp

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/resiltop/resiltop/resil"
)

var errResend = errors.New("the server closed the connection without an answer")

// watcher follows a request through its phases, enforces their limits, and
// counts each time that net/http sends it again by itself.
//
// net/http does that to a request that is safe to repeat, when a connection that
// it reused drops: the server's idle close may have crossed the request.
type watcher struct {
	trace  httptrace.ClientTrace
	call   *call
	ctx    context.Context
	cancel context.CancelCauseFunc // nil if nothing can cut the request off
	limits resil.Transport
	http2  bool // the host has answered in HTTP/2

	mu sync.Mutex
	progress
	timer   *time.Timer
	step    int // tells a timer that fired late that its phase is over
	stopped bool

	conn    httptrace.GotConnInfo // the latest
	closed  bool                  // we have closed it, so nothing goes out on it
	sent    bool                  // on any connection
	awaited bool                  // the request is out, and its answer has not begun
	resends int
	// droppedAfter is the idle time of the first connection that dropped the request.
	droppedAfter time.Duration
}

// progress is how far a request got.
type progress struct {
	phase  resil.Phase
	cut    error // why the watcher cancelled the request
	unsent bool  // it failed on an idle connection before it went out
}

// mostResends go to connections of the pool. The next one gets a new connection,
// after which net/http gives up.
const mostResends = 3

// watch returns the context to send the request with. It ends with ctx.
func (w *watcher) watch(ctx context.Context, c *call) context.Context {
	w.call, w.ctx, w.phase = c, ctx, resil.PhaseAttempt
	w.limits = c.guard.Policy().Transport
	if deadline, ok := ctx.Deadline(); ok && w.limits.Connect >= time.Until(deadline) {
		w.limits.Connect = 0
	}
	timed := w.limits.Connect > 0 || w.limits.Write > 0 || w.limits.FirstByte > 0
	if timed || c.once {
		ctx, w.cancel = context.WithCancelCause(ctx)
	}
	// Each hook costs an allocation, so a plain read gets only those that it needs.
	w.trace = httptrace.ClientTrace{GetConn: w.connecting, GotConn: w.connected}
	if c.once || hasBody(c.req) || !onlyReads(c.req.Method) {
		w.trace.WroteHeaderField = w.writing
	}
	if timed || hasBody(c.req) {
		w.trace.WroteRequest = w.wrote
	}
	if timed || !c.standard {
		w.trace.GotFirstResponseByte = w.answered
	}
	return httptrace.WithClientTrace(ctx, &w.trace)
}

func (w *watcher) connecting(string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.awaited {
		if w.resends++; w.resends == 1 {
			w.droppedAfter = w.conn.IdleTime
		}
		if w.call.once && !w.onHTTP2() {
			w.cutOff(errResend)
		}
	}
	w.awaited = false
	w.enter(resil.PhaseConnect, w.limits.Connect)
}

// connected keeps a request that is sent again off connections that have been
// idle for longer than the one that dropped it. If that was an idle close, they
// are closed too. If the request crashes the server's handler, it would go out
// once on each.
func (w *watcher) connected(info httptrace.GotConnInfo) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.conn, w.closed = info, false
	if w.resends > 0 && !w.onHTTP2() {
		suspect := info.WasIdle && info.IdleTime >= w.droppedAfter || info.Reused && w.resends > mostResends
		// Cancelling is not enough: net/http may write before it notices.
		if w.closed = suspect || w.cut != nil; w.closed {
			_ = info.Conn.Close()
		}
	}
	if w.trace.WroteRequest == nil {
		w.enter(resil.PhaseFirstByte, 0)
	} else {
		w.enter(resil.PhaseWrite, w.limits.Write)
	}
	if w.trace.WroteHeaderField == nil {
		w.goesOut()
	}
}

// writing is told of each header field of a request that may not be safe to send
// twice. Host is HTTP/1's first, and is still in net/http's buffer: the last moment
// to find that the server has closed an idle connection. Once the request is out,
// that looks like a crash in its handler.
func (w *watcher) writing(field string, _ []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if field == "Host" && !w.awaited && w.conn.Reused && closeIfStale(w.conn.Conn) {
		w.closed = true
	}
	w.goesOut()
}

func (w *watcher) goesOut() {
	if w.closed || w.awaited || w.stopped {
		return
	}
	if w.resends > 0 {
		resil.Resent(w.ctx)
	}
	w.sent, w.awaited = true, true
}

func (w *watcher) wrote(httptrace.WroteRequestInfo) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.awaited { // An answer may have begun before the upload ended.
		w.enter(resil.PhaseFirstByte, w.limits.FirstByte)
	}
}

// answered also lets a base transport send a request of its own next, as one
// that authenticates does.
func (w *watcher) answered() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.awaited, w.resends = false, 0
	w.enter(resil.PhaseFirstByte, 0)
}

func (w *watcher) enter(phase resil.Phase, limit time.Duration) {
	if w.stopped || w.cut != nil {
		return
	}
	w.disarm()
	w.phase = phase
	if limit == 0 {
		return
	}
	step := w.step
	w.timer = time.AfterFunc(limit, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.step == step {
			w.cutOff(context.DeadlineExceeded)
		}
	})
}

func (w *watcher) cutOff(cause error) {
	if w.cut == nil {
		w.cut = cause
		w.cancel(cause)
	}
}

func (w *watcher) disarm() {
	w.step++
	if w.timer != nil {
		w.timer.Stop()
	}
}

func (w *watcher) stop() progress {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	w.disarm()
	// Only net/http's own transport is trusted to report every write.
	w.unsent = w.closed && w.phase != resil.PhaseConnect || !w.sent && w.call.standard && w.conn.Reused
	return w.progress
}

// onHTTP2 reports whether the connection is HTTP/2's, which sends a request again
// only when the server says that it did not process it.
func (w *watcher) onHTTP2() bool {
	secure, ok := w.conn.Conn.(interface{ ConnectionState() tls.ConnectionState })
	return w.http2 || ok && secure.ConnectionState().NegotiatedProtocol == "h2"
}
