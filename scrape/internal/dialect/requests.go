package dialect

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// system is one kind of request telemetry: a counter or a histogram, a unit,
// and labels that give the caller, the callee, the side and the result.
type system struct {
	name    string
	vantage measure.Vantage
	// protocol is the one kind of request that it sees, or "" for all.
	protocol string

	// timer is a histogram or a summary, without the suffix of its unit. It
	// counts the requests too, unless there is a counter.
	timer   string
	unit    float64
	counter string
	// calleeTimer is the callee's, where one set of labels has both views.
	calleeTimer string
	// failed counts some of counter's requests again, and started those that began.
	failed, started string
	inFlight        string
	// memberUp has a series for each member of the callee.
	memberUp string

	// side is who counts, unless a series matches calleeWhen.
	side       side
	calleeWhen matcher
	// ends names the two ends from the labels in caller and callee. Without it, they
	// are the process itself and the host in the first of callee that a series has.
	ends           func(text.Labels) (subject, bool)
	caller, callee []string
	// canonical, if set, gives the callee's name where ends gives its host.
	canonical func(text.Labels) measure.Name
	// workload, if set, gives a name that the callee may go by itself.
	workload func(text.Labels) measure.Name
	// member names the instance of the callee that a series is about.
	member string

	// outcome judges a series by the labels in results.
	outcome func(text.Labels) measure.Outcome
	results []string
	// ignore leaves out probes, scrapes and the like, and untimed the times of streams.
	ignore, untimed []matcher
}

// matcher is a label's pattern, as in PromQL.
type matcher struct {
	label, pattern string
	compiled       *regexp.Regexp
}

func match(label, pattern string) matcher {
	return matcher{label, pattern, regexp.MustCompile("^(?:" + pattern + ")$")}
}

func (m matcher) matches(l text.Labels) bool {
	if m.label == "" {
		return false
	}
	value := l.Get(m.label)
	return value != "" && m.compiled.MatchString(value)
}

func matchesNone(matchers []matcher) func(text.Labels) bool {
	return func(l text.Labels) bool {
		return !slices.ContainsFunc(matchers, func(m matcher) bool { return m.matches(l) })
	}
}

func requestDialects() (all []*dialect) {
	for i := range systems {
		s := &systems[i]
		all = append(all, &dialect{
			name: s.name, system: s, subject: s.subject,
			labels: strings.Join(slices.Concat(s.caller, s.callee, s.results), " "),
			read:   func(g *group, o *output) { s.read(g, o, i+1) },
		})
	}
	return all
}

// index adds every spelling of the system's metrics. Exporters add the unit and
// "_total" or leave them out, and Micrometer's timers come in either unit.
func (s *system) index(d *dialect, families map[string]*Family) {
	for name, metric := range map[string]string{"time": s.timer, "callee time": s.calleeTimer} {
		if metric != "" {
			indexHistogram(families, metric, Family{dialect: d, name: name, unit: s.unit})
			indexHistogram(families, metric+"_seconds", Family{dialect: d, name: name, unit: seconds})
			indexHistogram(families, metric+"_milliseconds", Family{dialect: d, name: name, unit: milliseconds})
		}
	}
	for name, metric := range map[string]string{"requests": s.counter, "failed": s.failed, "started": s.started} {
		if metric != "" {
			families[metric] = &Family{dialect: d, name: name, kind: counter}
		}
	}
	for name, metric := range map[string]string{"in flight": s.inFlight, "member up": s.memberUp} {
		if metric != "" {
			families[metric] = &Family{dialect: d, name: name}
		}
	}
}

func (s *system) subject(l text.Labels) (subject, bool) {
	if s.ends != nil {
		return s.ends(l)
	}
	self := measure.Name{Service: l.Get("application")}
	if self.Service == "" {
		self = resourceName(l)
	}
	if s.side == atCallee {
		return subject{callee: self, side: atCallee}, true
	}
	return subject{caller: self, callee: calledHost(l, s.callee)}, true
}

