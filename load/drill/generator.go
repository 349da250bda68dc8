package drill

import (
	"slices"
	"time"

	"github.com/resiltop/resiltop/load"
)

const (
	shortestStall = 20 * time.Millisecond
	// harmfulStall can time out calls, if the services share the machine.
	harmfulStall = 100 * time.Millisecond
	// longStall sends such a burst afterwards that the burst may do harm by itself.
	longStall = time.Second
)

// generator records loadgen's own trouble, which is no fault of the system's.
type generator struct {
	stalls []stall // in order
	// strain says how it last fell so far short that harm may be its own, and strainedAt when.
	strain     string
	strainedAt time.Duration
}

// stall is a time in which loadgen did not run.
type stall struct{ from, to time.Duration }

func (s stall) isHarmful() bool { return s.to-s.from >= harmfulStall }

// noteLateness takes a request that was due at one time, and begun at another.
func (g *generator) noteLateness(due, now time.Duration) {
	if now-due >= longStall {
		g.strainedAt, g.strain = now, "loadgen itself stalled for "+seconds(now-due)+", so the harm may be its own; give it more CPU, or lower the rate"
	}
	if n := len(g.stalls); n > 0 {
		due = max(due, g.stalls[n-1].to)
	}
	if now-due >= shortestStall {
		g.stalls = append(g.stalls, stall{due, now})
	}
}

// noteInterval watches for requests that waited for each other in loadgen,
// which would look like a fault spreading.
func (g *generator) noteInterval(in *load.Interval, now time.Duration) {
	if in.OwnLimit != "" {
		g.strainedAt, g.strain = now, "loadgen ran out of files or ports, so the harm may be its own; raise ulimit -n, or lower the rate"
	} else if in.Waited > 0 {
		g.strainedAt, g.strain = now, "requests waited for one of loadgen's connections, so the harm may be its own; raise --connections"
	}
}

func (g generator) since(t time.Duration) generator {
	if g.strainedAt < t {
		g.strain = ""
	}
	g.stalls = slices.DeleteFunc(slices.Clone(g.stalls), func(s stall) bool { return s.to <= t })
	return g
}

// stalled reports a pause so long that the whole machine may have had it too.
func (g generator) stalled() bool { return slices.ContainsFunc(g.stalls, stall.isHarmful) }

// longestRun is the longest time between from and to without such a pause.
func (g generator) longestRun(from, to time.Duration) (longest time.Duration) {
	for _, s := range g.stalls {
		if s.isHarmful() && s.to > from && s.from < to {
			longest, from = max(longest, s.from-from), s.to
		}
	}
	return max(longest, to-from)
}

// takeOutStalls shortens the latencies of requests, which are in the order of their due times.
func (g generator) takeOutStalls(requests []request) {
	stalls := g.stalls
	for i := range requests {
		r := &requests[i]
		for len(stalls) > 0 && stalls[0].to <= r.due {
			stalls = stalls[1:]
		}
		end := r.due + r.latency
		for _, s := range stalls {
			if s.from >= end {
				break
			}
			r.latency -= min(s.to, end) - max(s.from, r.due)
		}
	}
}
