package alert

import (
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

// drainedFor is how long an instance may be away, as in a rolling restart, while the others do its work.
const drainedFor = time.Minute

func (b *Board) checkSources(sources []scrape.SourceStatus, g *cause.Graph) {
	anyUp := slices.ContainsFunc(sources, func(source scrape.SourceStatus) bool { return source.Up || source.Pending })
	serviceOf := map[string]*cause.Service{}
	for _, s := range g.Services {
		for _, source := range s.Down {
			serviceOf[source] = s
		}
	}
	for _, source := range sources {
		if source.Up || source.Pending {
			continue
		}
		// A quick restart costs a scrape or two, and is no alert.
		away, target := b.now.Sub(source.LastRead), ""
		down := &condition{
			severity: criticalIf(!anyUp), raises: away.Seconds() >= health.Patience, since: source.DownSince,
			message: source.Problem,
			action:  "Check that the service is running and that its metrics can be reached from here.",
		}
		if s := serviceOf[source.Source]; s != nil {
			down.raises, target = down.raises && (away >= drainedFor || !drained(s, source.DownSince)), s.Name
		}
		if !source.LastRead.IsZero() {
			down.message += "; its figures are " + show.Age(away) + " old"
		}
		b.record(key{source: source.Source, kind: SourceDown}, down, target)
	}
}

// drained reports a service whose other instances are seen to do the work of those that have gone.
func drained(s *cause.Service, since time.Time) bool {
	if len(s.Live) == 0 || s.Verdict().Unhealthy() {
		return false
	}
	var sent float64
	for _, e := range s.In {
		if e.Health.Worst().Unhealthy() || e.Breaker.Open > 0 {
			return false
		}
		sent += e.Health.After(since).Tried
	}
	c := s.Own.After(since)
	expected := s.Own.Baseline.Rate * c.Seconds
	theirs := expected * float64(len(s.Down)) / float64(len(s.Down)+len(s.Live))
	return sent > 0 || c.Offered > 0 && expected-c.Offered < max(theirs/2, 3*math.Sqrt(expected))
}