// calledHost takes the first label that says what was called.
func calledHost(l text.Labels, labels []string) measure.Name {
	for _, label := range labels {
		switch value := l.Get(label); {
		case value == "" || strings.EqualFold(value, "none") || strings.HasSuffix(label, "_port"):
		case measure.IsIP(value) && l.Get("rpc_service", "rpc_method") != "":
			// gRPC gives the address that it resolved, which is one pod's.
		case label == "rpc_method":
			service, _, _ := strings.Cut(strings.TrimPrefix(value, "/"), "/")
			return measure.Name{Service: service}
		case label == "server_address" || label == "net_peer_name":
			if port := l.Get("server_port", "net_peer_port"); port != "" && (strings.HasPrefix(value, "[") || !strings.Contains(value, ":")) {
				value += ":" + port
			}
			return measure.Host(value)
		default:
			return measure.Host(value)
		}
	}
	return measure.Name{Service: unknown}
}

const unknown = "unknown"

// read adds the caller's view of an edge, the callee's, or both.
func (s *system) read(g *group, o *output, rank int) {
	// A service that is only probed so far is still one that we know.
	o.recognised = true
	origin := measure.Origin{System: s.name, Vantage: s.vantage, Rank: rank, Protocol: s.protocol}
	if g.thirdParty {
		origin.Vantage = measure.Elsewhere
	}
	if s.ignore != nil {
		if g = g.where(matchesNone(s.ignore)); g.metrics == nil && g.side != atCallee {
			return
		}
	}
	// A database often bears the name of its service.
	if s.protocol == "database" && g.callee.Service == g.caller.Service {
		g.callee.Service += " database"
	}
	if g.side != atCallee && g.has("requests", "time_count", "member up") {
		o.process.Edges = append(o.process.Edges, throttlingAsFailure(s.edge(g, origin, "time")))
	}
	if g.side == atCaller {
		return
	}
	timer := "time"
	if s.calleeTimer != "" {
		timer = "callee time"
	}
	e := s.edge(g, origin, timer)
	e.AtCallee = true
	o.addServer(&e, s.serves(g), s.routes(g))
	if g.caller.Service != "" {
		o.process.Edges = append(o.process.Edges, e)
	}
}

// throttlingAsFailure counts a 429 as resil's callers do: it is the callee that refused.
func throttlingAsFailure(e measure.Edge) measure.Edge {
	for _, c := range []*measure.Counts{&e.Total, &e.Step} {
		c.Calls[measure.Failure], c.Calls[measure.RejectedRate] = c.Ended(measure.Failure, measure.RejectedRate), measure.Value{}
	}
	return e
}

func (s *system) edge(g *group, origin measure.Origin, timer string) measure.Edge {
	e := measure.Edge{
		EdgeKey: measure.EdgeKey{Origin: origin, Caller: g.caller, Dependency: g.callee.Service, Namespace: g.callee.Namespace},
		Outside: g.caller.Service == unknown || g.caller.Service == "user" && s.name == serviceGraph,
		Total:   s.counts(g, timer),
		Covers:  int(g.highest("instances").Or(0)),
	}
	// Where a system's series appear with their first request, having none means no requests.
	if g.hasSteps || g.metrics == nil {
		e.Step = s.counts(g.steps(), timer)
	}
	// Unknown callees are not one service, so each caller gets its own.
	if g.callee.Service == unknown {
		e.Target.Service = "unknown callee of " + g.caller.Service
	}
	if s.canonical != nil {
		e.Target = cmp.Or(commonName(g.get("requests", "time_count"), s.canonical), e.Target)
	}
	if s.workload != nil {
		e.Workload = commonName(g.get("requests", "time_count"), s.workload)
	}
	e.InFlight = cmp.Or(g.sum("in flight"), g.sum("started").Minus(known(g.sum("requests").Or(0))).AtLeast(0))
	if up := g.get("member up"); up.exists() {
		e.Members = known(float64(len(up.samples)))
		e.MembersOut = e.Members.Minus(up.sum())
		e.Breaker = membersBreaker(e.MembersOut == e.Members)
	}
	if s.member != "" && g.side == atCaller {
		addMembers(&e, g, s.member, func(m *group) (measure.Served, bool) {
			c := s.counts(m, timer)
			return c.AsServed(), m.sum("member up") == known(0)
		})
	}
	return e
}

// commonName is the one name that the series give, if they agree.
func commonName(all series, nameOf func(text.Labels) measure.Name) (sole measure.Name) {
	for l := range all.each {
		name := nameOf(l)
		if name.Service == "" || name == sole || len(name.Service)+len(name.Namespace) > measure.MaxNameBytes {
			continue
		}
		if sole.Service != "" {
			return measure.Name{}
		}
		sole = name
	}
	return measure.Name{Service: safeCopy(sole.Service), Namespace: safeCopy(sole.Namespace)}
}

