package diagnose

import (
	"cmp"
	"slices"
)

// origin follows the explanations down to the edge that has none.
func (e *edgeWatch) origin() *edgeWatch {
	for e.fault.because != nil {
		e = e.fault.because
	}
	return e
}

// traceFaults looks for what explains each fault that has new evidence. In a
// cycle, outer calls contain inner ones and so take longer: linking those
// first leaves the innermost as the origin. Edges into a service that is
// plainly at fault come last of all.
func (g *callGraph) traceFaults() {
	var fresh []*edgeWatch
	for _, e := range g.edges {
		if because := e.fault.because; because != nil && g.byName[because.Edge] != because {
			e.fault.because = nil
		}
		if e.faultIsFresh() {
			fresh, e.fault.because = append(fresh, e), nil
		}
	}
	slices.SortStableFunc(fresh, func(a, b *edgeWatch) int { return cmp.Compare(b.holdSeconds(), a.holdSeconds()) })
	plain := g.plainlyAtFault(fresh)
	slices.SortStableFunc(fresh, func(a, b *edgeWatch) int { return cmp.Compare(plain[a.target], plain[b.target]) })
	for _, e := range fresh {
		// It is linked only at the end, so that origin sees any loop back to it.
		var best *edgeWatch
		var most float64
		for _, below := range g.from[e.target] {
			if weight := below.explains(e); weight > most && below.origin() != e {
				best, most = below, weight
			}
		}
		e.fault.because = best
	}
	// A pool may also be full because retries above it have multiplied its load.
	for _, e := range fresh {
		above := e.path.above
		if !e.fault.blamesTarget() && e.fault.because == nil && above != nil && above.path.retried > edgeAmplification && above.origin() != e {
			if origin := above.origin(); origin != above && e.now.Sub(origin.fault.at) <= shortHold {
				e.fault.because = origin
			}
		}
	}
}

// plainlyAtFault counts, for each service, the ill edges into it that nothing behind it could explain.
func (g *callGraph) plainlyAtFault(edges []*edgeWatch) map[string]int {
	counts := map[string]int{}
	for _, e := range edges {
		explains := func(below *edgeWatch) bool { return below.explains(e) > 0 }
		if e.health.ill() && !slices.ContainsFunc(g.from[e.target], explains) {
			counts[e.target]++
		}
	}
	return counts
}

func (e *edgeWatch) holdSeconds() float64 {
	return max(e.figures.MeanSeconds.Or(0), e.figures.OldestCallSeconds.Or(0))
}

// explains weighs how far this edge accounts for the fault of an edge into its
// caller. It does not, and weighs 0, when nothing of its trouble passes upward.
func (e *edgeWatch) explains(above *edgeWatch) float64 {
	h := &e.health
	troubled := e.faultIsFresh() || h.ill() || h.steady() || e.breaker.open > 0 || e.pool.full > 0
	if len(e.live) == 0 || !troubled {
		return 0
	}
	delayed, errors := e.delaysPassedUp(), e.errorsPassedUp()
	// The counts need not match: some instances may not be among the sources.
	enough := 0.1
	if e.fault.weak && e.breaker.open == 0 {
		enough = 0.4
	}
	passed, bad := delayed, max(above.health.failed, above.health.late)
	switch above.fault.kind {
	case faultFailing:
		passed = max(delayed, errors)
	case faultSlow:
		// Retries down here make errors arrive late up there.
		if h := &above.health; h.afterWaiting() && !h.timingOut() {
			passed = max(delayed, errors)
		}
	case faultUndersized:
		if !above.slowerThanUsual() {
			return 0
		}
	default:
		return 0
	}
	if passed < enough*bad {
		return 0
	}
	return passed
}

// delaysPassedUp counts the calls that kept the caller waiting.
func (e *edgeWatch) delaysPassedUp() (calls float64) {
	h := &e.health
	if e.fault.recalled && e.fault.kind == faultSlow {
		return recentCalls
	}
	if h.slow || h.lateShare() >= 0.5 {
		calls = h.late
	}
	if h.afterWaiting() {
		calls = max(calls, h.failed)
	}
	if e.pool.full == 0 {
		return calls
	}
	calls = max(calls, e.window.Waits.Or(0))
	if pool := e.figures.Bulkhead; pool != nil {
		calls = max(calls, pool.Queued.Or(0))
	}
	if e.slowerThanUsual() {
		calls = max(calls, e.figures.InFlight.Or(1))
	}
	return calls
}

// errorsPassedUp counts the errors that no fallback hid from the caller.
func (e *edgeWatch) errorsPassedUp() float64 {
	errors := unserved(&e.window) - e.window.FallbackSuccesses.Or(0)
	switch {
	case e.fault.recalled && e.fault.kind != faultSlow && !e.hasFallback():
		return recentCalls
	case e.breaker.open == 0:
		return errors
	case e.breaker.silent:
		return 0
	}
	return max(errors, 1)
}

// hasFallback reports whether fallbacks have answered most failed calls since the start.
func (e *edgeWatch) hasFallback() bool {
	var answered, failed float64
	for _, in := range e.live {
		answered, failed = answered+in.Total.FallbackSuccesses.Or(0), failed+unserved(&in.Total)
	}
	return answered > failed/2
}

// slowerThanUsual is a mild test, for a pool that a small slowdown has filled.
func (e *edgeWatch) slowerThanUsual() bool {
	if e.usual.hasBuckets() && e.holdSeconds() > max(1, 10*e.usual.fastest) {
		return true
	}
	mean, ok := e.figures.MeanSeconds.Get()
	return !ok || !e.usual.known() || mean > 1.3*e.usual.mean()
}
