package diagnose

import (
	"cmp"
	"slices"
	"time"
)

// causeGroup is the alerts whose faults lead to one subject.
type causeGroup struct {
	origin   *edgeWatch
	alerts   []*heldAlert
	severity Severity
	weight   int
	active   bool // some alert is not easing
	callers  map[string]bool
}

// groupByCause gives each alert its cause, folds the ones that only repeat
// another, and returns the causes.
func (g *callGraph) groupByCause(held []*heldAlert, now time.Time) []Cause {
	foldOnEdges(held)
	g.foldRetries(held)

	var groups []*causeGroup
	bySubject := map[string]*causeGroup{}
	for _, h := range held {
		e := g.byName[h.Edge]
		if e == nil || !e.accountsFor(h) {
			continue
		}
		origin := e.origin()
		group := bySubject[origin.subject()]
		if group == nil {
			group = &causeGroup{origin: origin, callers: map[string]bool{}}
			bySubject[origin.subject()], groups = group, append(groups, group)
		}
		if group.origin.fault.blind && !origin.fault.blind {
			group.origin = origin
		}
		group.add(h)
	}
	g.attachRest(held, bySubject)

	slices.SortFunc(groups, func(a, b *causeGroup) int {
		return cmp.Or(
			cmp.Compare(b.weight, a.weight),
			cmp.Compare(len(b.callers), len(a.callers)),
			a.origin.fault.since.Compare(b.origin.fault.since),
			a.origin.Compare(b.origin.Edge))
	})
	causes := make([]Cause, len(groups))
	for i, group := range groups {
		g.foldSymptoms(group)
		origin := group.origin
		causes[i] = Cause{
			Edge: origin.Edge, Subject: origin.subject(), Kind: origin.fault.kind, Severity: group.severity,
			Since: group.since(), Easing: !group.active, weight: group.weight,
		}
		causes[i].Message, causes[i].Timeless = g.describe(group, now)
	}
	return causes
}

// accountsFor reports whether the edge's fault is what an alert on it is about.
func (e *edgeWatch) accountsFor(h *heldAlert) bool {
	manual := h.Kind == BreakerForced || h.Kind == DegradeOn
	return e.fault.kind != "" && h.Since.Sub(e.fault.at) <= faultMemory && (!manual || e.fault.kind == faultSwitched)
}

// since goes by the alerts when the fault was never seen in progress.
func (c *causeGroup) since() time.Time {
	since := c.origin.fault.since
	for _, h := range c.alerts {
		if c.origin.fault.recalled && h.Since.Before(since) {
			since = h.Since
		}
	}
	return since
}

func (c *causeGroup) add(h *heldAlert) {
	h.Cause = c.origin.subject()
	c.alerts = append(c.alerts, h)
	c.severity, c.weight, c.active = worse(c.severity, h.Severity), max(c.weight, h.weight()), c.active || !h.Easing
	if h.Dependency != "" {
		c.callers[h.Caller] = true
	}
}

// attachRest groups the alerts that no edge accounts for, such as those about a
// service or a source, under a cause that the same service suffers from.
func (g *callGraph) attachRest(held []*heldAlert, bySubject map[string]*causeGroup) {
	byService, bySource := map[string]*causeGroup{}, map[string]*causeGroup{}
	for _, h := range held {
		if group := bySubject[h.Cause]; h.Cause != "" {
			byService[h.Caller] = cmp.Or(byService[h.Caller], group)
			byService[g.byName[h.Edge].target] = group
		}
	}
	for _, e := range g.edges {
		for _, in := range e.all {
			if group := bySubject[e.Caller]; in.Stale && group != nil {
				bySource[in.Source] = group
			}
		}
	}
	for _, h := range held {
		switch {
		case h.Cause != "":
		case h.Kind == SourceDown && bySource[h.Source] != nil:
			bySource[h.Source].add(h)
		case (h.Dependency == "" || h.Kind == LoadShed) && byService[h.Caller] != nil:
			byService[h.Caller].add(h)
		}
	}
}
