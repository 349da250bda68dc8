package resil_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/resiltop/resiltop/resil"
)

var ordinary = resil.Policy{Breaker: resil.Breaker{FailureRate: 0.5}}

// traffic starts a call at every interval for that long, and counts those that met an open breaker.
func (b *bench) traffic(every, lasting time.Duration, patience func() time.Duration, fn func(context.Context) (int, error)) (refused func() int) {
	open := make(chan struct{}, lasting/every)
	b.background.Go(func() {
		for range cap(open) {
			ctx, cancel := context.WithTimeout(context.Background(), patience())
			b.background.Go(func() {
				defer cancel()
				if _, err := resil.Do(ctx, b.Guard, fn); errors.Is(err, resil.ErrOpen) {
					open <- struct{}{}
				}
			})
			time.Sleep(every)
		}
	})
	return func() int { b.background.Wait(); return len(open) }
}

func always(d time.Duration) func() time.Duration { return func() time.Duration { return d } }

func TestImpatientCallersGetNoPatientOneRefused(t *testing.T) {
	for _, impatient := range []time.Duration{10 * ms, 500 * ms, 850 * ms} {
		for _, patient := range []time.Duration{time.Second, 1448 * ms, time.Hour} {
			for _, every := range []time.Duration{100 * ms, 7 * time.Second} {
				onBench(t, ordinary, func(t *testing.T, b *bench) {
					b.traffic(20*ms, 30*time.Second, always(impatient), taking(900*ms))
					if n := b.traffic(every, 30*time.Second, always(patient), taking(900*ms))(); n > 0 {
						t.Errorf("among callers with %v, %d were refused that had %v and came every %v", impatient, n, patient, every)
					}
					if trips := b.Read()["breaker_transitions_total{open}"]; every == 100*ms && trips > 0 {
						t.Errorf("callers with %v opened it %v times while those with %v were served", impatient, trips, patient)
					}
				})
			}
		}
	}
}

func TestImpatientCallersOfASlowPathSpareThoseOfAQuickOne(t *testing.T) {
	onBench(t, ordinary, func(t *testing.T, b *bench) {
		b.traffic(10*ms, 9*time.Second, always(500*ms), taking(700*ms))
		if n := b.traffic(200*ms, 9*time.Second, always(400*ms), succeed)(); n > 0 {
			t.Errorf("%d calls were refused", n)
		}
	})
}

func TestOneImpatientBurstLeavesItClosed(t *testing.T) {
	onBench(t, ordinary, func(_ *testing.T, b *bench) {
		for range 100 {
			b.startIn(b.within(850*ms), resil.ErrTimeout, hang)
		}
		b.background.Wait()
		b.Expect(series{"breaker_state{closed}": 1, "attempt_failures_total": 0, "timeouts_total{deadline}": 100})
	})
}

func TestHungDependencyOpensItWhenEveryCallInheritsAShorterDeadline(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, patience := range map[string]func() time.Duration{
		"20ms": always(20 * ms), "300ms": always(300 * ms),
		"a hop short": func() time.Duration { return 1448*ms - time.Duration(random.IntN(20))*ms },
		"all sorts":   func() time.Duration { return time.Duration(50+random.IntN(1000)) * ms },
	} {
		for _, joined := range []bool{false, true} {
			onBench(t, ordinary, func(t *testing.T, b *bench) {
				b.play("SSSSSSSSSSSSSSSSSSSSSSSSSSSSSS")
				outer, fn := patience, hang
				if joined { // as an http.Client with a Timeout is, inside DoOr
					inner := patience()
					outer, fn = always(time.Hour), func(ctx context.Context) (int, error) {
						ctx, cancel := context.WithTimeout(ctx, inner)
						defer cancel()
						return resil.Do(ctx, b.Guard, hang)
					}
				}
				if n := b.traffic(20*ms, 25*time.Second, outer, fn)(); n < 900 {
					t.Errorf("%s, joined %v: only %d of 1,250 calls were refused", name, joined, n)
				}
				time.Sleep(10 * time.Second)
				b.traffic(20*ms, time.Second, patience, succeed)()
				b.expectState(resil.StateClosed)
			})
		}
	}
}

