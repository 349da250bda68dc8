package dialect

import (
	"slices"
	"strings"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

const resilName = "resil"

var resilDialect = dialect{
	name:   resilName,
	prefix: "resil_",
	counters: `arrivals_total calls_total attempts_total attempt_failures_total timeouts_total retries_refused_total
		fallbacks_total fallback_loops_total shed_total overruns_total inherited_deadlines_total busy_seconds_total
		call_duration_seconds* attempt_duration_seconds* demand_slots* bulkhead_waits_total breaker_transitions_total
		faults_injected_total bulkhead_limited_total cluster_refused_total cluster_member_attempts_total cluster_member_failures_total
		requests_total request_errors_total request_client_errors_total requests_refused_total requests_abandoned_total
		abandoned_seconds_total request_duration_seconds*`,
	gauges: `start_time_seconds uptime_seconds policy_info override_seconds_left in_flight recent_errors oldest_call_seconds
		demand_peak_slots fault_ended_seconds bulkhead_size bulkhead_limit bulkhead_queued cluster_members cluster_members_out cluster_member_out
		breaker_state breaker_state_seconds breaker_not_closed_seconds breakers_open requests_in_flight requests_limit requests_ceiling`,
	labels:  "caller dependency outcome kind phase reason to state settings setting configured member",
	subject: func(l text.Labels) (subject, bool) { return between(l.Get("caller"), l.Get("dependency")), true },
	read: func(g *group, o *output) {
		// A service at the end of the chain has a registry and no guards.
		o.recognised = true
		if g.callee.Service == "" {
			readResilServer(g, o)
			return
		}
		e := o.addGuard(g, resilEdge(g), resilCounts)
		if g.has("cluster_member_out", "cluster_member_attempts_total") {
			addMembers(e, g, "member", func(m *group) (measure.Served, bool) {
				served := measure.Served{Requests: m.sum("cluster_member_attempts_total"), Errors: m.sum("cluster_member_failures_total")}
				return served, m.sum("cluster_member_out").Or(0) > 0
			})
		}
	},
}

func readResilServer(g *group, o *output) {
	s := measure.Server{InFlight: g.sum("requests_in_flight"), Limit: g.sum("requests_limit"), Ceiling: g.sum("requests_ceiling"), Total: resilServed(g)}
	if s.System, s.Name = resilName, g.caller; g.hasSteps {
		s.Step = resilServed(g.steps())
	}
	o.process.Servers = append(o.process.Servers, s)
}

func resilServed(g *group) measure.Served {
	refused := g.get("requests_refused_total")
	// No handler sees a request that is refused for overload, and its user gets a 503 all the same.
	overloaded := refused.sumOf("reason", "overload")
	return measure.Served{
		Requests:         g.sum("requests_total"),
		Errors:           g.sum("request_errors_total").Plus(overloaded),
		ClientErrors:     g.sum("request_client_errors_total"),
		Overloaded:       overloaded,
		Expired:          refused.sumOf("reason", "expired"),
		RateLimited:      refused.sumOf("reason", "rate"),
		Abandoned:        g.sum("requests_abandoned_total"),
		AbandonedSeconds: g.sum("abandoned_seconds_total"),
		Duration:         g.histogram("request_duration_seconds", seconds),
	}
}

var resilStates = []resil.BreakerState{resil.StateClosed, resil.StateDisabled, resil.StateHalfOpen, resil.StateOpen, resil.StateForcedOpen}

func resilEdge(g *group) measure.Edge {
	e := measure.Edge{State: measure.State{
		Started:    g.highest("start_time_seconds"),
		Uptime:     g.highest("uptime_seconds"),
		InFlight:   g.sum("in_flight"),
		OldestCall: g.highest("oldest_call_seconds"),
		PeakDemand: g.sum("demand_peak_slots"),
		FaultEnded: g.highest("fault_ended_seconds"),
		Members:    g.sum("cluster_members"),
		MembersOut: g.sum("cluster_members_out"),
	}}
	e.RecentErrors = byOutcome(g.get("recent_errors"))
	for l, n := range g.get("breaker_state").each {
		if i := slices.Index(resilStates, resil.BreakerState(l.Get("state"))); i >= 0 && n > 0 {
			e.Breaker = &measure.Breaker{
				State:            resilStates[i],
				StateSeconds:     g.highest("breaker_state_seconds"),
				NotClosedSeconds: g.highest("breaker_not_closed_seconds"),
			}
		}
	}
	if size := g.sum("bulkhead_size"); size.Or(0) > 0 {
		e.Bulkhead = &measure.Bulkhead{Size: size, Limit: g.sum("bulkhead_limit"), InUse: e.InFlight, Queued: g.sum("bulkhead_queued")}
	}
	for l := range g.get("policy_info").each {
		e.Settings = l.Get("settings")
	}
	for l, n := range g.get("override_seconds_left").each {
		e.Overrides = append(e.Overrides, resilOverrides(l, n)...)
	}
	slices.SortFunc(e.Overrides, func(a, b measure.Override) int { return strings.Compare(a.Setting, b.Setting) })
	return e
}

// resilOverrides reads one series. To bound their number, a guard with many
// overrides lists several in one, with spaces between.
func resilOverrides(l text.Labels, secondsLeft float64) []measure.Override {
	settings := strings.Fields(l.Get("setting"))
	var all []measure.Override
	for i, value := range strings.SplitN(l.Get("configured"), " ", len(settings)) {
		all = append(all, measure.Override{Setting: safeCopy(settings[i]), Configured: safeCopy(value), SecondsLeft: known(secondsLeft)})
	}
	return all
}

func byOutcome(all series) (counts [measure.NumOutcomes]measure.Value) {
	for l, n := range all.each {
		name := l.Get("outcome")
		for o := range measure.NumOutcomes {
			if o.String() == name {
				counts[o] = counts[o].Plus(known(n))
			}
		}
	}
	return counts
}

func resilCounts(g *group) (measure.Counts, map[string]measure.Value) {
	attempts, refused := g.get("attempts_total"), g.get("retries_refused_total")
	fallbacks, transitions := g.get("fallbacks_total"), g.get("breaker_transitions_total")
	c := measure.Counts{
		Arrivals:          g.sum("arrivals_total"),
		Calls:             byOutcome(g.get("calls_total")),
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
		Limited:           g.sum("bulkhead_limited_total"),
		Injected:          g.sum("faults_injected_total"),
		Waits:             g.sum("bulkhead_waits_total"),
		Overruns:          g.sum("overruns_total"),
		Inherited:         g.sum("inherited_deadlines_total"),
		Opens:             transitions.sumOf("to", string(resil.StateOpen), string(resil.StateForcedOpen)),
		Closes:            transitions.sumOf("to", string(resil.StateClosed)),
		HalfOpens:         transitions.sumOf("to", string(resil.StateHalfOpen)),
		BusySeconds:       g.sum("busy_seconds_total"),
		Demand:            g.histogram("demand_slots", 1),
		SlotTime:          g.histogram("call_duration_seconds", seconds),
		AttemptTime:       g.histogram("attempt_duration_seconds", seconds),
	}
	if !c.Arrivals.IsKnown() {
		c.Arrivals = c.Ended()
	}
	return c, nil
}
