package grpc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/resiltop/resiltop/load/internal/wire"
)

const (
	ok               = wire.GRPC
	unknown          = wire.GRPC + 2
	deadlineExceeded = wire.GRPC + 4
	notFound         = wire.GRPC + 5
	permissionDenied = wire.GRPC + 7
	unimplemented    = wire.GRPC + 12
	internal         = wire.GRPC + 13
	unavailable      = wire.GRPC + 14
	unauthenticated  = wire.GRPC + 16
)

// byHTTPStatus is how gRPC clients take an answer from a proxy that knows no gRPC.
var byHTTPStatus = map[wire.Status]wire.Status{
	http.StatusBadRequest: internal, http.StatusUnauthorized: unauthenticated, http.StatusForbidden: permissionDenied,
	http.StatusNotFound: unimplemented, http.StatusTooManyRequests: unavailable, http.StatusBadGateway: unavailable,
	http.StatusServiceUnavailable: unavailable, http.StatusGatewayTimeout: unavailable,
}

var (
	errNoStatus   = errors.New("the answer has no grpc-status; the server does not speak gRPC, or a proxy drops trailers")
	errCutMessage = errors.New("a gRPC answer ends in the middle of a message")
	errNotOne     = errors.New("a unary gRPC call was answered OK with no message, or with several")
)

// Reader follows the messages of one answer as they stream. It can be used again.
type Reader struct {
	call     *wire.Call
	messages int
	prefix   [prefixSize]byte
	held     int   // bytes of the prefix
	left     int64 // bytes of the message
	text     []byte
}

// Begin takes over the answer of a call that is about to be sent. Its request
// must keep the header.
func (r *Reader) Begin(call *wire.Call) {
	*r = Reader{call: call, text: r.text}
	call.Body = r
}

func (r *Reader) Write(p []byte) (int, error) {
	if r.call.Request.Keep&wire.KeepBody != 0 {
		_, _ = r.call.Answer.Write(p)
	}
	for rest := p; len(rest) > 0; {
		if r.left > 0 {
			n := min(r.left, int64(len(rest)))
			r.left, rest = r.left-n, rest[n:]
			continue
		}
		n := copy(r.prefix[r.held:], rest)
		if r.held, rest = r.held+n, rest[n:]; r.held == prefixSize {
			r.messages, r.held, r.left = r.messages+1, 0, int64(binary.BigEndian.Uint32(r.prefix[1:]))
		}
	}
	return len(p), nil
}

// End turns the call's HTTP status into a gRPC one, and a body that was kept into JSON.
func (r *Reader) End(m *Method) {
	r.endStatus(m.streams)
	call := r.call
	a := &call.Answer
	switch {
	case call.Outcome.Status == 0 || call.Request.Keep&wire.KeepBody == 0 || a.Unread != nil:
	case call.Outcome.Status != ok && !m.streams:
		a.Body = a.Body[:0]
	default:
		r.text, a.Unread = m.appendJSON(r.text[:0], a.Body)
		a.Body, r.text = r.text, a.Body
		if cap(r.text) > 256<<10 {
			r.text = nil
		}
	}
}

func (r *Reader) endStatus(streams bool) {
	o := &r.call.Outcome
	if errors.Is(o.Detail, wire.ErrCancelled) && o.Ended-o.Written >= timeout(r.call.Request) {
		// At the deadline a server's reset races with its handler's status.
		o.Status, o.Failure, o.Detail = deadlineExceeded, "", nil
		return
	}
	if o.Status == 0 {
		return
	}
	var broken error
	switch o.Status = status(o.Status, &r.call.Answer); {
	case o.Status == 0:
		broken = errNoStatus
	case o.Status != ok:
		o.Detail = decodeMessage(&r.call.Answer)
	case r.held > 0 || r.left > 0:
		broken = errCutMessage
	case !streams && r.messages != 1:
		broken = errNotOne
	}
	if broken != nil {
		o.Status, o.Failure, o.Detail = 0, wire.Protocol, broken
	}
}

var timeoutUnits = map[byte]time.Duration{
	'H': time.Hour, 'M': time.Minute, 'S': time.Second, 'm': time.Millisecond, 'u': time.Microsecond, 'n': time.Nanosecond,
}

// timeout is what the request's grpc-timeout gives the server, or else very long.
func timeout(r *wire.Request) time.Duration {
	for _, f := range r.Header {
		if last := len(f.Value) - 1; last > 0 && strings.EqualFold(f.Name, "grpc-timeout") {
			if n, err := strconv.Atoi(string(f.Value[:last])); err == nil {
				return time.Duration(min(float64(n)*float64(timeoutUnits[f.Value[last]]), 1<<62))
			}
		}
	}
	return math.MaxInt64
}

// decodeMessage returns the text that came with a status, if any. It also puts that
// in the header, in place of the percent-encoded text.
func decodeMessage(a *wire.Answer) error {
	encoded, _ := a.Get("grpc-message")
	if len(encoded) == 0 {
		return nil
	}
	text := string(encoded)
	if decoded, err := url.PathUnescape(text); err == nil && decoded != text {
		decoded = strings.ReplaceAll(decoded, "\n", " ")
		a.Header = bytes.Replace(a.Header, wire.AppendField(nil, "grpc-message", text), wire.AppendField(nil, "grpc-message", decoded), 1)
		text = decoded
	}
	return errors.New(text)
}

// status is 0 for a 200 that is not gRPC.
func status(httpStatus wire.Status, a *wire.Answer) (s wire.Status) {
	for text := range a.Values("grpc-status") {
		code, err := strconv.ParseUint(string(text), 10, 8)
		if s = wire.GRPC + wire.Status(code); err != nil || !s.IsGRPC() {
			s = unknown
		}
	}
	if s != 0 || httpStatus == http.StatusOK {
		return s
	}
	if s, found := byHTTPStatus[httpStatus]; found {
		return s
	}
	return unknown
}
