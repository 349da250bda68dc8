package cause

import (
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/scrape"
)

// RouteMix tells a service whose routes have become slower from one that only
// gets more requests for its slow routes. The zero value has seen none.
type RouteMix struct {
	// before holds the routes' totals from before the latest sign of slowness.
	before    map[string]scrape.Route
	instances int
	// changedAt is when the mix was last found to have changed. Verdicts further up come a little later.
	changedAt time.Time
}

// Changed takes the service's latest verdicts. It reports that its requests are
// slower on the whole, while each route is as fast as ever.
func (m *RouteMix) Changed(s *Service, now time.Time) bool {
	const verdictsFollow = 10 * time.Second
	totals := s.Server.Routes()
	if len(s.Server.Live) != m.instances || slices.ContainsFunc(s.Server.Live, func(in *scrape.Server) bool { return in.Restarted }) {
		*m = RouteMix{before: totals, instances: len(s.Server.Live)}
		return false
	}
	slowing := func(v *health.Verdict) bool { return v.Slow || v.SlowEvidence > 0.04 }
	edgeSlowing := func(e *Edge) bool { return slowing(&e.Health) }
	suspect := slowing(&s.Own) || slices.ContainsFunc(s.In, edgeSlowing) || slices.ContainsFunc(s.Out, edgeSlowing)
	if len(m.before) == 0 || !suspect && now.Sub(m.changedAt) > verdictsFollow {
		m.before = totals
		return false
	}
	changed := onlySharesDiffer(m.before, totals)
	if changed && suspect {
		m.changedAt = now
	}
	return changed
}

// onlySharesDiffer compares the requests up to one moment with those from then to another.
func onlySharesDiffer(before, after map[string]scrape.Route) bool {
	// A route needs fewRequests to have a usual time, and is slower from slowerBy times that.
	const fewRequests, slowerBy, leastSeconds = 3, 1.4, 0.008
	var past, since scrape.Route
	var hasVerdict, expected float64
	for name, total := range after {
		was := before[name]
		n, seconds := total.Requests-was.Requests, total.Seconds-was.Seconds
		if n < 0 {
			return false
		}
		past, since = past.Plus(was), since.Plus(scrape.Route{Requests: n, Seconds: seconds})
		if was.Requests < fewRequests {
			expected += seconds // A new route's first requests can only be taken as usual.
			continue
		}
		usual := was.Seconds / was.Requests
		if chance := 1.5 * math.Sqrt(1/max(n, 1)+1/was.Requests); seconds > n*max((slowerBy+chance)*usual, usual+leastSeconds) {
			return false
		}
		hasVerdict, expected = hasVerdict+n, expected+n*usual
	}
	return hasVerdict >= measure.EnoughCalls && expected/since.Requests >= 1.2*past.Seconds/past.Requests
}
