package diagnose

import (
	"slices"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

// The kinds of fault, as [Cause.Kind] spells them.
const (
	faultSlow       = "slow"
	faultFailing    = "failing"
	faultUndersized = "undersized"
	faultLimited    = "limited"
	faultSwitched   = "switched_off"
)

// faultMemory is the longest gap in the evidence within one fault.
const faultMemory = 30 * time.Second

// recentCalls is how many calls [scrape.Instance.RecentErrors] is out of.
const recentCalls = 32

// fault is the latest diagnosis of an edge. It is replaced only on new
// evidence, because a breaker that opens upstream cuts off the very traffic
// that showed the fault.
type fault struct {
	kind      string
	evidence  evidence
	since, at time.Time
	slots     float64 // of the pools, at that time
	// weak means that it rests on a handful of calls; blind, on an open breaker
	// alone; recalled, on calls that ended before the first snapshot.
	weak, blind, recalled bool
	// because is the edge that explains this one, if any does.
	because *edgeWatch
}

// noted is a fault whose evidence is a remark.
func noted(kind, remark string) fault { return fault{kind: kind, evidence: evidence{errors: remark}} }

func (e *edgeWatch) faultIsFresh() bool { return e.fault.at.Equal(e.now) }

// diagnose finds the fault of each edge by itself.
func (g *callGraph) diagnose() {
	cutOff := g.servicesBelow(func(e *edgeWatch) bool { return e.breaker.open > 0 })
	for _, e := range g.edges {
		// An edge's own open breaker tells its story.
		e.starved = cutOff[e.Caller] && e.breaker.open == 0 && e.health.unrefuted && e.fault.blamesTarget() && admitted(&e.window) < enoughCalls
		if len(e.live) > 0 {
			e.diagnose()
		}
	}
}

// diagnose takes the strongest evidence that there is.
func (e *edgeWatch) diagnose() {
	h, open := &e.health, e.breaker.open > 0
	out, _ := e.membersOut()
	recalled := e.recall()
	outdated := e.fault.slots != e.pool.slots || e.now.Sub(e.fault.at) > faultMemory
	switch {
	case slices.ContainsFunc(e.live, (*instanceWatch).degraded), slices.ContainsFunc(e.live, (*instanceWatch).forcedOpen):
		e.record(noted(faultSwitched, "by hand"))
	case h.ill() && !h.ongoing && e.now.Sub(e.fault.at) < faultMemory:
		// Only the window still shows it.
	case h.ill():
		e.record(e.dependencyFault())
	case e.pool.sudden && !open && (outdated || e.fault.kind != faultUndersized):
		// The next look tells a stall from a pool that is too small. Until
		// then, the diagnosis of an earlier incident must not stand in.
		if outdated {
			e.fault = fault{}
		}
	case e.pool.ongoing && !open, e.latest.Shed.Or(0) > 0:
		e.record(noted(faultUndersized, e.poolEvidence()))
	case h.steady():
		// Only new failures can be traced to those of other edges.
		if h.streak.grew {
			e.record(e.dependencyFault())
		}
	case h.ongoing && (h.badShare() >= 0.5 || e.amplifies() && h.failed > 0):
		f := e.dependencyFault()
		f.weak = true
		e.record(f)
	case recalled.kind != "":
		e.record(recalled)
	case open || e.breaker.unseenTrip.Equal(e.now):
		f := noted(faultFailing, "its breaker opened")
		f.since, f.blind = e.now, true
		if open {
			f.since = e.breaker.since
		}
		if e.fault.blind || f.since.Sub(e.fault.at) > faultMemory {
			e.record(f)
		}
	case e.latest.Calls[scrape.RejectedRate].Or(0) > 0:
		e.record(noted(faultLimited, "refuses "+callRate(&e.window, e.window.Calls[scrape.RejectedRate])))
	case out > 0:
		f := noted(faultFailing, e.membersEvidence())
		f.blind = true
		e.record(f)
	}
}

// recall judges an edge whose traffic had already been cut off when it was
// first seen, by how its last calls ended.
func (e *edgeWatch) recall() fault {
	unjudged := e.fault.kind == "" || e.fault.blind || e.fault.recalled
	if !unjudged || admitted(&e.window) >= enoughCalls || e.window.Seconds == 0 && !e.live[0].saved {
		return fault{}
	}
	failed, timedOut, rejected := e.recentShare(scrape.Failure), e.recentShare(scrape.Timeout), e.recentShare(scrape.RejectedFull)
	f := fault{weak: true, recalled: true, since: e.first}
	switch {
	case failed+timedOut+rejected < 0.25:
		return fault{}
	case timedOut >= max(failed, rejected/4):
		f.kind, f.evidence.errors = faultSlow, show.Percent(timedOut)+" of its last calls timed out"
	case failed >= rejected/4:
		f.kind, f.evidence.errors = faultFailing, show.Percent(failed+timedOut)+" of its last calls failed"
	default:
		f.kind, f.evidence.errors = faultUndersized, "rejected "+show.Percent(rejected)+" of its last calls"
	}
	return f
}

// recentShare is the share of the last calls that ended so, however long ago.
func (e *edgeWatch) recentShare(outcome scrape.Outcome) (share float64) {
	for _, in := range e.live {
		share += in.RecentErrors[outcome].Or(0) / float64(recentCalls*len(e.live))
	}
	return share
}

// record replaces the fault, and keeps what is still true of the one before.
func (e *edgeWatch) record(f fault) {
	old, open := e.fault, e.breaker.open > 0
	f.at, f.slots = e.now, e.pool.slots
	if f.since.IsZero() {
		f.since = e.stepBegan()
	}
	// Between the probes of a breaker, here or above, the evidence has gaps.
	probed := e.starved || open && e.breaker.since.Sub(old.at) <= shortHold
	goesOn := probed || e.now.Sub(old.at) <= max(shortHold, 2*duration(e.latest.Seconds))
	if goesOn && old.since.Before(f.since) && (open || e.starved || !old.weak) && old.blamesTarget() == f.blamesTarget() {
		f.since = old.since
	}
	// What opened the breaker says more than a few probes do, but for whether they fail.
	if goesOn && (open || e.starved) && f.kind == old.kind && !old.blind && !old.recalled && e.health.attempts < enoughCalls {
		f.evidence.latency = old.evidence.latency
		if !open || e.health.failed == 0 {
			f.evidence = old.evidence
		}
	}
	if open && f.blamesTarget() && e.breaker.since.Before(f.since) {
		f.since = e.breaker.since
	}
	e.fault = f
}

// blamesTarget is false where the edge's own settings are at fault.
func (f fault) blamesTarget() bool { return f.kind == faultSlow || f.kind == faultFailing }

func (e *edgeWatch) subject() string {
	if e.fault.blamesTarget() {
		return e.target
	}
	return e.String()
}
