package resilyaml_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilyaml"
)

const reference = `resilience4j:
  timelimiter:
    instances:
      recommendation: {timeoutDuration: 1500ms}
  retry:
    instances:
      recommendation:
        maxAttempts: 3
        waitDuration: 500ms
        enableExponentialBackoff: true
        exponentialBackoffMultiplier: 2
        retryExceptions: [java.net.SocketTimeoutException]
  circuitbreaker:
    instances:
      recommendation:
        failureRateThreshold: 50
        minimumNumberOfCalls: 20
        waitDurationInOpenState: 10s
        permittedNumberOfCallsInHalfOpenState: 5
        slidingWindowSize: 30
  thread-pool-bulkhead:
    instances:
      recommendation: {maxThreadPoolSize: 40, coreThreadPoolSize: 20, queueCapacity: 20}
`

func wantNote(t *testing.T, file *resilyaml.File, want string) {
	t.Helper()
	if notes := strings.Join(file.Notes, "\n"); strings.Count(notes, want) != 1 {
		t.Errorf("want %q once in the notes:\n%s", want, notes)
	}
}

func TestSpringReferenceConfiguration(t *testing.T) {
	file := parse(t, reference)
	wantPolicy(t, file, "recommendation", `timeout=1.5s
		retry.attempts=3 retry.backoff=500ms retry.multiplier=2 retry.max_backoff=1s retry.no_jitter=true retry.every_layer=true
		breaker.failure_rate=0.5 breaker.window=30 breaker.min_calls=20 breaker.open_for=10s breaker.probes=5
		bulkhead.size=40 bulkhead.queue=20 bulkhead.wait=1.5s bulkhead.pool=true`)
	wantNote(t, file, "retryExceptions, coreThreadPoolSize")
	if _, ok := file.Policy("other"); ok {
		t.Error("a file without default configs has a policy for any name")
	}
}

func TestSpringParts(t *testing.T) {
	const breaker = "breaker.failure_rate=0.5 breaker.open_for=1m breaker.probes=10 "
	const retry = "retry.every_layer=true "
	for _, c := range []struct{ part, settings, want string }{
		{"timelimiter", "", "timeout=1s"},
		{"timelimiter", "timeout-duration: 250", "timeout=250ms"},
		{"timeLimiter", "timeout_duration: PT1M1.5S", "timeout=61.5s"},
		{"time-limiter", "timeoutDuration: 1d", "timeout=24h"},
		{"timelimiter", "timeoutDuration: P1DT1H", "timeout=25h"},
		{"timelimiter", "timeoutDuration: '${RESILYAML_UNSET:${RESILYAML_UNSET_TOO:3s}}'", "timeout=3s"},
		{"circuitbreaker", "registerHealthIndicator: true", breaker + "breaker.window=100 breaker.min_calls=100"},
		{"circuitbreaker", "slidingWindowSize: 10", breaker + "breaker.window=10 breaker.min_calls=10"},
		{"circuitbreaker", "ringBufferSizeInClosedState: 200", breaker + "breaker.window=200 breaker.min_calls=200"},
		{"circuitbreaker", "minimumNumberOfCalls: 5, ringBufferSizeInClosedState: 10", breaker + "breaker.window=10 breaker.min_calls=5"},
		{"circuitbreaker", "slidingWindowSize: 10, slidingWindowType: time-based", breaker + "breaker.window_time=10s breaker.min_calls=100"},
		{"circuitbreaker", "slowCallDurationThreshold: 2s, initialState: FORCED_OPEN",
			breaker + "breaker.window=100 breaker.min_calls=100 breaker.slow_call=2s breaker.slow_rate=1 breaker.force=open"},
		{"retry", "", retry + "retry.attempts=3 retry.backoff=500ms retry.max_backoff=500ms retry.multiplier=1 retry.no_jitter=true"},
		{"retry", "waitDuration: 0, exponentialBackoffMultiplier: 9, enableRandomizedWait: true",
			retry + "retry.attempts=3 retry.backoff=1ns retry.max_backoff=1ns retry.multiplier=1"},
		{"retry", "maxRetryAttempts: 7, waitDuration: 1s, enableExponentialBackoff: true, exponentialBackoffMultiplier: 2",
			retry + "retry.attempts=7 retry.backoff=1s retry.max_backoff=32s retry.multiplier=2 retry.no_jitter=true"},
		{"retry", "waitDuration: 1s, enableExponentialBackoff: true, exponentialMaxWaitDuration: 5s",
			retry + "retry.attempts=3 retry.backoff=1s retry.max_backoff=5s retry.multiplier=1.5 retry.no_jitter=true"},
		{"bulkhead", "", "bulkhead.size=25"},
		{"bulkhead", "maxConcurrentCalls: 7, maxWaitDuration: 10ms", "bulkhead.size=7 bulkhead.queue=7 bulkhead.wait=10ms"},
		{"thread-pool-bulkhead", "", fmt.Sprintf("bulkhead.size=%d bulkhead.queue=100 bulkhead.wait=1.5s bulkhead.pool=true", runtime.NumCPU())},
		{"threadPoolBulkhead", "maxThreadPoolSize: 3, queueCapacity: 0", "bulkhead.size=3 bulkhead.pool=true"},
		{"ratelimiter", "", "rate_limit.rate=100000000 rate_limit.burst=50 rate_limit.wait=5s"},
		{"ratelimiter", "limitForPeriod: 2, limitRefreshPeriod: 8000, timeoutDuration: 0", "rate_limit.rate=0.25 rate_limit.burst=2"},
	} {
		wantPolicy(t, parse(t, fmt.Sprintf("resilience4j.%s.instances.a: {%s}", c.part, c.settings)), "a", c.want)
		wantPolicy(t, parse(t, fmt.Sprintf("resilience4j.%s.configs.default: {%s}", c.part, c.settings)), "any", c.want)
	}
}

