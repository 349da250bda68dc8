package diagnose

import (
	"fmt"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

func checkOpen(e *edgeWatch) *sign {
	b := &e.breaker
	if b.open == 0 {
		return nil
	}
	s := &sign{
		severity: Critical, proven: true, since: b.since, covers: []string{BreakerTripped, MembersOut, DependencySlow, DependencyFailing},
		message: "the breaker is open" + onSome(b.open, len(e.live)),
		action:  fmt.Sprintf("Look at %s. The breaker closes by itself when its probes succeed.", e.target),
	}
	if b.open == len(e.live) {
		s.covers = append(s.covers, BulkheadSaturated, RetryAmplification, LoadShed)
	}
	if refused := e.figures.Outcomes[scrape.RejectedOpen.String()]; refused > 0 {
		s.message += " and refuses " + show.Rate(refused)
	}
	s.message += "; " + b.evidence
	if b.silent {
		s.kind = SilentOpenBreaker
		s.action = fmt.Sprintf("Look at %s: no error graph shows this, and users get degraded answers until it is back.", e.target)
	}
	if e.figures.Breaker.Untested {
		s.severity = Warning
		s.message = "the breaker is untested" + onSome(b.open, len(e.live)) + ": half-open, with no traffic to probe with"
		s.action = fmt.Sprintf("Send a few calls to learn whether %s is back.", e.target)
	}
	return s
}

func checkTripped(e *edgeWatch) *sign {
	ago := e.now.Sub(e.breaker.unseenTrip)
	if ago > tripShown {
		return nil
	}
	return &sign{
		severity: Warning, proven: true, covers: illKinds,
		message: fmt.Sprintf("the breaker opened and closed again between two scrapes, %s ago", show.Age(ago)),
		action:  fmt.Sprintf("Look for a short fault in %s at that time.", e.target),
	}
}

func checkFlapping(e *edgeWatch) *sign {
	n, first := 0, e.now
	for _, trips := range e.breaker.trips {
		// It has stopped once it has stayed closed for twice its usual period.
		if len(trips) < flapTrips || e.now.Sub(trips[flapTrips-1]) > max(trips[flapTrips-1].Sub(trips[0]), tripShown) {
			continue
		}
		if n++; trips[0].Before(first) {
			first = trips[0]
		}
	}
	if n == 0 {
		return nil
	}
	return &sign{
		severity: Warning, proven: true, since: first,
		covers:  []string{BreakerOpen, BreakerTripped, RetryAmplification, DependencySlow, DependencyFailing},
		message: fmt.Sprintf("the breaker keeps closing and opening again%s: %d trips in %s", onSome(n, max(n, len(e.live))), flapTrips, show.Age(e.now.Sub(first))),
		action:  fmt.Sprintf("%s passes the probes but fails under full load. Look at its capacity, or raise breaker.probes or breaker.open_for.", e.target),
	}
}

func checkMembers(e *edgeWatch) *sign {
	out, of := e.membersOut()
	if out == 0 {
		return nil
	}
	s := &sign{
		severity: criticalIf(of > 0 && out > of/2), proven: true, covers: illKinds,
		message: fmt.Sprintf("%s has %s", e.target, e.membersEvidence()),
		action:  fmt.Sprintf("Find the failing instances of %s; the others carry their load.", e.target),
	}
	if of > 0 && out >= of {
		s.action = fmt.Sprintf("Look at %s as a whole, and at the way to it: no healthy member is left.", e.target)
	}
	return s
}

func (e *edgeWatch) membersEvidence() string {
	out, of := e.membersOut()
	if of == 0 {
		return show.Count(int(out), "member") + " out"
	}
	return fmt.Sprintf("%s of %s out", show.Number(out), show.Count(int(of), "member"))
}
