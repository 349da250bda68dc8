package alert

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/measure"
)

// Group is a fault with what its alerts say of it.
type Group struct {
	cause.Fault
	// Severity is that of its worst alert. Easing means that all its alerts are easing.
	Severity Severity
	Easing   bool
	// Saturated and Affected count the callers upstream whose pools it has filled, and those that it reaches.
	Saturated, Affected int
	// Retried is the most by which retries multiply the load.
	Retried float64
	// FallbackIn is a caller whose fallback answers for it.
	FallbackIn string

	alerts []*tracked
	weight int
}

// Mark is what the alerts say of one edge or service.
type Mark struct {
	// Severity is at most a warning when all its alerts are folded.
	Severity Severity
	// Cause is the subject of the fault that it suffers from.
	Cause string
	// Weight and Place order the rows. Weight is the highest of its alerts, and Place is highest on the
	// edge of the first cause.
	Weight, Place int
}

// group gives each alert its cause, and folds the ones that only repeat another.
func (b *Board) group(all []*tracked, g *cause.Graph) []Group {
	edges := map[measure.Edge]*cause.Edge{}
	if len(all) > 0 {
		for _, e := range g.Edges {
			edges[e.Edge] = e
		}
	}
	foldOnEdges(all)
	foldRetries(all, edges)

	var groups []*Group
	bySubject, seen := map[string]*Group{}, map[string]time.Time{}
	for _, h := range all {
		if h.fault == nil {
			continue
		}
		subject := h.fault.Subject
		if bySubject[subject] == nil {
			bySubject[subject] = &Group{Easing: true}
			groups = append(groups, bySubject[subject])
		}
		if !h.blamedAt.Before(seen[subject]) {
			bySubject[subject].Fault, seen[subject] = *h.fault, h.blamedAt
		}
		bySubject[subject].add(h, subject)
	}
	attachRest(all, bySubject)
	b.followOverloads(groups)

	// A real fault goes before an injected one, however mild, unless it may be only its effect.
	for _, g := range groups {
		if g.Injected {
			g.weight = min(g.weight, 2+Warning.Rank())
			g.Harm = 0
		}
	}
	// The first cause stays first until another does twice its harm, so that the top line stays still.
	harm := func(g *Group) float64 {
		if g.Easing {
			return -1 // It has stopped.
		}
		if g.Subject == b.firstSubject {
			return 2 * g.Harm
		}
		return g.Harm
	}
	slices.SortStableFunc(groups, func(x, y *Group) int {
		return cmp.Or(cmp.Compare(y.weight, x.weight), cmp.Compare(harm(y), harm(x)))
	})
	// A fault that may be only an effect of another changes places with it.
	for range min(len(groups), 3) {
		for i, g := range groups {
			if g.Behind == "" {
				continue
			}
			if j := slices.Index(groups, bySubject[g.Behind]); j > i && !groups[j].Easing {
				groups[i], groups[j] = groups[j], g
			}
		}
	}
	sorted := make([]Group, len(groups))
	shownOn := make(map[string]measure.Edge, len(groups))
	for i, group := range groups {
		// Where several edges show one fault, it stays on the edge that it was on, so that rows stay
		// still.
		was := b.shownOn[group.Subject]
		if was.Dependency != "" && slices.ContainsFunc(group.alerts, func(h *tracked) bool { return h.Edge == was && h.target == group.Subject && !h.Easing }) {
			group.Edge = was
		}
		shownOn[group.Subject] = group.Edge
		group.foldSymptoms()
		group.sumUp(edges)
		sorted[i] = *group
	}
	if b.firstSubject, b.shownOn = "", shownOn; len(sorted) > 0 {
		b.firstSubject = sorted[0].Subject
	}
	return sorted
}

// followOverloads goes on calling an overload that after its surge has passed, for as long as retries keep
// it going or a limit drains it.
func (b *Board) followOverloads(groups []*Group) {
	overloaded := map[string]bool{}
	for _, g := range groups {
		if b.overloaded[g.Subject] {
			g.StaysOverloaded()
		}
		if g.Kind == cause.Overloaded && !g.Easing {
			overloaded[g.Subject] = true
		}
	}
	b.overloaded = overloaded
}

func (g *Group) add(h *tracked, subject string) {
	h.Cause, g.alerts = subject, append(g.alerts, h)
	// Symptoms upstream take a moment longer to pass.
	passing := h.unconfirmed && h.target != subject && h.fault != nil && h.Edge != h.fault.Edge
	g.Severity, g.weight, g.Easing = worse(g.Severity, h.Severity), max(g.weight, h.weight()), g.Easing && (h.Easing || passing)
}

