package cause

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/internal/show"
)

// rise is traffic that has grown.
type rise struct {
	// caller is empty for requests from outside, and origin where a surge enters, if further up.
	caller, origin string
	was, is        float64
	// watched is false when was is only the mean since the process started.
	watched bool
}

func riseOf(v *health.Verdict, from time.Time) (r rise, clear bool) {
	c := v.After(from)
	r = rise{was: v.Usual.Rate, is: c.Rate(), watched: v.Usual.RateWatched}
	factor := 1.5
	if v.Usual.RateRough {
		factor = 2.5
	}
	expected := r.was * c.Seconds
	return r, r.was > 0 && v.Usual.Tried >= 50 && c.Seconds >= health.Patience && r.is >= max(factor*r.was, 1.25*v.Usual.Borne) && c.Offered-expected >= 4*math.Sqrt(expected)+5
}

// trafficRise finds whether a service gets far more requests than when it was
// last well, and from whom. Retries are an effect of trouble, and do not count.
func (s *Service) trafficRise(from time.Time) (rise, bool) {
	var top rise
	var topEdge *Edge
	var was, is, sent float64
	for _, e := range s.In {
		r, _ := riseOf(&e.Health, from)
		if above := e.Path.Above; above != nil {
			r.is /= above.Path.Retried
		}
		was, is, sent = was+r.was, is+r.is, sent+e.Health.After(from).Tried
		if topEdge == nil || r.is-r.was > top.is-top.was {
			top, topEdge = r, e
		}
	}
	whole := &s.Own
	switch {
	case s.Server != nil && s.Own.After(from).Offered > 2*sent && is < s.Own.After(from).Rate()/2:
		return riseOf(whole, from) // Most requests come from callers that we do not see.
	case topEdge == nil:
		return rise{}, false
	case len(s.In) == 1:
		whole = &topEdge.Health
	default:
		whole = &s.Seen
	}
	// A caller that floods squeezes the others out, so that the total may rise less than its part.
	_, floods := riseOf(&topEdge.Health, from)
	floods = floods && top.is-top.was >= was/3
	if _, clear := riseOf(whole, from); !floods && (!clear || is < 1.3*was) {
		return rise{}, false
	}
	callers := []string{topEdge.Caller}
	extra := top.is - top.was
	for _, e := range s.In {
		if r, clear := riseOf(&e.Health, from); clear && e != topEdge && !e.Outside && r.is-r.was >= extra/2 {
			callers, top.was, top.is = append(callers, e.Caller), top.was+r.was, top.is+r.is
		}
	}
	if !topEdge.Outside {
		origin := surgeOrigin(topEdge.From, from)
		// A guard further up that has turned calls away has kept the average down.
		if !top.watched && slices.ContainsFunc(cmp.Or(origin, topEdge.From).In, (*Edge).TookShortcuts) {
			return rise{}, false
		}
		if top.caller = list(callers); origin != nil {
			top.origin = origin.Name
		}
	}
	return top, true
}

// mainCaller is the one that sends most, where there are several.
func (s *Service) mainCaller(from time.Time) (name string, share float64) {
	var most, all float64
	for _, e := range s.In {
		sent := e.Health.After(from).Offered
		if all += sent; sent > most {
			name, most = e.Caller, sent
		}
	}
	if most == all {
		return "", 0
	}
	return name, most / all
}

// overloadedBelow finds the deepest service that a surge has made slow.
func (s *Service) overloadedBelow(from time.Time, seen map[*Service]bool) *Service {
	for _, e := range s.Out {
		if seen[e.To] {
			continue
		}
		seen[e.To] = true
		if deeper := e.To.overloadedBelow(from, seen); deeper != nil {
			return deeper
		}
		if _, rose := e.To.trafficRise(from); rose && !witnessesOf(e, e.symptom(from)).vouch() && (e.Health.Slow || e.To.Verdict().Slow) {
			return e.To
		}
	}
	return nil
}

// surgeOrigin follows a rise up to the service where it enters, if the caller only passes it on.
func surgeOrigin(s *Service, from time.Time) (origin *Service) {
	for seen := map[*Service]bool{}; !seen[s]; {
		seen[s] = true
		if _, clear := riseOf(&s.Own, from); clear {
			origin = s
		}
		for _, e := range s.In {
			if _, clear := riseOf(&e.Health, from); clear && !e.Outside {
				s, origin = e.From, e.From
				break
			}
		}
	}
	return origin
}

func (r rise) String() string {
	who, was := "its requests", show.Rate(show.RoundDown(r.was, 2))
	if r.caller != "" {
		who = "calls from " + r.caller
	}
	if !r.watched {
		was = "an average of " + was
	}
	text := fmt.Sprintf("%s rose from %s to %s", who, was, show.Rate(show.RoundDown(r.is, 2)))
	if r.origin != "" && r.origin != r.caller {
		text += ", in a surge that enters at " + r.origin
	}
	return text
}

func (r rise) action(service string) string {
	switch {
	case r.caller == "":
		return fmt.Sprintf("Give %s more capacity, or shed load in front of it.", service)
	case r.origin != "" && r.origin != r.caller:
		return fmt.Sprintf("Give %s more capacity, or shed load at %s. A bigger pool would only add to its load.", service, r.origin)
	}
	return fmt.Sprintf("Find why more comes from %s, and hold it back with a rate limit or a smaller pool, or give %s more capacity. A bigger pool would only add to its load.", r.caller, service)
}
