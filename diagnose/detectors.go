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

// These are the highest shares of failures that can count as usual. A service's is lower, since users see
// its errors.
const maxUsualEdgeErrors, maxUsualServiceErrors = 0.05, 0.03

// detectors keeps a detector for every edge and service.
type detectors struct {
	edges    map[Edge]*edgeDetectors
	services map[string]*serviceDetectors
	// disturbed holds the services with trouble in or below them, as of the last snapshot.
	disturbed map[string]bool
	// belowTrouble holds the services that get fewer calls than usual, because of trouble above them.
	belowTrouble map[string]bool
	// lastDown holds, for each source that was down in the last half minute, when it last was.
	lastDown map[string]time.Time
	scratch  []health.Source
}

type edgeDetectors struct {
	calls, members  health.Group
	fallbacks       health.Majority
	beyondInjection cause.RealTrouble
	seen            time.Time
}

type serviceDetectors struct {
	own, callers health.Group
	routes       cause.RouteMix
	seen         time.Time
}

// observe gives the fleet its verdicts.
func (all *detectors) observe(f *measure.Fleet, window time.Duration) *cause.Graph {
	if all.edges == nil {
		all.edges, all.services, all.lastDown = map[Edge]*edgeDetectors{}, map[string]*serviceDetectors{}, map[string]time.Time{}
	}
	cutOff := f.ServicesBelow(func(e *measure.Calls) bool { return e.Breaker.Open > 0 })
	shortcuts := f.ServicesAbove((*measure.Calls).OftenFailedFast)
	injectedBefore := f.ServicesAbove((*measure.Calls).InjectedBefore)
	g := cause.NewGraph(f)
	all.noteDown(g)
	infoFor := func(service string) health.StepInfo {
		info := health.StepInfo{
			At: f.Now, Window: window, Disturbed: all.disturbed[service] || all.belowTrouble[service], FailedFastBelow: shortcuts[service], CutOff: cutOff[service],
			InjectedBefore: injectedBefore[service],
		}
		for _, injected := range g.Injections {
			if injected.Injection.Affects(f.Now) {
				info.Injected, info.Disturbed = info.Injected || injected.Above[service], info.Disturbed || injected.Around[service]
			}
		}
		return info
	}

	for _, e := range g.Edges {
		info := infoFor(e.Target)
		info.MaxUsualErrors, info.PoolFull, info.CutOff = maxUsualEdgeErrors, e.Pool.Full > 0, cutOff[e.Caller] || e.Breaker.Open > 0
		info.Injected, info.InjectedBefore = info.Injected || e.Injection.Affects(f.Now), info.InjectedBefore || e.InjectedBefore()
		// To resil, a cache miss and a query that finds no row are declined calls too.
		info.DeclinesMatter = !e.Outside && !e.UsesResil()
		if f.Now.Sub(e.First) < health.MaxColdStartSeconds*time.Second {
			info.PeerP99 = peerP99(e)
		}
		all.observeEdge(e, info)
	}
	for _, s := range g.Services {
		all.observeService(s, f.To[s.Name], infoFor(s.Name))
		corroborate(s.In)
		corroborate(s.Out)
	}
	all.acceptMixes(g)
	maps.DeleteFunc(all.edges, func(_ Edge, d *edgeDetectors) bool { return f.Now.Sub(d.seen) > health.ForgetAfter })
	maps.DeleteFunc(all.services, func(_ string, d *serviceDetectors) bool { return f.Now.Sub(d.seen) > health.ForgetAfter })

	disturbing, holdsBack := map[*measure.Calls]bool{}, map[*measure.Calls]bool{}
	for _, e := range g.Edges {
		if disturbs(e) {
			disturbing[e.Calls] = true
		}
		if failsOften(&e.Health) || failsOften(&e.From.Own) || e.Any((*measure.Instance).Refuses) || !e.OnFallback.IsZero() {
			holdsBack[e.Calls] = true
		}
	}
	all.disturbed = f.ServicesAbove(func(e *measure.Calls) bool { return disturbing[e] })
	all.belowTrouble = f.ServicesBelow(func(e *measure.Calls) bool { return holdsBack[e] })
	for _, s := range g.Services {
		if s.Own.Slow || s.Seen.Slow {
			all.disturbed[s.Name] = true
		}
	}
	return g
}