// attachRest lists the alerts that have no fault of their own, such as a source that is down, under a
// fault of the same service or instance.
func attachRest(all []*tracked, bySubject map[string]*Group) {
	byService, byInstance := map[string]*Group{}, map[string]*Group{}
	for _, h := range all {
		if group := bySubject[h.Cause]; group != nil {
			byService[h.Caller] = cmp.Or(byService[h.Caller], group)
			byService[h.target] = group
			for _, source := range group.Instances {
				byInstance[source] = group
			}
		}
	}
	for _, h := range all {
		var group *Group
		switch {
		case h.Cause != "":
		case h.Kind == FaultInjected:
			if g := cmp.Or(bySubject[h.String()], bySubject[h.target]); g != nil && g.Injected {
				group = g
			}
		case h.Kind == SourceDown:
			group = cmp.Or(bySubject[h.target], byInstance[h.Source])
		case h.Dependency == "" || h.Kind == LoadShed:
			group = byService[h.Caller]
		}
		if group != nil {
			group.add(h, group.Subject)
		}
	}
}

// guardKinds are the alerts that show when a fault in a guard began.
var guardKinds = map[string][]string{
	cause.Undersized:  {BulkheadSaturated, LoadShed},
	cause.Limited:     {RateLimited},
	cause.SwitchedOff: {DegradeOn, BreakerForced},
}

// sumUp counts how far the fault reaches, and has each alert's advice follow it.
func (g *Group) sumUp(edges map[measure.Edge]*cause.Edge) {
	saturated, affected := map[string]bool{}, map[string]bool{}
	for _, h := range g.alerts {
		h.advice, h.Injected = g.advise(h), g.Injected
		if own := guardKinds[g.Kind]; slices.Contains(own, h.Kind) && h.Edge == g.Edge && g.Since.After(h.Since) {
			g.Since = h.Since
		}
		if h.Easing || h.Dependency == "" || h.Kind == FaultInjected {
			continue
		}
		if e := edges[h.Edge]; e != nil && h.Kind == RetryAmplification && h.foldedInto == "" {
			g.Retried = max(g.Retried, e.Path.Retried)
		}
		if (h.Kind == SilentOpenBreaker || h.Kind == OnFallback) && h.Caller != g.Service {
			g.FallbackIn = cmp.Or(g.FallbackIn, h.Caller)
		}
		if h.String() == g.Subject || h.Caller == g.Subject || edges[h.Edge] != nil && edges[h.Edge].Outside {
			continue
		}
		if affected[h.Caller] = true; h.Kind == BulkheadSaturated && h.foldedInto == "" {
			saturated[h.Caller] = true
		}
	}
	if g.Saturated, g.Affected = len(saturated), len(affected); g.Affected == 1 && affected[g.Edge.Caller] {
		g.Affected = 0
	}
}

// advise returns "" where the rule's own advice fits the fault.
func (g *Group) advise(h *tracked) string {
	if g.Injected && h.fault != nil {
		return g.Action
	}
	plain := g.Subject == h.target && len(g.Instances) == 0 && g.Kind != cause.Overloaded && len(g.Candidates) == 0
	switch h.Kind {
	case BulkheadSaturated, LoadShed:
		if h.Dependency == "" || h.fault == nil {
			return ""
		}
		if h.String() != g.Subject || !g.OwnSettings() {
			return fmt.Sprintf("Look at %s first. A bigger pool here would only feed the cascade.", g.Subject)
		}
		return g.Action
	case DependencySlow, DependencyFailing, ServiceSlow, ServiceFailing, LimitLowered:
		return g.Action
	case BreakerOpen, SilentOpenBreaker, BreakerFlapping, BreakerTripped:
		if !plain {
			return g.Action
		}
	}
	return ""
}

func mark(all []*tracked, groups []Group) map[measure.Edge]Mark {
	marks := map[measure.Edge]Mark{}
	for _, h := range all {
		m, alert := marks[h.Edge], *h
		if folded := h.shownAs == ""; folded && h.Severity == Critical {
			alert.Severity = Warning
		}
		m.Severity, m.Cause, m.Weight = worse(m.Severity, alert.Severity), cmp.Or(m.Cause, h.Cause), max(m.Weight, alert.weight())
		marks[h.Edge] = m
	}
	for i, g := range slices.Backward(groups) {
		m := marks[g.Edge]
		marks[g.Edge] = Mark{cmp.Or(m.Severity, Warning), g.Subject, max(m.Weight, g.weight), len(groups) - i}
	}
	return marks
}
