package doctor

import (
	"fmt"
	"time"

	"github.com/resiltop/resiltop/resil"
)

const longestSoundTimeout = 10 * time.Second

// hasTimeout is false for a Spring instance without a time limiter, whose real
// timeout is somewhere in its HTTP client.
func (p *examined) hasTimeout() bool {
	return p.hasPolicy && (p.spring == nil || p.spring.Policy.Timeout > 0)
}

// inheritsDeadlines reports whether the caller's deadline is seen to reach this guard.
func (p *examined) inheritsDeadlines() bool {
	if share, known := p.seen.Inherited.Over(p.seen.Arrivals).Get(); known {
		return share >= 0.5
	}
	return p.middleware
}

func timeoutExceedsCaller(p *examined) (evidence, fix string) {
	if !p.hasTimeout() {
		return "", ""
	}
	for _, caller := range p.callers {
		if !caller.hasTimeout() || p.policy.Timeout < caller.policy.Timeout {
			continue
		}
		if caller.spring == nil && p.inheritsDeadlines() { // Resilience4j passes no deadline down
			continue
		}
		return fmt.Sprintf("its timeout of %s is not less than the %s of %s, and nothing shows that a deadline is passed down, so the work goes on after the caller has gone",
				p.policy.Get("timeout"), caller.policy.Get("timeout"), caller),
			fmt.Sprintf("set timeout below %s, or serve %s through resil's middleware and pass the request's context on", caller.policy.Get("timeout"), p.Caller)
	}
	return "", ""
}

func longTimeout(p *examined) (evidence, fix string) {
	if p.policy.Timeout <= longestSoundTimeout {
		return "", ""
	}
	return fmt.Sprintf("its timeout of %s is over %s; a hung dependency holds every call, and its slot, for that long", p.policy.Get("timeout"), longestSoundTimeout),
		"set timeout to two or three times the dependency's P99"
}

func attemptsExceedDeadline(p *examined) (evidence, fix string) {
	if p.spring != nil { // Resilience4j has no deadline
		return "", ""
	}
	retry, deadline := p.policy.Retry, p.policy.Deadline
	cause := "even when attempts fail at once"
	fit := attemptsWithin(deadline, 0, retry)
	if fit >= retry.Attempts {
		cause = "when attempts time out after " + p.policy.Get("timeout")
		fit = attemptsWithin(deadline, p.policy.Timeout, retry)
	}
	if fit >= retry.Attempts {
		return "", ""
	}
	return fmt.Sprintf("%s, only %d of its %d attempts can start within the deadline of %s", cause, fit, retry.Attempts, p.policy.Get("deadline")),
		fmt.Sprintf("set retry.attempts=%d, or shorten timeout or retry.backoff, or lengthen deadline", fit)
}

// attemptsWithin counts the attempts that start before the deadline if each
// takes this long and every wait is the shortest that jitter allows.
func attemptsWithin(deadline, each time.Duration, retry resil.Retry) int {
	least := 0.5
	if retry.NoJitter {
		least = 1
	}
	start, wait := 0.0, retry.Backoff.Seconds()
	for started := 1; started < min(retry.Attempts, 1000); started++ {
		wait = min(wait, retry.MaxBackoff.Seconds())
		if start += each.Seconds() + least*wait; start >= deadline.Seconds() {
			return started
		}
		wait *= retry.Multiplier
	}
	return retry.Attempts
}
