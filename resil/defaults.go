package resil

import (
	"cmp"
	"math"
	"time"
)

// WithDefaults returns the settings that a guard with this policy applies.
func (p Policy) WithDefaults() Policy {
	p.Timeout = cmp.Or(p.Timeout, 1500*time.Millisecond)
	p.Transport.Connect = cmp.Or(p.Transport.Connect, 3*time.Second)
	if p.Retry != (Retry{}) {
		p.Retry = p.Retry.withDefaults()
	}
	if p.Hedge != (Hedge{}) {
		p.Hedge.Budget = cmp.Or(p.Hedge.Budget, 0.1)
	}
	if p.Breaker != (Breaker{}) {
		p.Breaker = p.Breaker.withDefaults()
	}
	if p.Bulkhead != (Bulkhead{}) {
		p.Bulkhead = p.Bulkhead.withDefaults(p.defaultWait())
	}
	if p.RateLimit != (RateLimit{}) {
		p.RateLimit.Burst = cmp.Or(p.RateLimit.Burst, defaultBurst(p.RateLimit.Rate))
	}
	p.Deadline = cmp.Or(p.Deadline, p.longestCall())
	return p
}

func (r Retry) withDefaults() Retry {
	r.Attempts = cmp.Or(r.Attempts, 3)
	if r.Backoff == 0 {
		r.Backoff = min(100*time.Millisecond, cmp.Or(r.MaxBackoff, forever))
	}
	r.Multiplier = cmp.Or(r.Multiplier, 2)
	r.MaxBackoff = cmp.Or(r.MaxBackoff, max(2*time.Second, r.Backoff, scaled(r.Backoff, 10)))
	r.Budget = cmp.Or(r.Budget, 0.2)
	return r
}

func (b Breaker) withDefaults() Breaker {
	b.FailureRate = cmp.Or(b.FailureRate, 0.5)
	if b.WindowTime > 0 {
		b.Window = 0
		b.MinCalls = cmp.Or(b.MinCalls, 20)
	} else {
		b.Window = cmp.Or(b.Window, max(30, b.MinCalls))
		b.MinCalls = cmp.Or(b.MinCalls, min(20, b.Window))
	}
	if b.SlowCall > 0 {
		b.SlowRate = cmp.Or(b.SlowRate, 0.5)
	}
	b.OpenFor = cmp.Or(b.OpenFor, 10*time.Second)
	b.Probes = cmp.Or(b.Probes, 5)
	return b
}

func (b Bulkhead) withDefaults(wait time.Duration) Bulkhead {
	b.Size = cmp.Or(b.Size, 100)
	if b.Queue > 0 {
		b.Wait = cmp.Or(b.Wait, wait)
	}
	b.PartitionShare = cmp.Or(b.PartitionShare, 0.5)
	return b
}

// defaultWait leaves a queued call at least half an attempt's time. With less,
// it would time out on a healthy dependency.
func (p Policy) defaultWait() time.Duration {
	if p.Deadline == 0 {
		return p.Timeout
	}
	return min(p.Timeout, p.Deadline-min(p.Timeout, p.Deadline)/2)
}

// defaultBurst is one second's worth of calls.
func defaultBurst(rate float64) int { return int(math.Ceil(min(rate, maxCount))) }

// longestCall leaves room for every wait and every attempt.
func (p Policy) longestCall() time.Duration {
	retries := float64(max(p.Retry.Attempts-1, 0))
	total := later(p.RateLimit.Wait, p.Bulkhead.Wait)
	total = later(total, scaled(p.Timeout, retries+1))
	return later(total, scaled(p.Retry.MaxBackoff, retries))
}

// readerPause is how long a stream or a session may be left unused before it is
// taken to be forgotten.
func (p *Policy) readerPause() time.Duration { return cmp.Or(p.Transport.Idle, scaled(p.Timeout, 20)) }
