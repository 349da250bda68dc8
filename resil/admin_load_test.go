package resil_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
	"github.com/resiltop/resiltop/resil/resiladmin"
)

// randomChange draws from everything that an operator can do, good or bad.
func randomChange(random *rand.Rand) resiladmin.Change {
	choices := strings.Fields(`bulkhead.size=1 bulkhead.size=3 bulkhead.size=12 bulkhead.size=-4 bulkhead.queue=0 bulkhead.queue=9
		bulkhead.wait=2ms bulkhead.pool=true bulkhead.pool=false bulkhead=off timeout=3ms timeout=1s deadline=8ms deadline=2s
		retry.attempts=3 retry.backoff=1ms retry=off hedge.delay=2ms hedge.budget=1 hedge=off breaker=off breaker.window=5
		breaker.min_calls=8 breaker.window_time=50ms breaker.open_for=5ms breaker.probes=2 breaker.force=open breaker.force=auto
		breaker.force=disabled rate_limit.rate=2000 rate_limit.wait=3ms rate_limit=off degrade=on degrade=off degrade=off`)
	switch random.IntN(10) {
	case 0:
		return resiladmin.Change{ResetAll: true}
	case 1:
		return resiladmin.Change{Undo: resiladmin.Last}
	case 2:
		return resiladmin.Change{Reset: []string{"bulkhead", "degrade"}}
	}
	ttl := time.Duration(random.IntN(3)) * 10 * time.Millisecond
	return setChange(ttl, choices[random.IntN(len(choices))]+" "+choices[random.IntN(len(choices))])
}

// ledger is the callers' own count, under the names of the metrics.
type ledger struct {
	mu       sync.Mutex
	counts   series
	attempts float64
}

// call makes one call whose function may be slow, fail, or ignore its context.
func (l *ledger) call(t *testing.T, g *resil.Guard, random *rand.Rand) {
	id, takes := random.Int(), time.Duration(random.IntN(6))*ms
	fails, work := random.IntN(5) == 0, taking(takes)
	if random.IntN(2) == 0 {
		work = stuckFor(takes)
	}
	value, err := resil.Do(t.Context(), g, func(ctx context.Context) (int, error) {
		l.mu.Lock()
		l.attempts++
		l.mu.Unlock()
		if _, err := work(ctx); err != nil {
			return 0, err
		} else if fails {
			return 0, errBoom
		}
		return id, nil
	}, resil.Idempotent())
	outcome := outcomeOfError(err)
	if outcome == "" || err == nil && value != id {
		t.Errorf("call %d was dropped or mixed up: it gave %d, %v", id, value, err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts["arrivals_total"]++
	l.counts["calls_total{"+outcome+"}"]++
}

// outcomeOfError is empty for an end that no policy accounts for, such as a cancellation.
func outcomeOfError(err error) string {
	own, _ := errors.AsType[*resil.Error](err)
	switch {
	case err == nil:
		return "success"
	case errors.Is(err, context.Canceled):
		return ""
	case own == nil && errors.Is(err, errBoom):
		return "failure"
	case own == nil:
		return ""
	case own.Timeout() && own.Err == nil:
		return "rejected_deadline"
	}
	return map[error]string{
		resil.ErrTimeout: "timeout", resil.ErrOpen: "rejected_open", resil.ErrFull: "rejected_full",
		resil.ErrRate: "rejected_rate", resil.ErrDegraded: "degraded",
	}[own.Reason]
}

func TestAThousandRandomChangesUnderLoadLoseNoCallAndLeakNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newAdminRig(t, "bulkhead.size=8 bulkhead.queue=4 breaker.open_for=10ms")
		seen := &ledger{counts: series{}}
		loading, stop := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		for seed := range uint64(12) {
			callers.Go(func() {
				// All wake on the same milliseconds as the changes, so they race with them.
				for random := rand.New(rand.NewPCG(seed, 1)); loading.Err() == nil; time.Sleep(ms) {
					seen.call(t, r.guard, random)
				}
			})
		}
		random := rand.New(rand.NewPCG(5, 5))
		for applied := 0; applied < 1000; time.Sleep(ms) {
			if result, _ := r.try(randomChange(random)); len(result.Differences) > 0 {
				applied++
			}
			if random.IntN(20) == 0 {
				r.reload(fmt.Sprintf("bulkhead.size=8 breaker.open_for=10ms breaker.window=%d", 4+random.IntN(9)))
			}
		}
		stop()
		callers.Wait()
		r.apply(resiladmin.Change{ResetAll: true})
		r.set(0, "breaker=off")
		time.Sleep(time.Second) // for the attempts that their callers have left

		metrics := guardtest.Of(t, r.registry, r.guard)
		metrics.Expect(seen.counts)
		metrics.Expect(series{"in_flight": 0, "bulkhead_queued": 0})
		if got := metrics.Read(); got.Total("calls_total") != got["arrivals_total"] || got.Total("attempts_total") != seen.attempts {
			t.Errorf("%v outcomes and %v attempts, want %v and %v", got.Total("calls_total"), got.Total("attempts_total"), got["arrivals_total"], seen.attempts)
		}
		for _, outcome := range strings.Fields("success failure timeout rejected_open rejected_full degraded") {
			if n := seen.counts["calls_total{"+outcome+"}"]; n < 20 {
				t.Errorf("%v calls ended in %s, which is too little load to show anything", n, outcome)
			}
		}

		for range 9 {
			callers.Go(func() { _, _ = resil.Do(t.Context(), r.guard, taking(ms)) })
		}
		synctest.Wait()
		metrics.Expect(series{"in_flight": 8, "calls_total{rejected_full}": seen.counts["calls_total{rejected_full}"] + 1})
		callers.Wait()
	})
}
