package scrape

import (
	"cmp"
	"fmt"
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
	names   *directory
	sources map[string]*history
}

func newTracker(window time.Duration, aliases map[string]string) tracker {
	return tracker{window: window, names: newDirectory(aliases)}
}

func (t *tracker) advance(f *frame) *Snapshot {
	snap := &Snapshot{At: f.At, Window: t.window, Sources: make([]SourceStatus, len(f.Sources)), Unread: printable(f.Unread), Notes: printable(f.Notes)}
	sources := make(map[string]*history, len(f.Sources))
	var all []*process
	for _, read := range f.Sources {
		h := sources[read.Name]
		if h != nil {
			continue
		}
		if h = t.sources[read.Name]; h == nil {
			h = &history{status: SourceStatus{Source: show.Text(read.Name), Pending: true}}
		}
		for _, r := range read.Readings {
			h.add(r, t.window)
		}
		sources[read.Name], all = h, append(all, h.processes...)
	}
	t.sources = sources

	counted, repeats := countOnce(all)
	t.names.advance(f.At)
	for _, p := range counted {
		t.names.learn(p)
	}
	snap.Edges, snap.Servers = t.edges(counted), t.servers(counted)
	snap.Databases = t.databases(counted)
	for i, read := range f.Sources {
		h := sources[read.Name]
		snap.Sources[i], h.status.Restarted = h.status, false
		if first := repeats[h]; first != nil {
			snap.Sources[i].Notes = []string{"is the same process as " + first.name + ", which is counted once"}
		}
		snap.Sources = append(snap.Sources, h.down...)
	}
	for _, p := range all {
		p.endStep()
	}
	return snap
}

// countOnce keeps one of each process, however many sources show it, and names those kept.
// It also returns the sources that only repeat another.
func countOnce(all []*process) (counted []*process, repeats map[*history]*process) {
	picked, names := map[string]*process{}, make(map[string]bool)
	for _, p := range all {
		if first := picked[p.last.ID]; first == nil || !p.stale() && first.stale() {
			picked[p.last.ID] = p
		}
	}
	repeats = map[*history]*process{}
	for _, p := range all {
		if first := picked[p.last.ID]; p.last.ID != "" && first != p {
			if len(p.source.processes) == 1 {
				repeats[p.source] = first
			}
			continue
		}
		if p.name = p.source.status.Source; p.last.Name != "" {
			if p.name = show.Text(p.last.Name); names[p.name] {
				p.name += " on " + p.source.status.Source
			}
			names[p.name] = true
		}
		counted = append(counted, p)
	}
	return counted, repeats
}

func (t *tracker) edges(processes []*process) []Edge {
	var all []*link
	links := map[[2]string]*link{}
	for _, p := range processes {
		reports := make([]edgeReport, len(p.edges))
		for i := range reports {
			e, r := &p.last.Edges[i], &reports[i]
			*r = edgeReport{reporter: reporter{p, e.Origin, e.Total.Arrivals.Or(1) > 0}, edge: e, history: p.edges[i]}
			key := [2]string{t.names.displayName(e.Caller)}
			if r.dependency, key[1] = t.names.name(r); links[key] == nil {
				links[key] = &link{caller: key[0], target: key[1]}
				all = append(all, links[key])
			}
			links[key].add(r)
		}
	}
	var rows []*Edge
	for _, l := range all {
		rows = append(rows, l.rows()...)
	}
	return distinctRows(rows)
}

// distinctRows sorts the rows, and makes their names unique. Two rows of one name merge if
// they are one guard whose instances differ on its target. Otherwise the second gets a number.
func distinctRows(rows []*Edge) []Edge {
	if rows == nil {
		return nil
	}
	byName := func(a, b *Edge) int {
		return cmp.Or(strings.Compare(a.Caller, b.Caller), strings.Compare(a.Dependency, b.Dependency))
	}
	slices.SortStableFunc(rows, byName)
	edges := make([]Edge, 0, len(rows))
	for from, to := 0, 1; from < len(rows); from, to = to, to+1 {
		first := len(edges)
		edges = append(edges, *rows[from])
		for ; to < len(rows) && byName(rows[from], rows[to]) == 0; to++ {
			if row := *rows[to]; row.Target != rows[from].Target && !sharesSource(&row, rows[from]) {
				edges[first].Instances = append(edges[first].Instances, row.Instances...)
			} else {
				row.Dependency += fmt.Sprintf(" (%d)", len(edges)-first+1)
				edges = append(edges, row)
			}
		}
	}
	for i := range edges {
		// Instances are large, and nearly always in order.
		in := edges[i].Instances
		for j := 1; j < len(in); j++ {
			if in[j].Source < in[j-1].Source {
				slices.SortStableFunc(in, func(a, b Instance) int { return strings.Compare(a.Source, b.Source) })
				break
			}
		}
	}
	return edges
}

func sharesSource(a, b *Edge) bool {
	return slices.ContainsFunc(b.Instances, func(in Instance) bool { return in.Source == a.Instances[0].Source })
}

func (t *tracker) servers(processes []*process) (servers []Server) {
	byService := map[string][]*serverReport{}
	for _, p := range processes {
		for i := range p.last.Servers {
			s := &p.last.Servers[i]
			name := t.names.displayName(s.Name)
			byService[name] = append(byService[name], &serverReport{reporter{p, s.Origin, s.Total.Requests.Or(1) > 0}, s, p.servers[i]})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byService)) {
		for _, r := range countedOnce(byService[name]) {
			servers = addServer(servers, r.served(name))
		}
	}
	return servers
}
