package resil

import "time"

// hedgeTimer says when a hedge is due, which may be never.
func hedgeTimer(s *scope) (due <-chan time.Time, stop func() bool) {
	delay := hedgeDelay(s)
	if delay == 0 {
		return nil, func() bool { return false }
	}
	timer := time.NewTimer(delay)
	return timer.C, timer.Stop
}

func hedgeDelay(s *scope) time.Duration {
	if !s.hedged() {
		return 0
	}
	if s.policy.Hedge.Delay > 0 {
		return s.policy.Hedge.Delay
	}
	s.g.lock()
	defer s.g.unlock()
	if s.g.latency == nil {
		return 0
	}
	return s.g.latency.p95
}

// hedge returns a second attempt, or nil when the first must go on alone.
func hedge(s *scope) *attempt {
	g := s.g
	now := g.lock()
	var in *slot
	budget := g.hedgeBudget // A hedge that finds no slot costs nothing.
	if !s.call.keyed && s.check(g, now) == nil && !g.circuit.history(now).State.Refusing() && budget.withdraw(now) {
		in = g.extraSlot(&s.call.slot, now)
	}
	if in == nil {
		g.counts.hedgesSkipped++
		g.unlock()
		return nil
	}
	g.hedgeBudget = budget
	a := new(attempt)
	s.begin(a, hedgeAttempt, in, now)
	g.unlock()
	return s.open(a, now)
}

const (
	latencyRefresh = 20   // attempts between estimates, and before the first
	latencyMemory  = 2000 // attempts after which the older ones count half
)

// latencyTracker follows the P95 of recent attempts.
type latencyTracker struct {
	buckets [fineBounds + 1]uint32
	total   uint32
	p95     time.Duration // zero until it is known
}

func (t *latencyTracker) observe(took time.Duration) {
	t.buckets[bucketOf(took)]++
	t.total++
	if t.total%latencyRefresh != 0 {
		return
	}
	i := 0
	for seen := t.buckets[0]; seen*100 < t.total*95; seen += t.buckets[i] {
		i++
	}
	t.p95 = bucketBounds[min(i, fineBounds-1)]
	if t.total >= latencyMemory {
		t.total = 0
		for i := range t.buckets {
			t.buckets[i] /= 2
			t.total += t.buckets[i]
		}
	}
}
