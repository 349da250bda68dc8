package scrape

import (
	"slices"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
)

var resilDialect = dialect{
	name:   "resil",
	prefix: "resil_",
	metrics: `start_time_seconds uptime_seconds policy_info override_seconds_left
		arrivals_total calls_total attempts_total attempt_failures_total timeouts_total retries_refused_total
		fallbacks_total fallback_loops_total shed_total overruns_total inherited_deadlines_total
		call_duration_seconds_bucket call_duration_seconds_count call_duration_seconds_sum
		attempt_duration_seconds_bucket attempt_duration_seconds_count attempt_duration_seconds_sum
		in_flight recent_errors oldest_call_seconds busy_seconds_total
		demand_slots_bucket demand_slots_count demand_slots_sum demand_peak_slots
		bulkhead_size bulkhead_queued bulkhead_waits_total cluster_members cluster_members_out cluster_refused_total
		breaker_state breaker_state_seconds breaker_not_closed_seconds breaker_transitions_total breakers_open
		requests_total request_errors_total requests_refused_total requests_abandoned_total abandoned_seconds_total
		requests_in_flight request_duration_seconds_bucket request_duration_seconds_count request_duration_seconds_sum`,
	subject: func(s sample) edgeKey { return edgeKey{s.label("caller"), s.label("dependency")} },
	read: func(g *group, r *reading) {
		// A service at the end of the chain has a registry and no guards.
		r.recognised = true
		if len(g.get("uptime_seconds")) > 1 {
			r.note("holds several instances, as a federation page does, and they are added up as one; for sizes, read each, or use --prometheus")
		}
		if g.Dependency == "" {
			r.Servers = append(r.Servers, resilServer(g))
		} else {
			r.Edges = append(r.Edges, resilEdge(g))
		}
	},
}

func resilServer(g *group) serverReading {
	refused := g.get("requests_refused_total")
	return serverReading{g.Caller, g.sum("requests_in_flight"), Served{
		Duration:         g.histogram("request_duration_seconds", seconds),
		Requests:         g.sum("requests_total"),
		Errors:           g.sum("request_errors_total"),
		Expired:          refused.sumOf("reason", "expired"),
		RateLimited:      refused.sumOf("reason", "rate"),
		Abandoned:        g.sum("requests_abandoned_total"),
		AbandonedSeconds: g.sum("abandoned_seconds_total"),
	}}
}

func resilEdge(g *group) edgeReading {
	e := edgeReading{
		edgeKey:    g.edgeKey,
		Started:    g.highest("start_time_seconds"),
		Uptime:     g.highest("uptime_seconds"),
		InFlight:   g.sum("in_flight"),
		OldestCall: g.highest("oldest_call_seconds"),
		PeakDemand: g.sum("demand_peak_slots"),
		Members:    g.sum("cluster_members"),
		MembersOut: g.sum("cluster_members_out"),
		Totals:     resilTotals(g),
	}
	for _, o := range []Outcome{Failure, Timeout, RejectedFull} {
		e.RecentErrors[o] = g.get("recent_errors").sumOf("outcome", o.String())
	}
	// Of several instances on one page, the worst is shown.
	for _, state := range []BreakerState{Closed, Disabled, HalfOpen, Opened, ForcedOpen} {
		if g.get("breaker_state").sumOf("state", string(state)).Or(0) > 0 {
			e.Breaker = &Breaker{
				State:            state,
				StateSeconds:     g.highest("breaker_state_seconds"),
				NotClosedSeconds: g.highest("breaker_not_closed_seconds"),
			}
		}
	}
	if size := g.sum("bulkhead_size"); size.Or(0) > 0 {
		e.Bulkhead = &Bulkhead{Size: size, InUse: e.InFlight, Queued: g.sum("bulkhead_queued")}
	}
	for _, s := range g.get("policy_info") {
		e.Settings = s.label("settings")
	}
	for _, s := range g.get("override_seconds_left") {
		e.Overrides = append(e.Overrides, resilOverrides(s)...)
	}
	slices.SortFunc(e.Overrides, func(a, b Override) int { return strings.Compare(a.Setting, b.Setting) })
	return e
}

// resilOverrides reads one series. To bound their number, a guard with many
// overrides lists several in one, with spaces between.
func resilOverrides(s sample) []Override {
	settings := strings.Fields(s.label("setting"))
	configured := strings.SplitN(s.label("configured"), " ", len(settings))
	var all []Override
	for i, value := range configured {
		all = append(all, Override{Setting: show.Text(settings[i]), Configured: show.Text(value), SecondsLeft: Known(s.value)})
	}
	return all
}

func resilTotals(g *group) Counts {
	attempts, refused := g.get("attempts_total"), g.get("retries_refused_total")
	fallbacks, transitions := g.get("fallbacks_total"), g.get("breaker_transitions_total")
	c := Counts{
		Arrivals:          g.sum("arrivals_total"),
		FirstAttempts:     attempts.sumOf("kind", "first"),
		Retries:           attempts.sumOf("kind", "retry"),
		Hedges:            attempts.sumOf("kind", "hedge"),
		FailedAttempts:    g.sum("attempt_failures_total"),
		TimedOutAttempts:  g.get("timeouts_total").sumOf("phase", "attempt", "deadline", "connect", "write", "first_byte", "idle"),
		RetriesOverBudget: refused.sumOf("reason", "budget"),
		RetriesUnsafe:     refused.sumOf("reason", "unsafe").Plus(g.sum("cluster_refused_total")),
		FallbackSuccesses: fallbacks.sumOf("outcome", "success"),
		FallbackFailures:  fallbacks.sumOf("outcome", "failure"),
		FallbackLoops:     g.sum("fallback_loops_total"),
		Shed:              g.sum("shed_total"),
		Waits:             g.sum("bulkhead_waits_total"),
		Overruns:          g.sum("overruns_total"),
		Inherited:         g.sum("inherited_deadlines_total"),
		Opens:             transitions.sumOf("to", string(Opened), string(ForcedOpen)),
		Closes:            transitions.sumOf("to", string(Closed)),
		HalfOpens:         transitions.sumOf("to", string(HalfOpen)),
		BusySeconds:       g.sum("busy_seconds_total"),
		Demand:            g.histogram("demand_slots", 1),
		SlotTime:          g.histogram("call_duration_seconds", seconds),
		AttemptTime:       g.histogram("attempt_duration_seconds", seconds),
	}
	for _, s := range g.get("calls_total") {
		if o := slices.Index(outcomeNames[:], s.label("outcome")); o >= 0 {
			c.Calls[o] = c.Calls[o].Plus(Known(s.value))
		}
	}
	if !c.Arrivals.IsKnown() {
		c.Arrivals = c.Ended()
	}
	return c
}
