package resil_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resiladmin"
)

func TestInjectedErrorsAreRetriedOpenTheBreakerAndSendNothing(t *testing.T) {
	for _, pool := range []bool{false, true} {
		p := resil.Policy{Retry: resil.Retry{Attempts: 3}, Breaker: resil.Breaker{Window: 6}, Bulkhead: resil.Bulkhead{Size: 5, Pool: pool}}
		onBench(t, p, func(t *testing.T, b *bench) {
			b.Inject("fault.errors=1")
			b.do(resil.ErrInjected, b.mustNotRun, resil.Idempotent())
			if got, err := resil.DoOr(t.Context(), b.Guard, b.mustNotRun, resil.Default(7), resil.Idempotent()); got != 7 {
				t.Errorf("the fallback gave %v, %v", got, err)
			}
			b.do(resil.ErrOpen, b.mustNotRun)
			b.Expect(series{"faults_injected_total": 6, "attempts_total{retry}": 4, "attempt_failures_total": 6, "calls_total{failure}": 2})
		})
	}
}

func TestAShareOfErrorsSparesTheRest(t *testing.T) {
	onBench(t, resil.Policy{}, func(t *testing.T, b *bench) {
		b.Inject("fault.errors=0.25")
		const calls = 10_000
		sent := 0.0
		for range calls {
			_, _ = resil.Do(t.Context(), b.Guard, func(context.Context) (int, error) { sent++; return 0, nil })
		}
		if sent < 7200 || sent > 7800 { // seven standard deviations
			t.Errorf("%v of %d calls were sent", sent, calls)
		}
		b.Expect(series{"faults_injected_total": calls - sent, "calls_total{success}": sent})
	})
}

func TestADelayHoldsItsSlotAndUsesUpTheTimeout(t *testing.T) {
	onBench(t, resil.Policy{Timeout: time.Second, Bulkhead: resil.Bulkhead{Size: 1}}, func(t *testing.T, b *bench) {
		b.Inject("fault.delay=900ms")
		b.start(nil, taking(50*ms))
		b.do(resil.ErrFull, b.mustNotRun)
		b.background.Wait()
		b.expectElapsed(950 * ms)
		b.do(resil.ErrTimeout, taking(200*ms))
		b.expectElapsed(1950 * ms)
	})
}

func TestAHangEndsAtWhicheverLimitComesFirst(t *testing.T) {
	onBench(t, resil.Policy{Timeout: time.Second}, func(t *testing.T, b *bench) {
		b.Inject("fault.hang=on")
		b.do(resil.ErrTimeout, b.mustNotRun)
		b.do(resil.ErrInjected, b.mustNotRun, resil.Stream())
		b.doIn(b.cancelledAfter(100*ms), context.Canceled, b.mustNotRun)
		if _, err := resil.Begin(t.Context(), b.Guard, func() {}); !errors.Is(err, resil.ErrTimeout) {
			t.Errorf("a session gave %v", err)
		}
		b.set(resil.Policy{Timeout: time.Second, Transport: resil.Transport{FirstByte: 300 * ms}})
		b.do(resil.ErrTimeout, b.mustNotRun)
		b.expectElapsed(3400 * ms)
		b.Expect(series{"calls_total{timeout}": 4, "attempt_failures_total": 4, "timeouts_total{first_byte}": 1})
	})
}

func TestEndingAFaultFreesTheCallsInIt(t *testing.T) {
	onBench(t, resil.Policy{Timeout: 2 * time.Hour}, func(_ *testing.T, b *bench) {
		b.Inject("fault.delay=30m")
		b.start(nil, succeed)
		b.Inject("fault.hang=on")
		b.start(resil.ErrInjected, b.mustNotRun)
		b.Inject("fault.hang=on") // To renew it frees nobody.
		synctest.Wait()
		b.Expect(series{"in_flight": 1})
		b.Heal()
		b.background.Wait()
		b.expectElapsed(0)

		b.Inject("fault.hang=on")
		b.do(resil.ErrInjected, b.mustNotRun)
		b.expectElapsed(time.Hour) // its TTL
		b.do(nil, succeed)
	})
}

