package dialect

import (
	"math"
	"strings"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

const envoyPrefix = "envoy_cluster_"

var envoyDialect = dialect{
	name:   "Envoy",
	prefix: envoyPrefix,
	counters: `upstream_rq_completed upstream_rq_total upstream_rq_xx upstream_rq upstream_rq_timeout upstream_rq_time*
		upstream_rq_tx_reset upstream_rq_retry upstream_rq_retry_overflow upstream_rq_retry_limit_exceeded
		upstream_rq_pending_overflow upstream_rq_active_overflow lb_healthy_panic
		upstream_cx_total upstream_cx_http2_total upstream_cx_http3_total upstream_cx_destroy_local_with_active_rq
		grpc_total grpc_failure grpc_1 grpc_3 grpc_5 grpc_6 grpc_7 grpc_9 grpc_10 grpc_11 grpc_16`,
	gauges: `upstream_rq_active upstream_rq_pending_active upstream_cx_active
		circuit_breakers_default_rq_open circuit_breakers_default_rq_pending_open circuit_breakers_default_cx_open
		circuit_breakers_default_remaining_rq circuit_breakers_default_remaining_pending circuit_breakers_default_remaining_cx
		membership_total membership_healthy outlier_detection_ejections_active`,
	labels: "envoy_cluster_name cluster_name envoy_response_code envoy_response_code_class response_code response_code_class",
	subject: func(l text.Labels) (subject, bool) {
		return between("", l.Get("envoy_cluster_name", "cluster_name")), true
	},
	read: func(g *group, o *output) {
		if g.metrics[0].family.cluster != "" && !g.has(wholeClusterStats...) {
			return
		}
		o.recognised = true
		if isIstioCluster(g) {
			readIstio(g, o)
		} else {
			addEnvoy(g, o, measure.Edge{}, "for Envoy's pool sizes, set track_remaining: true in the cluster's circuit_breakers thresholds")
		}
	},
	reconcile: reconcileEnvoy,
}

// wholeClusterStats exist only for a whole cluster. They tell the rest of a dotted cluster name
// from a part of a cluster, such as "external", which Envoy writes in the same place.
var wholeClusterStats = []string{"upstream_rq_total", "upstream_rq_active", "upstream_cx_total", "membership_total"}

// dottedEnvoyFamily reads the metrics of a cluster with dots in its name. Envoy
// cuts that at its first dot, and puts the rest before the name of the metric.
func dottedEnvoyFamily(metric string) *Family {
	name, _ := strings.CutPrefix(metric, envoyPrefix)
	for i := range min(len(name), measure.MaxNameBytes) {
		if name[i] != '_' {
			continue
		}
		rest, f := name[:i], families[envoyPrefix+name[i+1:]]
		if f == nil {
			continue
		}
		if part := rest[strings.LastIndexByte(rest, '_')+1:]; part == "external" || part == "canary" || part == "retry" {
			return nil
		}
		dotted := *f
		dotted.cluster = "." + strings.ReplaceAll(rest, "_", ".")
		// A hyphen becomes an underscore too, and a namespace has no dots.
		if namespace, found := strings.CutSuffix(rest, "_svc_cluster_local"); found {
			dotted.cluster = "." + strings.ReplaceAll(namespace, "_", "-") + ".svc.cluster.local"
		}
		return &dotted
	}
	return nil
}

func addEnvoy(g *group, o *output, e measure.Edge, sizeNote string) {
	e.InFlight, e.Bulkhead = g.sum("upstream_rq_active"), envoyBulkhead(g)
	if e.Bulkhead != nil && !g.has("circuit_breakers_default_remaining_rq") {
		o.note(sizeNote)
	}
	if g.total("upstream_cx_http2_total").Or(0) > 0 && !g.has("grpc_total", "grpc_failure") && !e.Coarse {
		o.note("a failed gRPC call has the HTTP status 200; for Envoy to count those, add its grpc_stats filter")
	}

	// What Envoy calls circuit breakers are limits. Its breaker is outlier detection.
	ejected := g.sum("outlier_detection_ejections_active")
	e.Members = g.sum("membership_total")
	e.MembersOut = e.Members.Minus(g.sum("membership_healthy")).AtLeast(0)
	if ejected.IsKnown() {
		e.MembersOut = ejected.AtLeast(e.MembersOut.Or(0))
	}
	e.Panic = e.MembersOut.Or(0) > 0 && envoyPanics(g, e.MembersOut.Float() >= e.Members.Float())
	if ejected.IsKnown() && e.Members.IsKnown() || ejected == known(0) {
		e.Breaker = membersBreaker(ejected.Float() > 0 && ejected.Float() >= e.Members.Float() && !e.Panic)
	}
	o.addGuard(g, e, envoyCounts)
}

// membersBreaker stands for health checks, and is open when they leave no member to call.
func membersBreaker(noneLeft bool) *measure.Breaker {
	if noneLeft {
		return &measure.Breaker{State: resil.StateOpen}
	}
	return &measure.Breaker{State: resil.StateClosed}
}

// envoyPanics reports whether Envoy ignores its members' health, as it does by
// default when under half are healthy. Without the counter for that, answers
// from a cluster with no member left show it.
func envoyPanics(g *group, allOut bool) bool {
	if g.hasSteps {
		g = g.steps()
	}
	if panics := g.sum("lb_healthy_panic"); panics.IsKnown() {
		// A step without calls counts no panic, so it goes by whether the cluster has ever panicked.
		return panics.Float() > 0 || g.sum("upstream_rq_completed").Or(0) == 0 && allOut && g.total("lb_healthy_panic").Or(0) > 0
	}
	return allOut && g.givesSteps && envoyClasses(g, "2", "3").Or(0) > 0
}

// Envoy cannot turn a limit off, so Istio and others set it to 2^32-1 or the like.
const envoyNoLimit = 1e9

func envoyBulkhead(g *group) *measure.Bulkhead {
	limit := func(name string) measure.Value { return g.sum("circuit_breakers_default_" + name) }
	// A limit is what is used of it and what remains.
	size := func(used, remaining measure.Value) measure.Value { return known(used.Float() + remaining.Float()) }
	b := &measure.Bulkhead{InUse: g.sum("upstream_rq_active"), Queued: g.sum("upstream_rq_pending_active")}
	b.Size, b.QueueSize = size(b.InUse, limit("remaining_rq")), size(b.Queued, limit("remaining_pending"))
	// Unless requests share connections, the lower of the two limits binds.
	switch shared := g.sum("upstream_cx_http2_total").Plus(g.sum("upstream_cx_http3_total")).Or(0) > 0; {
	case shared, limit("remaining_cx").Or(envoyNoLimit) >= b.Size.AtMost(envoyNoLimit).Or(0):
	case g.sum("upstream_cx_total").Or(0) == 0:
		b.Size = measure.Value{} // nothing shows yet whether they do
	default:
		b.Size = b.Size.AtMost(size(g.sum("upstream_cx_active"), limit("remaining_cx")).Float())
	}
	if b.Size.Or(0) >= envoyNoLimit {
		b.Size, b.Unlimited = measure.Value{}, true
	}
	if b.QueueSize.Or(0) >= envoyNoLimit {
		b.QueueSize = measure.Value{}
	}
	// Idle or multiplexed connections at their limit hold nobody up.
	b.AtLimit = limit("rq_open").Or(0) > 0 || limit("rq_pending_open").Or(0) > 0 || limit("cx_open").Or(0) > 0 && b.Queued.Or(1) > 0
	if *b == (measure.Bulkhead{}) && !limit("rq_open").IsKnown() {
		return nil
	}
	return b
}

func envoyClasses(g *group, digits ...string) (sum measure.Value) {
	for _, digit := range digits {
		sum = sum.Plus(g.get("upstream_rq_xx").sumOf("envoy_response_code_class", digit))
		sum = sum.Plus(g.get("upstream_rq").sumOf("response_code_class", digit+"xx"))
	}
	return sum
}

func envoyCounts(g *group) (measure.Counts, map[string]measure.Value) {
	sent, completed := g.total("upstream_rq_total"), g.total("upstream_rq_completed")
	// Some protocols make connections and leave every count of requests at 0.
	if sent == known(0) && completed.Or(0) == 0 && g.total("upstream_cx_total").Or(0) > 0 {
		return measure.Counts{}, nil
	}
	c := measure.Counts{
		Retries:           g.sum("upstream_rq_retry"),
		RetriesOverBudget: g.sum("upstream_rq_retry_overflow"),
		RetriesExhausted:  g.sum("upstream_rq_retry_limit_exceeded"),
		SlotTime:          g.histogram("upstream_rq_time", milliseconds),
	}
	// Counts of responses appear with their first. In TCP there is none.
	unused := sent == known(0)
	if unused || completed.Or(0) > 0 || !sent.IsKnown() && completed.IsKnown() {
		c.FirstAttempts = known(g.sum("upstream_rq_completed").Or(0))
	}
	if unused || envoyClasses(g, "2", "3", "4", "5").IsKnown() && (completed != known(0) || c.FirstAttempts.IsKnown()) {
		c.Calls[measure.Success] = known(envoyClasses(g, "2", "3").Or(0))
		c.Calls[measure.Ignored], c.Calls[measure.Failure] = known(envoyClasses(g, "4").Or(0)), known(envoyClasses(g, "5").Or(0))
		moveGRPCFailures(g, &c)
	}
	return c, map[string]measure.Value{
		"sent":     g.sum("upstream_rq_total"),
		"timeouts": g.sum("upstream_rq_timeout"),
		// Envoy ends a request by resetting its stream, or in HTTP/1.1 its connection.
		"cut off": known(g.sum("upstream_rq_tx_reset").Float() + g.sum("upstream_cx_destroy_local_with_active_rq").Float()),
		// From 1.38 on, the request limit is counted apart from the queue's.
		"overflows":        g.sum("upstream_rq_pending_overflow").Plus(g.sum("upstream_rq_active_overflow")),
		"active overflows": g.sum("upstream_rq_active_overflow"),
	}
}

// moveGRPCFailures takes them out of the 200s. The answers that Envoy made
// itself are among the gRPC failures too, and already among the 5xx.
func moveGRPCFailures(g *group, c *measure.Counts) {
	failed, callersFault := g.sum("grpc_failure").Or(0), 0.0
	if failed == 0 {
		return
	}
	for _, code := range []string{"1", "3", "5", "6", "7", "9", "10", "11", "16"} {
		callersFault += g.sum("grpc_" + code).Or(0)
	}
	for to, n := range [...]float64{measure.Failure: failed - callersFault - c.Calls[measure.Failure].Float(), measure.Ignored: callersFault} {
		moved := known(n).AtLeast(0).AtMost(c.Calls[measure.Success].Float())
		c.Calls[measure.Success] = c.Calls[measure.Success].Minus(moved)
		if n > 0 {
			c.Calls[to] = c.Calls[to].Plus(moved)
		}
	}
}

func reconcileEnvoy(s *rawCounts) {
	rejections := envoyRejections(s)
	s.Arrivals = s.FirstAttempts
	if !s.FirstAttempts.IsKnown() {
		// Without responses, as in TCP, there is only what was sent.
		if s.FirstAttempts = s.raw["sent"].Minus(s.Retries).AtLeast(0); s.FirstAttempts.IsKnown() {
			s.Arrivals = s.FirstAttempts.Plus(rejections)
		}
	}
	if !s.Retries.IsKnown() {
		s.FirstAttempts = measure.Value{}
	}
	// Envoy answers both itself, and counts that answer as a completed 5xx.
	s.moveFailures(measure.RejectedFull, rejections)
	// A timeout that cuts a body short was counted by the status before it.
	midBody := s.raw["timeouts"].Minus(s.Calls[measure.Failure]).AtLeast(0).Or(0)
	s.Calls[measure.Success] = s.Calls[measure.Success].Minus(known(midBody)).AtLeast(0)
	s.moveFailures(measure.Timeout, s.raw["timeouts"])
}

// envoyRejections counts each rejection once. Under a runtime flag that no metric shows, Envoy
// counts a rejection by the request limit in the queue's counter too. That shows as more
// overflows than there are failed and unsent attempts.
func envoyRejections(s *rawCounts) measure.Value {
	overflows, active := s.raw["overflows"], s.raw["active overflows"].Or(0)
	// A rejection is a 5xx, and an attempt that was never sent.
	attempts := s.FirstAttempts.Float() + s.Retries.Float() + s.raw["cut off"].Float() + s.now.InFlight.Or(0) - s.before.InFlight.Or(0)
	unsent := known(attempts).Minus(s.raw["sent"])
	room := min(s.Calls[measure.Failure].Or(math.Inf(1)), unsent.Minus(s.raw["timeouts"]).Or(math.Inf(1)))

	// The counters are not read at one instant, so this picks whichever explanation fits better.
	inQueues := overflows.Or(0) - active
	if overflows.Or(0)-room > active/2 && inQueues > active/2 && active > 0 {
		return known(max(inQueues, active))
	}
	return overflows
}