// noteDown tells each service which of its instances have lately been down. One
// that had never been read is known to be its instance only once it is back.
func (all *detectors) noteDown(g *cause.Graph) {
	const lately = 30 * time.Second
	maps.DeleteFunc(all.lastDown, func(_ string, at time.Time) bool { return g.Now.Sub(at) > lately })
	for _, source := range g.NeverRead {
		all.lastDown[source] = g.Now
	}
	for _, s := range g.Services {
		for _, source := range s.Down {
			all.lastDown[source] = g.Now
		}
		if len(all.lastDown) > 0 {
			s.WasDown = slices.DeleteFunc(slices.Concat(s.Down, s.Live), func(source string) bool { return all.lastDown[source].IsZero() })
		}
	}
}

func (all *detectors) observeEdge(e *cause.Edge, info health.StepInfo) {
	d := all.edges[e.Edge]
	if d == nil {
		d = &edgeDetectors{}
		all.edges[e.Edge] = d
	}
	if d.seen = info.At; len(e.Live) == 0 {
		return
	}
	var whole health.Source
	whole, all.scratch = e.Sources(all.scratch)
	e.Health = d.calls.Observe(whole, all.scratch, info)
	if len(e.Members) > 1 {
		whole, all.scratch = e.MemberSources(all.scratch)
		e.ByMember = d.members.Observe(whole, all.scratch, info)
	}
	fellBack, ended := e.Fallbacks()
	d.fallbacks.Observe(fellBack, ended, e.Step.Seconds, info)
	if since, holds := d.fallbacks.Holds(); holds {
		e.OnFallback = since
	}
	d.beyondInjection.Update(e)
	e.BeyondInjection = d.beyondInjection
}

func (all *detectors) observeService(s *cause.Service, in []*measure.Calls, info health.StepInfo) {
	d := all.services[s.Name]
	if d == nil {
		d = &serviceDetectors{}
		all.services[s.Name] = d
	}
	d.seen = info.At
	// Calls that are too few on any one edge may be enough together.
	if info.MaxUsualErrors = maxUsualEdgeErrors; len(in) > 1 {
		s.Seen = d.callers.Observe(measure.SourceOf(in...), nil, info)
	}
	if info.MaxUsualErrors = maxUsualServiceErrors; s.Server != nil && len(s.Server.Live) > 0 {
		var whole health.Source
		whole, all.scratch = s.Server.Sources(all.scratch)
		info.DeclinesMatter = s.Entry // Further down, the caller's edge shows it.
		s.Own = d.own.Observe(whole, all.scratch, info)
		s.NewRouteMix = d.routes.Changed(s, info.At)
	}
}

// acceptMixes withdraws the "slow" verdicts that come only from more calls of a slow kind, and makes the
// new mix the baseline.
func (all *detectors) acceptMixes(g *cause.Graph) {
	// A service is cleared only once what it calls has been, so this goes round until nothing changes.
	for again := true; again; {
		again = false
		for _, s := range g.Services {
			if s.OnlyMixChanged(nil) {
				all.services[s.Name].own.Accept(&s.Own)
				again = true
			}
			for _, e := range s.In {
				if s.OnlyMixChanged(e) {
					all.edges[e.Edge].calls.Accept(&e.Health)
					all.services[s.Name].callers.Accept(&s.Seen)
					again = true
				}
			}
		}
	}
}

// peerP99 is how long others see an edge's target take: its own P99, or else that of its other callers. It
// is 0 if none has enough calls.
func peerP99(e *cause.Edge) (seconds float64) {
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
	var suspects []*health.Verdict
	for _, e := range edges {
		if e.Health.Suspect() {
			suspects = append(suspects, &e.Health)
		}
	}
	health.Corroborate(suspects)
}

// disturbs reports an edge that makes its caller slower than usual, or quicker because calls fail at once.
func disturbs(e *cause.Edge) bool {
	return e.Health.Slow || e.To.Own.Worst().Slow || failsOften(&e.Health) || !e.OnFallback.IsZero() || e.Any((*measure.Instance).Refuses)
}

func failsOften(v *health.Verdict) bool {
	return v.Failing && v.After(v.RecentFrom(v.Since)).FailedShare() >= sizing.FailingShare
}
