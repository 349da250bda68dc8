package dialect

import (
	"strings"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// sentinelGoDialect has neither errors nor times: only what passed and what was blocked.
var sentinelGoDialect = dialect{
	name:     "Sentinel",
	prefix:   "sentinel_go_",
	counters: "handled_total circuit_breaker_state_changed_total",
	labels:   "resource result block_type from_state to_state",
	subject:  func(l text.Labels) (subject, bool) { return between(l.Get("app"), l.Get("resource")), true },
	read: func(g *group, o *output) {
		var e measure.Edge
		// It has no gauge for the state. A breaker that left Closed and has not come back is not closed.
		if changes := g.get("circuit_breaker_state_changed_total"); changes.exists() {
			e.Breaker = &measure.Breaker{State: resil.StateClosed}
			if changes.sumOf("from_state", "Closed").Or(0) > changes.sumOf("to_state", "Closed").Or(0) {
				e.Breaker.State = resil.StateOpen
			}
		}
		o.addGuard(g, e, sentinelGoCounts)
	},
}

func sentinelGoCounts(g *group) (c measure.Counts, _ map[string]measure.Value) {
	if handled := g.get("handled_total"); handled.exists() {
		c.Arrivals = known(handled.sum().Or(0))
		open, full := handled.sumOf("block_type", "BlockTypeCircuitBreaking").Or(0), handled.sumOf("block_type", "BlockTypeIsolation").Or(0)
		c.Calls[measure.RejectedOpen], c.Calls[measure.RejectedFull] = known(open), known(full)
		c.Calls[measure.RejectedRate] = known(handled.sumOf("result", "block").Or(0) - open - full).AtLeast(0)
	}
	if changes := g.get("circuit_breaker_state_changed_total"); changes.exists() {
		to := func(state string) measure.Value { return known(changes.sumOf("to_state", state).Or(0)) }
		c.Opens, c.Closes, c.HalfOpens = to("Open"), to("Closed"), to("HalfOpen")
	}
	return c, nil
}

// SentinelJava gives the one metric of Sentinel's Java exporter, which bears the
// application's name. Each of its samples counts one second.
func SentinelJava(metric string) *Family {
	f := &Family{dialect: &sentinelJavaDialect, name: "second", kind: perSecond}
	if metric != "SENTINEL_APP" {
		f.application = metric
	}
	return f
}

// IsPerSecond reports whether each sample holds what was counted at its own time.
func (f *Family) IsPerSecond() bool { return f.kind == perSecond }

// SentinelJavaMatchers find that metric in Prometheus.
const SentinelJavaMatchers = `type="passQps",resource!="",classification!=""`

var sentinelJavaDialect = dialect{
	name:   "Sentinel",
	labels: "resource classification type",
	subject: func(l text.Labels) (subject, bool) {
		resource := l.Get("resource")
		// Names such as __cpu_usage__ are no calls.
		return between("", resource), resource != "" && !strings.HasPrefix(resource, "__")
	},
	read: func(g *group, o *output) {
		e := o.addGuard(g, measure.Edge{}, sentinelJavaCounts)
		e.Total = measure.Counts{}
	},
}

func sentinelJavaCounts(g *group) (c measure.Counts, _ map[string]measure.Value) {
	all := g.get("second")
	count := func(kind string) float64 { return all.sumOf("type", kind).Or(0) }
	passed, blocked, failed := count("passQps"), count("blockQps"), count("exceptionQps")
	c.Arrivals = known(passed + blocked)
	c.Calls[measure.Success], c.Calls[measure.Failure] = known(max(passed-failed, 0)), known(failed)
	// It does not say which rule blocked a call.
	c.Calls[measure.RejectedRate] = known(blocked)

	// Each second has its own mean, in the same order as its count.
	ofType := func(kind string) series { return all.where(func(l text.Labels) bool { return l.Get("type") == kind }) }
	counts, means := ofType("passQps"), ofType("rt")
	if len(counts.samples) == len(means.samples) {
		c.SlotTime = measure.Histogram{Count: known(passed), Sum: known(0)}
		for i := range means.samples {
			c.SlotTime.Sum = c.SlotTime.Sum.Plus(known(means.value(&means.samples[i]) * counts.value(&counts.samples[i]) * milliseconds))
		}
	}
	return c, nil
}

// sentinelResources keeps the rows of resources that are idle, which the Java exporter leaves out.
type sentinelResources map[string]bool

func (seen *sentinelResources) fillIn(p *Page) {
	if p.sentinel == nil {
		return
	}
	if *seen == nil {
		*seen = sentinelResources{}
	}
	present := map[string]bool{}
	for _, in := range p.instances {
		for _, g := range in.groups {
			if g.dialect == &sentinelJavaDialect && in.identity == "" && len(*seen) < measure.MaxEdges {
				present[g.callee.Service], (*seen)[g.callee.Service] = true, true
			}
		}
	}
	for resource := range *seen {
		if !present[resource] {
			labels := text.AppendLabel(nil, "resource", resource)
			// A page that is full has rows enough.
			_ = p.AddTo(p.sentinel, text.Sample{ID: text.ID(labels), Labels: text.Labels(labels)})
		}
	}
}
