package diagnose

import (
	"fmt"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

var serviceRules = []struct {
	kind  string
	check func(*serviceRates) *sign
}{
	{AbandonedWork, checkAbandoned},
	{LoadShed, func(s *serviceRates) *sign {
		return s.refusalSign(s.expired, "requests arrive with their deadline already passed",
			"Find what uses up the time upstream, or lengthen the deadline where it starts.")
	}},
	{RateLimited, func(s *serviceRates) *sign {
		return s.refusalSign(s.limited, "requests are refused with 429",
			"Find who sends more than planned, or raise the limit if the service has room.")
	}},
}

func (a *Analyzer) checkService(s *serviceRates) {
	for order, rule := range serviceRules {
		if found := rule.check(s); found != nil {
			a.board.post(alertKey{Edge: Edge{Caller: s.Name}, kind: rule.kind, order: order}, found, a.now)
		}
	}
}

func (s *serviceRates) refusalSign(rate scrape.Value, message, action string) *sign {
	share := s.share(rate).Or(0)
	message = fmt.Sprintf("%s: %s or %s of requests", message, show.Rate(rate.Or(0)), show.Percent(share))
	return refusalSign(rate.Or(0)*s.seconds, share, message, action)
}

// checkAbandoned goes by time wasted as well as by count. The loser of every
// hedge is abandoned too, but a handler that heeds its context stops at once.
func checkAbandoned(s *serviceRates) *sign {
	const enoughShare, enoughWorkers = 0.1, 1
	share, workers := s.share(s.abandoned).Or(0), s.waste.Or(0)
	if share < enoughShare/2 || workers < enoughWorkers/2.0 {
		return nil
	}
	return &sign{
		severity: Warning, proven: share >= enoughShare && workers >= enoughWorkers && s.abandoned.Or(0)*s.seconds >= 5,
		message: fmt.Sprintf("%s of requests run on after their caller has gone, which keeps %s handlers busy for nobody", show.Percent(share), show.Number(workers)),
		action:  "Pass the request's context to everything that the handler calls, and carry the deadline along the chain.",
	}
}
