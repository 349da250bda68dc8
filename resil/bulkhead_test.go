package resil_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/resil"
)

func pooled(b resil.Bulkhead) resil.Policy { return resil.Policy{Timeout: time.Minute, Bulkhead: b} }

var (
	low  = resil.WithPriority(context.Background(), resil.PriorityLow)
	high = resil.WithPriority(context.Background(), resil.PriorityHigh)
)

func TestQueueIsBoundedInLengthAndTime(t *testing.T) {
	onBench(t, pooled(resil.Bulkhead{Size: 1, Queue: 2, Wait: 150 * ms}), func(t *testing.T, b *bench) {
		b.start(nil, taking(100*ms))
		b.start(nil, taking(100*ms))
		b.background.Go(func() {
			_, err := resil.Do(t.Context(), b.Guard, b.mustNotRun)
			if e, ok := errors.AsType[*resil.Error](err); !ok || !errors.Is(err, resil.ErrFull) || e.Phase != resil.PhaseAcquire {
				t.Errorf("got %v, want ErrFull in the acquire phase", err)
			}
			b.expectElapsed(150 * ms)
		})
		time.Sleep(ms)
		b.do(resil.ErrFull, b.mustNotRun)
		b.Expect(series{"in_flight": 1, "bulkhead_queued": 2, "bulkhead_size": 1})
		b.background.Wait()
		b.Expect(series{"calls_total{rejected_full}": 2, "timeouts_total{acquire}": 1, "bulkhead_waits_total": 2})
	})
}

func TestWaiterWhoseDeadlinePassedNeverRuns(t *testing.T) {
	onBench(t, pooled(resil.Bulkhead{Size: 1, Queue: 9}), func(_ *testing.T, b *bench) {
		b.start(nil, taking(100*ms))
		for _, left := range []time.Duration{50 * ms, 100 * ms, 101 * ms} {
			b.startIn(b.within(left), resil.ErrTimeout, b.mustNotRun)
		}
		b.startIn(b.cancelledAfter(10*ms), context.Canceled, b.mustNotRun)
		b.do(nil, succeed)
		b.background.Wait()
		b.Expect(series{"calls_total{rejected_deadline}": 3, "call_duration_seconds_count": 2})
	})
}

func TestOpenBreakerAnswersBeforeTheQueueAndAfterIt(t *testing.T) {
	p := touchy(1)
	p.Bulkhead = resil.Bulkhead{Size: 1, Queue: 1, Wait: time.Minute}
	onBench(t, p, func(_ *testing.T, b *bench) {
		b.start(resil.ErrTimeout, hang)
		b.do(resil.ErrOpen, b.mustNotRun)
		b.do(resil.ErrOpen, b.mustNotRun)
		b.Expect(series{"bulkhead_waits_total": 1})
	})
}

func TestSlotIsHeldThroughBackoff(t *testing.T) {
	p := resil.Policy{Retry: resil.Retry{Attempts: 2, Backoff: time.Second, NoJitter: true}, Bulkhead: resil.Bulkhead{Size: 1}}
	onBench(t, p, func(_ *testing.T, b *bench) {
		b.start(errBoom, fail, resil.Idempotent())
		b.do(resil.ErrFull, b.mustNotRun)
		b.background.Wait()
		b.Expect(series{"call_duration_seconds_count": 1, "call_duration_seconds_sum": 1})
	})
}

func TestPoolResizesInPlace(t *testing.T) {
	onBench(t, resil.Policy{Timeout: time.Minute}, func(_ *testing.T, b *bench) {
		b.start(nil, taking(time.Second))
		b.start(nil, taking(2*time.Second))
		b.set(pooled(resil.Bulkhead{Size: 1, Queue: 3}))
		for range 3 {
			b.start(nil, taking(9*time.Second))
		}
		time.Sleep(1500 * ms)
		b.Expect(series{"in_flight": 1, "bulkhead_queued": 3})
		b.set(pooled(resil.Bulkhead{Size: 2, Queue: 1}))
		b.Expect(series{"in_flight": 2, "bulkhead_queued": 2})
		b.set(resil.Policy{Timeout: time.Minute})
		b.Expect(series{"in_flight": 4})
	})
}

func TestPoolModeLeavesAtTheTimeoutAndKeepsTheSlot(t *testing.T) {
	onBench(t, resil.Policy{Timeout: time.Second, Bulkhead: resil.Bulkhead{Size: 1, Pool: true}}, func(_ *testing.T, b *bench) {
		b.do(resil.ErrTimeout, stuckFor(5*time.Second))
		b.expectElapsed(time.Second)
		b.do(resil.ErrFull, b.mustNotRun)
		b.Expect(series{"in_flight": 1, "calls_total{timeout}": 1})
		time.Sleep(5 * time.Second)
		b.Expect(series{"call_duration_seconds_sum": 5, "overruns_total": 1})
		b.do(nil, succeed)
	})
}

