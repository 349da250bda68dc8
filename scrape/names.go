package scrape

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape/internal/measure"
)

// A name that has not been seen for this long is forgotten. Until then it
// holds, so that a row keeps its name while a service is away.
const nameTTL = time.Hour

// directory gives each service one name, however the systems call it.
type directory struct {
	aliases map[string]string
	now     time.Time
	// namespaces holds, for each service, where it has been seen and when. "" is nowhere known.
	namespaces map[string]map[string]time.Time
	// otherNames holds a service's other names: hosts, addresses and gRPC services.
	otherNames map[measure.Name]*otherName
	// reporting holds the services that have a process in this snapshot.
	reporting map[measure.Name]bool
}

type otherName struct {
	service measure.Name
	seen    time.Time
	// shared is when two services last had this name at once, which makes it ambiguous.
	shared time.Time
}

func newDirectory(aliases map[string]string) *directory {
	return &directory{aliases: aliases, namespaces: map[string]map[string]time.Time{}, otherNames: map[measure.Name]*otherName{}}
}

// advance starts a snapshot.
func (d *directory) advance(now time.Time) {
	last := d.now
	d.reporting = map[measure.Name]bool{}
	if d.now = now; last.Truncate(time.Minute).Equal(now.Truncate(time.Minute)) {
		return
	}
	for _, seen := range d.namespaces {
		maps.DeleteFunc(seen, func(_ string, at time.Time) bool { return now.Sub(at) > nameTTL })
	}
	maps.DeleteFunc(d.namespaces, func(_ string, seen map[string]time.Time) bool { return len(seen) == 0 })
	maps.DeleteFunc(d.otherNames, func(_ measure.Name, o *otherName) bool { return now.Sub(o.seen) > nameTTL })
}

func (d *directory) learn(p *process) {
	var self measure.Name
	for i := range p.last.Edges {
		e := &p.last.Edges[i]
		if e.Caller != self {
			d.add(e.Caller)
		}
		if !e.AtCallee && e.Vantage != measure.Elsewhere {
			self = e.Caller
		}
		if called := (measure.Name{Service: e.Dependency, Namespace: e.Namespace}); e.Rank > 0 && e.Target.Service != "" && e.Target != called {
			d.addOther(called, e.Target)
		}
		if callee := cmp.Or(e.Target, measure.Name{Service: e.Dependency, Namespace: e.Namespace}); callee.Namespace != "" {
			d.add(callee)
		}
	}
	for _, s := range p.last.Servers {
		if d.add(s.Name); s.Vantage != measure.Elsewhere {
			self = s.Name
		}
		for _, grpcService := range s.Serves {
			d.addOther(measure.Name{Service: grpcService}, s.Name)
		}
	}
	if self.Service == "" {
		return
	}
	d.reporting[self] = true
	// A service may be called at the address of its metrics, or at another port there.
	address := p.last.Address
	if page, err := url.Parse(p.source.status.URL); address == "" && err == nil {
		address = page.Host
	}
	if address != "" {
		d.addOther(measure.Name{Service: address}, self)
		if host := hostOf(address); host.Service != self.Service && host.Service != "" {
			d.addOther(host, self)
		}
	}
}

// hostOf drops the port of any address but this machine's, where many services share the host.
func hostOf(address string) measure.Name {
	host, _, err := net.SplitHostPort(address)
	if err != nil || !measure.IsIP(host) && host != "localhost" {
		return measure.Host(address)
	}
	if host == "localhost" || net.ParseIP(host).IsLoopback() {
		return measure.Name{}
	}
	return measure.Name{Service: host}
}

func (d *directory) add(n measure.Name) {
	if d.namespaces[n.Service] == nil {
		d.namespaces[n.Service] = map[string]time.Time{}
	}
	if d.namespaces[n.Service][n.Namespace] = d.now; n.Namespace != "" {
		// Traefik writes both as one word.
		d.addOther(measure.Name{Service: n.Namespace + "-" + n.Service}, n)
	}
}

func (d *directory) addOther(name, service measure.Name) {
	o := d.otherNames[name]
	if o == nil {
		o = new(otherName)
		d.otherNames[name] = o
	} else if o.service.Service != service.Service && o.seen.Equal(d.now) {
		o.shared = d.now
	}
	o.service, o.seen = service, d.now
}

func (d *directory) other(name measure.Name) (measure.Name, bool) {
	o := d.otherNames[name]
	if o == nil || o.shared.Equal(o.seen) {
		return measure.Name{}, false
	}
	return o.service, true
}

// find returns the service that a caller means by a name.
func (d *directory) find(name, caller measure.Name) measure.Name {
	if service, found := d.other(name); found && name.Namespace != "" {
		return service
	}
	for _, n := range [...]measure.Name{name, measure.Host(name.Service), hostOf(name.Service)} {
		n.Namespace = cmp.Or(n.Namespace, name.Namespace)
		if d.namespaces[n.Service] != nil {
			return d.place(n, caller)
		}
		for _, namespace := range [...]string{n.Namespace, caller.Namespace, ""} {
			if service, found := d.other(measure.Name{Service: n.Service, Namespace: namespace}); found {
				return service
			}
		}
		// Kubernetes' short form, service.namespace.
		if service, namespace, found := strings.Cut(n.Service, "."); found {
			if _, there := d.namespaces[service][namespace]; there || namespace == caller.Namespace && namespace != "" {
				return measure.Name{Service: service, Namespace: namespace}
			}
		}
	}
	return name
}

// place gives a name without a namespace the caller's, if the service is known there.
func (d *directory) place(n, caller measure.Name) measure.Name {
	if _, there := d.namespaces[n.Service][caller.Namespace]; there && n.Namespace == "" {
		n.Namespace = caller.Namespace
	}
	return n
}

// displayName gives a service's name, with its namespace only where two have that name.
func (d *directory) displayName(n measure.Name) string {
	name := n.Service
	if n.Namespace != "" {
		full, seen := name+"."+n.Namespace, d.namespaces[name]
		_, bare := seen[""]
		if _, named := d.aliases[full]; named || len(seen)-oneIf(bare) > 1 {
			name = full
		}
	}
	return d.alias(name)
}

func (d *directory) alias(name string) string { return show.Text(cmp.Or(d.aliases[name], name)) }

// name returns the names of an edge's row, and of the service that it leads to.
func (d *directory) name(r *edgeReport) (dependency, target string) {
	called := r.target()
	service := d.find(called, r.edge.Caller)
	if workload := r.edge.Workload; d.reporting[workload] && !d.reporting[service] {
		return d.displayName(service), d.displayName(workload)
	}
	if _, named := d.aliases[called.Service]; named && called.Namespace == "" {
		service = called
	}
	target = d.displayName(service)
	// An alias for the name on the page wins over what a dialect guessed.
	if _, named := d.aliases[r.edge.Dependency]; named && r.Rank == 0 {
		target = d.alias(r.edge.Dependency)
	}
	// One service may answer for several gRPC services.
	if r.Rank == 0 || r.Protocol == "rpc" && strings.ContainsFunc(called.Service, unicode.IsUpper) {
		return show.Text(r.edge.Dependency), target
	}
	return target, target
}
