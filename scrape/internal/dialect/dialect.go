// Package dialect maps other systems' metrics, and resil's, onto readings. It
// is the only code that knows the names of metrics.
package dialect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// Systems lists what is read, for messages.
const Systems = "resil, OpenTelemetry, service graphs, Istio, Linkerd, Envoy, Micrometer, Resilience4j, Sentinel, " +
	"go-grpc-middleware, ingress-nginx, Traefik, HAProxy, HikariCP, database/sql, pgxpool, pgbouncer_exporter and postgres_exporter"

// dialect maps one system's metrics onto the common model.
type dialect struct {
	name string
	// prefix starts the name of every metric that it reads. counters and gauges list the rest
	// of each name, separated by spaces. A counter that ends in "*" is a histogram or a summary.
	prefix, counters, gauges string
	// labels are the system's own, separated by spaces. They never identify an instance.
	labels string
	// subject gives the caller and the callee of a series. It is false for another
	// program's metric that happens to have the same name.
	subject func(text.Labels) (subject, bool)
	// read adds what one subject's series say.
	read func(*group, *output)
	// reconcile, if set, corrects the counts where the system counts one event in two counters.
	reconcile func(*rawCounts)
	// system is set for request telemetry.
	system *system
}

// dialects are read in this order. If two guard the same dependency, the first keeps the plain name.
var dialects = append([]*dialect{
	&resilDialect, &resilience4jDialect, &sentinelGoDialect, &sentinelJavaDialect, &envoyDialect,
	&hikariDialect, &databaseSQLDialect, &pgxpoolDialect, &otelPoolDialect, &pgbouncerDialect, &postgresDialect,
	&haproxyDialect, &processDialect,
}, requestDialects()...)

func (d *dialect) hasLabel(label string) bool {
	for own := range strings.FieldsSeq(d.labels) {
		if own == label {
			return true
		}
	}
	return false
}

// subject is what a group of series is about.
type subject struct {
	// The end that reports may have no name here, and then gets that of the process.
	caller, callee measure.Name
	side           side
	// thirdParty means that the process is neither the caller nor the callee.
	thirdParty bool
}

// side says which end of a call counted it.
type side uint8

const (
	atCaller side = iota
	atCallee
	atBoth
)

// self is the name of the one who reports.
func (s *subject) self() *measure.Name {
	if s.side == atCallee {
		return &s.callee
	}
	return &s.caller
}

func between(caller, callee string) subject {
	return subject{caller: measure.Name{Service: caller}, callee: measure.Name{Service: callee}}
}

// byLabel is the subject of dialects whose only name for the caller is
// Micrometer's customary tag.
func byLabel(dependency ...string) func(text.Labels) (subject, bool) {
	return func(l text.Labels) (subject, bool) { return between(l.Get("application"), l.Get(dependency...)), true }
}

// kind says how to take the step between two values of a series.
type kind uint8

const (
	gauge kind = iota
	counter
	// sumOrBucket is a histogram's sum or bucket, or a counter of time. It can fall a little
	// between two pages, which is no restart.
	sumOrBucket
	// perSecond holds what was counted in one second.
	perSecond
)

// Family places a metric in its dialect.
type Family struct {
	dialect *dialect
	name    string // as the dialect calls it
	kind    kind
	// unit, if set, turns the sum and the bounds of a histogram into seconds.
	unit float64
	// cluster is the part of an Envoy cluster's name that stands in the metric's.
	cluster string
	// application is the caller, where the metric is named after it.
	application string
}

var families = indexFamilies()

func indexFamilies() map[string]*Family {
	index := map[string]*Family{}
	for _, d := range dialects {
		if d.system != nil {
			d.system.index(d, index)
		}
		for name := range strings.FieldsSeq(d.gauges) {
			index[d.prefix+name] = &Family{dialect: d, name: name}
		}
		for name := range strings.FieldsSeq(d.counters) {
			if base, found := strings.CutSuffix(name, "*"); found {
				indexHistogram(index, d.prefix+base, Family{dialect: d, name: base})
			} else if strings.Contains(name, "seconds") || strings.HasSuffix(name, "_ns") {
				index[d.prefix+name] = &Family{dialect: d, name: name, kind: sumOrBucket}
			} else {
				index[d.prefix+name] = &Family{dialect: d, name: name, kind: counter}
			}
		}
	}
	return index
}

