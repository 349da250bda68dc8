package diagnose

import (
	"github.com/resiltop/resiltop/diagnose/alert"
	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/scrape"
)

// cutShortEdges finds the healthy edges below a time limit that is too short. Their
// calls inherit its deadline, so their timeouts say nothing of their dependency.
func cutShortEdges(g *cause.Graph, groups []alert.Group) map[*cause.Edge]*alert.Group {
	var found map[*cause.Edge]*alert.Group
	var descend func(*cause.Service, *alert.Group)
	descend = func(s *cause.Service, limit *alert.Group) {
		for _, e := range s.Out {
			if found[e] != nil || e.Edge == limit.Edge || e.Health.Slow || e.Window.Inherited.Or(0) == 0 {
				continue
			}
			if found == nil {
				found = map[*cause.Edge]*alert.Group{}
			}
			found[e] = limit
			descend(e.To, limit)
		}
	}
	for i := range groups {
		if s := g.Service(groups[i].Service); s != nil && groups[i].CutsShort {
			descend(s, &groups[i])
		}
	}
	return found
}

// withoutTimeouts moves an edge's timeouts from its errors to the calls that were cut short.
func withoutTimeouts(f Figures) Figures {
	var ended float64
	for _, rate := range f.Outcomes {
		ended += rate
	}
	if share := f.Outcomes[scrape.Timeout.String()] / ended; share > 0 {
		f.ErrorShare, f.CutShortShare = scrape.Known(max(0, f.ErrorShare.Or(0)-share)), scrape.Known(share)
	}
	return f
}
