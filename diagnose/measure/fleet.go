// Package measure merges the instances of each edge and service into figures,
// and follows their breakers, pools, retries and settings from one snapshot to the next.
package measure

import (
	"maps"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/scrape"
)

// Fleet is one snapshot, measured. It holds until its tracker takes the next.
type Fleet struct {
	Now      time.Time
	Edges    []*Calls   // by caller, then dependency
	Services []*Service // those that show their incoming side, by name
	ByName   map[Edge]*Calls
	// From and To give a service's outgoing and incoming edges.
	From, To map[string][]*Calls
	// Hops is the call tree in drawing order.
	Hops []Hop
	// NeverRead are the sources that have been down from the start, so that nothing says whose they are.
	NeverRead []string

	service map[string]*Service
}

// Tracker remembers what a single snapshot cannot show. The zero value has seen none.
type Tracker struct {
	edges map[Edge]*Calls
}

// Observe takes the next snapshot.
func (t *Tracker) Observe(s *scrape.Snapshot) *Fleet {
	if t.edges == nil {
		t.edges = map[Edge]*Calls{}
	}
	f := &Fleet{Now: s.At, Edges: make([]*Calls, len(s.Edges)), Services: mergeServers(s.Servers), service: map[string]*Service{}}
	for _, source := range s.Sources {
		if !source.Up && !source.Pending && source.LastRead.IsZero() {
			f.NeverRead = append(f.NeverRead, source.Source)
		}
	}
	for _, service := range f.Services {
		f.service[service.Name] = service
	}
	sources := newSourceIndex(s)
	for i := range s.Edges {
		name := Edge{s.Edges[i].Caller, s.Edges[i].Dependency}
		e := t.edges[name]
		if e == nil {
			e = &Calls{Edge: name, First: s.At, bySource: map[string]*Instance{}}
			t.edges[name] = e
		}
		e.patience = health.StepInfo{Window: s.Window}.Patience()
		e.observe(&s.Edges[i], s.At, sources)
		f.Edges[i] = e
	}
	maps.DeleteFunc(t.edges, func(_ Edge, e *Calls) bool { return s.At.Sub(e.Now) > health.ForgetAfter })
	f.link()
	return f
}

// Service is nil for one that does not show its incoming side.
func (f *Fleet) Service(name string) *Service { return f.service[name] }

// Entry reports whether no other service is seen to call this one.
func (f *Fleet) Entry(service string) bool {
	return !slices.ContainsFunc(f.To[service], func(e *Calls) bool { return !e.Outside && e.Caller != service })
}

// Instances names a service's instances that can be read, and those that no longer can.
func (f *Fleet) Instances(service string) (live, down []string) {
	note := func(source string, stale, summed bool) {
		switch {
		case summed:
		case stale:
			down = append(down, source)
		default:
			live = append(live, source)
		}
	}
	if s := f.service[service]; s != nil {
		for _, in := range s.All {
			note(in.Source, in.Stale, in.Summed)
		}
	} else if i := slices.IndexFunc(f.From[service], func(e *Calls) bool { return !e.CalleeOnly }); i >= 0 {
		for _, in := range f.From[service][i].All {
			note(in.Source, in.Stale, in.Summed)
		}
	}
	return live, down
}

// sourceIndex finds what a snapshot says about an instance outside its edge.
type sourceIndex struct {
	saved   map[string]bool
	servers map[[2]string]*scrape.Server // by caller and source
}

func newSourceIndex(s *scrape.Snapshot) sourceIndex {
	index := sourceIndex{map[string]bool{}, make(map[[2]string]*scrape.Server, len(s.Servers))}
	for _, source := range s.Sources {
		if source.Saved {
			index.saved[source.Source] = true
		}
	}
	for i := range s.Servers {
		server := &s.Servers[i]
		index.servers[[2]string{server.Caller, server.Source}] = server
	}
	return index
}

// SecondsBefore takes any number of seconds.
func SecondsBefore(t time.Time, seconds float64) time.Time {
	return t.Add(-timecalc.FromSeconds(max(seconds, 0)))
}