func TestPoolModeRetryNeedsASlotWhileTheLastAttemptRuns(t *testing.T) {
	p := resil.Policy{Retry: resil.Retry{Attempts: 5}, Bulkhead: resil.Bulkhead{Size: 2, Pool: true}}
	onBench(t, p, func(_ *testing.T, b *bench) {
		b.do(resil.ErrTimeout, stuckFor(time.Minute), resil.Idempotent())
		b.Expect(series{"in_flight": 2, "attempts_total{retry}": 1, "retries_refused_total{full}": 1})
		time.Sleep(time.Minute)
	})
}

func TestGoexitFreesTheSlot(t *testing.T) {
	for _, pool := range []bool{false, true} {
		onBench(t, pooled(resil.Bulkhead{Size: 1, Pool: pool}), func(t *testing.T, b *bench) {
			b.background.Go(func() {
				b.do(nil, func(context.Context) (int, error) { runtime.Goexit(); return 0, nil })
				t.Error("the caller went on")
			})
		})
	}
}

func TestOnePartitionCannotStarveTheRest(t *testing.T) {
	onBench(t, pooled(resil.Bulkhead{Size: 4, Queue: 4}), func(_ *testing.T, b *bench) {
		for range 4 {
			b.start(nil, taking(time.Second), resil.Partition("greedy"))
		}
		b.do(resil.ErrFull, b.mustNotRun, resil.Partition("greedy"))
		b.start(nil, taking(ms), resil.Partition("a"))
		b.start(nil, taking(ms))
		b.do(nil, succeed, resil.Partition("b")) // passes the two that wait ahead of it
		b.expectElapsed(ms)
		b.Expect(series{"partition_in_flight{greedy}": 2, "partition_rejected_total{greedy}": 1, "bulkhead_queued": 2})
	})
}

func TestPartitionLabelsAreBounded(t *testing.T) {
	onBench(t, pooled(resil.Bulkhead{Size: 2}), func(t *testing.T, b *bench) {
		b.do(nil, succeed, resil.Partition("not UTF-8: \xff"))
		for i := range 1000 {
			b.do(nil, succeed, resil.Partition(fmt.Sprint("tenant", i)))
		}
		// Keys that share a label still have limits of their own.
		b.start(nil, taking(ms), resil.Partition("tenant900"))
		b.start(nil, taking(ms), resil.Partition("tenant901"))
		labels := 0
		for name := range b.Read() {
			if strings.HasPrefix(name, "partition_in_flight") {
				labels++
			}
		}
		if labels > 9 {
			t.Errorf("%d labels", labels)
		}
		b.Expect(series{"partition_in_flight{other}": 2})
	})
}

func TestLowPriorityIsShedFirst(t *testing.T) {
	onBench(t, pooled(resil.Bulkhead{Size: 10}), func(_ *testing.T, b *bench) {
		for range 10 { // with nobody to make room for, it gets the whole pool
			b.startIn(low, nil, taking(ms))
		}
		b.background.Wait()
		b.doIn(high, nil, succeed)
		b.do(nil, succeed)
		for range 8 {
			b.startIn(low, nil, taking(ms))
		}
		b.doIn(low, resil.ErrFull, b.mustNotRun)
		b.start(nil, taking(ms))
		b.do(resil.ErrFull, b.mustNotRun)
		b.startIn(high, nil, taking(ms))
		b.doIn(high, resil.ErrFull, b.mustNotRun)
		b.Expect(series{"shed_total": 2, "calls_total{rejected_full}": 3})
	})
}

func TestQueueServesByPriorityThenArrival(t *testing.T) {
	onBench(t, pooled(resil.Bulkhead{Size: 1, Queue: 4}), func(t *testing.T, b *bench) {
		var order []string
		named := func(name string) func(context.Context) (int, error) {
			return func(context.Context) (int, error) {
				order = append(order, name)
				return 1, nil
			}
		}
		b.start(nil, taking(ms))
		b.startIn(low, nil, named("low"))
		b.startIn(low, resil.ErrFull, named("pushed out"))
		b.start(nil, named("first"))
		b.start(nil, named("second"))
		b.startIn(high, nil, named("high"))
		b.background.Wait()
		if want := []string{"high", "first", "second", "low"}; !slices.Equal(order, want) {
			t.Errorf("served %v, want %v", order, want)
		}
		b.Expect(series{"shed_total": 1})
	})
}

func TestNoMoreThanATenthIsKeptBackForAPriority(t *testing.T) {
	for size, usable := range map[int]int{1: 1, 2: 2, 9: 9, 10: 9, 25: 23} {
		onBench(t, pooled(resil.Bulkhead{Size: size}), func(_ *testing.T, b *bench) {
			b.doIn(high, nil, succeed)
			for range usable {
				b.start(nil, taking(ms))
			}
			b.do(resil.ErrFull, b.mustNotRun)
		})
	}
}
