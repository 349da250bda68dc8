package alert

import (
	"fmt"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

func checkOpen(e *cause.Edge) *condition {
	b := &e.Breaker
	if b.Open == 0 {
		return nil
	}
	s := &condition{
		severity: Critical, raises: true, since: b.Since, implies: []string{BreakerTripped, MembersOut, DependencySlow, DependencyFailing, OnFallback},
		message: "the breaker is open" + measure.OnSome(b.Open, len(e.Live)),
		action:  fmt.Sprintf("Look at %s.", e.Target),
	}
	if e.Probes() {
		s.action += " The breaker closes by itself when its probes succeed."
	}
	if b.Open == len(e.Live) {
		s.implies = append(s.implies, BulkheadSaturated, LimitLowered, RetryAmplification, LoadShed)
	}
	if refused := e.Figures.Outcomes[scrape.RejectedOpen.String()]; refused > 0 {
		s.message += " and refuses " + show.Rate(refused)
	}
	s.message += "; " + b.Evidence
	if out, of := e.ClusterOut(); of > 0 && out >= of {
		s.message = fmt.Sprintf("no member of %s is up: %s; %s", e.Target, e.MembersEvidence(), b.Evidence)
		s.action = fmt.Sprintf("Look at the members of %s, and at any that were put in maintenance.", e.Target)
	}
	if b.Silent {
		s.kind = SilentOpenBreaker
		s.action = fmt.Sprintf("Look at %s: no error graph shows this, and users get degraded answers until it is back.", e.Target)
	}
	if e.Figures.Breaker.Untested {
		s.severity = Warning
		s.message = "the breaker is untested" + measure.OnSome(b.Open, len(e.Live)) + ": half-open, with no traffic to probe with"
		s.action = fmt.Sprintf("Send a few calls to learn whether %s is back.", e.Target)
	}
	return s
}

func checkTripped(e *cause.Edge) *condition {
	ago := e.Now.Sub(e.Breaker.UnseenTrip)
	if ago > measure.TripShownFor {
		return nil
	}
	return &condition{
		severity: Warning, raises: true, implies: healthKinds,
		message: fmt.Sprintf("the breaker opened and closed again between two scrapes, %s ago", show.Age(ago)),
		action:  fmt.Sprintf("Look for a short fault in %s at that time.", e.Target),
	}
}

func checkFlapping(e *cause.Edge) *condition {
	n, first := e.Breaker.Flapping(e.Now)
	if n == 0 {
		return nil
	}
	wellThroughout := func(c *scrape.Counts) bool {
		return e.Breaker.Open == 0 && c.Opens.Plus(c.Closes).Plus(c.Ended(scrape.Failure, scrape.Timeout)).Or(0) == 0
	}
	return &condition{
		severity: Warning, raises: !wellThroughout(&e.Latest), since: first,
		unconfirmed: wellThroughout(&e.Latest), ended: wellThroughout(&e.Window) && e.Window.Ended().Or(0) >= measure.EnoughCalls,
		implies: []string{BreakerOpen, BreakerTripped, RetryAmplification, DependencySlow, DependencyFailing, OnFallback},
		message: fmt.Sprintf("the breaker keeps closing and opening again%s: %d trips in %s", measure.OnSome(n, max(n, len(e.Live))), measure.FlapTrips, show.Age(e.Now.Sub(first))),
		action:  fmt.Sprintf("%s passes the probes but fails under full load. Look at its capacity, or raise breaker.probes or breaker.open_for.", e.Target),
	}
}

func checkMembers(e *cause.Edge) *condition {
	out, of := e.ClusterOut()
	if out == 0 {
		return nil
	}
	s := &condition{
		severity: criticalIf(of > 0 && out > of/2), raises: true, implies: healthKinds,
		message: fmt.Sprintf("%s has %s", e.Target, e.MembersEvidence()),
		action:  fmt.Sprintf("Find the failing instances of %s; the others carry their load.", e.Target),
	}
	if e.Any(func(in *measure.Instance) bool { return in.Panic }) {
		s.message += ", and the proxy sends to all of them, out or not"
		s.action = fmt.Sprintf("Look at %s as a whole: too few of its members are healthy.", e.Target)
	}
	if of > 0 && out >= of {
		s.action = fmt.Sprintf("Look at %s as a whole, and at the way to it: no healthy member is left.", e.Target)
	}
	return s
}
