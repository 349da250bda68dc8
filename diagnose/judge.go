package diagnose

import (
	"maps"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// The share of failures that can pass for usual is lower where users see them.
const toleratedOnEdges, toleratedInServices = 0.05, 0.03

// judge keeps a detector for every edge and service.
type judge struct {
	edges    map[Edge]*edgeDetectors
	services map[string]*serviceDetectors
	// disturbed holds the services with trouble in or below them, as of the last snapshot.
	disturbed map[string]bool
	// thinned holds those whose traffic is thinned by trouble above them.
	thinned map[string]bool
	// lastDown is when each source that has lately been down last was.
	lastDown map[string]time.Time
	scratch  []health.Source
}

type edgeDetectors struct {
	calls, members health.Group
	fallbacks      health.Majority
	real           cause.RealTrouble
	seen           time.Time
}

type serviceDetectors struct {
	own, callers health.Group
	routes       cause.RouteMix
	seen         time.Time
}

// observe gives the fleet its verdicts.
func (j *judge) observe(f *measure.Fleet, window time.Duration) *cause.Graph {
	if j.edges == nil {
		j.edges, j.services, j.lastDown = map[Edge]*edgeDetectors{}, map[string]*serviceDetectors{}, map[string]time.Time{}
	}
	cutOff := f.ServicesBelow(func(e *measure.Calls) bool { return e.Breaker.Open > 0 })
	shortcuts := f.ServicesAbove((*measure.Calls).TookShortcuts)
	injectedBefore := f.ServicesAbove((*measure.Calls).InjectedBefore)
	g := cause.NewGraph(f)
	j.noteDown(g)
	lookAt := func(service string) health.Look {
		look := health.Look{
			At: f.Now, Window: window, Disturbed: j.disturbed[service] || j.thinned[service], Shortcuts: shortcuts[service], CutOff: cutOff[service],
			InjectedBefore: injectedBefore[service],
		}
		for _, injected := range g.Injections {
			if injected.Injection.Affects(f.Now) {
				look.Injected, look.Disturbed = look.Injected || injected.Above[service], look.Disturbed || injected.Around[service]
			}
		}
		return look
	}

	for _, e := range g.Edges {
		look := lookAt(e.Target)
		look.Tolerated, look.Crowded, look.CutOff = toleratedOnEdges, e.Pool.Full > 0, cutOff[e.Caller] || e.Breaker.Open > 0
		look.Injected, look.InjectedBefore = look.Injected || e.Injection.Affects(f.Now), look.InjectedBefore || e.InjectedBefore()
		// To resil, a cache miss and a query that finds no row are declined calls too.
		look.DeclinesMatter = !e.Outside && !e.UsesResil()
		if f.Now.Sub(e.First) < health.LongestStart*time.Second {
			look.Ceiling = ceiling(e)
		}
		j.judgeEdge(e, look)
	}
	for _, s := range g.Services {
		j.judgeService(s, f.To[s.Name], lookAt(s.Name))
		corroborate(s.In)
		corroborate(s.Out)
	}
	j.acceptMixes(g)
	maps.DeleteFunc(j.edges, func(_ Edge, d *edgeDetectors) bool { return f.Now.Sub(d.seen) > measure.ForgetAfter })
	maps.DeleteFunc(j.services, func(_ string, d *serviceDetectors) bool { return f.Now.Sub(d.seen) > measure.ForgetAfter })

	disturbing, thinning := map[*measure.Calls]bool{}, map[*measure.Calls]bool{}
	for _, e := range g.Edges {
		if disturbs(e) {
			disturbing[e.Calls] = true
		}
		if failsMuch(&e.Health) || failsMuch(&e.From.Own) || e.Any((*measure.Instance).Refuses) || !e.OnFallback.IsZero() {
			thinning[e.Calls] = true
		}
	}
	j.disturbed = f.ServicesAbove(func(e *measure.Calls) bool { return disturbing[e] })
	j.thinned = f.ServicesBelow(func(e *measure.Calls) bool { return thinning[e] })
	for _, s := range g.Services {
		if s.Own.Slow || s.Seen.Slow {
			j.disturbed[s.Name] = true
		}
	}
	return g
}

// noteDown tells each service which of its instances have lately been down. One
// that had never been read is known to be its instance only once it is back.
func (j *judge) noteDown(g *cause.Graph) {
	const lately = 30 * time.Second
	maps.DeleteFunc(j.lastDown, func(_ string, at time.Time) bool { return g.Now.Sub(at) > lately })
	for _, source := range g.NeverRead {
		j.lastDown[source] = g.Now
	}
	for _, s := range g.Services {
		for _, source := range s.Down {
			j.lastDown[source] = g.Now
		}
		if len(j.lastDown) > 0 {
			s.WasDown = slices.DeleteFunc(slices.Concat(s.Down, s.Live), func(source string) bool { return j.lastDown[source].IsZero() })
		}
	}
}

func (j *judge) judgeEdge(e *cause.Edge, look health.Look) {
	d := j.edges[e.Edge]
	if d == nil {
		d = &edgeDetectors{}
		j.edges[e.Edge] = d
	}
	if d.seen = look.At; len(e.Live) == 0 {
		return
	}
	var whole health.Source
	whole, j.scratch = e.Sources(j.scratch)
	e.Health = d.calls.Observe(whole, j.scratch, look)
	if len(e.Members) > 1 {
		whole, j.scratch = e.MemberSources(j.scratch)
		e.ByMember = d.members.Observe(whole, j.scratch, look)
	}
	some, all := e.Fallbacks()
	d.fallbacks.Observe(some, all, e.Step.Seconds, look)
	if since, holds := d.fallbacks.Holds(); holds {
		e.OnFallback = since
	}
	d.real.Update(e)
	e.Real = d.real
}

func (j *judge) judgeService(s *cause.Service, in []*measure.Calls, look health.Look) {
	d := j.services[s.Name]
	if d == nil {
		d = &serviceDetectors{}
		j.services[s.Name] = d
	}
	d.seen = look.At
	// Calls that are too few on any one edge may be enough together.
	if look.Tolerated = toleratedOnEdges; len(in) > 1 {
		s.Seen = d.callers.Observe(measure.SourceOf(in...), nil, look)
	}
	if look.Tolerated = toleratedInServices; s.Server != nil && len(s.Server.Live) > 0 {
		var whole health.Source
		whole, j.scratch = s.Server.Sources(j.scratch)
		s.Own = d.own.Observe(whole, j.scratch, look)
		s.NewRouteMix = d.routes.Changed(s, look.At)
	}
}

// acceptMixes goes by the edge on which the kinds of call can be told apart. Further up they blur.
func (j *judge) acceptMixes(g *cause.Graph) {
	for _, s := range g.Services {
		if s.OnlyMix(nil) {
			j.services[s.Name].own.Accept(&s.Own)
		}
		for _, e := range s.In {
			if s.OnlyMix(e) {
				j.edges[e.Edge].calls.Accept(&e.Health)
				j.services[s.Name].callers.Accept(&s.Seen)
			}
		}
	}
}

// ceiling is the P99 of the target's own answers, or else of its other callers' calls.
func ceiling(e *cause.Edge) (seconds float64) {
	if s := e.To.Server; s != nil && s.Window.Duration.Count.Or(0) >= measure.EnoughCalls {
		return s.Window.Duration.Quantile(0.99).Or(0)
	}
	for _, other := range e.To.In {
		if other != e && other.Window.SlotTime.Count.Or(0) >= measure.EnoughCalls {
			seconds = max(seconds, other.Figures.P99Seconds.Or(0))
		}
	}
	return seconds
}

func corroborate(edges []*cause.Edge) {
	var doubtful []*health.Verdict
	for _, e := range edges {
		if e.Health.Doubtful() {
			doubtful = append(doubtful, &e.Health)
		}
	}
	health.Corroborate(doubtful)
}

// disturbs reports an edge that makes its caller slower, or falsely faster, than it would be.
func disturbs(e *cause.Edge) bool {
	return e.Health.Slow || failsMuch(&e.Health) || !e.OnFallback.IsZero() || e.Any((*measure.Instance).Refuses)
}

func failsMuch(v *health.Verdict) bool {
	return v.Failing && v.After(v.Lately(v.Since)).FailedShare() >= sizing.FailingShare
}
