package resilyaml

import (
	"cmp"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/resiltop/resiltop/resil"
)

// springPart is one of Resilience4j's mechanisms.
type springPart struct {
	name string
	// keys are translated. unsupported ones change behaviour there and cannot here.
	keys, unsupported []string
	// translate fills in the policy. Its fallbacks are Resilience4j's defaults.
	translate func(*translation, *resil.Policy)
}

var (
	springBreaker = &springPart{
		name: "circuitbreaker",
		keys: []string{
			"failureRateThreshold", "slowCallRateThreshold", "slowCallDurationThreshold", "slidingWindowType", "slidingWindowSize",
			"minimumNumberOfCalls", "permittedNumberOfCallsInHalfOpenState", "waitDurationInOpenState", "initialState",
		},
		unsupported: []string{
			"recordExceptions", "ignoreExceptions", "recordFailurePredicate", "recordResultPredicate", "ignoreExceptionPredicate",
			"maxWaitDurationInHalfOpenState", "transitionToStateAfterWaitDuration", "enableExponentialBackoff",
			"exponentialBackoffMultiplier", "exponentialMaxWaitDurationInOpenState", "enableRandomizedWait", "randomizedWaitFactor",
		},
		translate: translateBreaker,
	}
	springSemaphore = &springPart{
		name:      "bulkhead",
		keys:      []string{"maxConcurrentCalls", "maxWaitDuration"},
		translate: translateSemaphore,
	}
	springPool = &springPart{
		name:        "thread-pool-bulkhead",
		keys:        []string{"maxThreadPoolSize", "queueCapacity"},
		unsupported: []string{"coreThreadPoolSize", "keepAliveDuration", "contextPropagators"},
		translate:   translatePool,
	}

	// The time limiter comes first, since the others depend on the timeout.
	springParts = []*springPart{
		{
			name:        "timelimiter",
			keys:        []string{"timeoutDuration"},
			unsupported: []string{"cancelRunningFuture"},
			translate: func(t *translation, p *resil.Policy) {
				p.Timeout = t.duration("timeoutDuration", "timeout", time.Second)
			},
		},
		{
			name: "retry",
			keys: []string{
				"maxAttempts", "waitDuration", "enableExponentialBackoff", "exponentialBackoffMultiplier",
				"exponentialMaxWaitDuration", "enableRandomizedWait",
			},
			unsupported: []string{
				"retryExceptions", "ignoreExceptions", "retryExceptionPredicate", "resultPredicate", "intervalBiFunction",
				"consumeResultBeforeRetryAttempt", "failAfterMaxAttempts", "randomizedWaitFactor",
			},
			translate: translateRetry,
		},
		{
			name:      "ratelimiter",
			keys:      []string{"limitForPeriod", "limitRefreshPeriod", "timeoutDuration"},
			translate: translateRateLimit,
		},
		springBreaker, springSemaphore, springPool,
	}

	otherParts = []string{"micrometer", "scheduled", "thread"}
	// monitoringKeys do nothing to a call.
	monitoringKeys = []string{
		"registerHealthIndicator", "allowHealthIndicatorToFail", "eventConsumerBufferSize", "subscribeForEvents",
		"writableStackTraceEnabled", "automaticTransitionFromOpenToHalfOpenEnabled", "ignoreClassBindingExceptions",
	}
	oldKeys = map[string]string{
		"maxRetryAttempts":              "maxAttempts",
		"ringBufferSizeInClosedState":   "slidingWindowSize",
		"ringBufferSizeInHalfOpenState": "permittedNumberOfCallsInHalfOpenState",
	}
)

func partNames() []string {
	var names []string
	for _, part := range springParts {
		names = append(names, part.name)
	}
	return names
}

// translate makes one policy of all the parts that apply to an entry's name.
func (r *springReader) translate(entry *Entry) error {
	t := &translation{springReader: r, entry: entry, lines: map[string]int{}}
	for _, part := range springParts {
		if r.blocks[blockKey{part, false, entry.Name}] != nil {
			entry.Parts = append(entry.Parts, part.name)
		}
	}
	for _, part := range springParts {
		if t.values, t.err = r.inherited(part, entry.Name); t.values != nil {
			part.translate(t, &entry.Policy)
		}
		if t.err != nil {
			return t.err
		}
	}
	return entry.validate(t.lines)
}

