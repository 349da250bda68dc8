package diagnose

import "slices"

// One cause gives one alert: these fold each alert that only repeats another.

// foldOnEdges folds each alert into one on the same edge that covers it.
func foldOnEdges(held []*heldAlert) {
	onEdge := map[Edge][]*heldAlert{}
	for _, h := range held {
		if h.Dependency != "" {
			onEdge[h.Edge] = append(onEdge[h.Edge], h)
		}
	}
	for _, h := range held {
		for _, other := range onEdge[h.Edge] {
			// An alert that is on show does not vanish behind one that is about to.
			if slices.Contains(other.covers, h.Kind) && (!other.Easing || h.Easing || h.shownAs == "") {
				h.foldedInto = other.Kind
				other.Severity = worse(other.Severity, h.Severity)
				break
			}
		}
	}
}

// foldRetries leaves a storm one alert, on its last hop, which names the whole path.
func (g *callGraph) foldRetries(held []*heldAlert) {
	named := map[Edge]*edgeWatch{}
	for _, h := range held {
		if e := g.byName[h.Edge]; e != nil && h.Kind == RetryAmplification && h.foldedInto == "" {
			for _, hop := range e.retryingAbove() {
				named[hop.Edge] = e
			}
		}
	}
	for _, h := range held {
		if last := named[h.Edge]; last != nil && h.Kind == RetryAmplification {
			h.foldedInto = h.Kind + " on " + last.String()
		}
	}
}

// foldSymptoms hides "orders is slow" when it is known to be slow because of
// something else, as long as some alert is left to stand for the cause.
func (g *callGraph) foldSymptoms(group *causeGroup) {
	isSymptom := func(h *heldAlert) bool {
		return slices.Contains(illKinds, h.Kind) && g.byName[h.Edge].fault.because != nil
	}
	if !slices.ContainsFunc(group.alerts, func(h *heldAlert) bool { return h.foldedInto == "" && !isSymptom(h) }) {
		return
	}
	for _, h := range group.alerts {
		if h.foldedInto == "" && isSymptom(h) {
			h.foldedInto = "the trouble with " + h.Cause
		}
	}
}