// indexHistogram adds a histogram's series. The bare name is that of a summary's quantiles.
func indexHistogram(index map[string]*Family, metric string, base Family) {
	for suffix, kind := range map[string]kind{"": gauge, "_count": counter, "_sum": sumOrBucket, "_bucket": sumOrBucket} {
		f := base
		f.name, f.kind = base.name+suffix, kind
		index[metric+suffix] = &f
	}
}

// output is where the dialects put what they read of one process.
type output struct {
	reading *measure.Reading
	process *measure.Process
	// before holds the edges of the process's last reading.
	before map[measure.EdgeKey]measure.State
	// recognised marks a page that is of a known system even without edges.
	recognised bool
	// taken holds the caller and dependency of each guard so far.
	taken map[[2]string]bool
	// servers holds the position of each in process.Servers.
	servers map[measure.ServerKey]int
}

func (o *output) note(text string) { o.reading.Note(text) }

// rawCounts is a step or a total as it was read, with what a dialect needs to reconcile it.
type rawCounts struct {
	*measure.Counts
	// raw holds the system's other counters over the same time, and rawTotal the same since its start.
	raw, rawTotal map[string]measure.Value
	now, before   *measure.State
}

// moveFailures gives another outcome to calls that were also counted as failures.
func (s *rawCounts) moveFailures(to measure.Outcome, n measure.Value) {
	s.Calls[to] = n
	s.Calls[measure.Failure] = s.Calls[measure.Failure].Minus(known(n.Or(0))).AtLeast(0)
}

// Reconcile corrects the counts in a recording of version 1, which holds them as they were read.
func Reconcile(system string, c *measure.Counts, raw, rawTotal map[string]measure.Value, now, before *measure.State) {
	i := slices.IndexFunc(dialects, func(d *dialect) bool { return d.name == system })
	if i >= 0 && dialects[i].reconcile != nil {
		dialects[i].reconcile(&rawCounts{c, raw, rawTotal, now, before})
	}
}

// countReader reads a group's counters, as totals or as steps.
type countReader func(*group) (measure.Counts, map[string]measure.Value)

// addGuard adds an edge that has limits of its own. Its counts, if it has any,
// are read twice: from the totals, and from each series' own difference.
func (o *output) addGuard(g *group, e measure.Edge, count countReader) *measure.Edge {
	e.System, e.Caller = g.dialect.name, g.caller
	if e.Dependency == "" {
		e.Dependency = cmp.Or(g.callee.Service, "unnamed")
	}
	// Two systems may guard the same dependency, each with its own limits.
	for o.taken[[2]string{e.Caller.Service, e.Dependency}] {
		e.Target.Service = cmp.Or(e.Target.Service, e.Dependency)
		e.Dependency += " (" + e.System + ")"
	}
	o.taken[[2]string{e.Caller.Service, e.Dependency}] = true
	o.process.Edges = append(o.process.Edges, e)
	added := &o.process.Edges[len(o.process.Edges)-1]
	if count == nil {
		return added
	}

	var rawTotal, raw map[string]measure.Value
	added.Total, rawTotal = count(g)
	if g.hasSteps {
		added.Step, raw = count(g.steps())
		added.Step.Seconds = o.process.Seconds
	}
	if reconcile := g.dialect.reconcile; reconcile != nil {
		reconcile(&rawCounts{&added.Total, rawTotal, rawTotal, &added.State, new(measure.State)})
		if before := o.before[e.EdgeKey]; g.hasSteps {
			reconcile(&rawCounts{&added.Step, raw, rawTotal, &added.State, &before})
		}
	}
	return added
}

// addMembers gives an edge the view of each member that a label names.
func addMembers(e *measure.Edge, g *group, label string, read func(*group) (served measure.Served, out bool)) {
	for name, member := range g.split(label) {
		m := measure.Member{Name: name}
		if m.Total, m.Out = read(member); g.hasSteps {
			m.Step, _ = read(member.steps())
		}
		if m.Total.Requests.IsKnown() || m.Out {
			e.ByMember = append(e.ByMember, m)
		}
	}
	slices.SortFunc(e.ByMember, func(a, b measure.Member) int { return strings.Compare(a.Name, b.Name) })
}

// processDialect reads what any process may export: its start time, its name and whether it is up.
var processDialect = dialect{
	gauges:  "process_start_time_seconds haproxy_process_start_time_seconds envoy_server_uptime target_info up",
	subject: func(text.Labels) (subject, bool) { return subject{}, true },
	read: func(g *group, o *output) {
		o.process.Started = g.get("haproxy_process_start_time_seconds", "process_start_time_seconds").highest()
		o.process.Uptime = g.highest("envoy_server_uptime")
	},
}
