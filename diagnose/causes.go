package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/diagnose/alert"
	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/scrape"
)

func causeRows(groups []alert.Group, g *cause.Graph, users *Users) []Cause {
	causes := make([]Cause, len(groups))
	for i := range groups {
		group := &groups[i]
		causes[i] = Cause{
			Edge: group.Edge, Subject: group.Subject, Kind: group.Kind, Severity: group.Severity, Since: group.Since, Easing: group.Easing,
			Action: group.Action, Instances: group.Instances, Candidates: group.Candidates, Injected: group.Injected,
		}
		causes[i].Message, causes[i].Timeless = describe(group, g.Now, users)
		if s := g.Service(group.Service); s != nil {
			causes[i].Evidence = evidenceOf(s, group)
		}
	}
	return causes
}

// describe writes a cause in one line, with and without its age.
func describe(g *alert.Group, now time.Time, users *Users) (message, timeless string) {
	if g.Easing {
		message = fmt.Sprintf("%s %s (%s); that has stopped", g.Subject, g.Was, g.Evidence)
		return message, message
	}
	age := now.Sub(g.Since)
	began := ", for " + show.Age(age)
	switch {
	case age < time.Second:
		began = ""
	case g.FromStart:
		began = ", for at least " + show.Age(age)
	case g.Abrupt:
		began = ", " + show.Age(age) + " ago"
	}
	start, end := fmt.Sprintf("%s %s (%s", g.Subject, g.Is, g.Evidence), strings.Join(append([]string{")"}, effects(g, users)...), "; ")
	return start + began + end, start + end
}

// effects says what else it may be, how far the fault reaches, what amplifies it and what hides it.
func effects(g *alert.Group, users *Users) (parts []string) {
	if g.Caveat != "" {
		parts = append(parts, g.Caveat)
	}
	if g.Effect != "" {
		parts = append(parts, g.Effect)
	}
	n, state := g.Saturated, "saturated because of it"
	if n == 0 {
		n, state = g.Affected, "affected"
	}
	if n == 1 {
		parts = append(parts, "1 caller upstream is "+state)
	} else if n > 1 {
		parts = append(parts, show.Count(n, "caller")+" upstream are "+state)
	}
	if g.Retried > measure.EdgeAmplification {
		parts = append(parts, "retries multiply the load "+measure.AboutTimes(g.Retried))
	}
	switch {
	case g.FallbackIn == "":
	case users != nil && users.unhurt():
		parts = append(parts, "a fallback in "+g.FallbackIn+" hides it")
	case !strings.Contains(g.Evidence, "fallback"):
		parts = append(parts, "a fallback in "+g.FallbackIn+" answers for it")
	}
	return parts
}

func evidenceOf(s *cause.Service, g *alert.Group) *Evidence {
	split := s.Split(g.From)
	ev := &Evidence{
		Service: s.Name, OwnErrorShare: split.OwnErrors,
		OwnSeconds: split.Own, UsualOwnSeconds: split.UsualOwn, BelowSeconds: split.Below, UsualBelowSeconds: split.UsualBelow,
	}
	if g.OwnSettings() || s.Server != nil && s.Server.Window.Overloaded.Or(0) > 0 {
		ev.OwnErrorShare = scrape.Value{} // They are the doing of a guard, or of its own limit.
	}
	if g.Injected || g.Unseen {
		ev = &Evidence{Service: s.Name} // None of it is the doing of the instances that were measured.
	}
	// Steps without calls are not kept, but count toward a rate.
	var watched float64
	for _, e := range slices.Concat(s.In, s.Out) {
		watched = max(watched, e.Now.Sub(timecalc.Later(g.From, e.First)).Seconds())
	}
	view := func(name string, v *health.Verdict) View {
		c, a := v.After(g.From), usualAnswers(v)
		if c.Seconds > 0 {
			c.Seconds = max(c.Seconds, watched)
		}
		a.Rate, a.ErrorShare = scrape.Known(c.Offered/c.Seconds), scrape.Known(min(c.Failed, c.Tried)/c.Tried)
		if c.Spent > 0 {
			a.MeanSeconds = scrape.Known(c.Spent / c.Ended)
		}
		return View{Name: name, Answers: a}
	}
	instances := s.Own.Parts
	for _, e := range s.In {
		if caller := view(e.Caller, &e.Health); caller.Rate.IsKnown() || e.Figures.Rate.IsKnown() {
			ev.ByCaller = append(ev.ByCaller, caller)
		}
		switch {
		case e.Edge == g.Edge && g.Kind == cause.Link && len(g.Instances) > 0, len(instances) == 0 && e.CalleeOnly:
			instances = e.Health.Parts
		case len(instances) == 0:
			instances = e.ByMember.Parts
		}
	}
	for _, e := range s.Out {
		below := view(e.Target, &e.Health)
		if c := e.Health.After(g.From); g.CutsShort && !e.Health.Slow && c.TimedOut > 0 {
			below.ErrorShare, below.Failing = scrape.Known(max(0, c.Failed-c.TimedOut)/c.Tried), false
		}
		if slices.ContainsFunc(s.Out, func(other *cause.Edge) bool { return other != e && other.To == e.To }) {
			below.Name = e.Dependency
		}
		if below.Rate.IsKnown() || e.Figures.Rate.IsKnown() {
			ev.ByDependency = append(ev.ByDependency, below)
		}
		if len(instances) == 0 && e.Edge == g.Edge {
			instances = e.Health.Parts
		}
	}
	for i := range instances {
		ev.ByInstance = append(ev.ByInstance, view(instances[i].Name, &instances[i].Verdict))
	}
	for _, name := range s.Down {
		ev.ByInstance = append(ev.ByInstance, View{Name: name, Down: true})
	}
	return ev
}
