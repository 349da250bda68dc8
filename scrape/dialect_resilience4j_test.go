package scrape

import (
	"fmt"
	"strings"
	"testing"

	"github.com/resiltop/resiltop/scrape/internal/valuetest"
)

func resilience4jPage(second int) string {
	return at(strings.ReplaceAll(`
resilience4j_circuitbreaker_state{@,state="closed",} 0.0
resilience4j_circuitbreaker_state{@,state="open",} 1.0
resilience4j_circuitbreaker_state{@,} 0.0
resilience4j_circuitbreaker_failure_rate{@,} 62.5
resilience4j_circuitbreaker_calls_seconds_count{@,kind="successful",} +30/s
resilience4j_circuitbreaker_calls_seconds_sum{@,kind="successful",} +1/s
resilience4j_circuitbreaker_calls_seconds_count{@,kind="failed",} +10/s
resilience4j_circuitbreaker_calls_seconds_sum{@,kind="failed",} +3/s
resilience4j_circuitbreaker_not_permitted_calls_total{@,kind="not_permitted",} +60/s
resilience4j_timelimiter_calls_total{@,kind="timeout",group="a",} +3/s
resilience4j_timelimiter_calls_total{@,kind="timeout",group="b",} +1/s
resilience4j_retry_calls_total{@,kind="successful_without_retry",} +15/s
resilience4j_retry_calls_total{@,kind="successful_with_retry",} +3/s
resilience4j_retry_calls_total{@,kind="failed_with_retry",} +2/s
resilience4j_bulkhead_max_allowed_concurrent_calls{@,} 25.0
resilience4j_bulkhead_available_concurrent_calls{@,} 21.0
resilience4j_ratelimiter_available_permissions{@,} -2.0
resilience4j_ratelimiter_waiting_threads{@,} 2.0
http_server_requests_seconds_count{application="shop",status="200",uri="/items",} +95/s
http_server_requests_seconds_count{application="shop",status="500",uri="/items",} +5/s
http_server_requests_seconds_count{application="shop",status="503",uri="/actuator/health",} +1/s
`, "@", `application="shop",name="stock"`), second)
}

func TestResilience4j(t *testing.T) {
	snap := watched(t, resilience4jPage)
	in := only(t, snap)
	if e := snap.Edges[0]; e.Caller != "shop" || e.Dependency != "stock" || *in.Breaker != (Breaker{State: Opened, FailureShare: Known(0.625)}) {
		t.Errorf("got %s -> %s, %+v", e.Caller, e.Dependency, in.Breaker)
	}
	valuetest.Equal(t, "the rate", rate(in), 100)
	wantRates(t, in, map[Outcome]float64{Success: 30, Failure: 6, Timeout: 4, Ignored: 0, RejectedOpen: 60})
	valuetest.Equal(t, "the mean", in.Window.SlotTime.Mean(), 0.1)
	valuetest.Unknown(t, "the P99", in.Window.SlotTime.Quantile(0.99))
	valuetest.Unknown(t, "fallbacks", in.Window.FallbackSuccesses)
	if valuetest.Equal(t, "retries a call", in.Window.Retries.Over(in.Window.FirstAttempts), 0.25); !in.Window.RetriesAtLeast {
		t.Error("retries are not marked as a lower bound")
	}
	wantPool(t, in, Bulkhead{Size: Known(25), InUse: Known(4)})
	valuetest.Equal(t, "the service's own error share", snap.Servers[0].Window.Errors.Over(snap.Servers[0].Window.Requests), 0.05)
	wantText(t, fmt.Sprint(snap.Sources[0].Notes), "percentiles-histogram", "rate limiter stock has no permits left, with 2 waiting")
}

func TestResilience4jOldNames(t *testing.T) {
	in := only(t, watched(t, growing(`
resilience4j_circuitbreaker_state{name="a",} 2.0
resilience4j_circuitbreaker_failure_rate{name="a",} -1.0
resilience4j_circuitbreaker_calls_seconds_count{name="a",kind="successful",} +1/s
resilience4j_circuitbreaker_calls_total{name="a",kind="not_permitted",} +7/s
resilience4j_retry_calls{name="a",kind="successful_with_retry",} +1/s`)))
	if *in.Breaker != (Breaker{State: HalfOpen}) {
		t.Errorf("got %+v", in.Breaker)
	}
	wantRates(t, in, map[Outcome]float64{Success: 1, Failure: 0, Ignored: 0, RejectedOpen: 7})
	valuetest.Equal(t, "retries", in.Window.Rate(in.Window.Retries), 1)
}

func TestResilience4jWithoutMicrometerLeavesRefusalsOutOfTheLatency(t *testing.T) {
	in := only(t, watched(t, growing(`
resilience4j_circuitbreaker_calls_bucket{name="a",kind="successful",le="0.1"} 0
resilience4j_circuitbreaker_calls_bucket{name="a",kind="successful",le="0.2"} +10/s
resilience4j_circuitbreaker_calls_bucket{name="a",kind="successful",le="+Inf"} +10/s
resilience4j_circuitbreaker_calls_count{name="a",kind="successful"} +10/s
resilience4j_circuitbreaker_calls_bucket{name="a",kind="not_permitted",le="0.1"} +90/s
resilience4j_circuitbreaker_calls_count{name="a",kind="not_permitted"} +90/s`)))
	valuetest.Equal(t, "the rate", rate(in), 100)
	valuetest.Equal(t, "the median", in.Window.SlotTime.Quantile(0.5), 0.15)
}

