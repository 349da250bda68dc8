package scrape

import (
	"cmp"
	"math"
)

var envoyDialect = dialect{
	name:   "Envoy",
	prefix: "envoy_cluster_",
	metrics: `upstream_rq_completed upstream_rq_total upstream_rq_xx upstream_rq upstream_rq_timeout
		upstream_rq_tx_reset upstream_rq_retry upstream_rq_retry_overflow upstream_rq_pending_overflow upstream_rq_active_overflow
		upstream_rq_active upstream_rq_pending_active upstream_rq_time_count upstream_rq_time_sum upstream_rq_time_bucket
		upstream_cx_active upstream_cx_total upstream_cx_http2_total upstream_cx_http3_total upstream_cx_destroy_local_with_active_rq
		circuit_breakers_default_rq_open circuit_breakers_default_rq_pending_open circuit_breakers_default_cx_open
		circuit_breakers_default_remaining_rq circuit_breakers_default_remaining_pending circuit_breakers_default_remaining_cx
		membership_total membership_healthy outlier_detection_ejections_active`,
	subject: func(s sample) edgeKey {
		return edgeKey{Dependency: cmp.Or(s.label("envoy_cluster_name"), s.label("cluster_name"))}
	},
	read: func(g *group, r *reading) {
		r.recognised = true
		if isIstios(g) {
			readIstio(g, r)
		} else {
			r.Edges = append(r.Edges, envoyEdge(g, r))
		}
	},
	settle: settleEnvoy,
}

func envoyEdge(g *group, r *reading) edgeReading {
	e := edgeReading{edgeKey: g.edgeKey, InFlight: g.sum("upstream_rq_active"), Bulkhead: envoyBulkhead(g)}
	e.Totals, e.Raw = envoyTotals(g)
	if e.Bulkhead != nil && g.get("circuit_breakers_default_remaining_rq") == nil {
		r.note("for Envoy's pool sizes, set track_remaining: true in the cluster's circuit_breakers thresholds")
	}

	// What Envoy calls circuit breakers are limits. Its breaker is outlier detection.
	ejected := g.sum("outlier_detection_ejections_active")
	e.Members = g.sum("membership_total")
	e.MembersOut = e.Members.minus(g.sum("membership_healthy")).atLeast(0)
	if ejected.IsKnown() {
		e.MembersOut = ejected.atLeast(e.MembersOut.Or(0))
		if e.Members.IsKnown() || ejected == Known(0) {
			e.Breaker = membersBreaker(e.Members, ejected)
		}
	}
	return e
}

// membersBreaker is open when no member is left in.
func membersBreaker(members, out Value) *Breaker {
	if out.Or(0) > 0 && out.Or(0) >= members.Or(0) {
		return &Breaker{State: Opened}
	}
	return &Breaker{State: Closed}
}

// Envoy cannot turn a limit off, so Istio and others set it to 2^32-1 or the like.
const envoyNoLimit = 1e9

func envoyBulkhead(g *group) *Bulkhead {
	limit := func(name string) Value { return g.sum("circuit_breakers_default_" + name) }
	// A limit is what is used of it and what remains.
	size := func(used, remaining Value) Value { return Known(used.float() + remaining.float()) }
	b := &Bulkhead{InUse: g.sum("upstream_rq_active"), Queued: g.sum("upstream_rq_pending_active")}
	b.Size, b.QueueSize = size(b.InUse, limit("remaining_rq")), size(b.Queued, limit("remaining_pending"))
	// Unless requests share connections, the lower of the two limits binds.
	switch shared := g.sum("upstream_cx_http2_total").Plus(g.sum("upstream_cx_http3_total")).Or(0) > 0; {
	case shared, limit("remaining_cx").Or(envoyNoLimit) >= b.Size.atMost(envoyNoLimit).Or(0):
	case g.sum("upstream_cx_total").Or(0) == 0:
		b.Size = Value{} // nothing shows yet whether they do
	default:
		b.Size = b.Size.atMost(size(g.sum("upstream_cx_active"), limit("remaining_cx")).float())
	}
	if b.Size.Or(0) >= envoyNoLimit {
		b.Size, b.Unlimited = Value{}, true
	}
	if b.QueueSize.Or(0) >= envoyNoLimit {
		b.QueueSize = Value{}
	}
	// Idle or multiplexed connections at their limit hold nobody up.
	b.AtLimit = limit("rq_open").Or(0) > 0 || limit("rq_pending_open").Or(0) > 0 || limit("cx_open").Or(0) > 0 && b.Queued.Or(1) > 0
	if *b == (Bulkhead{}) && !limit("rq_open").IsKnown() {
		return nil
	}
	return b
}

