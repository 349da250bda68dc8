package diagnose

import (
	"cmp"
	"strings"
	"time"

	"github.com/resiltop/resiltop/internal/show"
)

// describe writes a cause in one line, with and without its age.
func (g *callGraph) describe(group *causeGroup, now time.Time) (message, timeless string) {
	e, age := group.origin, now.Sub(group.since())
	if !group.active {
		message = g.headline(e, " was ") + " (" + e.fault.evidence.String() + "); that has stopped"
		return message, message
	}
	began := ", for " + show.Age(age)
	switch {
	case age < time.Second:
		began = ""
	case e.health.stalled && !e.usual.known():
		// The evidence is an age already.
		began = ""
	case group.since().Sub(e.first) < time.Second/2: // A source's clock and ours differ a little.
		began = ", for at least " + show.Age(age)
	case e.fault.kind == faultSlow && e.fault.evidence.errors == "" && e.breaker.open == 0:
		// The evidence is a change, which happened at a moment.
		began = ", " + show.Age(age) + " ago"
	}
	start, end := g.headline(e, " is ")+" ("+e.fault.evidence.String(), ")"+g.effects(group)
	return start + began + end, start + end
}

func (g *callGraph) headline(e *edgeWatch, is string) string {
	switch e.fault.kind {
	case faultUndersized:
		if !e.usual.known() || e.usual.mean() > patienceSeconds {
			return "the pool of " + e.String() + is + "too small, or " + e.target + is + "slow"
		}
		return "the pool of " + e.String() + is + "too small"
	case faultLimited:
		return e.String() + is + "over its rate limit"
	case faultSwitched:
		return e.String() + is + "switched off"
	}
	if idle := g.idleBelow(e); e.fault.blind && idle != "" {
		return e.target + ", or " + idle + " behind it," + is + e.fault.kind
	}
	return e.target + is + e.fault.kind
}

// effects says how far the fault reaches, what amplifies it and what hides it.
func (g *callGraph) effects(group *causeGroup) string {
	parts := []string{""}
	if reach := group.reach(); reach != "" {
		parts = append(parts, reach)
	}
	var retried float64
	hiddenAt := ""
	for _, h := range group.alerts {
		if h.Easing {
			continue
		}
		if h.Kind == RetryAmplification && h.foldedInto == "" && g.byName[h.Edge] != nil {
			retried = max(retried, g.byName[h.Edge].path.retried)
		}
		if h.Kind == SilentOpenBreaker {
			hiddenAt = cmp.Or(hiddenAt, h.Caller)
		}
	}
	if retried > edgeAmplification {
		parts = append(parts, "retries multiply the load "+aboutTimes(retried))
	}
	if hiddenAt != "" {
		parts = append(parts, "a fallback in "+hiddenAt+" hides it")
	}
	return strings.Join(parts, "; ")
}

// idleBelow names what the target calls, when none of it has traffic to be judged by.
func (g *callGraph) idleBelow(e *edgeWatch) string {
	below := g.from[e.target]
	for _, edge := range below {
		if edge.figures.Rate.Or(0) > 0 || len(edge.live) == 0 {
			return ""
		}
	}
	switch len(below) {
	case 0:
		return ""
	case 1:
		return below[0].target
	}
	return "something"
}

// reach says how far the fault has spread.
func (c *causeGroup) reach() string {
	saturated, affected := map[string]bool{}, map[string]bool{}
	for _, h := range c.alerts {
		ownPool := h.Edge == c.origin.Edge && !c.origin.fault.blamesTarget()
		if h.Dependency == "" || ownPool || h.Easing {
			continue
		}
		affected[h.Caller] = true
		if h.Kind == BulkheadSaturated && h.foldedInto == "" {
			saturated[h.Caller] = true
		}
	}
	n, state := len(saturated), "saturated because of it"
	if n == 0 {
		n, state = len(affected), "affected"
		if n == 0 || n == 1 && affected[c.origin.Caller] {
			return ""
		}
	}
	if n == 1 {
		return "1 caller upstream is " + state
	}
	return show.Count(n, "caller") + " upstream are " + state
}
