package resilhttp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/resiltop/resiltop/resil"
)

var (
	errUnsent = errors.New("the request was not sent on the idle connection that it got")
	errLocal  = errors.New("this machine has no file or port left for a connection")
)

// mostConnections is how many an attempt tries, as a request that net/http
// cannot write would go through them all.
const mostConnections = 32

// send makes one attempt, on the first connection that takes the request.
func (c *call) send(ctx context.Context) (*answer, error) {
	for tried := 1; ; tried++ {
		a, err := c.sendOnce(ctx)
		if !errors.Is(err, errUnsent) || tried == mostConnections || !canRewind(c.req) {
			return a, err
		}
	}
}

// exchange is one request and its answer, with all their parts in one allocation.
type exchange struct {
	request  http.Request
	deadline [1]string // the header's value
	watcher  watcher
	upload   *upload // nil unless the body is a stream of the caller's
	answer   answer
}

func (c *call) sendOnce(ctx context.Context) (*answer, error) {
	x := &c.first
	if c.firstTaken.Swap(true) {
		x = new(exchange)
	}
	// A shallow copy, so that trailers which the body sets at its end arrive.
	x.request = *c.req.WithContext(x.watcher.watch(ctx, c))
	req := &x.request
	x.setHeaders(ctx)
	if err := c.giveBody(ctx, x); err != nil {
		return nil, resil.Ignore(fmt.Errorf("reading the request body again: %w", err))
	}
	mark := c.silence.sending(req)
	x.watcher.http2 = mark.host != nil
	resp, err := c.base.RoundTrip(req)
	progress := x.watcher.stop()
	if progress.phase != resil.PhaseAttempt && !c.traced.Load() {
		c.traced.Store(true)
	}
	if err == nil {
		c.silence.answered(mark, req, resp)
		resp.Request = c.req
		return &x.answer, x.answer.receive(ctx, resp)
	}
	if progress.cut != nil || ctx.Err() != nil {
		mark.timedOut()
	}
	return nil, c.classify(ctx, x, progress, err)
}

// classify tells the guard what it means that a request got no response.
func (c *call) classify(ctx context.Context, x *exchange, p progress, err error) error {
	switch {
	case errors.Is(p.cut, errResend):
		return errResend
	case p.phase == resil.PhaseAttempt && c.traced.Load() && timedOut(ctx, err):
		return resil.Blameless(err) // The base was busy with something else, such as fetching a token.
	case p.cut != nil, timedOut(ctx, err):
		return &resil.Error{Dependency: c.guard.Name(), Reason: resil.ErrTimeout, Phase: p.phase, Err: cmp.Or(p.cut, err)}
	case ctx.Err() != nil:
		return err
	case x.upload != nil && x.upload.failed.Load(), malformed(c.req, err):
		return resil.Ignore(err)
	case p.phase == resil.PhaseAttempt && c.traced.Load():
		return resil.Blameless(err) // It never left the process.
	case p.unsent:
		return &resil.Error{Dependency: c.guard.Name(), Reason: errUnsent, Err: err}
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE), errors.Is(err, syscall.EADDRNOTAVAIL):
		return &resil.Error{Dependency: c.guard.Name(), Reason: errLocal, Err: err}
	case permanent(err):
		return resil.Permanent(err)
	}
	return err
}

// setHeaders gives the request headers of its own, with those of the chain.
func (x *exchange) setHeaders(ctx context.Context) {
	h := make(http.Header, len(x.request.Header)+1)
	maps.Copy(h, x.request.Header)
	x.request.Header = h
	if deadline, ok := ctx.Deadline(); ok {
		// Rounded down, and always less than we have ourselves.
		x.deadline[0] = strconv.FormatInt(max(time.Until(deadline)-1, 0).Milliseconds(), 10)
		h[deadlineHeader] = x.deadline[:]
	}
	if priority := resil.PriorityOf(ctx); priority != resil.PriorityNormal {
		h.Set(priorityHeader, priority.String())
	} else {
		delete(h, priorityHeader) // A proxy has copied it from its own caller.
	}
	dropEmptyKeys(h)
}

// giveBody gives the first attempt the request's own body, and the others a fresh copy.
func (c *call) giveBody(ctx context.Context, x *exchange) (err error) {
	req := &x.request
	if !hasBody(req) {
		return nil
	}
	switch first := !c.bodyTaken.Swap(true); {
	case req.GetBody == nil && first:
		x.upload = &upload{ReadCloser: req.Body, ctx: ctx, promised: req.ContentLength}
		req.Body = x.upload
	case req.GetBody == nil:
		err = http.ErrBodyReadAfterClose
	case !first:
		req.Body, err = req.GetBody()
	}
	return err
}

// upload is a request body that may be slow or may fail, as when it comes from
// a proxy's own client. Neither is the dependency's fault.
type upload struct {
	io.ReadCloser
	ctx      context.Context
	promised int64 // bytes still to come, if it said how many
	failed   atomic.Bool
}

func (u *upload) Read(p []byte) (n int, err error) {
	resil.AwaitCaller(u.ctx, func() { n, err = u.ReadCloser.Read(p) })
	if u.promised -= int64(n); err != nil && (!atEnd(err) || u.promised > 0) {
		u.failed.Store(true)
	}
	return n, err
}

func timedOut(ctx context.Context, err error) bool {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		return true
	}
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

// malformed reports whether a request failed because no server could be sent it.
func malformed(req *http.Request, err error) bool {
	if req.URL == nil || req.URL.Host == "" {
		return true
	}
	for name, values := range req.Header {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(strings.Join(values, "")) {
			return true
		}
	}
	if _, badPort := errors.AsType[*net.AddrError](err); badPort {
		return true
	}
	// net/http has no types for what it finds only when it comes to write.
	for _, sign := range [...]string{
		"unsupported protocol scheme", "invalid method", "http: ContentLength=", "http: Request.ContentLength=",
		"request body larger than specified content length", "control character in Request.URL", "invalid Host header",
		"invalid request :path", "invalid Trailer key", " request header: ", "request header list larger than",
		"; PROTOCOL_ERROR; received from peer",
	} {
		if strings.Contains(err.Error(), sign) {
			return true
		}
	}
	return false
}

// permanent reports whether the same attempt would fail in the same way.
func permanent(err error) bool {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return dns.IsNotFound
	}
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	return badCertificate || notTLS
}
