package alert

import (
	"slices"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/measure"
)

// One cause gives one alert: these fold each alert that only repeats another.

// foldOnEdges folds each alert into one on the same edge, or service, that covers it.
func foldOnEdges(all []*held) {
	onEdge := map[measure.Edge][]*held{}
	for _, h := range all {
		if h.Caller != "" {
			onEdge[h.Edge] = append(onEdge[h.Edge], h)
		}
	}
	for _, h := range all {
		for _, other := range onEdge[h.Edge] {
			// An alert that is on show does not vanish behind one that is about to.
			if slices.Contains(other.covers, h.Kind) && (!other.Easing || h.Easing || h.shownAs == "") {
				h.foldedInto = other.Kind
				// Fallbacks are what a switch is turned on for.
				if switched := other.Kind == DegradeOn || other.Kind == BreakerForced; !switched && other.seenAt.Sub(h.provenAt) <= shortHold {
					other.Severity = worse(other.Severity, h.Severity)
				}
				break
			}
		}
	}
}

// foldRetries leaves a storm one alert, on its last hop, which names the whole path.
func foldRetries(all []*held, edges map[measure.Edge]*cause.Edge) {
	named := map[measure.Edge]*cause.Edge{}
	for _, h := range all {
		if e := edges[h.Edge]; e != nil && h.Kind == RetryAmplification && h.foldedInto == "" {
			for _, hop := range e.RetryingAbove() {
				named[hop.Edge] = e
			}
		}
	}
	for _, h := range all {
		if last := named[h.Edge]; last != nil && h.Kind == RetryAmplification {
			h.foldedInto = h.Kind + " on " + last.String()
		}
	}
}

// foldSymptoms hides "orders is slow" when that is known to be because of
// something else, as long as an alert nearer to the fault is left to stand for it.
func (g *Group) foldSymptoms() {
	distance := func(h *held) int {
		here := g.Subject == h.target || g.Subject == h.String() || g.Edge == h.Edge
		switch service := h.Kind == ServiceSlow || h.Kind == ServiceFailing; {
		case service && here:
			return 1
		case service:
			return 3
		case slices.Contains(illKinds, h.Kind) && !here:
			return 2
		}
		return 0
	}
	nearest := 3
	for _, h := range g.alerts {
		if h.foldedInto == "" && h.fault != nil {
			nearest = min(nearest, distance(h))
		}
	}
	for _, h := range g.alerts {
		if h.foldedInto == "" && distance(h) > nearest {
			h.foldedInto = "the trouble with " + h.Cause
		}
	}
}
