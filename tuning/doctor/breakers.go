package doctor

import (
	"fmt"
	"math"

	"github.com/resiltop/resiltop/internal/show"
)

const mostSoundProbes = 10

// noiseShare is a share of failures that healthy traffic may have.
const noiseShare = 0.05

func breakerTripsOnNoise(p *examined) (evidence, fix string) {
	b := p.policy.Breaker
	if b.Consecutive == 1 || b.Consecutive == 2 {
		return fmt.Sprintf("%s in a row can open the breaker, which chance brings about in healthy traffic", show.Count(b.Consecutive, "failure")),
			"set breaker.consecutive=5 or more"
	}
	if b.MinCalls == 0 {
		return "", ""
	}
	needed := int(math.Ceil(b.FailureRate*float64(b.MinCalls) - 1e-9))
	chance := chanceOfAtLeast(needed, b.MinCalls, noiseShare)
	if chance <= 0.01 {
		return "", ""
	}
	return fmt.Sprintf("%s in %s can open the breaker; if a harmless %s fail at random, the chance of that is %s",
			show.Count(needed, "failure"), show.Count(b.MinCalls, "call"), show.Percent(noiseShare), show.Percent(chance)),
		"set breaker.failure_rate=0.5 and breaker.min_calls=20, in a window of at least that many"
}

// chanceOfAtLeast is the binomial tail: k or more of n, each with chance p.
func chanceOfAtLeast(k, n int, p float64) float64 {
	logFactorial := func(x int) float64 {
		value, _ := math.Lgamma(float64(x) + 1)
		return value
	}
	chance := 0.0
	for i := k; i <= n; i++ {
		term := math.Exp(logFactorial(n) - logFactorial(i) - logFactorial(n-i) + float64(i)*math.Log(p) + float64(n-i)*math.Log1p(-p))
		if chance += term; float64(i) > p*float64(n) && term < 1e-12 {
			break
		}
	}
	return min(chance, 1)
}

func tooManyProbes(p *examined) (evidence, fix string) {
	probes := p.policy.Breaker.Probes
	if probes <= mostSoundProbes {
		return "", ""
	}
	return fmt.Sprintf("half-open lets %d probes at a dependency that is just getting up; more than %d tell little more", probes, mostSoundProbes),
		"set breaker.probes=5"
}

// breakerTooFewCalls is about time windows. A count window fills in the end.
func breakerTooFewCalls(p *examined) (evidence, fix string) {
	b, limit := p.policy.Breaker, p.policy.RateLimit
	if b.WindowTime == 0 || b.Consecutive > 0 {
		return "", ""
	}
	// When the dependency fails, every attempt of a call counts.
	window, attempts := b.WindowTime.Seconds(), float64(max(p.policy.Retry.Attempts, 1))
	needs := fmt.Sprintf("the breaker needs %d calls within %s before it can open", b.MinCalls, p.policy.Get("breaker.window_time"))
	fix = "count calls instead (breaker.window), or set breaker.consecutive=5"
	if most := float64(limit.Burst) + limit.Rate*window; limit.Rate > 0 && most*attempts < float64(b.MinCalls) {
		return fmt.Sprintf("%s, and the rate limit admits %s", needs, show.Number(most)), fix
	}
	// A few calls say little about the rate, so allow two standard deviations more.
	calls := p.seen.Arrivals.Or(0)
	if calls > 0 && (calls+2*math.Sqrt(calls))/p.seen.Seconds*window*attempts < float64(b.MinCalls) {
		rate := calls / p.seen.Seconds
		return fmt.Sprintf("%s, and at %s it sees about %s", needs, show.Rate(rate), show.Number(rate*window)), fix
	}
	return "", ""
}

func fallbackCallsDependency(p *examined) (evidence, fix string) {
	loops := int(p.seen.FallbackLoops.Or(0))
	if loops == 0 {
		return "", ""
	}
	return fmt.Sprintf("its fallback called the failed dependency again %s in %s, and was refused", show.Count(loops, "time"), show.Seconds(p.seen.Seconds)),
		"answer from a default, a cache or another dependency"
}
