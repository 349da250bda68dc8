package measure

import (
	"net"
	"net/netip"
	"strings"
)

// Host gives the service behind an address: "stock:8080" and
// "stock.shop.svc.cluster.local" are both stock. An IP address and localhost
// keep their port, which alone tells their services apart.
func Host(address string) Name {
	host := address
	if bare, port, err := net.SplitHostPort(address); err == nil && strings.Trim(port, "0123456789") == "" {
		host = bare
	}
	if host == "" || host == "localhost" || host == "host.docker.internal" || IsIP(host) {
		return Name{Service: address}
	}
	host = strings.TrimSuffix(host, ".")
	if inCluster, _, found := strings.Cut(host+".", ".svc."); found {
		// A pod of a StatefulSet has its own name in front.
		if parts := strings.Split(inCluster, "."); len(parts) >= 2 {
			return Name{parts[len(parts)-2], parts[len(parts)-1]}
		}
	}
	return Name{Service: strings.TrimSuffix(host, ".service.consul")}
}

// IsIP reports whether a host is a numeric address.
func IsIP(host string) bool {
	if host == "" || host[0] > '9' && !strings.Contains(host, ":") {
		return false
	}
	_, err := netip.ParseAddr(host)
	return err == nil
}