const inheritance = `spring:
  application.name: shop
server.port: 8080
pools.large: 90
resilience4j.bulkhead:
  configs:
    default: {maxConcurrentCalls: 10, maxWaitDuration: 5}
    large:
      maxConcurrentCalls: ${pools.large}
    patient: {baseConfig: large, maxWaitDuration: 1s}
  backends:
    plain:
    based: {baseConfig: patient}
    "[api.example.com]": {base-config: default, maxWaitDuration: 0}
    both: {}
resilience4j.thread-pool-bulkhead.instances:
  both: {maxThreadPoolSize: 2}
  pooled: {maxThreadPoolSize: 3, queueCapacity: 0}
`

func TestSpringInheritance(t *testing.T) {
	file := parse(t, inheritance)
	if file.Caller != "shop" || !file.Spring {
		t.Errorf("got %+v", file)
	}
	wantPolicy(t, file, "plain", "bulkhead.size=10 bulkhead.queue=10 bulkhead.wait=5ms")
	wantPolicy(t, file, "based", "bulkhead.size=90 bulkhead.queue=90 bulkhead.wait=1s")
	wantPolicy(t, file, "api.example.com", "bulkhead.size=10")
	wantPolicy(t, file, "both", "bulkhead.size=10 bulkhead.queue=10 bulkhead.wait=5ms")
	wantPolicy(t, file, "pooled", "bulkhead.size=3 bulkhead.pool=true")
	wantNote(t, file, "both has both kinds")

	t.Setenv("POOLS_LARGE", "70")
	wantPolicy(t, parse(t, inheritance), "based", "bulkhead.size=70 bulkhead.queue=70 bulkhead.wait=1s")
}

func TestOnlyABreakersNamedConfigLeavesOutTheDefaultOne(t *testing.T) {
	file := parse(t, `resilience4j:
  circuitbreaker:
    configs:
      default: {minimumNumberOfCalls: 5}
      shared: {slidingWindowSize: 200}
      based: {slidingWindowSize: 200, baseConfig: default}
    instances:
      a: {baseConfig: shared}
      b: {baseConfig: based}
      shared: {}
  bulkhead:
    configs:
      default: {maxConcurrentCalls: 7}
      shared: {}
    instances.a.baseConfig: shared
`)
	const rest = "bulkhead.size=7 breaker.failure_rate=0.5 breaker.open_for=1m breaker.probes=10 breaker.window=200 "
	wantPolicy(t, file, "a", rest+"breaker.min_calls=100")
	wantPolicy(t, file, "b", rest+"breaker.min_calls=5")
	wantPolicy(t, file, "shared", rest+"breaker.min_calls=100")
}

func TestBackoffThatResilience4jIgnoresIsPointedOut(t *testing.T) {
	file := parse(t, `resilience4j.retry:
  configs:
    default: {waitDuration: 1s}
    growing: {enableExponentialBackoff: true}
  instances:
    above: {enableRandomizedWait: true}
    beside: {enableRandomizedWait: true, waitDuration: 2s}
    below: {baseConfig: growing, waitDuration: 2s}
`)
	wantNote(t, file, "Resilience4j ignores")
	wantNote(t, file, "above: Resilience4j ignores")
}

const profiles = `spring.profiles.active: dev
resilience4j.timelimiter.instances.a.timeoutDuration: 1s
---
spring:
  config.activate.on-profile: dev | test
resilience4j.timelimiter.instances.a.timeout-duration: 2s
---
spring.config.activate.on-profile: "prod & !eu"
resilience4j.timelimiter.instances.a.timeoutDuration: 3s
---
# An empty document hides none after it.
---
spring.profiles: [old, older]
resilience4j.timelimiter.instances.a.timeoutDuration: 4s
`

func TestSpringProfiles(t *testing.T) {
	t.Setenv("SPRING_PROFILES_ACTIVE", "")
	wantPolicy(t, parse(t, profiles), "a", "timeout=2s")
	wantNote(t, parse(t, profiles), "line 8: the document is skipped")
	for active, want := range map[string]string{"test": "2s", "prod": "3s", "prod,eu": "1s", "older": "4s", "other": "1s"} {
		wantPolicy(t, parse(t, profiles, resilyaml.Profiles(strings.Split(active, ",")...)), "a", "timeout="+want)
		t.Setenv("SPRING_PROFILES_ACTIVE", active)
		wantPolicy(t, parse(t, profiles), "a", "timeout="+want)
	}
}

