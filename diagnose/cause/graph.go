// Package cause says whose fault an incident is, from a call graph and its verdicts.
//
// The time that callers spend on a service, less the time that it spends on its
// dependencies, is its own, and errors subtract in the same way. Blame moves down
// the graph until it reaches a service whose own time or errors grew. Who else
// sees the trouble then tells the service from an instance, a link or a caller.
package cause

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/scrape"
)

// Graph is a fleet with its verdicts.
type Graph struct {
	Now      time.Time
	Edges    []*Edge    // by caller, then dependency
	Services []*Service // by name: every caller and every target

	// Injections are the edges that have a fault on, or have lately had.
	Injections []*Injected
	// NeverRead are the sources that may be instances of any service.
	NeverRead []string

	byName map[string]*Service
}

// Edge is one caller's calls to one dependency.
type Edge struct {
	*measure.Calls
	From, To *Service
	// Health is the verdict on the calls, whose parts are the caller's instances.
	// ByMember has the callee's instances as its parts, where the caller tells them apart.
	Health, ByMember health.Verdict
	// OnFallback is since when most calls have got their fallback, and zero if they have not.
	OnFallback time.Time
	// BeyondInjection is the trouble that a fault injected into these calls does not account for.
	BeyondInjection RealTrouble
}

// Service is a caller, a dependency or both.
type Service struct {
	Name    string
	In, Out []*Edge
	// Entry means that no other service is seen to call it.
	Entry bool
	// Server is nil for a service that does not show its incoming side.
	Server *measure.Service
	// Own is the verdict on that side, whose parts are its instances. Seen is on
	// the calls of all its callers together, if it has several.
	Own, Seen health.Verdict
	// NewRouteMix means that more of its requests are for slow routes, and no route is slower.
	NewRouteMix bool
	// Live and Down name the instances that can be read, and those that no longer can.
	Live, Down []string
	// WasDown names those that are down, and those that have come back in the last half minute.
	WasDown []string
}

// Verdict is the service's own, unless only its callers see trouble.
func (s *Service) Verdict() *health.Verdict {
	if own := s.Own.Worst(); own.Unhealthy() || s.Server != nil && !s.Seen.Unhealthy() {
		return own
	}
	return &s.Seen
}

// somewhatSlow is a milder test than a verdict, for calls that are looked at only
// because of a verdict nearby.
func somewhatSlow(v *health.Verdict, c health.Counts) bool {
	if w := v.Worst(); w.Slow && !w.Easing {
		return true
	}
	delay := v.Delay(c)
	return delay > 0 && delay >= 0.3*c.Ended*v.Baseline.Mean
}

// delayEach is the seconds that a call took beyond its usual.
func delayEach(v *health.Verdict, c health.Counts) float64 {
	return v.Delay(c) / max(c.Ended, c.Offered-c.Refused, 1)
}

func timingOut(c health.Counts) bool { return c.TimedOut > 0 && c.TimedOut >= c.Failed/2 }

// symptom is what is wrong with some calls, over the stretch that shows it best.
type symptom struct {
	verdict *health.Verdict
	from    time.Time
	health.Counts
	delayed, failing bool
	// refusals means that the errors are answers such as a 401.
	refusals bool
}

// symptomOf tells calls that wait from calls that get errors. Errors that are
// retried make calls slow as well, and timeouts are waits.
func symptomOf(v *health.Verdict, onset time.Time, retried bool) symptom {
	worst := v.Worst()
	if worst.Unhealthy() || onset.IsZero() {
		onset = worst.Since
	}
	s := symptom{verdict: worst, from: worst.RecentFrom(onset)}
	s.Counts = worst.After(s.from)
	switch {
	case timingOut(s.Counts) && (worst.Failing || s.TimedOut >= 0.02*s.Ended):
		s.delayed = true
	case worst.Unhealthy():
		s.failing = worst.Failing || retried && s.FailedShare() >= 0.1
		s.delayed = worst.Slow && (!s.failing || !retried)
	default:
		s.delayed = somewhatSlow(worst, s.Counts) && (!retried || s.FailedShare() < 0.1) && s.FailedShare() < 0.25
		s.failing = !s.delayed && s.Failed > 0
	}
	return s
}

func (s symptom) declinedShare() float64 { return s.Declined / max(s.Offered, s.Declined) }

