package resil_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
)

type series = guardtest.Series

const ms = time.Millisecond

var errBoom = errors.New("boom")

func succeed(context.Context) (int, error) { return 1, nil }
func fail(context.Context) (int, error)    { return 0, errBoom }

// hang heeds its context and nothing else.
func hang(ctx context.Context) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

// taking succeeds after d, unless its context ends first.
func taking(d time.Duration) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		select {
		case <-time.After(d):
			return 1, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// stuckFor ignores its context.
func stuckFor(d time.Duration) func(context.Context) (int, error) {
	return func(context.Context) (int, error) {
		time.Sleep(d)
		return 1, nil
	}
}

// bench is a guard on a fake clock.
type bench struct {
	*guardtest.Rig
	t          *testing.T
	began      time.Time
	background sync.WaitGroup
}

// onBench runs a test on a fake clock, and then checks that nothing leaked.
func onBench(t *testing.T, p resil.Policy, test func(*testing.T, *bench)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b := &bench{Rig: guardtest.New(t, p), t: t, began: time.Now()}
		test(t, b)
		b.background.Wait()
		synctest.Wait()
		if end := b.Read(); end["in_flight"] != 0 || end["bulkhead_queued"] != 0 || end.Total("calls_total") != end["arrivals_total"] {
			t.Errorf("at the end: %v in flight, %v queued, and %v outcomes for %v calls",
				end["in_flight"], end["bulkhead_queued"], end.Total("calls_total"), end["arrivals_total"])
		}
	})
}

func (b *bench) elapsed() time.Duration { return time.Since(b.began) }

// do makes a call, and expects that error of it.
func (b *bench) do(want error, fn func(context.Context) (int, error), options ...resil.CallOption) {
	b.t.Helper()
	b.doIn(context.Background(), want, fn, options...)
}

func (b *bench) doIn(ctx context.Context, want error, fn func(context.Context) (int, error), options ...resil.CallOption) {
	b.t.Helper()
	if _, err := resil.Do(ctx, b.Guard, fn, options...); !errors.Is(err, want) {
		b.t.Errorf("at %v the call gave %v, want %v", b.elapsed(), err, want)
	}
}

// start is do in the background. It returns once the call is blocked.
func (b *bench) start(want error, fn func(context.Context) (int, error), options ...resil.CallOption) {
	b.startIn(context.Background(), want, fn, options...)
}

func (b *bench) startIn(ctx context.Context, want error, fn func(context.Context) (int, error), options ...resil.CallOption) {
	b.background.Go(func() { b.doIn(ctx, want, fn, options...) })
	synctest.Wait()
}

func (b *bench) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	b.t.Cleanup(cancel)
	return ctx
}

func (b *bench) cancelledAfter(d time.Duration) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	time.AfterFunc(d, cancel)
	return ctx
}

func (b *bench) set(p resil.Policy) {
	b.t.Helper()
	if err := b.SetPolicy(p); err != nil {
		b.t.Fatal(err)
	}
	synctest.Wait()
}

func (b *bench) expectElapsed(want time.Duration) {
	b.t.Helper()
	if got := b.elapsed(); got != want {
		b.t.Errorf("%v have passed, want %v", got, want)
	}
}

func (b *bench) mustNotRun(context.Context) (int, error) {
	b.t.Error("the function ran")
	return 0, nil
}

// crash makes a call whose function panics, and expects the panic back.
func (b *bench) crash() {
	b.t.Helper()
	defer func() {
		if value := recover(); value != "bang" {
			b.t.Errorf("the caller recovered %v, want the function's panic", value)
		}
	}()
	_, _ = resil.Do(context.Background(), b.Guard, func(context.Context) (int, error) { panic("bang") })
}

func TestUnsetTimeoutIsNotForever(t *testing.T) {
	onBench(t, resil.Policy{}, func(t *testing.T, b *bench) {
		_, err := resil.Do(t.Context(), b.Guard, func(ctx context.Context) (int, error) {
			<-ctx.Done()
			return 0, errBoom
		})
		for _, want := range []error{resil.ErrTimeout, context.DeadlineExceeded, errBoom} {
			if !errors.Is(err, want) {
				t.Errorf("%v is not %v", err, want)
			}
		}
		b.expectElapsed(1500 * ms)
		b.Expect(series{"calls_total{timeout}": 1, "timeouts_total{attempt}": 1, "attempt_failures_total": 1})
	})
}