func envoyTotals(g *group) (Counts, map[string]Value) {
	c := Counts{
		FirstAttempts:     g.sum("upstream_rq_completed"),
		Retries:           g.sum("upstream_rq_retry"),
		RetriesOverBudget: g.sum("upstream_rq_retry_overflow"),
		SlotTime:          g.histogram("upstream_rq_time", milliseconds),
	}
	// Counts of responses appear with their first.
	unused := g.sum("upstream_rq_total") == Known(0)
	if unused && !c.FirstAttempts.IsKnown() {
		c.FirstAttempts = Known(0)
	}
	classes := func(digits ...string) Value {
		var sum Value
		for _, digit := range digits {
			sum = sum.Plus(g.get("upstream_rq_xx").sumOf("envoy_response_code_class", digit))
			sum = sum.Plus(g.get("upstream_rq").sumOf("response_code_class", digit+"xx"))
		}
		return sum
	}
	if unused || classes("2", "3", "4", "5").IsKnown() {
		c.Calls[Ignored], c.Calls[Failure] = Known(classes("4").Or(0)), Known(classes("5").Or(0))
		c.Calls[Success] = Known(classes("2", "3").Or(0))
	}
	return c, map[string]Value{
		"sent":     g.sum("upstream_rq_total"),
		"timeouts": g.sum("upstream_rq_timeout"),
		// Envoy ends a request by resetting its stream, or in HTTP/1.1 its connection.
		"cut off": Known(g.sum("upstream_rq_tx_reset").float() + g.sum("upstream_cx_destroy_local_with_active_rq").float()),
		// From 1.38 on, the request limit is counted apart from the queue's.
		"overflows":        g.sum("upstream_rq_pending_overflow").Plus(g.sum("upstream_rq_active_overflow")),
		"active overflows": g.sum("upstream_rq_active_overflow"),
	}
}

func settleEnvoy(step *Counts, raw map[string]Value, now, before *edgeReading) {
	rejections := envoyRejections(step, raw, now.InFlight.Or(0)-before.InFlight.Or(0))
	step.Arrivals = step.FirstAttempts
	if !step.FirstAttempts.IsKnown() {
		// Without responses, as in TCP, there is only what was sent.
		if step.FirstAttempts = raw["sent"].minus(step.Retries).atLeast(0); step.FirstAttempts.IsKnown() {
			step.Arrivals = step.FirstAttempts.Plus(rejections)
		}
	}
	if !step.Retries.IsKnown() {
		step.FirstAttempts = Value{}
	}
	// Envoy answers both itself, and counts that answer as a completed 5xx.
	step.moveFailures(RejectedFull, rejections)
	// A timeout that cuts a body short was counted by the status before it.
	midBody := raw["timeouts"].minus(step.Calls[Failure]).atLeast(0).Or(0)
	step.Calls[Success] = step.Calls[Success].minus(Known(midBody)).atLeast(0)
	step.moveFailures(Timeout, raw["timeouts"])
}

// envoyRejections counts each rejection once. A runtime flag, which no metric
// shows, has those of the request limit counted in the queue's counter too.
// There are then more overflows than the other counters leave room for.
func envoyRejections(step *Counts, raw map[string]Value, moreInFlight float64) Value {
	overflows, active := raw["overflows"], raw["active overflows"].Or(0)
	// A rejection is a 5xx, and an attempt that was never sent.
	attempts := step.FirstAttempts.float() + step.Retries.float() + raw["cut off"].float() + moreInFlight
	unsent := Known(attempts).minus(raw["sent"])
	room := min(step.Calls[Failure].Or(math.Inf(1)), unsent.minus(raw["timeouts"]).Or(math.Inf(1)))

	// The counters are not read at one instant, so the nearer reading wins.
	inQueues := overflows.Or(0) - active
	if overflows.Or(0)-room > active/2 && inQueues > active/2 && active > 0 {
		return Known(max(inQueues, active))
	}
	return overflows
}
