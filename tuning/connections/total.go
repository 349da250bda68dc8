package connections

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

// Total is what all callers may open on one database.
type Total struct {
	Database string `json:"database"`
	// Pooler means that the database is a PgBouncer, and the connections its clients'.
	Pooler bool `json:"pooler,omitempty"`
	// Limit is unknown without an exporter or a flag. LimitFrom says where it comes from.
	Limit     scrape.Value `json:"limit"`
	LimitFrom string       `json:"limit_from,omitempty"`
	// Open is the server's own count of its connections, from any client.
	Open scrape.Value `json:"open"`
	// Pooled sums the callers that have a limit.
	Pooled  float64 `json:"pooled"`
	Callers []Share `json:"callers"` // largest first
	// Over means that the pools can pass the limit.
	Over bool `json:"over"`
	// Sources are those of the limit.
	Sources []string `json:"-"`

	pools Pools
}

// Share is what the instances of one caller may open.
type Share struct {
	Caller    string `json:"caller"`
	Instances int    `json:"instances"`
	// Connections is unknown when its pool has no limit.
	Connections scrape.Value `json:"connections"`
}

// Add gives a total for each database that has an exporter in the snapshot or a
// limit. It also returns the pools that look like a database's, and fit none.
func Add(pools Pools, snapshot *scrape.Snapshot, limits Limits) (totals []*Total, unmatched Pools) {
	read, byKey := serversOf(snapshot, pools), map[string]*Total{}
	pooled := slices.ContainsFunc(pools, func(p Pool) bool { return p.Kind == scrape.PgBouncer })
	for _, p := range pools {
		servers := read.find(&p)
		t := exported(servers)
		// Behind PgBouncer, a limit without a name applies to its pools, and not to those of its clients.
		name, given := limitOf(&p, limits, pooled && p.Kind != scrape.PgBouncer)
		switch {
		case given && (t == nil || !t.Pooler):
			t = cmp.Or(t, &Total{Database: cmp.Or(name, "the database")})
		case t == nil && p.IsOfADatabase():
			unmatched = append(unmatched, p)
			continue
		case t == nil:
			continue
		}
		key := fmt.Sprint(t.Database, t.Pooler, t.Sources)
		if byKey[key] == nil {
			byKey[key], totals = t, append(totals, t)
		}
		if t = byKey[key]; given && !t.Pooler {
			t.Limit, t.LimitFrom = scrape.Known(float64(limits[name])), "--max-connections"
		}
		t.pools = append(t.pools, p)
	}
	for _, t := range totals {
		t.sum()
	}
	return totals, unmatched
}

func limitOf(p *Pool, limits Limits, onlyByName bool) (name string, found bool) {
	for _, name := range []string{p.Dependency, p.Target} {
		if name != "" && limits[name] > 0 {
			return name, true
		}
	}
	return "", limits[""] > 0 && p.IsOfADatabase() && !onlyByName
}

// exported starts a total from what the servers' exporters say. It is nil for no servers.
func exported(servers []*scrape.Database) *Total {
	if len(servers) == 0 {
		return nil
	}
	first := servers[0]
	t := &Total{Database: "PostgreSQL at " + cmp.Or(first.Address, first.Source), Pooler: first.Pooler, LimitFrom: "max_connections"}
	for _, d := range servers {
		t.Limit = t.Limit.Plus(d.MaxConnections.Minus(scrape.Known(d.Reserved.Or(0))))
		t.Open, t.Sources = t.Open.Plus(d.Connections), append(t.Sources, d.Source)
	}
	switch {
	case len(servers) > 1:
		t.Database, t.LimitFrom = "PgBouncer", fmt.Sprintf("max_client_conn, over %d instances", len(servers))
	case first.Pooler:
		t.Database, t.LimitFrom = "PgBouncer", "max_client_conn"
	case first.Reserved.Or(0) > 0:
		t.LimitFrom = fmt.Sprintf("max_connections %s, less %s reserved", first.MaxConnections.Show(show.Number), show.Number(first.Reserved.Or(0)))
	}
	return t
}