func TestDeadlineCoversWaitsAndRetries(t *testing.T) {
	p := resil.Policy{
		Timeout: time.Second, Deadline: 2 * time.Second,
		Retry:    resil.Retry{Attempts: 9, Backoff: 100 * ms, NoJitter: true},
		Bulkhead: resil.Bulkhead{Size: 1, Queue: 1},
	}
	onBench(t, p, func(_ *testing.T, b *bench) {
		b.start(nil, taking(500*ms))
		b.do(resil.ErrTimeout, hang, resil.Idempotent())
		b.expectElapsed(2 * time.Second)
		b.Expect(series{
			"timeouts_total{attempt}": 1, "timeouts_total{deadline}": 1, "retries_refused_total{deadline}": 1,
			"call_duration_seconds_sum": 2, // the wait in the queue is no slot time
		})
	})
}

func TestCallWithNoTimeLeftIsRefusedUnsent(t *testing.T) {
	onBench(t, resil.Policy{}, func(_ *testing.T, b *bench) {
		b.doIn(b.within(ms), resil.ErrTimeout, b.mustNotRun)
		b.doIn(b.within(-time.Second), context.DeadlineExceeded, b.mustNotRun)
		gone := b.cancelledAfter(0)
		synctest.Wait()
		b.doIn(gone, context.Canceled, b.mustNotRun)
		b.Expect(series{
			"calls_total{rejected_deadline}": 2, "calls_total{canceled}": 1,
			"inherited_deadlines_total": 2, "attempts_total{first}": 0,
		})
	})
}

func TestLateSuccessStandsAndIsCountedAsAnOverrun(t *testing.T) {
	onBench(t, resil.Policy{Timeout: time.Second}, func(_ *testing.T, b *bench) {
		b.do(nil, stuckFor(3*time.Second))
		b.Expect(series{"calls_total{success}": 1, "overruns_total": 1})
	})
}

func TestStagesRefuseInOrder(t *testing.T) {
	p := resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: 1}, RateLimit: resil.RateLimit{Rate: 0.001, Burst: 1}}
	onBench(t, p, func(_ *testing.T, b *bench) {
		b.start(nil, taking(time.Second))
		p.Degrade, p.Breaker.Force = true, resil.ForceOpen
		b.set(p)
		b.doIn(b.within(ms), resil.ErrDegraded, b.mustNotRun)
		p.Degrade = false
		b.set(p)
		b.doIn(b.within(ms), resil.ErrRate, b.mustNotRun)
		p.RateLimit = resil.RateLimit{}
		b.set(p)
		b.doIn(b.within(ms), resil.ErrTimeout, b.mustNotRun)
		b.do(resil.ErrOpen, b.mustNotRun)
		p.Breaker = resil.Breaker{}
		b.set(p)
		b.do(resil.ErrFull, b.mustNotRun)
		b.Expect(series{
			"calls_total{degraded}": 1, "calls_total{rejected_rate}": 1, "calls_total{rejected_deadline}": 1,
			"calls_total{rejected_open}": 1, "calls_total{rejected_full}": 1,
		})
	})
}

func TestRateLimitPacesCallsAndRefusesAWaitThatIsTooLong(t *testing.T) {
	onBench(t, resil.Policy{RateLimit: resil.RateLimit{Rate: 10, Burst: 2, Wait: 250 * ms}}, func(_ *testing.T, b *bench) {
		for range 3 {
			b.start(nil, succeed)
		}
		b.doIn(b.within(150*ms), resil.ErrRate, b.mustNotRun)
		b.start(nil, succeed)
		b.do(resil.ErrRate, b.mustNotRun)
		b.expectElapsed(0)
		b.Expect(series{"calls_total{success}": 2})
		b.background.Wait()
		b.expectElapsed(200 * ms)

		// A caller that gives up hands its turn back.
		b.doIn(b.cancelledAfter(10*ms), context.Canceled, b.mustNotRun)
		b.do(nil, succeed)
		b.expectElapsed(300 * ms)
	})
}

