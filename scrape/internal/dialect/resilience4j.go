package dialect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

var resilience4jDialect = dialect{
	name:   "Resilience4j",
	prefix: "resilience4j_",
	counters: `circuitbreaker_not_permitted_calls_total circuitbreaker_calls_total circuitbreaker_calls_seconds* circuitbreaker_calls*
		retry_calls_total retry_calls timelimiter_calls_total timelimiter_calls`,
	gauges: `circuitbreaker_state circuitbreaker_states circuitbreaker_failure_rate
		bulkhead_max_allowed_concurrent_calls bulkhead_available_concurrent_calls
		bulkhead_max_thread_pool_size bulkhead_core_thread_pool_size bulkhead_thread_pool_size
		bulkhead_active_thread_count bulkhead_queue_depth bulkhead_queue_capacity
		ratelimiter_available_permissions ratelimiter_waiting_threads`,
	labels:    "name kind state group",
	subject:   byLabel("name"),
	read:      readResilience4j,
	reconcile: reconcileResilience4j,
}

func readResilience4j(g *group, o *output) {
	e := measure.Edge{State: measure.State{Breaker: resilience4jBreaker(g), QuotedP99: g.get("circuitbreaker_calls_seconds").p99(seconds)}}
	if g.has("circuitbreaker_calls_seconds_count", "circuitbreaker_calls_count") && !g.has("circuitbreaker_calls_seconds_bucket", "circuitbreaker_calls_bucket") {
		o.note("for Resilience4j's P99, set management.metrics.distribution.percentiles-histogram.resilience4j.circuitbreaker.calls=true")
	}
	if waiting := g.sum("ratelimiter_waiting_threads").Or(0); waiting > 0 || g.sum("ratelimiter_available_permissions").Or(1) <= 0 {
		o.note(fmt.Sprintf("the rate limiter %s has no permits left, with %v waiting; Resilience4j does not export its refusals", g.callee.Service, waiting))
	}

	if size := g.sum("bulkhead_max_allowed_concurrent_calls"); size.IsKnown() {
		e.InFlight = size.Minus(g.sum("bulkhead_available_concurrent_calls")).AtLeast(0)
		e.Bulkhead = &measure.Bulkhead{Size: size, InUse: e.InFlight}
	}
	threads := resilience4jThreads(g)
	if threads != nil && e.Bulkhead == nil {
		e.Bulkhead, e.InFlight, threads = threads, threads.InUse, nil
	}
	o.addGuard(g, e, func(g *group) (measure.Counts, map[string]measure.Value) { return resilience4jCounts(g, e.InFlight) })
	// A semaphore and a thread pool of one name guard different methods, so each gets a row.
	if threads != nil {
		e = poolEdge(threads)
		e.Dependency, e.Target = g.callee.Service+" (threads)", g.callee
		o.addGuard(g, e, nil)
	}
}

// resilience4jThreads reads a Java thread pool, which queues calls once its core
// threads are busy, and starts more only when the queue is full.
func resilience4jThreads(g *group) *measure.Bulkhead {
	pool := measure.Bulkhead{
		Size: g.sum("bulkhead_max_thread_pool_size"), InUse: g.sum("bulkhead_active_thread_count"),
		Queued: g.sum("bulkhead_queue_depth"), QueueSize: g.sum("bulkhead_queue_capacity"),
	}
	if pool == (measure.Bulkhead{}) {
		return nil
	}
	core, threads := g.sum("bulkhead_core_thread_pool_size").AtLeast(1), g.sum("bulkhead_thread_pool_size").Max(pool.InUse)
	switch {
	case !(core.Float() < pool.Size.Float()) || pool.QueueSize == known(0):
	case threads.Float() > core.Float():
		// Its queue has been full, so it is on its way to the maximum. Calls wait all the same.
		pool.AtLimit = pool.Queued.Or(0) > 0 && pool.InUse == threads
	default:
		pool.Size, pool.MaxSize = core, pool.Size
	}
	return &pool
}

var resilience4jStates = map[string]resil.BreakerState{
	"closed": resil.StateClosed, "open": resil.StateOpen, "half_open": resil.StateHalfOpen,
	"forced_open": resil.StateForcedOpen, "disabled": resil.StateDisabled, "metrics_only": resil.StateDisabled,
	// Old versions give the state's number as the value.
	"0": resil.StateClosed, "1": resil.StateOpen, "2": resil.StateHalfOpen,
	"3": resil.StateDisabled, "4": resil.StateForcedOpen, "5": resil.StateDisabled,
}

func resilience4jBreaker(g *group) *measure.Breaker {
	var named, numbered resil.BreakerState
	for l, n := range g.get("circuitbreaker_states", "circuitbreaker_state").each {
		if state := strings.ToLower(l.Get("state")); state == "" {
			numbered = resilience4jStates[fmt.Sprint(n)]
		} else if n > 0 {
			named = resilience4jStates[state]
		}
	}
	b := &measure.Breaker{State: cmp.Or(named, numbered)}
	if b.State == "" {
		return nil
	}
	for _, n := range g.get("circuitbreaker_failure_rate").each {
		// -1 means too few calls.
		if n >= 0 {
			b.FailureShare = known(n / 100)
		}
	}
	return b
}

