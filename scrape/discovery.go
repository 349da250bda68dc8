package scrape

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/resiltop/resiltop/internal/fanout"
)

const (
	maxSources = 10_000
	// Lists and names are looked at again after this many intervals.
	discoveryIntervals = 5
)

// discovery keeps the set of sources up to date with the lists and the DNS.
type discovery struct {
	cfg   Config
	named []source
	// lists and addresses hold the last good answers: a list that is half
	// written or a DNS server that is down must not empty the screen.
	lists     map[string]lastGood[source]
	addresses map[string]lastGood[netip.Addr]

	mu                sync.Mutex
	sources           []listed
	changed, resolved bool
}

type lastGood[T any] struct {
	items []T
	err   error // of the last try
}

// listed is a source, or a list or a name that stands in for its sources.
type listed struct {
	source
	pending bool
	problem string
}

func newDiscovery(cfg Config) (*discovery, error) {
	d := &discovery{cfg: cfg, lists: map[string]lastGood[source]{}}
	for _, text := range cfg.Sources {
		s, err := parseSource(text)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(d.named, s.sameFile) {
			d.named = append(d.named, s)
		}
	}
	for _, path := range cfg.Lists {
		sources, err := readList(path)
		if err != nil {
			return nil, err
		}
		d.lists[path] = lastGood[source]{items: sources}
	}
	d.publish()
	return d, nil
}

func (s source) sameFile(other source) bool {
	if s.file == "" || other.file == "" {
		return false
	}
	a, errA := os.Stat(s.file)
	b, errB := os.Stat(other.file)
	return errA == nil && errB == nil && os.SameFile(a, b)
}

// current returns the sources, whether they may have changed since the last
// call, and whether every name has been looked up.
func (d *discovery) current() (sources []listed, changed, resolved bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	changed, d.changed = d.changed, false
	return d.sources, changed, d.resolved
}

func (d *discovery) run(ctx context.Context, notify func()) {
	if len(d.lists) == 0 && !slices.ContainsFunc(d.named, func(s source) bool { return s.dns }) {
		return
	}
	for {
		d.resolve(ctx)
		d.publish()
		notify()
		if sleepUntil(ctx, time.Now().Add(discoveryIntervals*d.cfg.Interval)) != nil {
			return
		}
		for path, last := range d.lists {
			sources, err := readList(path)
			if err != nil {
				sources = last.items
			}
			d.lists[path] = lastGood[source]{sources, err}
		}
	}
}

func (d *discovery) configured() []source {
	all := slices.Clone(d.named)
	for _, path := range d.cfg.Lists {
		all = append(all, d.lists[path].items...)
	}
	return all
}

func (d *discovery) resolve(ctx context.Context) {
	var hosts []string
	for _, s := range d.configured() {
		if s.dns && !slices.Contains(hosts, s.url.Hostname()) {
			hosts = append(hosts, s.url.Hostname())
		}
	}
	answers := fanout.Map(hosts, func(host string) lastGood[netip.Addr] { return d.lookUp(ctx, host) })
	d.addresses = map[string]lastGood[netip.Addr]{}
	for i, host := range hosts {
		d.addresses[host] = answers[i]
	}
}

func (d *discovery) lookUp(ctx context.Context, host string) lastGood[netip.Addr] {
	ctx, cancel := context.WithTimeout(ctx, d.cfg.Timeout)
	defer cancel()
	found, err := d.cfg.resolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return lastGood[netip.Addr]{d.addresses[host].items, err}
	}
	for i := range found {
		found[i] = found[i].Unmap()
	}
	// An instance with an address of each family would count twice.
	if slices.ContainsFunc(found, netip.Addr.Is4) {
		found = slices.DeleteFunc(found, netip.Addr.Is6)
	}
	slices.SortFunc(found, netip.Addr.Compare)
	return lastGood[netip.Addr]{items: found}
}

func (d *discovery) publish() {
	var all []listed
	for _, path := range d.cfg.Lists {
		if list := d.lists[path]; list.err != nil {
			all = append(all, listed{source: source{name: path}, problem: list.err.Error() + "; its last sources are still read"})
		} else if len(list.items) == 0 {
			all = append(all, listed{source: source{name: path}, problem: path + " lists no source; add a URL or a HOST:PORT"})
		}
	}
	for _, s := range d.configured() {
		if s.dns {
			all = append(all, d.expand(s)...)
		} else {
			all = append(all, listed{source: s})
		}
	}
	all = distinct(all)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sources, d.changed = all, true
	d.resolved = !slices.ContainsFunc(all, func(s listed) bool { return s.pending })
}

// distinct drops repeats, and numbers the names that differ only in what is hidden.
func distinct(all []listed) (kept []listed) {
	names, ids := map[string]int{}, map[string]bool{}
	for _, s := range all {
		id := cmp.Or(s.id(), s.name)
		if ids[id] {
			continue
		}
		ids[id] = true
		if names[s.name]++; names[s.name] > 1 {
			s.name = fmt.Sprintf("%s (%d)", s.name, names[s.name])
		}
		kept = append(kept, s)
	}
	return kept
}

// expand gives a source for each address of a name.
func (d *discovery) expand(s source) []listed {
	found, asked := d.addresses[s.url.Hostname()]
	var all []listed
	if !asked {
		all = append(all, listed{source: source{name: s.name}, pending: true})
	}
	if found.err != nil {
		all = append(all, listed{source: source{name: s.name}, problem: fmt.Sprintf("%s cannot be found (%v); check the name", s.name, found.err)})
	}
	port := s.url.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[s.url.Scheme]
	}
	for _, ip := range found.items {
		one := s
		one.address = net.JoinHostPort(ip.String(), port)
		shown := *s.url
		shown.User, shown.Host = nil, one.address
		one.name = redact(strings.TrimPrefix(shown.String(), "http://"))
		all = append(all, listed{source: one})
	}
	return all
}