func translateBreaker(t *translation, p *resil.Policy) {
	b := resil.Breaker{
		FailureRate: t.percent("failureRateThreshold", "breaker.failure_rate", 50),
		Window:      t.count("slidingWindowSize", "breaker.window", 100, 1),
		MinCalls:    t.count("minimumNumberOfCalls", "breaker.min_calls", 100, 1),
		OpenFor:     t.duration("waitDurationInOpenState", "breaker.open_for", time.Minute),
		Probes:      t.count("permittedNumberOfCallsInHalfOpenState", "breaker.probes", 10, 1),
	}
	if t.choice("slidingWindowType", "COUNT_BASED", "TIME_BASED") == "TIME_BASED" {
		b.Window, b.WindowTime = 0, time.Duration(b.Window)*time.Second
		t.lines["breaker.window_time"] = t.lines["breaker.window"]
	} else {
		b.MinCalls = min(b.MinCalls, b.Window)
	}
	if t.has("slowCallDurationThreshold") || t.has("slowCallRateThreshold") {
		b.SlowCall = t.duration("slowCallDurationThreshold", "breaker.slow_call", time.Minute)
		b.SlowRate = t.percent("slowCallRateThreshold", "breaker.slow_rate", 100)
	}
	switch t.choice("initialState", "CLOSED", "OPEN", "HALF_OPEN", "FORCED_OPEN", "DISABLED", "METRICS_ONLY") {
	case "FORCED_OPEN":
		b.Force = resil.ForceOpen
	case "DISABLED", "METRICS_ONLY":
		b.Force = resil.ForceDisabled
	case "OPEN", "HALF_OPEN":
		t.note("%s: in resil the breaker starts closed, whatever its initialState", t.entry.Name)
	}
	p.Breaker = b
}

func translateRetry(t *translation, p *resil.Policy) {
	// Resilience4j knows nothing of the layers below it.
	r := resil.Retry{Attempts: t.count("maxAttempts", "retry.attempts", 3, 1), Multiplier: 1, EveryLayer: true}
	// A zero backoff would mean the default.
	r.Backoff = max(t.wait("waitDuration", "retry.backoff", 500*time.Millisecond), time.Nanosecond)
	r.NoJitter = !t.flag("enableRandomizedWait")
	r.MaxBackoff = r.Backoff
	exponential := t.flag("enableExponentialBackoff")
	if exponential {
		r.Multiplier = t.number("exponentialBackoffMultiplier", "retry.multiplier", 1.5)
		// Without a cap of its own, the last wait is the cap.
		last := float64(r.Backoff) * math.Pow(max(r.Multiplier, 1), float64(max(r.Attempts-2, 0)))
		r.MaxBackoff = max(r.Backoff, time.Duration(min(last, float64(time.Hour))))
		r.MaxBackoff = t.duration("exponentialMaxWaitDuration", "retry.max_backoff", r.MaxBackoff)
		r.Backoff = min(r.Backoff, r.MaxBackoff)
	}
	if exponential && !t.setWith("waitDuration", "enableExponentialBackoff") || !r.NoJitter && !t.setWith("waitDuration", "enableRandomizedWait") {
		t.note("%s: Resilience4j ignores enableExponentialBackoff and enableRandomizedWait unless waitDuration is set beside them; resil applies them", t.entry.Name)
	}
	t.note("Resilience4j retries any call, with no budget; resil keeps to its default budget, and repeats only calls that are declared idempotent")
	t.entry.RetryOn, t.entry.NeverRetryOn = t.list("retryExceptions"), t.list("ignoreExceptions")
	p.Retry = r
}

func translateRateLimit(t *translation, p *resil.Policy) {
	limit := t.count("limitForPeriod", "rate_limit.burst", 50, 1)
	p.RateLimit = resil.RateLimit{
		Rate:  float64(limit) / t.duration("limitRefreshPeriod", "rate_limit.rate", 500*time.Nanosecond).Seconds(),
		Burst: limit,
		Wait:  t.wait("timeoutDuration", "rate_limit.wait", 5*time.Second),
	}
}

func translateSemaphore(t *translation, p *resil.Policy) {
	p.Bulkhead = resil.Bulkhead{
		Size: t.count("maxConcurrentCalls", "bulkhead.size", 25, 1),
		Wait: t.wait("maxWaitDuration", "bulkhead.wait", 0),
	}
	if p.Bulkhead.Wait > 0 {
		p.Bulkhead.Queue = p.Bulkhead.Size
		t.note("maxWaitDuration lets any number of calls wait in Resilience4j; in resil as many may wait as the bulkhead has slots")
	}
}

func translatePool(t *translation, p *resil.Policy) {
	// The annotation picks one kind, and by default the semaphore.
	onlyPoolNamesIt := slices.Contains(t.entry.Parts, "thread-pool-bulkhead") && !slices.Contains(t.entry.Parts, "bulkhead")
	if p.Bulkhead.Size > 0 && !onlyPoolNamesIt {
		t.note("%s has both kinds of bulkhead; resil applies the semaphore, and not the thread pool", t.entry.Name)
		return
	}
	p.Bulkhead = resil.Bulkhead{
		Size:  t.count("maxThreadPoolSize", "bulkhead.size", runtime.NumCPU(), 1),
		Queue: t.count("queueCapacity", "bulkhead.queue", 100, 0),
		Pool:  true,
	}
	if p.Bulkhead.Queue > 0 {
		// There, only the time limiter ends a wait in the queue.
		p.Bulkhead.Wait = cmp.Or(p.Timeout, resil.Policy{}.WithDefaults().Timeout)
	}
}
