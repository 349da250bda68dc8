package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"time"

	"github.com/resiltop/resiltop/diagnose/alert"
	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// sizers keeps a sizer for each instance of each edge.
type sizers struct {
	all map[*measure.Instance]*seenSizer
}

type seenSizer struct {
	sizing.Sizer
	seen time.Time
}

// observe gives each sizer the verdicts that the alerts rest on, so that no size is taken from calls that
// have an alert.
func (s *sizers) observe(f *measure.Fleet, g *cause.Graph, status alert.Status, disturbed map[string]bool) {
	if s.all == nil {
		s.all = map[*measure.Instance]*seenSizer{}
	}
	faults := map[string]*alert.Group{}
	for i := range status.Groups {
		faults[status.Groups[i].Subject] = &status.Groups[i]
	}
	heldBack, cutShort := f.HeldBack(), cutShortEdges(g, status.Groups)
	for _, e := range g.Edges {
		state := sizing.State{HeldBack: heldBack[e.Edge], Suspect: e.Health.SlowEvidence > 0.02, Rebaselined: e.Health.Rebaselined}
		own, target := faults[e.String()], faults[e.Target]
		state.TimeoutsExplained = own == nil && (e.Health.Slow || disturbed[e.Target] && target == nil)
		switch pool, injected := e.WaitsForSmallPool(), injectedInto(g, e); {
		case injected != nil:
			state.Trouble, state.Since, state.FailuresExplained = "A fault is injected into "+injected.String(), injected.Injection.Since, true
			if !injected.Waits(e) {
				state.Trouble += ", and changes how many of these calls are made"
			}
		case cutShort[e] != nil:
			state.Trouble, state.Since, state.FailuresExplained = "The time limit of "+cutShort[e].Subject+" cuts these calls short", cutShort[e].Since, true
		case pool != nil:
			state.Trouble, state.Since = "Its calls wait for the pool of "+pool.String(), e.Health.Since
		case target != nil && target.Kind == cause.Overloaded:
			state.Trouble, state.Since = e.Target+" is overloaded", target.Since
		case e.Health.Slow:
			state.Trouble, state.Since, state.FromStart = slowCalls(e), e.Health.Since, e.Health.FromStart
		case e.Declining():
			state.Trouble, state.Since = "Nearly all calls are refused", e.Health.Since
		case !e.OnFallback.IsZero() && e.Pool.Full == 0:
			state.Trouble, state.Since = "Most calls get their fallback", e.OnFallback
		case disturbed[e.Target] && (own == nil || own.Kind != cause.Undersized):
			state.Trouble = "There is trouble in " + e.Target + " or behind it"
		}
		if state.Trouble == "" && e.HeldUpByDatabase() {
			state.Trouble = "The database holds its connections longer than usual"
		}
		for _, in := range e.All {
			one := s.all[in]
			if one == nil {
				one = &seenSizer{}
				s.all[in] = one
			}
			if one.seen = f.Now; !in.Stale || one.Sizes() == nil {
				one.Observe(in.Instance, stateOf(in, e, state))
			}
		}
	}
	maps.DeleteFunc(s.all, func(_ *measure.Instance, one *seenSizer) bool { return f.Now.Sub(one.seen) > health.ForgetAfter })
}

// injectedInto finds a fault that slows an edge's calls, fails them, or keeps many of them from being made.
func injectedInto(g *cause.Graph, e *cause.Edge) *cause.Injected {
	for _, j := range g.Injections {
		if !j.Injection.Affects(g.Now) || !j.Around[e.Caller] {
			continue
		}
		c := e.Health.After(cmp.Or(j.Injection.Since, e.First))
		usual := e.Health.Baseline.Rate * c.Seconds
		// The calls that a fault has held are all sent as it ends.
		if j.Waits(e) || j.Injection.On == 0 || c.Offered < 0.9*usual-2*math.Sqrt(usual) || c.TimedOut > 0.01*c.Tried+1 {
			return j
		}
	}
	return nil
}

func slowCalls(e *cause.Edge) string {
	return fmt.Sprintf("Calls to %s have turned slow (%s)", e.Target, e.Trouble().Evidence)
}

// stateOf adds what is wrong with one instance alone.
func stateOf(in *measure.Instance, e *cause.Edge, state sizing.State) sizing.State {
	if state.Trouble != "" {
		return state
	}
	if in.Lowered() || in.Step.Limited.Or(0) > 0 {
		state.Trouble = "The adaptive limit has come down, as it does when " + e.Target + " is overloaded"
	}
	if in.IsOpen() {
		state.Trouble = "Its breaker is not closed"
	}
	for i := range e.Health.Parts {
		if p := &e.Health.Parts[i]; p.Outlier && p.Slow && p.Name == in.Source {
			state.Trouble, state.Since, state.FromStart = slowCalls(e), p.Since, p.FromStart
		}
	}
	return state
}
