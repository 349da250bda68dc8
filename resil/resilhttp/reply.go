package resilhttp

import (
	"bufio"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"

	"github.com/felixge/httpsnoop"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/abort"
	"github.com/resiltop/resiltop/resil/internal/watched"
)

const eventStream = "text/event-stream"

// reply follows what a handler writes, so that a response which the request's
// time limit has cut short never reaches the caller as a whole one.
type reply struct {
	w       http.ResponseWriter
	request *resil.Request
	outer   http.Header // as it was before the handler ran; nil if it was empty

	sent     watched.Response
	hijacked bool
	// withheld is a late 200, which is not passed on until it is known to be meant.
	withheld bool
}

func newReply(w http.ResponseWriter, request *resil.Request) *reply {
	r := &reply{w: w, request: request}
	if h := w.Header(); len(h) > 0 {
		r.outer = maps.Clone(h)
	}
	return r
}

// writer returns the handler's writer, which has the same interfaces as the server's.
func (r *reply) writer() http.ResponseWriter {
	return httpsnoop.Wrap(r.w, httpsnoop.Hooks{
		WriteHeader: func(httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc { return r.writeHeader },
		Write:       func(httpsnoop.WriteFunc) httpsnoop.WriteFunc { return r.write },
		ReadFrom: func(next httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(source io.Reader) (int64, error) { return r.readFrom(next, source) }
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() {
				if r.begin(); !r.withheld {
					r.sent.Flushed = true
					next()
				}
			}
		},
		Hijack: func(next httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (net.Conn, *bufio.ReadWriter, error) {
				conn, buffers, err := next()
				if err == nil {
					r.hijacked = true
					r.request.Opened()
				}
				return conn, buffers, err
			}
		},
	})
}

func (r *reply) writeHeader(status int) {
	if r.sent.Status == 0 && (status >= http.StatusOK || status == http.StatusSwitchingProtocols) {
		r.start(status)
	}
	if !r.withheld {
		r.w.WriteHeader(status)
	}
}

// begin is for what starts a response without giving a status.
func (r *reply) begin() {
	if r.sent.Status == 0 {
		r.start(http.StatusOK)
	}
}

func (r *reply) start(status int) {
	h := r.w.Header()
	r.sent.Status, r.sent.Late, r.sent.Declared = status, r.request.CutShort(), h.Get("Content-Length")
	r.withheld = r.sent.Late && status == http.StatusOK
	if status >= http.StatusBadRequest && status < http.StatusInternalServerError {
		r.request.ClientError()
	}
	switch {
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests:
		if r.request.RetriesSpent() {
			h.Set(retriesSpentHeader, "1")
		}
		if r.request.DeadlineSpent() {
			h.Set(deadlineSpentHeader, "1")
		}
	case status == http.StatusSwitchingProtocols, !r.sent.Late && strings.HasPrefix(h.Get("Content-Type"), eventStream):
		r.request.Opened()
	}
}

func (r *reply) write(p []byte) (int, error) {
	if r.begin(); r.withheld {
		if len(p) == 0 {
			return 0, nil
		}
		if !r.request.CallRanOut() {
			return 0, http.ErrHandlerTimeout
		}
		r.withheld = false
	}
	n, err := r.w.Write(p)
	r.sent.Written += int64(n)
	return n, err
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// readFrom begins the response with the source's first bytes, as net/http does,
// and leaves the rest to it: it can send a file without copying it.
func (r *reply) readFrom(next httpsnoop.ReadFromFunc, source io.Reader) (first int64, err error) {
	if r.sent.Status == 0 || r.withheld {
		const sniffed = 512 // for the content type
		if first, err = io.Copy(writerFunc(r.write), io.LimitReader(source, sniffed)); err != nil || first < sniffed {
			return first, err
		}
	}
	rest, err := next(source)
	r.sent.Written += rest
	return first + rest, err
}

// finish is called when the handler has returned, and reports whether the request failed.
func (r *reply) finish(req *http.Request) (failed bool) {
	r.sent.CallRanOut = r.request.CallRanOut()
	switch {
	case !r.request.CutShort(), !r.hijacked && r.sent.Whole():
		return r.sent.Status >= http.StatusInternalServerError
	case r.hijacked:
	case r.sent.Status == 0, r.withheld:
		r.answerTimeout()
	default:
		abort.Response(r.w, req)
	}
	return true
}

func (r *reply) answerTimeout() {
	// What the handler set, such as Cache-Control, was meant for another response.
	h := r.w.Header()
	clear(h)
	maps.Copy(h, r.outer)
	r.start(http.StatusGatewayTimeout)
	http.Error(r.w, "the request ran out of time", http.StatusGatewayTimeout)
}