func TestResilience4jPartsOnTheirOwn(t *testing.T) {
	snap := watched(t, growing(`
resilience4j_bulkhead_max_allowed_concurrent_calls{name="both"} 8
resilience4j_bulkhead_available_concurrent_calls{name="both"} 8
resilience4j_bulkhead_max_thread_pool_size{name="both"} 16
resilience4j_bulkhead_thread_pool_size{name="both"} 4
resilience4j_bulkhead_queue_depth{name="both"} 3
resilience4j_bulkhead_queue_capacity{name="both"} 30
resilience4j_timelimiter_calls_total{name="limited",kind="successful"} +6/s
resilience4j_timelimiter_calls_total{name="limited",kind="failed"} +1/s
resilience4j_timelimiter_calls_total{name="limited",kind="timeout"} +3/s
resilience4j_retry_calls_total{name="retried",kind="successful_without_retry"} +6/s
resilience4j_retry_calls_total{name="retried",kind="failed_with_retry"} +2/s`))
	if len(snap.Edges) != 4 || snap.Edges[1].Dependency != "both (threads)" || snap.Edges[1].Target != "both" {
		t.Fatalf("got %+v", snap.Edges)
	}
	wantPool(t, &snap.Edges[0].Instances[0], Bulkhead{Size: Known(8), InUse: Known(0)})
	valuetest.Unknown(t, "a bulkhead's rate", rate(&snap.Edges[0].Instances[0]))
	wantPool(t, &snap.Edges[1].Instances[0], Bulkhead{Size: Known(16), Queued: Known(3), QueueSize: Known(30)})
	wantRates(t, &snap.Edges[2].Instances[0], map[Outcome]float64{Success: 6, Failure: 1, Timeout: 3})
	wantRates(t, &snap.Edges[3].Instances[0], map[Outcome]float64{Success: 6, Failure: 2})
}

func TestResilience4jsIdleBreakerDoesNotHideItsRetrysCalls(t *testing.T) {
	wantRows(t, watched(t, growing(`
resilience4j_circuitbreaker_calls_seconds_count{name="a",kind="successful"} 0
resilience4j_retry_calls_total{name="a",kind="successful_without_retry"} +6/s
resilience4j_retry_calls_total{name="a",kind="failed_with_retry"} +2/s`)), "host:1>a rate=8 failure=2")
}

func TestResilience4jsFullSemaphoreIsNotTheDependencysFailure(t *testing.T) {
	for name, c := range map[string]struct {
		free, passing, failedSeconds float64
		want                         string
	}{
		"refusals":                    {0, 100, 0.004, "host:1>a rate=140 rejected_full=40 mean=0.09004"},
		"refusals between two reads":  {6, 100, 0.004, "host:1>a rate=140 rejected_full=40 mean=0.09004"},
		"a dead dependency":           {10, 0, 0.04, "host:1>a rate=40 failure=40 mean=0.001"},
		"failures that take the time": {0, 100, 5, "host:1>a rate=140 failure=40 mean=0.1"},
	} {
		t.Run(name, func(t *testing.T) {
			wantRows(t, watched(t, growing(fmt.Sprintf(`
resilience4j_bulkhead_max_allowed_concurrent_calls{name="a"} 10
resilience4j_bulkhead_available_concurrent_calls{name="a"} %v
resilience4j_circuitbreaker_calls_seconds_count{name="a",kind="successful"} +%v/s
resilience4j_circuitbreaker_calls_seconds_sum{name="a",kind="successful"} +%v/s
resilience4j_circuitbreaker_calls_seconds_count{name="a",kind="failed"} +40/s
resilience4j_circuitbreaker_calls_seconds_sum{name="a",kind="failed"} +%v/s`, c.free, c.passing, 0.09*c.passing, c.failedSeconds))), c.want)
		})
	}
}

func TestAThreadPoolIsAsLargeAsItsCoreUntilItsQueueFills(t *testing.T) {
	for _, want := range []Bulkhead{
		{Size: Known(4), MaxSize: Known(16), InUse: Known(4), Queued: Known(9), QueueSize: Known(20)},
		{Size: Known(16), InUse: Known(7), Queued: Known(19), QueueSize: Known(20), AtLimit: true},
		{Size: Known(16), InUse: Known(4), Queued: Known(0), QueueSize: Known(0)},
	} {
		wantPool(t, only(t, saved(t, fmt.Sprintf(`
resilience4j_bulkhead_core_thread_pool_size{name="a"} 4
resilience4j_bulkhead_max_thread_pool_size{name="a"} 16
resilience4j_bulkhead_active_thread_count{name="a"} %v
resilience4j_bulkhead_queue_depth{name="a"} %v
resilience4j_bulkhead_queue_capacity{name="a"} %v`, want.InUse, want.Queued, want.QueueSize))), want)
	}
}
