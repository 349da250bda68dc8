package resil_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
)

// play makes a call for each letter: F fails, S succeeds, I is ignored.
func (b *bench) play(sequence string) {
	b.t.Helper()
	for _, letter := range sequence {
		switch letter {
		case 'F':
			b.do(errBoom, fail)
		case 'S':
			b.do(nil, succeed)
		case 'I':
			b.do(errBoom, func(context.Context) (int, error) { return 0, resil.Ignore(errBoom) })
		}
	}
}

func (b *bench) expectState(want resil.BreakerState) {
	b.t.Helper()
	b.Expect(series{"breaker_state{" + string(want) + "}": 1})
}

// halfOpen trips a touchy breaker and waits until it probes.
func (b *bench) halfOpen() {
	b.t.Helper()
	b.play("F")
	time.Sleep(b.Policy().Breaker.OpenFor)
	b.expectState(resil.StateHalfOpen)
}

// touchy opens at the first failure.
func touchy(probes int) resil.Policy {
	return resil.Policy{Breaker: resil.Breaker{Consecutive: 1, Probes: probes}}
}

func TestBreakerFollowsTheSameSequencesAsResilience4j(t *testing.T) {
	p := resil.Policy{Breaker: resil.Breaker{FailureRate: 0.5, MinCalls: 5, Probes: 4}}
	for _, c := range []struct {
		closed, probes string
		want           resil.BreakerState
	}{
		{"FFFS", "", resil.StateClosed},
		{"FFFSS", "", resil.StateOpen},
		{"SSSFF", "", resil.StateClosed},
		{"SSSFFF", "", resil.StateOpen},
		{"FFFFIIII", "", resil.StateClosed},
		{"FFFFF", "FFSF", resil.StateOpen},
		{"FFFFF", "FSSS", resil.StateClosed},
		{"FFFFF", "SSIIS", resil.StateHalfOpen},
		{"FFFFF", "SSIISS", resil.StateClosed},
		{"FFFFF", "SSSSFFFF", resil.StateClosed},
	} {
		t.Run(c.closed+"_"+c.probes, func(t *testing.T) {
			onBench(t, p, func(_ *testing.T, b *bench) {
				b.play(c.closed)
				if c.probes != "" {
					time.Sleep(10 * time.Second)
					b.play(c.probes)
				}
				b.expectState(c.want)
			})
		})
	}
}

func TestCountWindowForgetsOlderCalls(t *testing.T) {
	onBench(t, resil.Policy{Breaker: resil.Breaker{Window: 4, FailureRate: 0.75}}, func(_ *testing.T, b *bench) {
		b.play("SSSSSSSSSFFSSFFS")
		b.expectState(resil.StateClosed)
		b.play("F")
		b.expectState(resil.StateOpen)
	})
}

func TestTimeWindowForgetsOlderCalls(t *testing.T) {
	onBench(t, resil.Policy{Breaker: resil.Breaker{WindowTime: 10 * time.Second, MinCalls: 4}}, func(_ *testing.T, b *bench) {
		b.play("SSSSSSSSSSFFF")
		time.Sleep(10 * time.Second)
		b.play("FF")
		time.Sleep(9 * time.Second)
		b.play("S")
		b.expectState(resil.StateClosed)
		b.play("S")
		b.expectState(resil.StateOpen)
	})
}

func TestConsecutiveFailuresOpenIt(t *testing.T) {
	onBench(t, resil.Policy{Breaker: resil.Breaker{Consecutive: 3}}, func(_ *testing.T, b *bench) {
		b.play("FFSFIF")
		b.expectState(resil.StateClosed)
		b.play("F")
		b.expectState(resil.StateOpen)
	})
}

func TestSlowCallsOpenItAndKeepItOpen(t *testing.T) {
	onBench(t, resil.Policy{Breaker: resil.Breaker{Window: 4, SlowCall: 200 * ms, Probes: 1}}, func(_ *testing.T, b *bench) {
		for _, d := range []time.Duration{199 * ms, 199 * ms, 200 * ms, 10 * ms, 300 * ms} {
			b.do(nil, taking(d))
		}
		b.expectState(resil.StateOpen)
		time.Sleep(10 * time.Second)
		b.do(nil, taking(time.Second))
		b.expectState(resil.StateOpen)
	})
}

