package socket

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// addressLife is how long a DNS answer is used for new connections.
const addressLife = 10 * time.Second

// Origin is a scheme, host and port. It spreads connections over the host's
// addresses.
type Origin struct {
	Host, port string
	tls        *tls.Config // nil in the clear
	pinned     bool        // the addresses do not come from DNS

	mu       sync.Mutex
	addrs    []netip.Addr
	resolved time.Time
	turn     int
}

// NewOrigin takes a "host:port". Addresses, if any, stand in for DNS.
func NewOrigin(address string, addrs []netip.Addr) *Origin {
	o := &Origin{addrs: addrs}
	o.Host, o.port, _ = net.SplitHostPort(address)
	if addr, err := netip.ParseAddr(o.Host); err == nil && len(addrs) == 0 {
		o.addrs = []netip.Addr{addr}
	}
	o.pinned = len(o.addrs) > 0
	return o
}

// UseTLS has connections offer these protocols, such as "h2". The config may be nil.
func (o *Origin) UseTLS(config *tls.Config, protocols ...string) {
	if o.tls = config.Clone(); config == nil {
		o.tls = &tls.Config{}
	}
	if o.tls.ServerName == "" {
		o.tls.ServerName = o.Host
	}
	o.tls.NextProtos = protocols
}

// Secure reports whether connections use TLS.
func (o *Origin) Secure() bool { return o.tls != nil }

// Addresses is how many the host has.
func (o *Origin) Addresses() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.addrs)
}

// Resolve finds the host's addresses. It must succeed once before Connect.
func (o *Origin) Resolve(ctx context.Context) error {
	if o.pinned {
		return nil
	}
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", o.Host)
	if err != nil {
		return err
	}
	// DNS servers shuffle their answers, which would upset the turns.
	slices.SortFunc(addrs, netip.Addr.Compare)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.addrs, o.resolved = addrs, time.Now()
	return nil
}

// refresh has one dialler ask DNS again. On failure the old answer stays.
func (o *Origin) refresh(ctx context.Context) {
	o.mu.Lock()
	stale := time.Since(o.resolved) > addressLife
	if stale {
		o.resolved = time.Now()
	}
	o.mu.Unlock()
	if stale {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = o.Resolve(ctx)
	}
}

// dial connects to the next address in turn. Like any client it tries the
// others when that fails, each with a share of the time that is left.
func (o *Origin) dial(ctx context.Context, deadline time.Time) (*net.TCPConn, error) {
	o.refresh(ctx)
	var failure error
	addrs := o.rotation()
	for i, addr := range addrs {
		dialer := net.Dialer{Deadline: deadline, Timeout: time.Until(deadline) / time.Duration(len(addrs)-i), KeepAlive: -1}
		conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(addr.Unmap().String(), o.port))
		if err == nil {
			o.skip(i)
			return conn.(*net.TCPConn), nil
		}
		if failure == nil || addr.Unmap().Is4() {
			// A machine without IPv6 fails those addresses for a reason of its own.
			failure = err
		}
	}
	return nil, failure
}

// rotation lists the addresses, beginning with the one whose turn it is.
func (o *Origin) rotation() []netip.Addr {
	o.mu.Lock()
	defer o.mu.Unlock()
	first := o.turn % len(o.addrs)
	o.turn++
	return slices.Concat(o.addrs[first:], o.addrs[:first])
}

// skip keeps the address after a dead one from getting two turns.
func (o *Origin) skip(turns int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.turn += turns
}
