package grafana

// In a query, $ONLY stands for the matchers of the dashboard's variables, and
// $SERVICE and $EDGE for the labels that name a service and an edge.

// panel is one chart, figure or table.
type panel struct {
	kind               kind
	title, unit, about string
	queries            []query
	// alarming is the value from which a figure is red, and at which a chart has a line.
	alarming float64
}

// query has a name where it is a table's column.
type query struct{ name, expr string }

func one(expr string) []query { return []query{{expr: expr}} }

// rate takes a counter's name, and more matchers or "".
func rate(metric, matchers string) string {
	return "rate(resil_" + metric + "{" + matchers + "$ONLY}[$__rate_interval])"
}

func byEdge(expr string) string    { return "sum by ($EDGE) (" + expr + ")" }
func byService(expr string) string { return "sum by ($SERVICE) (" + expr + ")" }

// ofEntries keeps the services that no other service is seen to call.
func ofEntries(expr string) string {
	// A guard leads to its target, or else to the service of its own name.
	const called = `label_replace(max without (caller) (label_replace(label_replace(resil_policy_info,
  "target", "$1", "dependency", "(.*)"), "target", "$1", "settings", "target=([^ ]+).*")), "caller", "$1", "target", "(.*)")`
	return "(" + expr + ") unless on ($SERVICE) " + called
}

var (
	requests = byService(rate("requests_total", ""))
	// A request that is refused for overload never reaches a handler, and its user gets a 503 all the same.
	requestErrors = byService(rate("request_errors_total", "") + " or " + rate("requests_refused_total", `reason="overload",`))
	requestP99    = "histogram_quantile(0.99, sum by ($SERVICE, le) (" + rate("request_duration_seconds_bucket", "") + "))"

	calls = byEdge(rate("calls_total", ""))
	inUse = rate("busy_seconds_total", "")
	size  = "resil_bulkhead_size{$ONLY}"
	// little is one instance's calls a second, times the P99 of the time that one holds its slot.
	little = "ceil(" + rate("demand_slots_count", "") + " * histogram_quantile(0.99, " + rate("call_duration_seconds_bucket", "") + ") > 0)"
)

var rows = []struct {
	title  string
	panels []panel
}{
	{"Who is hurt", []panel{
		{figure, "Users' errors", "percentunit", "The share of requests that get a server error from the services that no other service calls.",
			one("sum(" + ofEntries(requestErrors) + ") / sum(" + ofEntries(requests) + ")"), 0.01},
		{figure, "Users' P99", "s", "The time within which the slowest of those services answers 99% of its requests.",
			one("max(" + ofEntries(requestP99+" > 0") + ")"), 0},
		{figure, "Breakers open", "none", "Breakers that are open, half-open or forced open, over all instances.",
			one("sum(resil_breakers_open{$ONLY})"), 1},
		{figure, "Faults injected", "none", "Guards that have a fault on, as in a drill. The trouble that they show is not the dependency's.",
			one(`count(resil_policy_info{settings=~"(.* )?fault[.](delay|errors|hang)=.*",$ONLY}) or 0 * count(resil_policy_info{$ONLY})`), 1},

		{chart, "Requests", "reqps", "Requests that each service gets.", one(requests), 0},
		{chart, "Requests that fail", "percentunit", "The share that each service answers with a server error. A fallback's answer is no error.",
			one(requestErrors + " / " + requests), 0},
		{chart, "P99 of requests", "s", "Time in each service's handlers, for the requests that have ended.", one(requestP99), 0},
	}},
	{"Dependencies", []panel{
		{chart, "Calls", "reqps", "Calls offered to each guard, rejected ones included.", one(byEdge(rate("arrivals_total", ""))), 0},
		{chart, "Calls that fail", "percentunit", "The share that fail, time out or are rejected, before any fallback. Look first at the deepest dependency that fails.",
			one(byEdge(rate("calls_total", `outcome=~"failure|timeout|rejected_.*",`)) + " / " + calls), 0},
		{chart, "P99 of calls", "s", "How long a call holds its slot, retries included. Calls that hang show here only when they end: see the pools.",
			one("histogram_quantile(0.99, sum by ($EDGE, le) (" + rate("call_duration_seconds_bucket", "") + "))"), 0},

		{chart, "Open breakers", "none", "Instances whose breaker is open, half-open or forced open.",
			one(byEdge(`resil_breaker_state{state=~"open|half_open|forced_open",$ONLY}`)), 0},
		{chart, "Fallbacks", "reqps", "Users get degraded answers from these calls, and no error graph shows it.", one(byEdge(rate("fallbacks_total", ""))), 0},
		{chart, "Amplification", "none", "Attempts per call, retries and hedges included. Along a chain they multiply.",
			one(byEdge(rate("attempts_total", "")) + " / " + byEdge(rate("attempts_total", `kind="first",`))), 1.5},
	}},
	{"Pools", []panel{
		{chart, "Saturation", "percentunit", "The mean share of slots in use, on the fullest instance. A slow dependency fills any pool, so see its P99 before you enlarge one.",
			one("max by ($EDGE) (" + inUse + " / " + size + ")"), 0.8},
		{chart, "Rejected by the pool", "reqps", "Calls that found no slot.", one(byEdge(rate("calls_total", `outcome="rejected_full",`))), 0},
		{chart, "Little's Law over the pool's size", "percentunit", "Rate × P99, as a share of the pool, on the instance that needs most. Over 100%, the pool is too small or the dependency is slow.",
			one("max by ($EDGE) (" + little + " / " + size + ")"), 1},

		{half, "Adaptive limits of guards", "percentunit", "The limit as a share of its ceiling. Under 100%, the dependency is overloaded, and a bigger pool changes nothing.",
			one(byEdge("resil_bulkhead_limit{$ONLY}") + " / " + byEdge(size+" and resil_bulkhead_limit{$ONLY}")), 0},
		{half, "Adaptive limits on requests", "percentunit", "The requests that a service admits at once, as a share of its ceiling. Under 100%, it is overloaded.",
			one(byService("resil_requests_limit{$ONLY}") + " / " + byService("resil_requests_ceiling{$ONLY}")), 0},

		{table, "Each pool against Little's Law", "none", "Slots of one instance, as of the end of the time range. Size from a healthy stretch; resiltop size also allows for bursts.", []query{
			{"size", "max by ($EDGE) (" + size + ")"},
			{"in use", "max by ($EDGE) (" + inUse + ")"},
			{"rate × P99", "max by ($EDGE) (" + little + ")"},
		}, 0},
	}},
}
