package alert

import (
	"slices"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/measure"
)

// One cause should give one alert. These functions fold away the alerts that only repeat another.

// foldOnEdges folds each alert into one on the same edge, or service, that implies it.
func foldOnEdges(all []*tracked) {
	onEdge := map[measure.Edge][]*tracked{}
	for _, h := range all {
		if h.Caller != "" {
			onEdge[h.Edge] = append(onEdge[h.Edge], h)
		}
	}
	for _, h := range all {
		for _, other := range onEdge[h.Edge] {
			// An alert that is being shown is not folded into one that is about to clear.
			if slices.Contains(other.implies, h.Kind) && (!other.Easing || h.Easing || h.shownAs == "") {
				h.foldedInto = other.Kind
				// A switch is turned on to get fallbacks, so they do not make its alert more severe.
				if !other.isSwitch() && other.seenAt.Sub(h.raisedAt) <= shortHold {
					other.Severity = worse(other.Severity, h.Severity)
				}
				break
			}
		}
	}
}

func (h *tracked) isSwitch() bool { return h.Kind == DegradeOn || h.Kind == BreakerForced }

// foldRetries leaves a storm one alert, on its last hop, which names the whole path.
func foldRetries(all []*tracked, edges map[measure.Edge]*cause.Edge) {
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

// foldSymptoms hides "orders is slow" when the cause lies elsewhere and an alert nearer to that cause is
// shown.
func (g *Group) foldSymptoms() {
	distance := func(h *tracked) int {
		here := g.Subject == h.target || g.Subject == h.String() || g.Edge == h.Edge
		switch service := h.Kind == ServiceSlow || h.Kind == ServiceFailing; {
		case service && here:
			return 1
		case service:
			return 3
		case slices.Contains(healthKinds, h.Kind) && !here:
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
	var failsBadly bool
	for _, h := range g.alerts {
		if h.foldedInto == "" && distance(h) > nearest {
			h.foldedInto = "the trouble with " + h.Cause
			failsBadly = failsBadly || h.Kind == ServiceFailing && h.Severity == Critical && !h.Easing
		}
	}
	// The alert that is left takes over the severity of the errors that users get.
	if i := slices.IndexFunc(g.alerts, func(h *tracked) bool { return h.foldedInto == "" && h.fault != nil && !h.Easing && !h.isSwitch() }); failsBadly && i >= 0 {
		if !slices.ContainsFunc(g.alerts, func(h *tracked) bool { return h.foldedInto == "" && h.Severity == Critical && !h.Easing }) {
			g.alerts[i].Severity = Critical
		}
	}
}