// resilience4jCounts takes the calls from the breaker, which alone has their
// times and rejections, or else from whichever part has counted any. Spring
// exports every part that is configured, even if no method uses it.
func resilience4jCounts(g *group, inFlight measure.Value) (c measure.Counts, raw map[string]measure.Value) {
	timed := func(suffix string) series {
		return g.get("circuitbreaker_calls_seconds"+suffix, "circuitbreaker_calls"+suffix).where(func(l text.Labels) bool {
			return l.Get("kind") != "not_permitted"
		})
	}
	calls, retry, limiter := timed("_count"), g.get("retry_calls_total", "retry_calls"), g.get("timelimiter_calls_total", "timelimiter_calls")
	byBreaker := g.total("circuitbreaker_calls_seconds_count", "circuitbreaker_calls_count").
		Plus(g.total("circuitbreaker_not_permitted_calls_total", "circuitbreaker_calls_total"))
	byRetry, byLimiter := g.total("retry_calls_total", "retry_calls"), g.total("timelimiter_calls_total", "timelimiter_calls")
	idle := byBreaker.Plus(byRetry).Plus(byLimiter).Plus(inFlight).Or(0) == 0
	counts := func(total measure.Value) bool { return total.Or(0) > 0 || idle && total.IsKnown() }

	raw = map[string]measure.Value{"timeouts": limiter.sumOf("kind", "timeout")}
	switch {
	case counts(byBreaker) && g.has("circuitbreaker_calls_seconds_count", "circuitbreaker_calls_count"):
		// Without Micrometer, a kind appears with its first call.
		c.Calls[measure.Success] = known(calls.sumOf("kind", "successful").Or(0))
		c.Calls[measure.Failure] = known(calls.sumOf("kind", "failed").Or(0))
		c.Calls[measure.Ignored] = known(calls.sumOf("kind", "ignored").Or(0))
		c.Calls[measure.RejectedOpen] = known(0)
		c.SlotTime = newHistogram(calls, timed("_sum"), timed("_bucket"), seconds)
		raw["failed seconds"] = timed("_sum").sumOf("kind", "failed")
	case counts(byRetry):
		c.Calls[measure.Success] = retry.sumOf("kind", "successful_without_retry", "successful_with_retry")
		c.Calls[measure.Failure] = retry.sumOf("kind", "failed_without_retry", "failed_with_retry")
	case counts(byLimiter):
		c.Calls[measure.Success] = limiter.sumOf("kind", "successful")
		c.Calls[measure.Failure] = limiter.sumOf("kind", "failed", "timeout")
	case !counts(byBreaker):
		return c, nil
	}
	refused := cmp.Or(g.sum("circuitbreaker_not_permitted_calls_total"),
		g.get("circuitbreaker_calls_total", "circuitbreaker_calls_count").sumOf("kind", "not_permitted"))
	c.Calls[measure.RejectedOpen] = c.Calls[measure.RejectedOpen].Plus(refused)
	c.Arrivals = c.Ended()

	// Resilience4j counts the calls that were retried, not their retries.
	if c.RetriesAtLeast = counts(byRetry); c.RetriesAtLeast {
		c.FirstAttempts, c.Retries = retry.sum(), retry.sumOf("kind", "successful_with_retry", "failed_with_retry")
	}
	return c, raw
}

// Spring runs the time limiter and the bulkhead inside the breaker, which
// counts their timeouts and refusals as failures.
func reconcileResilience4j(s *rawCounts) {
	failures := s.Calls[measure.Failure]
	s.moveFailures(measure.Timeout, s.raw["timeouts"].AtMost(failures.Or(0)))

	// A refusal by the bulkhead takes no time, and neither does a call to a dead dependency. So
	// instant failures count as refusals only while the pool is nearly full.
	const nearlyFull, instant = 0.7, 0.1
	pool := s.now.Bulkhead
	if pool == nil || failures.Or(0) == 0 {
		return
	}
	passed := s.SlotTime.Count.Minus(failures)
	usual := s.SlotTime.Sum.Minus(s.raw["failed seconds"]).Over(passed)
	if !(s.raw["failed seconds"].Over(failures).Float() < instant*usual.Or(0.05)) {
		return
	}
	// The mean share in use, by Little's Law, also covers the time between two reads.
	busy := s.SlotTime.Sum.Over(known(s.Seconds)).Over(pool.Size)
	if max(fullness(pool), fullness(s.before.Bulkhead), busy.Or(0)) < nearlyFull {
		return
	}
	refused := s.Calls[measure.Failure]
	s.moveFailures(measure.RejectedFull, refused)
	s.SlotTime = withoutQuickest(s.SlotTime, refused.Or(0))
}

// fullness is the share of a pool that is taken, or of its queue if it has one.
func fullness(pool *measure.Bulkhead) float64 {
	if pool == nil {
		return 0
	}
	return cmp.Or(pool.Queued.Over(pool.QueueSize), pool.InUse.Over(pool.Size)).Or(0)
}

func withoutQuickest(h measure.Histogram, n float64) measure.Histogram {
	h.Count, h.Buckets = h.Count.Minus(known(n)).AtLeast(0), slices.Clone(h.Buckets)
	for i, in := range h.Buckets {
		h.Buckets[i], n = max(in-n, 0), max(n-in, 0)
	}
	return h
}
