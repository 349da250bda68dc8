package load

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/load/internal/http1"
	"github.com/resiltop/resiltop/load/internal/http2"
	"github.com/resiltop/resiltop/load/internal/socket"
	"github.com/resiltop/resiltop/load/internal/wire"
)

const maxOrigins = 1000

// origin is where requests can share connections.
type origin struct {
	*socket.Origin
	address string        // host:port
	http2   *http2.Server // nil for HTTP/1.1
}

func (c *compiler) originIndex(t *target, version Version) (int, error) {
	if err := version.validate(); err != nil {
		return 0, err
	}
	isHTTP2 := cmp.Or(version, c.plan.HTTP) == HTTP2
	addTo(&c.protocols, t.protocol(isHTTP2), 1)
	i := slices.IndexFunc(c.origins, func(o *origin) bool {
		return o.address == t.address && o.Secure() == t.isSecure() && (o.http2 != nil) == isHTTP2
	})
	if i >= 0 {
		return i, nil
	}
	if len(c.origins) == maxOrigins {
		return 0, fmt.Errorf("the requests go to more than %d hosts, which is the limit", maxOrigins)
	}
	o := &origin{Origin: socket.NewOrigin(t.address, c.plan.Resolve[strings.ToLower(t.address)]), address: t.address}
	offered := []string{"http/1.1"}
	if isHTTP2 {
		// With h2 alone on offer, a server without it would fail the handshake and not say why.
		o.http2, offered = http2.NewServer(o.Origin, c.plan.streams()), []string{"h2", "http/1.1"}
	}
	if t.isSecure() {
		o.UseTLS(c.plan.TLS, offered...)
	}
	c.origins = append(c.origins, o)
	return len(c.origins) - 1, nil
}

func (o *origin) newSender(run *wire.Run) wire.Sender {
	if o.http2 != nil {
		return o.http2.NewSender(run)
	}
	return http1.NewSender(run, o.Origin)
}

// multiplexes reports whether any request uses HTTP/2.
func (c *compiler) multiplexes() bool {
	return slices.ContainsFunc(c.origins, func(o *origin) bool { return o.http2 != nil })
}

// checkProtocols refuses an option that no request would use.
func (c *compiler) checkProtocols() (err error) {
	if c.plan.Streams > 0 && !c.multiplexes() {
		return errors.New("streams is set, but no request uses HTTP/2 or gRPC; add --http2")
	}
	c.types, err = c.typeFinder()
	return err
}

func (c *compiler) describeProtocols(s *Setup) {
	if c.multiplexes() {
		s.Protocols, s.Streams = slices.Sorted(maps.Keys(c.protocols)), c.plan.streams()
	}
}