// noOutcome is the outcome of a series that has no label for its result.
const noOutcome = measure.NumOutcomes

func (s *system) counts(g *group, timer string) (c measure.Counts) {
	requests := g.get("requests", timer+"_count")
	if !requests.exists() && g.metrics != nil && !g.has("started") {
		return c
	}
	c.Arrivals = known(requests.sum().Or(0))
	var calls [measure.NumOutcomes + 1]float64
	for l, n := range requests.each {
		outcome := measure.Success
		if s.outcome != nil {
			outcome = s.outcome(l)
		}
		if calls[outcome] += known(n).Or(0); s.name == istio && hasFlag(l, "URX") {
			c.RetriesExhausted = c.RetriesExhausted.Plus(known(n))
		}
		// Only a proxy can tell these, so they are unknown for the rest.
		if outcome == measure.RejectedFull || outcome == measure.RejectedOpen {
			c.Calls[outcome] = known(calls[outcome])
		}
	}
	failed := min(g.sum("failed").Or(0), calls[measure.Success])
	calls[measure.Success], calls[measure.Failure] = calls[measure.Success]-failed, calls[measure.Failure]+failed
	if calls[noOutcome] == 0 || calls[noOutcome] < c.Arrivals.Float() {
		calls[measure.Success] += calls[noOutcome]
		for _, o := range []measure.Outcome{measure.Success, measure.Failure, measure.Timeout, measure.Ignored, measure.Canceled, measure.RejectedRate} {
			c.Calls[o] = known(calls[o])
		}
	}
	if s.untimed != nil {
		g = g.where(matchesNone(s.untimed))
	}
	c.SlotTime = g.histogram(timer, seconds)
	return c
}

// serves lists the gRPC services that a server's series are about.
func (s *system) serves(g *group) (services []string) {
	if s.protocol != rpcProtocol {
		return nil
	}
	for l := range g.get("requests", "time_count").each {
		name := calledHost(l, []string{"grpc_service", "rpc_service", "rpc_method"}).Service
		if name != unknown && len(name) <= measure.MaxNameBytes && len(services) < 100 && !slices.Contains(services, safeCopy(name)) {
			services = append(services, safeCopy(name))
		}
	}
	return services
}

// routes gives the totals of each route, unless no label names them, or there are so many that they cannot be routes.
func (s *system) routes(g *group) map[string]measure.Route {
	const most = 500
	if s.side != atCallee {
		return nil
	}
	if s.untimed != nil {
		g = g.where(matchesNone(s.untimed))
	}
	nameOf := func(l text.Labels) string {
		return l.Get("http_request_method", "http_method", "method", "rpc_service", "grpc_service") + " " + l.Get("http_route", "uri", "rpc_method", "grpc_method")
	}
	routes := map[string]measure.Route{}
	for l, n := range g.get("time_count").each {
		name := nameOf(l)
		if routes[name] = (measure.Route{Requests: known(routes[name].Requests + n).Or(0)}); len(routes) > most || len(name) > measure.MaxNameBytes {
			return nil
		}
	}
	if len(routes) == 0 || routes[" "].Requests > 0 && len(routes) == 1 || !g.has("time_sum") {
		return nil
	}
	for l, seconds := range g.get("time_sum").each {
		name := nameOf(l)
		if route, counted := routes[name]; counted {
			routes[name] = measure.Route{Requests: route.Requests, Seconds: known(route.Seconds + seconds).Or(route.Seconds)}
		}
	}
	return routes
}

// addServer adds the callee's view of one edge to its view of itself.
func (o *output) addServer(e *measure.Edge, serves []string, routes map[string]measure.Route) {
	p := o.process
	key := measure.ServerKey{Origin: e.Origin, Name: measure.Name{Service: e.Dependency, Namespace: e.Namespace}}
	i, found := o.servers[key]
	if !found {
		i, p.Servers = len(p.Servers), append(p.Servers, measure.Server{ServerKey: key, Serves: serves, Routes: routes})
		o.servers[key] = i
	}
	s := &p.Servers[i]
	s.InFlight, s.Total, s.Step = s.InFlight.Plus(e.InFlight), s.Total.Then(e.Total.AsServed()), s.Step.Then(e.Step.AsServed())
}
