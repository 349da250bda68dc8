package measure

import (
	"slices"

	"github.com/resiltop/resiltop/scrape"
)

// Service is the incoming side of a service, over its live instances.
type Service struct {
	Name      string
	All, Live []*scrape.Server
	// Latest is the last step, or the window where a scrape is late.
	Window, Latest scrape.Served
	// Rate adds up the instances one by one, because a restarted one has a shorter window.
	Rate, InFlight scrape.Value
	// Limit and Ceiling add up the instances' limits on concurrency.
	Limit, Ceiling scrape.Value
}

// mergeServers relies on the servers being sorted by caller.
func mergeServers(servers []scrape.Server) []*Service {
	var all []*Service
	for i := range servers {
		server := &servers[i]
		if len(all) == 0 || all[len(all)-1].Name != server.Caller {
			all = append(all, &Service{Name: server.Caller})
		}
		s := all[len(all)-1]
		if s.All = append(s.All, server); server.Stale {
			continue
		}
		s.Live, s.Window = append(s.Live, server), s.Window.Beside(server.Window)
		if server.Step.Seconds > 0 {
			s.Latest = s.Latest.Beside(server.Step)
		} else {
			s.Latest = s.Latest.Beside(server.Window)
		}
		s.Limit, s.Ceiling = s.Limit.Plus(server.Limit), s.Ceiling.Plus(server.Ceiling)
		s.Rate, s.InFlight = s.Rate.Plus(server.Window.Rate(server.Window.Requests)), s.InFlight.Plus(server.InFlight)
	}
	return all
}

// ShareOfRequests turns one of a stretch's counts into a share.
func ShareOfRequests(s *scrape.Served, count scrape.Value) scrape.Value {
	return atMostAll(count.Over(s.Requests))
}

// Total covers the time since the live instances started.
func (s *Service) Total() (total scrape.Served) {
	for _, in := range s.Live {
		total = total.Beside(in.Total)
	}
	return total
}

// Routes adds up the totals of each route. It is empty unless every live instance gives them.
func (s *Service) Routes() map[string]scrape.Route {
	if len(s.Live) == 1 && s.Live[0].Total.Duration.Count.IsKnown() {
		return s.Live[0].Routes
	}
	var all map[string]scrape.Route
	for _, in := range s.Live {
		if len(in.Routes) == 0 || !in.Total.Duration.Count.IsKnown() {
			return nil
		}
		if all == nil {
			all = make(map[string]scrape.Route, len(in.Routes))
		}
		for name, route := range in.Routes {
			all[name] = all[name].Plus(route)
		}
	}
	return all
}

// CountsRequests is false for a service that has guards, and no middleware.
func (s *Service) CountsRequests() bool {
	return slices.ContainsFunc(s.Live, func(in *scrape.Server) bool {
		return in.Total.Requests.IsKnown() || in.Total.Duration.Count.IsKnown() || in.Window.Seconds > 0
	})
}
