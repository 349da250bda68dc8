package scrape

import (
	"fmt"
	"strings"
)

var resilience4jDialect = dialect{
	name:   "Resilience4j",
	prefix: "resilience4j_",
	metrics: `circuitbreaker_state circuitbreaker_states circuitbreaker_failure_rate
		circuitbreaker_not_permitted_calls_total circuitbreaker_calls_total circuitbreaker_calls_seconds
		circuitbreaker_calls_seconds_count circuitbreaker_calls_seconds_sum circuitbreaker_calls_seconds_bucket
		circuitbreaker_calls_count circuitbreaker_calls_sum circuitbreaker_calls_bucket
		bulkhead_max_allowed_concurrent_calls bulkhead_available_concurrent_calls
		bulkhead_max_thread_pool_size bulkhead_active_thread_count bulkhead_queue_depth bulkhead_queue_capacity
		retry_calls_total retry_calls timelimiter_calls_total timelimiter_calls
		ratelimiter_available_permissions ratelimiter_waiting_threads`,
	subject: byLabel("name"),
	read:    readResilience4j,
	// A time limiter runs inside the breaker, which counts its timeouts as failures.
	settle: func(step *Counts, raw map[string]Value, _, _ *edgeReading) {
		step.moveFailures(Timeout, raw["timeouts"].atMost(step.Calls[Failure].Or(0)))
	},
}

func readResilience4j(g *group, r *reading) {
	e := edgeReading{edgeKey: g.edgeKey, Breaker: resilience4jBreaker(g), Totals: resilience4jTotals(g)}
	e.QuotedP99 = g.get("circuitbreaker_calls_seconds").p99(seconds)
	e.Raw = map[string]Value{"timeouts": g.get("timelimiter_calls_total", "timelimiter_calls").sumOf("kind", "timeout")}
	if e.Totals.SlotTime.Count.IsKnown() && e.Totals.SlotTime.Buckets == nil {
		r.note("for Resilience4j's P99, set management.metrics.distribution.percentiles-histogram.resilience4j.circuitbreaker.calls=true")
	}
	if waiting := g.sum("ratelimiter_waiting_threads").Or(0); waiting > 0 || g.sum("ratelimiter_available_permissions").Or(1) <= 0 {
		r.note(fmt.Sprintf("the rate limiter %s has no permits left, with %v waiting; Resilience4j does not export its refusals", g.Dependency, waiting))
	}

	if size := g.sum("bulkhead_max_allowed_concurrent_calls"); size.IsKnown() {
		e.InFlight = size.minus(g.sum("bulkhead_available_concurrent_calls")).atLeast(0)
		e.Bulkhead = &Bulkhead{Size: size, InUse: e.InFlight}
	}
	threads := &Bulkhead{
		Size: g.sum("bulkhead_max_thread_pool_size"), InUse: g.sum("bulkhead_active_thread_count"),
		Queued: g.sum("bulkhead_queue_depth"), QueueSize: g.sum("bulkhead_queue_capacity"),
	}
	switch {
	case *threads == Bulkhead{}:
		r.Edges = append(r.Edges, e)
	case e.Bulkhead == nil:
		e.Bulkhead, e.InFlight = threads, threads.InUse
		r.Edges = append(r.Edges, e)
	default:
		// Each kind guards other methods, so neither stands for both.
		key := edgeKey{g.Caller, g.Dependency + " (threads)"}
		r.Edges = append(r.Edges, e, edgeReading{edgeKey: key, Target: g.Dependency, Bulkhead: threads, InFlight: threads.InUse})
	}
}

var resilience4jStates = map[string]BreakerState{
	"closed": Closed, "open": Opened, "half_open": HalfOpen, "forced_open": ForcedOpen, "disabled": Disabled, "metrics_only": Disabled,
	// Old versions give the state's number as the value.
	"0": Closed, "1": Opened, "2": HalfOpen, "3": Disabled, "4": ForcedOpen, "5": Disabled,
}