func TestChangingARateLimitGivesNoFreshBurst(t *testing.T) {
	onBench(t, resil.Policy{RateLimit: resil.RateLimit{Rate: 1}}, func(_ *testing.T, b *bench) {
		b.do(nil, succeed)
		b.set(resil.Policy{RateLimit: resil.RateLimit{Rate: 100}})
		b.do(resil.ErrRate, succeed)
		time.Sleep(10 * ms)
		b.do(nil, succeed)
	})
}

func TestNestedCallJoinsWithOneSlotOneCountAndOneLayerOfRetries(t *testing.T) {
	p := resil.Policy{Retry: resil.Retry{Attempts: 3}, Bulkhead: resil.Bulkhead{Size: 1}}
	for _, c := range []struct {
		name         string
		outer, inner resil.CallOption
		runs         float64
	}{
		{name: "both", outer: resil.Idempotent(), inner: resil.Idempotent(), runs: 3},
		{name: "outer", outer: resil.Idempotent(), runs: 3},
		{name: "inner", inner: resil.Idempotent(), runs: 3},
		{name: "neither", runs: 1},
	} {
		for outcome, leaf := range map[string]func(context.Context) (int, error){"failure": fail, "timeout": hang} {
			t.Run(c.name+"/"+outcome, func(t *testing.T) {
				onBench(t, p, func(t *testing.T, b *bench) {
					runs := 0.0
					inner := func(ctx context.Context) (int, error) {
						return resil.Do(ctx, b.Guard, func(ctx context.Context) (int, error) {
							runs++
							return leaf(ctx)
						}, c.inner)
					}
					middle := func(ctx context.Context) (int, error) { return resil.Do(ctx, b.Guard, inner) }
					if _, err := resil.Do(t.Context(), b.Guard, middle, c.outer); err == nil || runs != c.runs {
						t.Errorf("got %v after %v runs, want %v", err, runs, c.runs)
					}
					b.Expect(series{
						"arrivals_total": 1, "calls_total{" + outcome + "}": 1, "attempts_total{first}": 1,
						"attempts_total{retry}": c.runs - 1, "attempt_failures_total": c.runs, "overruns_total": 0,
					})
				})
			})
		}
	}
}

func TestJoinedRetryHeedsTheUsersOwnContext(t *testing.T) {
	onBench(t, resil.Policy{Retry: resil.Retry{Attempts: 3, Backoff: time.Second, NoJitter: true}}, func(_ *testing.T, b *bench) {
		b.do(context.Canceled, func(ctx context.Context) (int, error) {
			ctx, cancel := context.WithCancel(ctx)
			time.AfterFunc(10*ms, cancel)
			return resil.Do(ctx, b.Guard, fail, resil.Idempotent())
		})
		b.expectElapsed(10 * ms)
		b.do(errBoom, func(ctx context.Context) (int, error) {
			ctx, cancel := context.WithTimeout(ctx, 500*ms)
			defer cancel()
			return resil.Do(ctx, b.Guard, fail, resil.Idempotent())
		})
		b.Expect(series{"attempts_total{retry}": 0})
	})
}

func TestContextOfAFinishedCallJoinsNothing(t *testing.T) {
	onBench(t, resil.Policy{}, func(_ *testing.T, b *bench) {
		for range 50 {
			var kept context.Context
			b.do(nil, func(ctx context.Context) (int, error) {
				kept = context.WithoutCancel(ctx)
				return 1, nil
			})
			b.start(nil, taking(ms))
			b.doIn(kept, nil, succeed)
		}
		b.Expect(series{"arrivals_total": 150})
	})
}

func TestAnotherGuardsRefusalIsNeitherRetriedNorBlamed(t *testing.T) {
	onBench(t, resil.Policy{Retry: resil.Retry{Attempts: 3}}, func(t *testing.T, b *bench) {
		other := guardtest.New(t, resil.Policy{Breaker: resil.Breaker{Force: resil.ForceOpen}})
		b.do(resil.ErrOpen, func(ctx context.Context) (int, error) { return resil.Do(ctx, other.Guard, succeed) }, resil.Idempotent())
		b.Expect(series{"attempts_total{retry}": 0, "attempt_failures_total": 0, "calls_total{failure}": 1})
	})
}
