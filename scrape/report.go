package scrape

import (
	"cmp"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/scrape/internal/measure"
)

// reporter is a process, and the system in it that counted.
type reporter struct {
	*process
	measure.Origin
	// hasTraffic means that it has counted a call. A system whose counters stay at 0 must not
	// be preferred to one that counts.
	hasTraffic bool
}

func (r reporter) reportedBy() reporter { return r }

func (r reporter) summed() bool { return r.Vantage == measure.Elsewhere }

// edgeReport is an edge as one system in one process shows it.
type edgeReport struct {
	reporter
	edge    *measure.Edge
	history *edgeHistory
	// dependency is the name of its row.
	dependency string
}

func (r *edgeReport) instance() Instance {
	e := r.edge
	in := Instance{
		Source: r.name, At: r.at, Stale: r.stale(), Restarted: r.restarted, Summed: r.summed() || e.Covers > 0, Covers: e.Covers,
		Breaker: e.Breaker, Bulkhead: e.Bulkhead, InFlight: e.InFlight, OldestCall: e.OldestCall, RecentErrors: e.RecentErrors,
		Members: e.Members, MembersOut: e.MembersOut, Panic: e.Panic, QuotedP99: e.QuotedP99, PeakDemand: e.PeakDemand,
		FaultEnded: e.FaultEnded, Policy: r.history.policy, Overrides: slices.Clone(e.Overrides),
		Window: r.history.window.sum(), Step: r.history.step, Total: e.Total,
	}
	in.Total.Seconds = e.Uptime.Or(0)
	if in.Policy == nil {
		return in
	}
	for i, o := range in.Overrides {
		in.Overrides[i].Value = in.Policy.Get(o.Setting)
	}
	if in.Bulkhead != nil {
		pool := *in.Bulkhead
		pool.QueueSize = Known(float64(in.Policy.Bulkhead.Queue))
		in.Bulkhead = &pool
	}
	return in
}

// served gives the callee's view of an edge.
func (r *edgeReport) served(service string) Server {
	window := r.history.window.sum()
	return Server{
		Caller: service, Source: r.name, At: r.at, Stale: r.stale(), Restarted: r.restarted, Summed: r.summed() || r.edge.Covers > 0,
		Window: window.AsServed(), Step: r.history.step.AsServed(), Total: r.edge.Total.AsServed(),
	}
}

// target is what the edge leads to, as the page has it.
func (r *edgeReport) target() measure.Name {
	if p := r.history.policy; p != nil && p.Target != "" {
		return measure.Name{Service: p.Target}
	}
	return cmp.Or(r.edge.Target, measure.Name{Service: r.edge.Dependency, Namespace: r.edge.Namespace})
}

// serverReport is a service's incoming side as one system in one process shows it.
type serverReport struct {
	reporter
	server *measure.Server
	tally  *accumulator[Served]
}

func (r *serverReport) served(service string) Server {
	return Server{
		Caller: service, Source: r.name, At: r.at, Stale: r.stale(), Restarted: r.restarted, Summed: r.summed(),
		InFlight: r.server.InFlight, Limit: r.server.Limit, Ceiling: r.server.Ceiling,
		Window: r.tally.window.sum(), Step: r.tally.step, Total: r.server.Total, Routes: r.server.Routes,
	}
}

// countedOnce picks from the reports on one edge or service so that each request counts once.
// Two vantages see the same requests, so only the best is kept. Within one process, two
// systems see the same requests unless their protocols differ, so only the preferred one is kept.
func countedOnce[R interface{ reportedBy() reporter }](all []R) (picked []R) {
	if len(all) < 2 {
		return all
	}
	all = slices.Clone(all)
	slices.SortStableFunc(all, func(a, b R) int {
		return cmp.Or(strings.Compare(a.reportedBy().name, b.reportedBy().name), cmp.Compare(oneIf(b.reportedBy().hasTraffic), oneIf(a.reportedBy().hasTraffic)), a.reportedBy().Rank-b.reportedBy().Rank)
	})
	vantage, first := bestVantage(all), 0
	for _, r := range all {
		by := r.reportedBy()
		if len(picked) > first && picked[first].reportedBy().name != by.name {
			first = len(picked)
		}
		overlaps := func(other R) bool {
			o := other.reportedBy()
			return o.Rank != by.Rank && (o.Protocol == by.Protocol || o.Protocol == "" || by.Protocol == "")
		}
		if by.Vantage == vantage && !slices.ContainsFunc(picked[first:min(first+8, len(picked))], overlaps) {
			picked = append(picked, r)
		}
	}
	return picked
}

// bestVantage is the one nearest to the code, unless another sees more instances.
// The reports are in the order of their processes.
func bestVantage[R interface{ reportedBy() reporter }](all []R) (best measure.Vantage) {
	var scores [measure.NumVantages]int
	var last [measure.NumVantages]string
	for _, r := range all {
		by := r.reportedBy()
		scores[by.Vantage] = max(scores[by.Vantage], 1)
		if by.hasTraffic && !by.stale() && last[by.Vantage] != by.name {
			scores[by.Vantage], last[by.Vantage] = scores[by.Vantage]+1, by.name
		}
	}
	// Several collectors are no more instances than one.
	scores[measure.Elsewhere] = min(scores[measure.Elsewhere], 2)
	for v := range measure.NumVantages {
		if scores[v] > scores[best] {
			best = v
		}
	}
	return best
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

// addServer puts a report after others, or adds it to that of the same process.
func addServer(all []Server, s Server) []Server {
	if len(all) == 0 || all[len(all)-1].Source != s.Source || all[len(all)-1].Caller != s.Caller {
		return append(all, s)
	}
	to := &all[len(all)-1]
	to.InFlight, to.Window, to.Step, to.Total = to.InFlight.Plus(s.InFlight), to.Window.Beside(s.Window), to.Step.Beside(s.Step), to.Total.Beside(s.Total)
	to.Routes = nil // They would cover only some of its requests.
	return all
}