func TestSpringNamesWhatDoesNotCarryOver(t *testing.T) {
	file := parse(t, `resilience4j.retry.instances:
  a: {retryExceptions: [x.A, x.B], fromTheFuture: 1}
  b: {retry-exceptions: "x.A, x.B"}
  c:
    retryExceptions[0]: x.A
    retryExceptions[1]: x.B
`)
	wantNote(t, file, "retryExceptions")
	wantNote(t, file, `"fromTheFuture" is unknown`)
	for _, entry := range file.Guards {
		if !slices.Equal(entry.RetryOn, []string{"x.A", "x.B"}) {
			t.Errorf("%s retries on %q", entry.Name, entry.RetryOn)
		}
	}
}

func TestOnlyAnInstanceWithoutATimeLimiterIsNamedForIt(t *testing.T) {
	file, err := resilyaml.Parse("application.yml", []byte(`resilience4j:
  circuitbreaker.configs.default.slidingWindowSize: 30
  timelimiter.instances.stock.timeoutDuration: 1s
  bulkhead.instances.tax.maxConcurrentCalls: 5
`))
	must(t, err)
	wantNote(t, file, "no timelimiter applies to tax;")
}

func TestABadSpringFileNamesItsLineAndKey(t *testing.T) {
	const a = "resilience4j.circuitbreaker:\n  instances:\n    a:\n      "
	for text, want := range map[string]string{
		a + "slidingWindowSze: 10":                                       `did you mean "slidingWindowSize"?`,
		a + "waitDurationInOpenState: 10 seconds":                        "waitDurationInOpenState: want a duration",
		a + "waitDurationInOpenState: 0":                                 "above 0",
		a + "failureRateThreshold: 150":                                  "up to 100",
		a + "failureRateThreshold: 0.5":                                  "a percentage from 1",
		a + "slidingWindowSize: ${x}\nx: " + strings.Repeat("1", 20<<10): "16 KiB",
		a + "slidingWindowSize: 0":                                       "from 1 up",
		a + "slidingWindowSize: 2000000":                                 "breaker.window",
		a + "slidingWindowSize: [1]":                                     "one value",
		a + "slidingWindowType: TIMED":                                   "COUNT_BASED, TIME_BASED",
		a + "slidingWindowSize: ${RESILYAML_UNSET}":                      "${RESILYAML_UNSET} has no value",
		a + "slidingWindowSize: ${x}\nx: ${x}":                           "refer to itself",
		a + "baseConfig: shard\n  configs: {shared: }":                   `did you mean "shared"?`,
		a + "baseConfig: b\n  configs: {c: {}}":                          `has no config "b"`,
		"\n\nresilience4j:\n  circuitbraker: {a: 1}":                     `did you mean "circuitbreaker"?`,
		"\n\nresilience4j.retry:\n  instance: {a: {}}":                   `did you mean "instances"?`,
	} {
		wantError(t, text, 4, want)
	}
	wantError(t, a+"baseConfig: b\n  configs:\n    b: {baseConfig: b}", 6, "inherits from itself")
}

func TestJavasNoLimitGivesAGuardThatWorks(t *testing.T) {
	for _, c := range []struct{ part, settings, setting, want string }{
		{"bulkhead", "maxConcurrentCalls: MAX, maxWaitDuration: MAX", "bulkhead.size", "1000000000"},
		{"thread-pool-bulkhead", "maxThreadPoolSize: MAX, queueCapacity: MAX", "bulkhead.queue", "1000000000"},
		{"ratelimiter", "limitForPeriod: MAX", "rate_limit.burst", "1000000000"},
		{"retry", "maxAttempts: MAX, waitDuration: 1s, enableExponentialBackoff: true", "retry.attempts", "1000000000"},
		{"circuitbreaker", "permittedNumberOfCallsInHalfOpenState: MAX, waitDurationInOpenState: MAX", "breaker.probes", "1000000000"},
		{"circuitbreaker", "slidingWindowSize: MAX, minimumNumberOfCalls: MAX", "breaker.window", "1000000"},
		{"circuitbreaker", "slidingWindowType: TIME_BASED, minimumNumberOfCalls: MAX", "breaker.min_calls", "1000000"},
	} {
		file := parse(t, fmt.Sprintf("resilience4j.%s.instances.a: {%s}", c.part, strings.ReplaceAll(c.settings, "MAX", "2147483647")))
		policy := file.Guards[0].Policy
		if got := policy.Get(c.setting); got != c.want || !strings.Contains(fmt.Sprint(file.Notes), "of 2147483647 as "+c.want+",") {
			t.Errorf("%s gave %s, and the notes %q", c.settings, got, file.Notes)
		}
		guard, err := resil.NewRegistry("orders").Guard("a", policy)
		if err == nil {
			_, err = resil.Do(t.Context(), guard, func(context.Context) (int, error) { return 0, nil })
		}
		if err != nil {
			t.Errorf("%s: %v", c.settings, err)
		}
	}
}