func TestCancellationNeverOpensIt(t *testing.T) {
	onBench(t, touchy(1), func(_ *testing.T, b *bench) {
		b.doIn(b.cancelledAfter(ms), context.Canceled, hang)
		b.doIn(b.cancelledAfter(ms), context.Canceled, func(ctx context.Context) (int, error) {
			<-ctx.Done()
			return 0, errBoom // as a driver that hides the cause
		})
		b.Expect(series{"breaker_state{closed}": 1, "calls_total{canceled}": 2, "attempt_failures_total": 0})
	})
}

func TestPanicAndCancellationFreeTheSlotAndTheProbe(t *testing.T) {
	quietLogs(t)
	for _, pool := range []bool{false, true} {
		p := touchy(1)
		p.Bulkhead = resil.Bulkhead{Size: 1, Pool: pool}
		onBench(t, p, func(_ *testing.T, b *bench) {
			b.halfOpen()
			b.crash()
			b.doIn(b.cancelledAfter(ms), context.Canceled, hang)
			synctest.Wait()
			b.play("S")
			b.expectState(resil.StateClosed)
		})
	}
}

func TestIdleBreakerIsRightAtScrapeTime(t *testing.T) {
	onBench(t, touchy(1), func(_ *testing.T, b *bench) {
		b.play("F")
		time.Sleep(3 * time.Second)
		b.Expect(series{"breaker_state{open}": 1, "breaker_state_seconds": 3, "breakers_open": 1})
		time.Sleep(22 * time.Second)
		b.Expect(series{
			"breaker_state{open}": 0, "breaker_state{half_open}": 1,
			"breaker_state_seconds": 15, "breaker_not_closed_seconds": 25, "breakers_open": 1,
		})
	})
}

func TestTripBetweenScrapesIsCounted(t *testing.T) {
	onBench(t, touchy(1), func(_ *testing.T, b *bench) {
		b.play("F")
		time.Sleep(time.Minute)
		b.play("S")
		b.Expect(series{
			"breaker_state{closed}": 1, "breaker_not_closed_seconds": 0, "breakers_open": 0,
			"breaker_transitions_total{open}": 1, "breaker_transitions_total{half_open}": 1, "breaker_transitions_total{closed}": 1,
		})
	})
}

func TestHalfOpenAdmitsExactlyItsProbes(t *testing.T) {
	onBench(t, touchy(5), func(t *testing.T, b *bench) {
		b.halfOpen()
		var ran atomic.Int32
		for range 200 {
			b.background.Go(func() {
				_, _ = resil.Do(t.Context(), b.Guard, func(ctx context.Context) (int, error) {
					return taking(time.Duration(ran.Add(1)) * ms)(ctx)
				})
			})
		}
		time.Sleep(3*ms + ms/2)
		b.do(resil.ErrOpen, b.mustNotRun) // probes that have ended make no room
		b.background.Wait()
		b.Expect(series{"calls_total{success}": 5, "calls_total{rejected_open}": 196, "breaker_state{closed}": 1})
	})
}

func TestStuckProbeDoesNotHoldItHalfOpen(t *testing.T) {
	onBench(t, touchy(1), func(_ *testing.T, b *bench) {
		b.halfOpen()
		b.start(nil, stuckFor(time.Hour))
		time.Sleep(2 * time.Second)
		b.expectState(resil.StateOpen)
		time.Sleep(10 * time.Second)
		b.play("S")
		b.expectState(resil.StateClosed)
	})
}

func TestProbeThatTheBulkheadRefusesKeepsNoPermit(t *testing.T) {
	p := touchy(2)
	p.Bulkhead.Size = 1
	onBench(t, p, func(_ *testing.T, b *bench) {
		b.halfOpen()
		b.start(nil, taking(ms))
		b.do(resil.ErrFull, b.mustNotRun)
		b.do(resil.ErrFull, b.mustNotRun)
		b.background.Wait()
		b.play("S")
		b.expectState(resil.StateClosed)
	})
}