func resilience4jBreaker(g *group) *Breaker {
	var named, numbered BreakerState
	for _, s := range g.get("circuitbreaker_states", "circuitbreaker_state") {
		if state := strings.ToLower(s.label("state")); state == "" {
			numbered = resilience4jStates[fmt.Sprint(s.value)]
		} else if s.value > 0 {
			named = resilience4jStates[state]
		}
	}
	b := &Breaker{State: named}
	if named == "" {
		b.State = numbered
	}
	if b.State == "" {
		return nil
	}
	for _, s := range g.get("circuitbreaker_failure_rate") {
		// -1 means too few calls.
		if s.value >= 0 {
			b.FailureShare = Known(s.value / 100)
		}
	}
	return b
}

// resilience4jTotals takes the calls from the breaker, which alone has their
// times and rejections, or else from whichever part is there.
func resilience4jTotals(g *group) Counts {
	var c Counts
	calls := g.get("circuitbreaker_calls_seconds_count", "circuitbreaker_calls_count")
	retry := g.get("retry_calls_total", "retry_calls")
	limiter := g.get("timelimiter_calls_total", "timelimiter_calls")
	switch {
	case calls != nil:
		// Without Micrometer, a kind appears with its first call.
		c.Calls[Success] = Known(calls.sumOf("kind", "successful").Or(0))
		c.Calls[Failure] = Known(calls.sumOf("kind", "failed").Or(0))
		c.Calls[Ignored] = Known(calls.sumOf("kind", "ignored").Or(0))
		c.Calls[RejectedOpen] = Known(0)
	case retry != nil:
		c.Calls[Success] = retry.sumOf("kind", "successful_without_retry", "successful_with_retry")
		c.Calls[Failure] = retry.sumOf("kind", "failed_without_retry", "failed_with_retry")
	case limiter != nil:
		c.Calls[Success] = limiter.sumOf("kind", "successful")
		c.Calls[Failure] = limiter.sumOf("kind", "failed", "timeout")
	}
	refused := g.sum("circuitbreaker_not_permitted_calls_total")
	if !refused.IsKnown() {
		refused = g.get("circuitbreaker_calls_total", "circuitbreaker_calls_count").sumOf("kind", "not_permitted")
	}
	c.Calls[RejectedOpen] = c.Calls[RejectedOpen].Plus(refused)
	c.Arrivals = c.Ended()

	// It counts the calls that were retried, not how often.
	c.FirstAttempts, c.Retries = retry.sum(), retry.sumOf("kind", "successful_with_retry", "failed_with_retry")
	c.RetriesAtLeast = retry != nil

	timed := func(suffix string) series {
		return g.get("circuitbreaker_calls_seconds"+suffix, "circuitbreaker_calls"+suffix).where(func(s sample) bool {
			return s.label("kind") != "not_permitted"
		})
	}
	c.SlotTime = newHistogram(timed("_count"), timed("_sum"), timed("_bucket"), seconds)
	return c
}

// springDialect gives a service's own errors. Resilience4j exports no
// fallbacks, so their absence is the only sign that one hides an open breaker.
var springDialect = dialect{
	prefix:  "http_server_requests_",
	metrics: "seconds_count",
	subject: func(s sample) edgeKey { return edgeKey{Caller: s.label("application")} },
	read: func(g *group, r *reading) {
		// Health checks answer 503 for an open breaker, and our own reads are not traffic.
		requests := g.get("seconds_count").where(func(s sample) bool { return !strings.HasPrefix(s.label("uri"), "/actuator") })
		failed := requests.where(func(s sample) bool { return strings.HasPrefix(s.label("status"), "5") })
		r.Servers = append(r.Servers, serverReading{Caller: g.Caller, Served: Served{Requests: Known(requests.sum().Or(0)), Errors: Known(failed.sum().Or(0))}})
	},
}
