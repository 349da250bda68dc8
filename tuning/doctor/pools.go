package doctor

import (
	"fmt"
	"math"
	"slices"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/connections"
)

const (
	// largePool is the size from which a pool needs traffic to justify it.
	largePool = 500
	// largeSpringPool is the number of request threads that Tomcat has by default.
	largeSpringPool = 200
	// spareFactor is how many times its Little's Law size a large pool may have.
	spareFactor = 5
)

const sizeFix = "resiltop size gives the size that the traffic needs"

func noBulkhead(p *examined) (evidence, fix string) {
	switch {
	case slices.ContainsFunc(p.neighbours, p.isLimitedBy):
	case p.pool != nil && p.pool.Unlimited:
		return "its pool has no limit, so a slow dependency can take any number of connections", "set a limit, such as SetMaxOpenConns; " + sizeFix
	case p.hasPolicy && p.policy.Bulkhead.Size == 0:
		return "it has no bulkhead, so when the dependency turns slow, calls pile up without limit", "set bulkhead.size; " + sizeFix
	}
	return "", ""
}

// isLimitedBy reports a bulkhead in front of a connection pool, as resilsql puts there.
func (p *examined) isLimitedBy(guard *examined) bool {
	if p.pool == nil || p.pool.Kind == "" || guard.policy.Bulkhead.Size == 0 {
		return false
	}
	return guard.target == p.target || (&connections.Pool{Target: guard.target}).IsOfADatabase()
}

// sharedBulkhead finds a Spring bulkhead under a name of its own while the
// dependencies have none: the annotations can only be pointing them all at it.
func sharedBulkhead(p *examined) (evidence, fix string) {
	isBulkhead := func(part string) bool { return part == "bulkhead" || part == "thread-pool-bulkhead" }
	if p.spring == nil || len(p.spring.Parts) != 1 || !isBulkhead(p.spring.Parts[0]) {
		return "", ""
	}
	var without []string
	for _, other := range p.neighbours {
		if other.policy.Bulkhead.Size == 0 {
			without = append(without, other.Dependency)
		}
	}
	if len(without) < 2 {
		return "", ""
	}
	return fmt.Sprintf("this bulkhead has the name of no breaker, retry or time limiter, while %s have none; if they share it, one slow dependency starves the others", firstFew(without)),
		"give each dependency a bulkhead instance of its own name"
}

func (p *examined) poolSize() float64 {
	if p.pool != nil {
		return p.pool.Size.Or(0)
	}
	return float64(p.policy.Bulkhead.Size)
}

func (p *examined) largePool() float64 {
	if p.spring != nil {
		return largeSpringPool
	}
	return largePool
}

// slotsInUse is the most that the traffic shows a need for: what is in use, or
// rate x P99.
func (p *examined) slotsInUse() float64 {
	need := p.seen.Rate(p.seen.Arrivals).Or(0) * p.seen.SlotTime.Quantile(0.99).Or(0)
	if p.pool != nil {
		need = max(need, p.pool.InUse.Or(0), p.seen.Rate(p.seen.BusySeconds).Or(0))
	}
	return need
}

// idleSlots is the pool's size, unless traffic justifies it.
func (p *examined) idleSlots() float64 {
	if p.poolSize() <= spareFactor*p.slotsInUse() || p.seen.Calls[scrape.RejectedFull].Or(0) > 0 {
		return 0
	}
	return p.poolSize()
}

func oversizedPool(p *examined) (evidence, fix string) {
	if p.idleSlots() < p.largePool() {
		return "", ""
	}
	evidence = fmt.Sprintf("its pool has %s slots", show.Number(p.poolSize()))
	switch {
	case p.spring != nil:
		evidence += fmt.Sprintf(", and Tomcat has %d request threads by default", largeSpringPool)
	case p.seen.Arrivals.Or(0) > 0:
		evidence += fmt.Sprintf(", and its traffic uses about %s", show.Number(math.Ceil(p.slotsInUse())))
	}
	return evidence + "; the service would be in trouble long before the pool was full", "shrink it; " + sizeFix
}

func oversizedPoolsInTotal(p *examined) (evidence, fix string) {
	// One that is too large by itself has its own finding.
	pools := slices.DeleteFunc(slices.Clone(p.neighbours), func(n *examined) bool { return n.idleSlots() == 0 || n.idleSlots() >= p.largePool() })
	total := 0.0
	for _, pool := range pools {
		total += pool.idleSlots()
	}
	if total < 2*p.largePool() {
		return "", ""
	}
	return fmt.Sprintf("%d pools have %s slots between them that no traffic is seen to need; a fault that slows them all fills them all", len(pools), show.Number(total)),
		fmt.Sprintf("shrink them to under %s in all; %s", show.Number(2*p.largePool()), sizeFix)
}

func semaphoreOverrun(p *examined) (evidence, fix string) {
	if !p.hasPolicy || p.policy.Bulkhead.Pool {
		return "", ""
	}
	overruns := int(p.seen.Overruns.Or(0))
	if overruns == 0 {
		return "", ""
	}
	return fmt.Sprintf("%s in %s ran well past the timeout of %s, and held up the caller meanwhile", show.Count(overruns, "attempt"), show.Seconds(p.seen.Seconds), p.policy.Get("timeout")),
		"make the function return when its context is done, or set bulkhead.pool=true"
}

// overloadWithoutLimit finds a fixed pool that lets a queue build up in its dependency, or whose retries would keep one there.
func overloadWithoutLimit(p *examined) (evidence, fix string) {
	pool, retry := p.policy.Bulkhead, p.policy.Retry
	if !p.hasPolicy || p.spring != nil || pool.Size == 0 || pool.Adaptive {
		return "", ""
	}
	fix = "set bulkhead.adaptive=true, so that the pool shrinks to what the dependency can serve"
	timedOut, attempts := p.seen.TimedOutAttempts.Or(0), p.seen.AttemptTime.Count.Or(0)
	if inUse := p.seen.Rate(p.seen.BusySeconds).Or(0); timedOut >= max(5, 0.1*attempts) && inUse >= 0.8*float64(pool.Size) {
		return fmt.Sprintf("its %s are in use, and %s of its attempts time out; if %s is overloaded, it works for callers that have left",
			show.Count(pool.Size, "slot"), show.Percent(timedOut/max(attempts, timedOut)), p.target), fix
	}
	if load := 1 + min(float64(retry.Attempts-1), retry.Budget); p.retries() && load >= 2 && p.policy.Breaker == (resil.Breaker{}) {
		return fmt.Sprintf("with no breaker and a fixed pool, retries may send %s times the usual load, which keeps an overload going after its trigger has gone", show.Number(load)),
			fix + "; or lower retry.budget"
	}
	return "", ""
}
