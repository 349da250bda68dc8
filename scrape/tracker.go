package scrape

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/internal/show"
)

// tracker turns frames into snapshots. It has no clock and does no I/O, so the
// frames of a recording give the snapshots that were seen live.
type tracker struct {
	window  time.Duration
	aliases map[string]string
	sources map[string]*history
}

func (t *tracker) advance(f *frame) *Snapshot {
	snap := &Snapshot{At: f.At, Window: t.window, Sources: make([]SourceStatus, len(f.Sources))}
	sources := make(map[string]*history, len(f.Sources))
	all := make([]*history, len(f.Sources))
	for i, news := range f.Sources {
		h := t.sources[news.Name]
		if h == nil {
			h = &history{status: SourceStatus{Source: show.Text(news.Name), Pending: true}, served: map[string]Served{}}
		}
		for _, r := range news.Readings {
			h.add(r, t.window)
		}
		sources[news.Name], all[i] = h, h
	}
	t.sources = sources

	edges, speakers := map[edgeKey]*Edge{}, speakers(all)
	for i, h := range all {
		snap.Sources[i] = h.status
		h.status.Restarted = false
		if h.last == nil {
			continue
		}
		if speaker := speakers[h.last.Process]; speaker != nil && speaker != h {
			snap.Sources[i].Notes = []string{"is the same process as " + speaker.status.Source + ", which is counted once"}
			for _, e := range h.edges {
				e.step, e.restarted = Counts{}, false
			}
			continue
		}
		t.addInstances(edges, h)
		snap.Servers = t.appendServers(snap.Servers, h)
	}
	for _, key := range slices.SortedFunc(maps.Keys(edges), edgeKey.compare) {
		snap.Edges = append(snap.Edges, *edges[key])
	}
	slices.SortStableFunc(snap.Servers, func(a, b Server) int {
		return cmp.Or(strings.Compare(a.Caller, b.Caller), strings.Compare(a.Source, b.Source))
	})
	return snap
}

// speakers picks one source for each process, however many names it was given.
func speakers(all []*history) map[string]*history {
	picked := map[string]*history{}
	for _, h := range all {
		if h.last == nil || h.last.Process == "" {
			continue
		}
		if first := picked[h.last.Process]; first == nil || h.status.Up && !first.status.Up {
			picked[h.last.Process] = h
		}
	}
	return picked
}

func (t *tracker) addInstances(edges map[edgeKey]*Edge, h *history) {
	for i := range h.last.Edges {
		read := h.last.Edges[i].edgeKey
		e := h.edges[read]
		key := edgeKey{t.alias(read.Caller), show.Text(read.Dependency)}
		edge := edges[key]
		if edge == nil {
			edge = &Edge{Caller: key.Caller, Dependency: key.Dependency, Target: t.alias(e.target())}
			// An alias for the name on screen wins over what a dialect guessed.
			if _, named := t.aliases[key.Dependency]; named {
				edge.Target = t.alias(key.Dependency)
			}
			edges[key] = edge
		}
		at, _ := slices.BinarySearchFunc(edge.Instances, h.status.Source, func(in Instance, source string) int {
			return strings.Compare(in.Source, source)
		})
		edge.Instances = slices.Insert(edge.Instances, at, e.instance(h.status))
	}
}

func (t *tracker) appendServers(servers []Server, h *history) []Server {
	for _, total := range h.last.Servers {
		s := Server{At: h.status.LastRead, InFlight: total.InFlight, Window: h.servers[total.Caller].sum(), Step: h.served[total.Caller], Total: total.Served}
		delete(h.served, total.Caller)
		s.Caller, s.Source, s.Stale = t.alias(total.Caller), h.status.Source, !h.status.Up
		servers = append(servers, s)
	}
	return servers
}

func (t *tracker) alias(name string) string { return show.Text(cmp.Or(t.aliases[name], name)) }
