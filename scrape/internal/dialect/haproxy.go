package dialect

import (
	"cmp"
	"math"
	"slices"

	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// haproxyDialect reads the built-in exporter, and the stand-alone haproxy_exporter,
// which has the label "backend" for "proxy" and "up" for "status".
var haproxyDialect = dialect{
	name:   "HAProxy",
	prefix: "haproxy_",
	counters: `backend_sessions_total backend_http_responses_total backend_connection_errors_total
		backend_retry_warnings_total backend_redispatch_warnings_total
		server_sessions_total server_http_responses_total server_connection_errors_total server_check_failures_total`,
	gauges: `backend_current_queue backend_active_servers backend_backup_servers backend_current_server backend_status backend_up
		server_current_sessions server_limit_sessions server_current_queue server_status server_up`,
	labels:    "proxy backend server code state",
	subject:   func(l text.Labels) (subject, bool) { return between("", l.Get("proxy", "backend")), true },
	read:      readHAProxy,
	reconcile: reconcileHAProxy,
}

func readHAProxy(g *group, o *output) {
	o.recognised = true
	e := measure.Edge{State: measure.State{InFlight: g.sum("server_current_sessions")}}
	backendDown := serversInState(g.get("backend_status", "backend_up"), "DOWN")[""]
	if !e.InFlight.IsKnown() && !g.has("server_status", "server_up") {
		// A backend that only serves a page of its own has no servers, and is up.
		serverless := g.sum("backend_active_servers", "backend_current_server").Plus(g.sum("backend_backup_servers")) == known(0)
		// One whose last server was removed looks the same, but its requests fail.
		failed := cmp.Or(g.sum("backend_connection_errors_total"), g.get("backend_http_responses_total").sumOf("code", "5xx"))
		backendDown = backendDown || serverless && failed.Or(0) > 0
		if serverless && !backendDown {
			return
		}
		o.note("for HAProxy's pools and retries, leave scope=server in the page's query")
	}

	status := g.get("server_status", "server_up")
	down, parked := serversInState(status, "DOWN"), serversInState(status, "MAINT", "DRAIN", "NOLB")
	servers := map[string]bool{}
	for _, all := range []series{status, g.get("server_limit_sessions")} {
		for l := range all.each {
			servers[l.Get("server")] = true
		}
	}
	// Health checks are its breaker. Their counters are NaN where they are off.
	switch {
	case len(servers) > 0 && len(down)+len(parked) >= len(servers):
		e.Members, e.MembersOut = known(float64(len(servers))), known(float64(len(servers)))
		e.Breaker = membersBreaker(true)
	case backendDown:
		e.Breaker = membersBreaker(true)
	case len(servers) > 0 && g.sum("server_check_failures_total").IsKnown():
		e.Members, e.MembersOut = known(float64(len(servers)-len(parked))), known(float64(len(down)))
		e.Breaker = membersBreaker(false)
	}
	if e.InFlight.IsKnown() {
		e.Bulkhead = haproxyPool(g, func(server string) bool { return !down[server] && !parked[server] })
	}
	addMembers(o.addGuard(g, e, haproxyCounts), g, "server", func(m *group) (measure.Served, bool) {
		failed := m.get("server_http_responses_total").sumOf("code", "5xx").Plus(m.sum("server_connection_errors_total"))
		return measure.Served{Requests: m.sum("server_sessions_total"), Errors: failed}, len(serversInState(m.get("server_status", "server_up"), "DOWN")) > 0
	})
}

func haproxyPool(g *group, usable func(server string) bool) *measure.Bulkhead {
	pool := &measure.Bulkhead{InUse: g.sum("server_current_sessions"), Queued: g.sum("backend_current_queue").Plus(g.sum("server_current_queue"))}
	limited := map[string]bool{}
	for l, n := range g.get("server_limit_sessions").each {
		server := l.Get("server")
		if limited[server] = n > 0; usable(server) {
			pool.Size = pool.Size.Plus(known(n))
		}
	}
	// One server without maxconn takes whatever the others cannot. Its limit
	// is NaN or 0, or for the stand-alone exporter is left out.
	for l := range g.get("server_current_sessions").each {
		if server := l.Get("server"); usable(server) && !limited[server] && (len(limited) > 0 || g.has("server_up")) {
			pool.Size, pool.Unlimited = measure.Value{}, true
		}
	}
	return pool
}

// haproxyStates are in the order of their numbers, which old versions give as the value.
var haproxyStates = []string{"DOWN", "UP", "MAINT", "DRAIN", "NOLB"}

// serversInState returns the servers that are in one of the states. A backend's own has no name.
func serversInState(status series, states ...string) map[string]bool {
	servers := map[string]bool{}
	for l, n := range status.each {
		for _, state := range states {
			if label := l.Get("state"); label == state && n == 1 || label == "" && n == float64(slices.Index(haproxyStates, state)) {
				servers[l.Get("server")] = true
			}
		}
	}
	return servers
}

func haproxyCounts(g *group) (c measure.Counts, raw map[string]measure.Value) {
	c.Arrivals = g.sum("backend_sessions_total")
	// In TCP mode the responses stay at 0.
	if responses := g.get("backend_http_responses_total"); g.total("backend_http_responses_total").Or(0) > 0 || g.total("backend_sessions_total") == known(0) {
		c.Calls[measure.Success] = responses.sumOf("code", "1xx", "2xx", "3xx")
		c.Calls[measure.Ignored] = responses.sumOf("code", "4xx")
		c.Calls[measure.Failure] = responses.sumOf("code", "5xx")
	}
	return c, map[string]measure.Value{
		"attempts":           g.sum("server_sessions_total"),
		"retry warnings":     g.sum("backend_retry_warnings_total").Plus(g.sum("backend_redispatch_warnings_total")),
		"unconnected":        g.sum("backend_connection_errors_total"),
		"server unconnected": g.sum("server_connection_errors_total"),
	}
}

func reconcileHAProxy(s *rawCounts) {
	// In TCP mode there are no responses to count.
	s.Calls[measure.Failure] = cmp.Or(s.Calls[measure.Failure], s.raw["unconnected"])
	// A connection error that no server has is a request that never got one.
	refused := s.raw["unconnected"].Minus(s.raw["server unconnected"]).AtLeast(0)
	if s.now.IsOpen() || s.before.IsOpen() {
		s.moveFailures(measure.RejectedOpen, refused)
		s.Calls[measure.RejectedFull] = refused.Times(0)
	} else {
		// The page is not written at one instant, so while servers fail to
		// connect the two differ by chance. Only a queue makes that a rejection.
		if s.raw["server unconnected"].Or(0) > 0 && s.now.Queued()+s.before.Queued() == 0 {
			refused = refused.Times(0)
		}
		s.moveFailures(measure.RejectedFull, refused)
	}

	// The warnings count some retries twice, and others before they are made,
	// so only their total serves, as a ceiling.
	admitted := s.Arrivals.Minus(known(refused.Or(0) + s.now.Queued() - s.before.Queued())).AtLeast(0)
	s.Retries = s.raw["attempts"].Minus(admitted).AtLeast(0).AtMost(s.rawTotal["retry warnings"].Or(math.Inf(1)))
	s.FirstAttempts = s.raw["attempts"].Minus(s.Retries)
}