// answersSymptom describes a service's requests by one of its verdicts.
func answersSymptom(v *health.Verdict) symptom {
	s := symptomOf(v, time.Time{}, false)
	if s.failing && s.Declined > max(s.Failed, s.Offered/2) && s.verdict.Baseline.Declined < health.MaxUsualDeclines {
		s.delayed, s.refusals = false, true
	}
	return s
}

// symptom describes the edge's calls. An edge with no verdict of its own is looked at from the given
// onset.
func (e *Edge) symptom(onset time.Time) symptom {
	if e.Breaker.Open > 0 && onset.IsZero() {
		onset = measure.SecondsBefore(e.Breaker.Since, max(e.Latest.Seconds, 1))
	}
	s := symptomOf(&e.Health, onset, e.Window.Retries.Or(0) > 0)
	if !s.from.Before(e.Now) {
		s.from = measure.SecondsBefore(e.Now, e.Window.Seconds) // It has had no calls, and others may have.
	}
	if !s.verdict.Slow && e.unusualRefusals(s.Counts) > max(s.Failed, 0.05*s.Offered) {
		s.delayed, s.failing, s.refusals = false, true, true
	}
	if !s.failing && e.Pool.Lowered > 0 {
		s.delayed = true // The limit keeps the calls that it admits too quick for a verdict.
	}
	if !s.delayed && !s.failing && e.wasInTrouble(s.Counts) {
		s.delayed = e.RecentShare(scrape.Timeout) > e.RecentShare(scrape.Failure)
		s.failing = !s.delayed
	}
	return s
}

// pastOnset leaves out the step in which the trouble began, for figures that are shown.
func (s symptom) pastOnset() symptom {
	if from := s.verdict.PastOnset(s.from); from.After(s.from) {
		s.from, s.Counts = from, s.verdict.After(from)
	}
	return s
}

// wasInTrouble reports an edge that has too few calls to go by, but was in trouble when it last had some.
func (e *Edge) wasInTrouble(c health.Counts) bool {
	out, _ := e.ClusterOut()
	byLastCalls := c.Ended < measure.EnoughCalls && e.RecentShare(scrape.Failure)+e.RecentShare(scrape.Timeout) >= 0.25
	return byLastCalls || out > 0 || c.Refused > 0 && e.Breaker.TrippedLately() || e.Breaker.Open > 0 || e.Now.Sub(e.Breaker.UnseenTrip) <= measure.TripShownFor || !e.OnFallback.IsZero()
}

// inexact reports an edge whose sums cannot be trusted to add up: its calls are
// cut short, held back or still in flight.
func (e *Edge) inexact(c health.Counts) bool {
	return e.Breaker.Open > 0 || e.Pool.Full > 0 || unfinished(&e.Health, c)
}

func unfinished(v *health.Verdict, c health.Counts) bool {
	backlog := c.Offered - c.Refused - c.Ended
	return v.Worst().Stalled || c.TimedOut > 0.1*c.Ended || c.Ended > 0 && math.Abs(backlog) > 0.1*c.Ended+2
}

// NewGraph links a fleet's edges and services. Their verdicts are for the caller to fill in.
func NewGraph(f *measure.Fleet) *Graph {
	g := &Graph{Now: f.Now, NeverRead: f.NeverRead, Edges: make([]*Edge, len(f.Edges)), byName: map[string]*Service{}}
	service := func(name string) *Service {
		if g.byName[name] == nil {
			s := &Service{Name: name, Server: f.Service(name), Entry: f.Entry(name)}
			s.Live, s.Down = f.Instances(name)
			g.byName[name], g.Services = s, append(g.Services, s)
		}
		return g.byName[name]
	}
	for i, calls := range f.Edges {
		e := &Edge{Calls: calls, From: service(calls.Caller), To: service(calls.Target)}
		g.Edges[i], e.From.Out, e.To.In = e, append(e.From.Out, e), append(e.To.In, e)
		if calls.Injection.Known() {
			g.Injections = append(g.Injections, injectedIn(f, e))
		}
	}
	for _, s := range f.Services {
		service(s.Name)
	}
	slices.SortFunc(g.Services, func(a, b *Service) int { return cmp.Compare(a.Name, b.Name) })
	return g
}

// Service is nil for a name that the graph does not have.
func (g *Graph) Service(name string) *Service { return g.byName[name] }
