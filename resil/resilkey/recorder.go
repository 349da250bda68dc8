package resilkey

import (
	"bufio"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/resil/internal/watched"
)

// unstored headers belong to one exchange. A cookie is a credential too: it
// should neither sit in the store nor come back after a logout.
var unstored = []string{"Set-Cookie", "Date", "Connection", "Keep-Alive", "Transfer-Encoding", "Trailer"}

// A recorder keeps a copy of a response, and holds the response back until that
// has been stored. One that is flushed, or outgrows the limit, goes straight on.
type recorder struct {
	client http.ResponseWriter
	limit  int64
	ctx    *watched.Context

	outer  http.Header // as outer middleware left it
	header http.Header // what the handler edits
	frozen http.Header // as it was when the status was written
	status int
	body   []byte
	length int64

	begunLate bool // the status was written after the context had ended
	sent      bool // the client has all that was written so far
	hijacked  bool
}

func newRecorder(client http.ResponseWriter, limit int64, ctx *watched.Context) *recorder {
	return &recorder{client: client, limit: limit, ctx: ctx, outer: client.Header().Clone(), header: client.Header().Clone()}
}

func (r *recorder) Header() http.Header { return r.header }

func (r *recorder) WriteHeader(status int) {
	switch {
	case r.status != 0:
	case status >= http.StatusOK && status <= 999:
		r.status, r.frozen = status, r.header.Clone()
		r.begunLate = ended(r.ctx)
	default: // A hint, or a status for the server to reject.
		r.setClientHeader(r.header)
		r.client.WriteHeader(status)
		r.setClientHeader(r.outer)
	}
}

func (r *recorder) setClientHeader(h http.Header) {
	clear(r.client.Header())
	maps.Copy(r.client.Header(), h.Clone())
}

func (r *recorder) Write(p []byte) (int, error) {
	if r.hijacked {
		return 0, http.ErrHijacked
	}
	r.WriteHeader(http.StatusOK)
	if r.length += int64(len(p)); r.tooLarge() {
		r.send()
		r.body = nil
		return r.client.Write(p)
	}
	r.body = append(r.body, p...)
	if r.sent {
		_, _ = r.client.Write(p) // A client that has left will ask again, and needs the rest.
	}
	return len(p), nil
}

func (r *recorder) tooLarge() bool { return r.length > r.limit }

func (r *recorder) Flush() { _ = r.FlushError() }

func (r *recorder) FlushError() error {
	if r.hijacked {
		return http.ErrHijacked
	}
	r.send()
	if err := http.NewResponseController(r.client).Flush(); r.tooLarge() {
		return err
	}
	return nil // As in Write, the handler must go on.
}

func (r *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if r.status != 0 {
		r.send()
	}
	conn, buffered, err := http.NewResponseController(r.client).Hijack()
	r.hijacked = r.hijacked || err == nil
	return conn, buffered, err
}

// Unwrap serves [http.ResponseController].
func (r *recorder) Unwrap() http.ResponseWriter { return r.client }

// send passes on what has been held back.
func (r *recorder) send() {
	if r.sent {
		return
	}
	r.WriteHeader(http.StatusOK)
	r.setClientHeader(r.frozen)
	r.client.WriteHeader(r.status)
	if len(r.body) > 0 {
		_, _ = r.client.Write(r.body) // A client that has left will ask again.
	}
	r.sent = true
}

// complete sends the rest of the response, once the handler has returned.
func (r *recorder) complete() {
	if r.hijacked {
		return
	}
	r.send()
	for name, values := range r.header {
		if r.isTrailer(name) {
			r.client.Header()[name] = values
		}
	}
}

func (r *recorder) isTrailer(name string) bool {
	for _, list := range r.frozen["Trailer"] {
		for declared := range strings.SplitSeq(list, ",") {
			if strings.EqualFold(strings.TrimSpace(declared), name) {
				return true
			}
		}
	}
	return strings.HasPrefix(name, http.TrailerPrefix)
}

// whole is for a handler that may have stopped because its context ended. A
// refusal is kept in any case, as a 504 would make its repeats think that it may have run.
func (r *recorder) whole() bool {
	return r.hijacked || r.status >= http.StatusMultipleChoices || watched.Response{
		Status: r.status, Late: r.begunLate, Flushed: r.sent,
		Declared: r.frozen.Get("Content-Length"), Written: r.length, CallRanOut: r.ctx.CallRanOut(),
	}.Whole()
}

// response is what to store. It leaves out the headers of outer middleware,
// which sets its own on every request.
func (r *recorder) response() *response {
	r.WriteHeader(http.StatusOK)
	switch {
	case r.hijacked:
		return failure(http.StatusGone, "this request has run, but its handler took over the connection, so there is no response to repeat; look up its result")
	case r.tooLarge():
		return &response{Status: r.status, TooLarge: true}
	}
	stored := &response{Status: r.status, Body: r.body}
	for name, values := range r.frozen {
		if r.isOwn(name, values) && !strings.HasPrefix(name, http.TrailerPrefix) {
			stored.Header = append(stored.Header, newField(name, values))
		}
	}
	for name, values := range r.header {
		if bare := strings.TrimPrefix(name, http.TrailerPrefix); r.isTrailer(name) && r.isOwn(bare, values) {
			stored.Trailer = append(stored.Trailer, newField(http.CanonicalHeaderKey(bare), values))
		}
	}
	return stored
}

// isOwn reports whether a header is the handler's, and fit to be stored.
func (r *recorder) isOwn(name string, values []string) bool {
	outer, set := r.outer[name]
	return !slices.Contains(unstored, http.CanonicalHeaderKey(name)) && (!set || !slices.Equal(values, outer))
}
