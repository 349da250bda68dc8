package alert

import (
	"fmt"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

var serviceRules = []struct {
	kind  string
	check func(*cause.Service) *condition
	// blamed means that the condition is traced to a fault. Others are only listed under a fault that the
	// service already has.
	blamed bool
}{
	{LimitLowered, checkIncomingLimit, true},
	{ServiceFailing, checkAnswers(cause.Failing), true},
	{ServiceSlow, checkAnswers(cause.Slow), true},
	{AbandonedWork, onWindow(checkAbandoned), false},
	{LoadShed, onWindow(func(w *scrape.Served) *condition {
		return refusedRequests(w, w.Expired, "requests arrive with their deadline already passed",
			"Find what uses up the time upstream, or lengthen the deadline where it starts.")
	}), false},
	{RateLimited, onWindow(func(w *scrape.Served) *condition {
		return refusedRequests(w, w.RateLimited, "requests are refused with 429",
			"Find who sends more than planned, or raise the limit if the service has room.")
	}), false},
}

func (b *Board) checkService(s *cause.Service, blame *cause.Blame) {
	for order, rule := range serviceRules {
		if found := rule.check(s); found != nil {
			if rule.blamed && !found.ended && !found.unconfirmed {
				found.fault = blame.OfService(s)
			}
			b.record(key{Edge: measure.Edge{Caller: s.Name}, kind: rule.kind, order: order}, found, s.Name)
		}
	}
}

func onWindow(check func(*scrape.Served) *condition) func(*cause.Service) *condition {
	return func(s *cause.Service) *condition {
		if s.Server == nil {
			return nil
		}
		return check(&s.Server.Window)
	}
}

func refusedRequests(w *scrape.Served, count scrape.Value, message, action string) *condition {
	share := measure.ShareOfRequests(w, count).Or(0)
	if share == 0 {
		return nil
	}
	message = fmt.Sprintf("%s: %s or %s of requests", message, show.Rate(w.Rate(count).Or(0)), show.Percent(share))
	return refusalCondition(count.Or(0), share, message, action)
}

// checkAbandoned goes by time wasted as well as by count. The loser of every
// hedge is abandoned too, but a handler that watches its context stops at once.
func checkAbandoned(w *scrape.Served) *condition {
	const enoughShare, enoughWorkers = 0.1, 1
	share, workers := measure.ShareOfRequests(w, w.Abandoned).Or(0), w.Rate(w.AbandonedSeconds).Or(0)
	if share < enoughShare/2 || workers < enoughWorkers/2.0 {
		return nil
	}
	return &condition{
		severity: Warning, raises: share >= enoughShare && workers >= enoughWorkers && w.Abandoned.Or(0) >= 5,
		message: fmt.Sprintf("%s of requests run on after their caller has gone, which keeps %s handlers busy for nobody", show.Percent(share), show.Number(workers)),
		action:  "Pass the request's context to everything that the handler calls, and carry the deadline along the chain.",
	}
}
