package doctor

// rule is one mistake. check returns the evidence and the fix, or no
// evidence when the guard does not have it.
type rule struct {
	name  string
	check func(*examined) (evidence, fix string)
	// springFix is the fix in Resilience4j's words.
	springFix string
	// wholeService rules run once for all the guards of an instance or file.
	wholeService bool
}

var rules = []rule{
	{name: "timeout_exceeds_caller", check: timeoutExceedsCaller,
		springFix: "lower the timelimiter's timeoutDuration below the caller's"},
	{name: "long_timeout", check: longTimeout,
		springFix: "set the timelimiter's timeoutDuration to two or three times the dependency's P99"},
	{name: "attempts_exceed_deadline", check: attemptsExceedDeadline},

	{name: "no_jitter", check: noJitter,
		springFix: "set enableRandomizedWait: true, beside waitDuration"},
	{name: "too_many_retries", check: tooManyRetries,
		springFix: "set maxAttempts: 3"},
	{name: "retries_in_several_layers", check: retriesInSeveralLayers,
		springFix: "keep retries in the layer nearest the dependency, and set maxAttempts: 1 here"},
	{name: "retries_client_errors", check: retriesClientErrors},
	{name: "retry_without_key", check: retryWithoutKey},

	{name: "breaker_trips_on_noise", check: breakerTripsOnNoise,
		springFix: "set failureRateThreshold: 50 and minimumNumberOfCalls: 20, in a window of at least that many"},
	{name: "too_many_probes", check: tooManyProbes,
		springFix: "set permittedNumberOfCallsInHalfOpenState: 5"},
	{name: "breaker_too_few_calls", check: breakerTooFewCalls,
		springFix: "use slidingWindowType: COUNT_BASED, or lower minimumNumberOfCalls"},
	{name: "fallback_calls_dependency", check: fallbackCallsDependency},

	{name: "no_bulkhead", check: noBulkhead,
		springFix: "add a bulkhead instance of this name; resiltop size gives its maxConcurrentCalls"},
	{name: "shared_bulkhead", check: sharedBulkhead},
	{name: "oversized_pool", check: oversizedPool},
	{name: "oversized_pools_in_total", check: oversizedPoolsInTotal, wholeService: true},
	{name: "overload_without_limit", check: overloadWithoutLimit},
	{name: "semaphore_overrun", check: semaphoreOverrun},
}

// Rules lists the names of the doctor's rules.
func Rules() []string {
	var names []string
	for _, rule := range rules {
		names = append(names, rule.name)
	}
	return append(names, overLimitRule)
}
