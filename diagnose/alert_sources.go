package diagnose

import (
	"slices"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

func (a *Analyzer) checkSources(s *scrape.Snapshot) {
	anyUp := slices.ContainsFunc(s.Sources, func(source scrape.SourceStatus) bool { return source.Up || source.Pending })
	for _, source := range s.Sources {
		if source.Up || source.Pending {
			continue
		}
		// A quick restart costs a scrape or two, and is no alert.
		away := s.At.Sub(source.LastRead)
		down := &sign{
			severity: criticalIf(!anyUp), proven: away.Seconds() >= patienceSeconds, since: source.DownSince,
			message: source.Problem,
			action:  "Check that the service is running and that its metrics can be reached from here.",
		}
		if !source.LastRead.IsZero() {
			down.message += "; its figures are " + show.Age(away) + " old"
		}
		a.board.post(alertKey{source: source.Source, kind: SourceDown}, down, a.now)
	}
}
