package report

import (
	"maps"
	"slices"

	"github.com/resiltop/resiltop/load"
)

// callsPerRequest is by dependency, for those that got at least this many calls.
// A query in a loop raises it long before it shows in the latency.
func (r *Run) callsPerRequest(least float64) map[string]float64 {
	if r.Server == nil {
		return nil
	}
	// The first reading after the warm-up also has the calls of its last moments.
	var sent float64
	for _, p := range r.Result.Timeline {
		if counted := min(p.At+p.Length-r.Server.countsFrom, p.Length); counted > 0 {
			sent += float64(p.Sent) * counted.Seconds() / p.Length.Seconds()
		}
	}
	// The servers see the requests of every shard.
	sent *= float64(r.Result.Setup.Shard.Count) / float64(max(len(r.Shards), 1))
	calls := map[string]float64{}
	for _, d := range r.Server.Dependencies {
		if d.calls > 0 && d.calls >= least && sent > 0 {
			calls[d.String()] = d.calls / sent
		}
	}
	return calls
}

func mostCalls(s *Summary, _ *load.Tally) figure {
	calls := slices.Collect(maps.Values(s.run.callsPerRequest(0)))
	if len(calls) == 0 {
		return figure{}
	}
	return s.Server.asFarAsRead(slices.Max(calls))
}