func TestOneProbeMayHoldSeveralJoinedCalls(t *testing.T) {
	onBench(t, touchy(1), func(_ *testing.T, b *bench) {
		b.halfOpen()
		b.do(nil, func(ctx context.Context) (int, error) {
			b.startIn(ctx, nil, taking(ms))
			b.doIn(ctx, nil, taking(2*ms))
			return resil.Do(ctx, b.Guard, succeed)
		})
		b.expectState(resil.StateClosed)
	})
}

func TestResultFromBeforeAChangeDoesNotDecideTheNewState(t *testing.T) {
	p := touchy(1)
	p.Timeout = time.Minute
	onBench(t, p, func(_ *testing.T, b *bench) {
		b.start(nil, taking(11*time.Second))
		b.start(resil.ErrTimeout, hang)
		b.halfOpen()
		time.Sleep(2 * time.Second)
		b.expectState(resil.StateHalfOpen)
		b.play("S")
		b.background.Wait()
		b.expectState(resil.StateClosed)
	})
}

func TestNothingButThePolicyUndoesAForcedState(t *testing.T) {
	p := touchy(1)
	onBench(t, p, func(_ *testing.T, b *bench) {
		b.play("F")
		p.Breaker.Force = resil.ForceOpen
		b.set(p)
		time.Sleep(time.Hour)
		b.do(resil.ErrOpen, b.mustNotRun)
		b.Expect(series{"breaker_state{forced_open}": 1, "breakers_open": 1})

		p.Breaker.Force = resil.ForceDisabled
		b.set(p)
		b.play("FFFF")
		time.Sleep(time.Hour)
		b.Expect(series{"breaker_state{disabled}": 1, "breakers_open": 0})

		b.set(touchy(1))
		b.expectState(resil.StateClosed)
	})
}

func TestCallbacksRunInOrderAndOutsideEveryLock(t *testing.T) {
	onBench(t, touchy(2), func(t *testing.T, b *bench) {
		var changes []string
		b.OnStateChange(func(from, to resil.BreakerState) {
			changes = append(changes, fmt.Sprint(from, ">", to))
			b.Read()
			if to == resil.StateHalfOpen {
				b.play("S")
			}
			if to == resil.StateForcedOpen {
				b.set(touchy(1))
			}
		})
		b.play("F")
		time.Sleep(time.Minute)
		b.play("S")
		b.set(resil.Policy{Breaker: resil.Breaker{Force: resil.ForceOpen}})
		want := []string{"closed>open", "open>half_open", "half_open>closed", "closed>forced_open", "forced_open>closed"}
		if !slices.Equal(changes, want) {
			t.Errorf("got %v, want %v", changes, want)
		}
	})
}

func TestCallbackThatPanicsCostsNoCall(t *testing.T) {
	quietLogs(t)
	onBench(t, touchy(1), func(_ *testing.T, b *bench) {
		b.OnStateChange(func(_, _ resil.BreakerState) { panic("bang") })
		b.play("F")
		time.Sleep(time.Minute)
		b.play("SS")
	})
}

func TestBreakerKeepsItsStateAndWindowThroughAChange(t *testing.T) {
	onBench(t, resil.Policy{Breaker: resil.Breaker{Window: 10}}, func(_ *testing.T, b *bench) {
		b.play("SSSSSSF")
		b.set(resil.Policy{Breaker: resil.Breaker{Window: 4}})
		b.play("F")
		b.expectState(resil.StateOpen)
		b.set(resil.Policy{Breaker: resil.Breaker{WindowTime: time.Minute, OpenFor: time.Minute}})
		time.Sleep(30 * time.Second)
		b.Expect(series{"breaker_state{open}": 1, "breaker_state_seconds": 30})
		b.set(resil.Policy{Breaker: resil.Breaker{OpenFor: time.Second, Probes: 5}})
		b.play("SS")
		b.set(resil.Policy{Breaker: resil.Breaker{Probes: 2}})
		b.expectState(resil.StateClosed)
	})
}

func TestBreakerTurnsOnAndOffWithCallsInFlight(t *testing.T) {
	onBench(t, resil.Policy{}, func(_ *testing.T, b *bench) {
		b.start(resil.ErrTimeout, hang)
		b.set(touchy(1))
		b.background.Wait()
		time.Sleep(10 * time.Second)
		b.start(resil.ErrTimeout, hang)
		b.set(resil.Policy{})
		b.play("FFS")
		b.Expect(series{"breakers_open": 0})
	})
}
