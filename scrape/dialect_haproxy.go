package scrape

import (
	"cmp"
	"math"
	"slices"
)

var haproxyDialect = dialect{
	name:   "HAProxy",
	prefix: "haproxy_",
	metrics: `backend_sessions_total backend_http_responses_total backend_current_queue backend_active_servers
		backend_connection_errors_total backend_retry_warnings_total backend_redispatch_warnings_total
		server_sessions_total server_current_sessions server_limit_sessions server_current_queue
		server_connection_errors_total server_status server_check_failures_total`,
	subject: func(s sample) edgeKey { return edgeKey{Dependency: s.label("proxy")} },
	read:    readHAProxy,
	settle:  settleHAProxy,
}

func readHAProxy(g *group, r *reading) {
	r.recognised = true
	e := edgeReading{edgeKey: g.edgeKey, InFlight: g.sum("server_current_sessions")}
	if !e.InFlight.IsKnown() {
		if g.sum("backend_active_servers") == Known(0) {
			return // a backend that only serves a page of its own
		}
		r.note("for HAProxy's pools and retries, leave scope=server in the page's query")
	}
	responses := g.get("backend_http_responses_total")
	e.Totals.Arrivals = g.sum("backend_sessions_total")
	e.Totals.Calls[Success] = responses.sumOf("code", "1xx", "2xx", "3xx")
	e.Totals.Calls[Ignored] = responses.sumOf("code", "4xx")
	e.Totals.Calls[Failure] = responses.sumOf("code", "5xx")
	e.Raw = map[string]Value{
		"attempts":           g.sum("server_sessions_total"),
		"retry warnings":     g.sum("backend_retry_warnings_total").Plus(g.sum("backend_redispatch_warnings_total")),
		"unconnected":        g.sum("backend_connection_errors_total"),
		"server unconnected": g.sum("server_connection_errors_total"),
	}

	down, parked := haproxyServersIn(g, "DOWN"), haproxyServersIn(g, "MAINT", "DRAIN", "NOLB")
	limits := g.get("server_limit_sessions").where(func(s sample) bool { return !parked[s.label("server")] })
	// Health checks are its breaker. Their counters are NaN where they are off.
	if g.sum("server_check_failures_total").IsKnown() && limits != nil {
		e.Members, e.MembersOut = Known(float64(len(limits))), Known(float64(len(down)))
		e.Breaker = membersBreaker(e.Members, e.MembersOut)
	}
	if usable := limits.where(func(s sample) bool { return !down[s.label("server")] }); usable != nil {
		limits = usable
	}
	if e.InFlight.IsKnown() {
		e.Bulkhead = &Bulkhead{
			Size: limits.sum(), InUse: e.InFlight,
			Queued: g.sum("backend_current_queue").Plus(g.sum("server_current_queue")),
		}
		// One server without maxconn takes whatever the others cannot.
		if limits.where(func(s sample) bool { return math.IsNaN(s.value) || s.value == 0 }) != nil {
			e.Bulkhead.Size, e.Bulkhead.Unlimited = Value{}, true
		}
	}
	r.Edges = append(r.Edges, e)
}

// haproxyStates are in the order of their numbers, which old versions give as the value.
var haproxyStates = []string{"DOWN", "UP", "MAINT", "DRAIN", "NOLB"}

func haproxyServersIn(g *group, states ...string) map[string]bool {
	servers := map[string]bool{}
	for _, s := range g.get("server_status") {
		for _, state := range states {
			number := float64(slices.Index(haproxyStates, state))
			if label := s.label("state"); label == state && s.value == 1 || label == "" && s.value == number {
				servers[s.label("server")] = true
			}
		}
	}
	return servers
}

func settleHAProxy(step *Counts, raw map[string]Value, now, before *edgeReading) {
	// In TCP mode there are no responses to count.
	step.Calls[Failure] = cmp.Or(step.Calls[Failure], raw["unconnected"])
	// A connection error that no server has is a request that never got one.
	refused := raw["unconnected"].minus(raw["server unconnected"]).atLeast(0)
	if now.isOpen() || before.isOpen() {
		step.moveFailures(RejectedOpen, refused)
		step.Calls[RejectedFull] = refused.times(0)
	} else {
		// The page is not written at one instant, so while servers fail to
		// connect the two differ by chance. Only a queue makes that a rejection.
		if raw["server unconnected"].Or(0) > 0 && now.queued()+before.queued() == 0 {
			refused = refused.times(0)
		}
		step.moveFailures(RejectedFull, refused)
	}

	// The warnings count some retries twice, and others before they are made,
	// so only their total serves, as a ceiling.
	admitted := step.Arrivals.minus(Known(refused.Or(0) + now.queued() - before.queued())).atLeast(0)
	step.Retries = raw["attempts"].minus(admitted).atLeast(0).atMost(now.Raw["retry warnings"].Or(math.Inf(1)))
	step.FirstAttempts = raw["attempts"].minus(step.Retries)
}

func (e *edgeReading) isOpen() bool { return e.Breaker != nil && e.Breaker.State == Opened }

func (e *edgeReading) queued() float64 {
	if e.Bulkhead == nil {
		return 0
	}
	return e.Bulkhead.Queued.Or(0)
}