func (t *Total) sum() {
	byCaller, unlimited := map[string]Pools{}, false
	for _, p := range t.pools {
		byCaller[p.Caller] = append(byCaller[p.Caller], p)
	}
	for _, pools := range byCaller {
		share := shareOf(pools)
		t.Callers, t.Pooled = append(t.Callers, share), t.Pooled+share.Connections.Or(0)
		unlimited = unlimited || !share.Connections.IsKnown()
	}
	slices.SortFunc(t.Callers, func(a, b Share) int {
		return cmp.Or(cmp.Compare(b.Connections.Or(math.Inf(1)), a.Connections.Or(math.Inf(1))), cmp.Compare(a.Caller, b.Caller))
	})
	t.Over = t.Limit.IsKnown() && (unlimited || t.Pooled > t.Limit.Or(0))
}

// shareOf takes a caller's guards to be in front of its connection pools, so that the smaller
// of the two limits it. If only one of them has a planned size, that size counts.
func shareOf(pools Pools) Share {
	var guards, connections Pool
	share := Share{Caller: pools[0].Caller}
	for _, p := range pools {
		layer := &guards
		if p.Kind != "" {
			layer = &connections
		}
		layer.Size, layer.planned, share.Instances = layer.Size+p.Size, layer.planned || p.planned, max(share.Instances, p.Instances)
	}
	switch {
	case connections.Size == 0 || guards.planned && !connections.planned:
		share.Connections = scrape.Known(guards.Size)
	case guards.Size == 0 || connections.planned && !guards.planned:
		share.Connections = scrape.Known(connections.Size)
	default:
		share.Connections = scrape.Known(min(guards.Size, connections.Size))
	}
	return share
}

// Includes reports whether that pool is part of the total.
func (t *Total) Includes(caller, dependency string) bool { return t.pools.Includes(caller, dependency) }

// String gives the sum, its parts and the limit, as part of a sentence.
func (t *Total) String() string {
	const few = 4
	var parts []string
	for _, share := range t.Callers[:min(len(t.Callers), few)] {
		part := "no limit"
		if n, limited := share.Connections.Get(); limited {
			part = show.Number(n)
		}
		if share.Caller != "" {
			part += " in " + share.Caller
		}
		parts = append(parts, part+" on "+show.Count(share.Instances, "instance"))
	}
	if more := len(t.Callers) - few; more > 0 {
		parts = append(parts, "and "+show.Count(more, "caller")+" more")
	}
	most := show.Count(int(t.Pooled), "connection")
	if !t.Callers[0].Connections.IsKnown() {
		most = "any number of connections"
	}
	text := fmt.Sprintf("the pools may open %s to %s (%s)", most, t.Database, strings.Join(parts, ", "))
	limit, known := t.Limit.Get()
	switch {
	case !known:
		return text + ", whose limit is not known"
	case t.Over:
		text += ", over"
	default:
		text += ", within"
	}
	if text += fmt.Sprintf(" its limit of %s (%s)", show.Number(limit), t.LimitFrom); t.Open.IsKnown() {
		text += "; it has " + show.Number(t.Open.Or(0)) + " now"
	}
	return text
}

// Fix says what to do about a total that is over.
func (t *Total) Fix() string {
	fix := fmt.Sprintf("keep the pools to %s in all, with room for the extra instances of a deploy, or raise ", t.Limit.Show(show.Number))
	switch {
	case t.Pooler:
		return fix + "max_client_conn"
	case slices.ContainsFunc(t.pools, func(p Pool) bool { return p.Kind == scrape.PgBouncer }):
		return fix + "max_connections"
	}
	return fix + "max_connections, or put a pooler such as PgBouncer in between"
}

// Note says which pools count toward no database, and how to change that.
func (all Pools) Note() string {
	var names []string
	for _, p := range all {
		names = append(names, strings.TrimPrefix(p.Caller+" -> "+p.Dependency, " -> "))
	}
	return "no one database fits the name of " + show.List(names, 3) +
		", so no total counts it; --alias can give a database's exporter that name"
}
