package scrape

import (
	"slices"
	"strings"
)

// dialect maps one system's metrics onto the common model.
type dialect struct {
	name string
	// prefix and metrics, which are separated by spaces, spell the names that
	// it reads. No other line of a page is parsed.
	prefix, metrics string
	// subject says whose series this is. An empty caller means the source's own name.
	subject func(sample) edgeKey
	// read adds what one subject's series say to the reading.
	read func(*group, *reading)
	// settle, if set, completes a step from counters that overlap. Their
	// differences can fall, so they cannot be taken when the page is read.
	settle func(step *Counts, raw map[string]Value, now, before *edgeReading)
}

var dialects = []*dialect{
	&resilDialect, &resilience4jDialect, &springDialect, &envoyDialect,
	&hikariDialect, &databaseSQLDialect, &haproxyDialect, &processDialect,
}

// byLabel is the subject of dialects whose only name for the caller is
// Micrometer's customary tag.
func byLabel(dependency string) func(sample) edgeKey {
	return func(s sample) edgeKey { return edgeKey{s.label("application"), s.label(dependency)} }
}

type edgeKey struct{ Caller, Dependency string }

// family places a metric in its dialect.
type family struct {
	dialect *dialect
	name    string // without the prefix
}

var families = indexFamilies()

func indexFamilies() map[string]*family {
	index := map[string]*family{}
	for _, d := range dialects {
		for name := range strings.FieldsSeq(d.metrics) {
			index[d.prefix+name] = &family{d, name}
		}
	}
	return index
}

// group holds the series that one dialect has about one subject.
type group struct {
	edgeKey
	dialect *dialect
	series  map[string]*series
}

// get returns the series of the first of the names that the page has: later
// names are other spellings of the same metric.
func (g *group) get(names ...string) series {
	for _, name := range names {
		if s := g.series[name]; s != nil {
			return *s
		}
	}
	return nil
}

func (g *group) sum(names ...string) Value { return g.get(names...).sum() }

// highest is for ages and times, which do not add up.
func (g *group) highest(name string) Value { return g.get(name).highest() }

func (g *group) histogram(name string, unit float64) Histogram {
	return newHistogram(g.get(name+"_count"), g.get(name+"_sum"), g.get(name+"_bucket"), unit)
}

// note tells the user, once, of something about the source.
func (r *reading) note(text string) {
	if !slices.Contains(r.Notes, text) {
		r.Notes = append(r.Notes, text)
	}
}

// processDialect tells one process from another where a system's own metrics do not.
var processDialect = dialect{
	metrics: "process_start_time_seconds haproxy_process_start_time_seconds envoy_server_uptime",
	subject: func(sample) edgeKey { return edgeKey{} },
	read: func(g *group, r *reading) {
		r.Started = g.sum("haproxy_process_start_time_seconds", "process_start_time_seconds")
		r.Uptime = g.highest("envoy_server_uptime")
	},
}
