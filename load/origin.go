package load

import (
	"fmt"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/load/internal/http1"
	"github.com/resiltop/resiltop/load/internal/socket"
	"github.com/resiltop/resiltop/load/internal/wire"
)

const maxOrigins = 1000

// origin is where requests can share connections.
type origin struct {
	*socket.Origin
	address string // host:port
}

func (c *compiler) originIndex(t *target) (int, error) {
	secure := t.base.Scheme == "https"
	i := slices.IndexFunc(c.origins, func(o *origin) bool { return o.address == t.address && o.Secure() == secure })
	if i >= 0 {
		return i, nil
	}
	if len(c.origins) == maxOrigins {
		return 0, fmt.Errorf("the requests go to more than %d hosts, which is the limit", maxOrigins)
	}
	o := &origin{Origin: socket.NewOrigin(t.address, c.plan.Resolve[strings.ToLower(t.address)]), address: t.address}
	if secure {
		o.UseTLS(c.plan.TLS, "http/1.1")
	}
	c.origins = append(c.origins, o)
	return len(c.origins) - 1, nil
}

func (o *origin) newSender(run *wire.Run) wire.Sender { return http1.NewSender(run, o.Origin) }
