// Package resilhttp puts a guard around an HTTP client, and a server's limits
// around an HTTP handler. Together they carry deadlines and priorities down a
// chain of services, and keep retries to one layer of it.
package resilhttp

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/resiltop/resiltop/resil"
)

// Transport sends every request as a call of the guard. With a nil base it has
// a connection pool of its own.
//
// GET, HEAD, OPTIONS, TRACE, PUT, DELETE and requests with an Idempotency-Key
// can be retried, provided that their body can be sent again. As with any
// transport, the last response is returned whatever its status. The call keeps
// its slot until the body ends or is closed.
func Transport(g *resil.Guard, base http.RoundTripper) http.RoundTripper {
	if base == nil {
		base = newPool(g)
	}
	return newTransport(g, base)
}

func newTransport(g *resil.Guard, base http.RoundTripper) *transport {
	_, standard := base.(*http.Transport)
	t := &transport{guard: g, base: base, standard: standard}
	t.traced.Store(standard)
	return t
}

type transport struct {
	guard    *resil.Guard
	base     http.RoundTripper
	standard bool // base is net/http's own
	// traced is set once base is known to tell when it asks for a connection.
	traced  atomic.Bool
	silence silence
}

func newPool(g *resil.Guard) *http.Transport {
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		// A dial goes on after its request has given up, so it needs limits of its own.
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			dialer := net.Dialer{Timeout: g.Policy().Transport.Connect}
			return dialer.DialContext(ctx, network, address)
		},
		TLSHandshakeTimeout: max(30*time.Second, g.Policy().Transport.Connect),
		ForceAttemptHTTP2:   true,
		// The default of 2 would have a busy guard dial for most of its calls.
		MaxIdleConns:          1024,
		MaxIdleConnsPerHost:   1024,
		IdleConnTimeout:       50 * time.Second,
		ExpectContinueTimeout: time.Second,
	}
}

// CloseIdleConnections makes the method of [http.Client] reach the pool.
func (t *transport) CloseIdleConnections() {
	if pool, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		pool.CloseIdleConnections()
	}
}

type optionsKey struct{}

// WithOptions adds call options, such as [resil.Stream] or [resil.Partition],
// to the requests made with the context.
func WithOptions(ctx context.Context, options ...resil.CallOption) context.Context {
	return context.WithValue(ctx, optionsKey{}, slices.Concat(optionsOf(ctx), options))
}

func optionsOf(ctx context.Context) []resil.CallOption {
	options, _ := ctx.Value(optionsKey{}).([]resil.CallOption)
	return options
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	declared := optionsOf(req.Context())
	c := &call{transport: t, req: req, once: slices.Contains(declared, resil.Once())}
	options := append([]resil.CallOption{repeatability(req), lasting(req)}, declared...)
	answer, err := resil.Do(req.Context(), t.guard, c.send, options...)
	if hasBody(req) && !c.bodyTaken.Swap(true) {
		_ = req.Body.Close()
	}
	if answer != nil && answer.isResultOf(err) {
		return answer.response, nil
	}
	return nil, err
}

// call is one request, over all its attempts.
type call struct {
	*transport
	req        *http.Request
	once       bool // not even net/http may send it again
	bodyTaken  atomic.Bool
	first      exchange // It lives here to save an allocation.
	firstTaken atomic.Bool
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

func canRewind(req *http.Request) bool { return !hasBody(req) || req.GetBody != nil }

func repeatability(req *http.Request) resil.CallOption {
	switch {
	case !canRewind(req):
		return resil.Once()
	case hasKey(req.Header), req.Method == http.MethodPut, req.Method == http.MethodDelete:
		return resil.Keyed()
	case onlyReads(req.Method):
		return resil.Idempotent()
	}
	return resil.CallOption{}
}

func lasting(req *http.Request) resil.CallOption {
	if asksForEvents(req) {
		return resil.Stream()
	}
	return resil.CallOption{}
}

func onlyReads(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return false
}