func TestMostlySlowDependencyOpensItForCallsThatAreAHopShort(t *testing.T) {
	onBench(t, ordinary, func(t *testing.T, b *bench) {
		b.traffic(70*ms, 9*time.Second, always(1448*ms), succeed)
		if n := b.traffic(20*ms, 9*time.Second, always(1447*ms), hang)(); n < 300 {
			t.Errorf("only %d of 450 calls were refused", n)
		}
	})
}

func TestImpatientCallersDoNotUseUpTheProbes(t *testing.T) {
	onBench(t, ordinary, func(t *testing.T, b *bench) {
		b.play("FFFFFFFFFFFFFFFFFFFF")
		b.traffic(5*ms, 20*time.Second, always(100*ms), taking(200*ms))
		time.Sleep(10*time.Second + 200*ms)
		if n := b.traffic(300*ms, 6*time.Second, always(time.Hour), taking(200*ms))(); n > 0 {
			t.Errorf("%d patient calls were refused", n)
		}
	})
}

func TestRepeatedFailureIsNoNewEvidence(t *testing.T) {
	onBench(t, touchy(1), func(_ *testing.T, b *bench) {
		b.do(errBoom, fail, resil.Repeated())
		b.do(errBoom, func(ctx context.Context) (int, error) { return resil.Do(ctx, b.Guard, fail) }, resil.Repeated())
		b.Expect(series{"breaker_state{closed}": 1, "attempt_failures_total": 0, "calls_total{failure}": 2})
		b.halfOpen()
		b.do(nil, succeed, resil.Repeated())
		b.expectState(resil.StateClosed)
	})
}

func TestTimeSpentWaitingForOurOwnSideIsNoEvidence(t *testing.T) {
	p := resil.Policy{Breaker: resil.Breaker{Window: 1, SlowCall: 500 * ms}}
	onBench(t, p, func(_ *testing.T, b *bench) {
		after := func(upload time.Duration, fn func(context.Context) (int, error)) func(context.Context) (int, error) {
			return func(ctx context.Context) (int, error) {
				resil.AwaitCaller(ctx, func() { time.Sleep(upload) })
				return fn(ctx)
			}
		}
		b.do(nil, after(time.Second, taking(100*ms)))
		b.do(resil.ErrTimeout, after(700*ms, taking(900*ms)))
		b.do(errBoom, func(context.Context) (int, error) { return 0, resil.Blameless(errBoom) })
		b.Expect(series{"breaker_state{closed}": 1, "attempt_failures_total": 0})
		b.do(resil.ErrTimeout, after(10*ms, hang))
		b.expectState(resil.StateOpen)
	})
}

func TestPlainCallOnAClustersGuardHasABreaker(t *testing.T) {
	p := resil.Policy{Retry: resil.Retry{Attempts: 2}, Breaker: resil.Breaker{Consecutive: 3, Probes: 1}}
	onBench(t, p, func(t *testing.T, b *bench) {
		cluster, err := resil.NewCluster(b.Guard, "a", "b")
		if err != nil {
			t.Fatal(err)
		}
		b.play("FFF")
		b.do(resil.ErrOpen, b.mustNotRun)
		if b.State() != resil.StateOpen {
			t.Errorf("it is %s", b.State())
		}
		time.Sleep(10 * time.Second)
		_, err = resil.Failfast(t.Context(), cluster, func(context.Context, string) (int, error) { return 1, nil })
		if err != nil || b.State() != resil.StateClosed {
			t.Errorf("a call to a member gave %v, and left it %s", err, b.State())
		}
	})
}

func TestHungMemberIsTakenOutWhenCallsInheritAShorterDeadline(t *testing.T) {
	p := ordinary
	p.Retry.Attempts = 2
	onBench(t, p, func(t *testing.T, b *bench) {
		cluster, err := resil.NewCluster(b.Guard, "hung", "well")
		if err != nil {
			t.Fatal(err)
		}
		for range 100 {
			_, _ = resil.Failfast(b.within(200*ms), cluster, func(ctx context.Context, member string) (int, error) {
				if member == "hung" {
					return hang(ctx)
				}
				return 1, nil
			})
		}
		b.Expect(series{"cluster_member_out{hung}": 1, "calls_total{timeout}": 20, "breaker_state{closed}": 1})
	})
}