func TestARequestInsideACallMeetsTheFaultOnce(t *testing.T) {
	onBench(t, resil.Policy{}, func(_ *testing.T, b *bench) {
		b.Inject("fault.delay=100ms")
		b.do(nil, func(ctx context.Context) (int, error) {
			b.doIn(ctx, nil, succeed)
			b.expectElapsed(100 * ms)
			return resil.Do(ctx, b.Guard, succeed)
		})
		b.expectElapsed(200 * ms)
	})
}

func TestAFaultOnOneMemberTakesOnlyThatOneOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, resil.Policy{}, "a", "b", "c")
		f.Inject("fault.errors=1 fault.member=b")
		values, err := resil.Broadcast(t.Context(), f.cluster, f.call)
		if len(values) != 2 || !errors.Is(err, resil.ErrInjected) {
			t.Errorf("a broadcast gave %v, %v", values, err)
		}
		for range 30 {
			if _, err := resil.Failover(t.Context(), f.cluster, f.call, resil.Idempotent()); err != nil {
				t.Fatal(err)
			}
		}
		if f.hits["b"] != 0 || f.hits["a"]+f.hits["c"] != 32 {
			t.Errorf("the members got %v", f.hits)
		}
		f.Expect(series{"faults_injected_total": 4, "breaker_state{closed}": 1}) // 4 open its breaker

		f.Inject("fault.delay=100ms")
		began := time.Now()
		if _, _ = resil.Broadcast(t.Context(), f.cluster, f.call); time.Since(began) != 100*ms {
			t.Errorf("a broadcast under a delay for all took %v", time.Since(began))
		}
	})
}

func TestFaultsThatAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refused := func(r *adminRig, c resiladmin.Change, reason resiladmin.Reason, text string) {
			t.Helper()
			before := r.guard.Policy()
			if _, got := r.try(c); got.Reason != reason || !strings.Contains(got.Message, text) || r.guard.Policy() != before {
				t.Errorf("%+v gave %+v, and left %s", c, got, r.guard.Policy())
			}
		}
		refused(newAdminRig(t, ""), setChange(time.Minute, "fault.hang=on"), resiladmin.FaultsNotAllowed, "resil.AllowFaults()")

		r := newAdminRig(t, "retry.attempts=2 breaker.window=30", resil.AllowFaults())
		refused(r, setChange(0, "fault.delay=1s"), resiladmin.Invalid, "needs a TTL")
		refused(r, setChange(time.Minute, "fault.errors=50"), resiladmin.Invalid, "from 0 to 1")
		refused(r, setChange(time.Minute, "fault.hang=on fault.member=a"), resiladmin.Invalid, "has no cluster")
		if _, err := resil.NewCluster(r.guard, "east", "west"); err != nil {
			t.Fatal(err)
		}
		refused(r, setChange(time.Minute, "fault.hang=on fault.member=esat"), resiladmin.Invalid, "it has east, west")
		r.set(time.Minute, "fault.hang=on fault.member=east")
		refused(r, setChange(time.Hour, "fault.hang=on"), resiladmin.Invalid, "other members")

		_, made := r.registry.Guard("credit", resil.Policy{Fault: resil.Fault{Errors: 1}})
		for _, err := range []error{made, r.guard.SetPolicy(r.guard.Policy())} {
			if _, ok := errors.AsType[*resil.PolicyError](err); !ok {
				t.Errorf("a policy with a fault gave %v", err)
			}
		}
	})
}

func TestAFaultShowsWhileItIsOnAndOutlivesAReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newAdminRig(t, "timeout=1s", resil.AllowFaults())
		r.set(time.Minute, "fault.delay=2s fault.errors=0.5")
		if err := r.guard.SetPolicy(resil.Policy{Timeout: 3 * time.Second}); err != nil {
			t.Fatal(err)
		}
		if r.metric("resil_policy_info", "fault.delay=2s fault.errors=0.5") != 1 || r.metric("resil_override_seconds_left", "fault.delay") != 60 {
			t.Error("the metrics do not show the fault")
		}
		r.wantLogged(`level=WARN msg="resil: injecting a fault" caller=orders dependency=risk fault="fault.delay=2s fault.errors=0.5"`)
		r.set(0, "fault.delay=0s fault.errors=0") // To end one needs no TTL.
		r.wantInForce("timeout=3s")
		r.wantLogged("the injected fault has ended")
		if left := r.state().Overrides; len(left) > 0 {
			t.Errorf("left behind: %+v", left)
		}
	})
}
