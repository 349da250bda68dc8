package diagnose

import "github.com/resiltop/resiltop/scrape"

// serviceRates is the incoming side of a service, per second over its live instances.
type serviceRates struct {
	Service
	seconds                                    float64
	errors, expired, limited, abandoned, waste scrape.Value
}

// mergeServers relies on the servers being sorted by caller.
func mergeServers(servers []scrape.Server) []*serviceRates {
	var all []*serviceRates
	for _, server := range servers {
		if len(all) == 0 || all[len(all)-1].Name != server.Caller {
			all = append(all, &serviceRates{Service: Service{Name: server.Caller}})
		}
		if server.Stale {
			continue
		}
		s := all[len(all)-1]
		add := func(rate *scrape.Value, count scrape.Value) {
			*rate = rate.Plus(count.Over(scrape.Known(server.Window.Seconds)))
		}
		add(&s.Rate, server.Window.Requests)
		add(&s.errors, server.Window.Errors)
		add(&s.expired, server.Window.Expired)
		add(&s.limited, server.Window.RateLimited)
		add(&s.abandoned, server.Window.Abandoned)
		add(&s.waste, server.Window.AbandonedSeconds)
		s.Instances++
		s.seconds = max(s.seconds, server.Window.Seconds)
		s.ErrorShare = s.share(s.errors)
	}
	return all
}

func (s *serviceRates) share(rate scrape.Value) scrape.Value { return atMostAll(rate.Over(s.Rate)) }
