package resil_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resiladmin"
)

func withAdminRig(t *testing.T, policy string, test func(*adminRig)) {
	synctest.Test(t, func(t *testing.T) { test(newAdminRig(t, policy)) })
}

func (r *adminRig) reload(policy string) {
	r.Helper()
	if err := r.guard.SetPolicy(r.parse(policy)); err != nil {
		r.Fatal(err)
	}
}

func (r *adminRig) wantRefusal(c resiladmin.Change, want string) {
	r.Helper()
	if _, refusal := r.try(c); !strings.Contains(refusal.Message, want) {
		r.Fatalf("%+v got %q, want a refusal with %q", c, refusal.Message, want)
	}
}

func (r *adminRig) quickCall() error { return r.call(func(context.Context) error { return nil }) }

func TestTTLGoesBackToTheOverrideBeneath(t *testing.T) {
	withAdminRig(t, "bulkhead.size=40", func(r *adminRig) {
		r.set(0, "bulkhead.size=60")
		if left := r.metric("resil_override_seconds_left", `configured="40"`); !math.IsInf(left, 1) {
			r.Errorf("a lasting override has %v s left", left)
		}
		r.set(10*time.Minute, "bulkhead.size=80")
		shown := r.set(time.Minute, "bulkhead.size=90").After.Overrides
		if len(shown) != 1 || shown[0].Configured != "40" || shown[0].Then != "80" || *shown[0].SecondsLeft != 60 {
			r.Errorf("the overrides are %+v", shown)
		}
		time.Sleep(59 * time.Second)
		r.wantInForce("bulkhead.size=90")
		time.Sleep(time.Second)
		r.wantInForce("bulkhead.size=80")
		if left := r.metric("resil_override_seconds_left", `setting="bulkhead.size"`); left != 540 {
			r.Errorf("%v s are left, want 540", left)
		}
		time.Sleep(9 * time.Minute)
		r.wantInForce("bulkhead.size=60")
	})
}

func TestAnOldTTLDoesNotUndoALaterChange(t *testing.T) {
	withAdminRig(t, "", func(r *adminRig) {
		r.set(time.Minute, "timeout=2s degrade=on")
		r.set(0, "timeout=3s")
		r.set(time.Hour, "degrade=on")
		time.Sleep(2 * time.Minute)
		r.wantInForce("timeout=3s degrade=true")
	})
}

func TestNoTTLCanLeaveSettingsThatContradictEachOther(t *testing.T) {
	withAdminRig(t, "breaker.window=30", func(r *adminRig) {
		r.set(time.Minute, "breaker.window=100")
		r.wantRefusal(setChange(0, "breaker.min_calls=50"), "once a TTL has run out")
		r.set(time.Second, "breaker.min_calls=50")
		time.Sleep(time.Minute)
		r.wantInForce("breaker.window=30")
	})
}

func TestForcingAndReleasingABreakerThatWasNotThere(t *testing.T) {
	withAdminRig(t, "", func(r *adminRig) {
		r.set(0, "breaker.force=open")
		time.Sleep(time.Hour)
		if err := r.quickCall(); !errors.Is(err, resil.ErrOpen) {
			r.Errorf("a forced breaker gave %v", err)
		}
		if left := r.set(0, "breaker.force=auto").After.Overrides; len(left) != 0 {
			r.Errorf("releasing left %+v", left)
		}
		r.wantInForce("")
		if err := r.quickCall(); err != nil {
			r.Errorf("a released breaker gave %v", err)
		}
	})
}

func TestANewBulkheadCountsTheCallsAlreadyInFlight(t *testing.T) {
	withAdminRig(t, "", func(r *adminRig) {
		results := make(chan error)
		for range 3 {
			go func() { results <- r.call(func(context.Context) error { time.Sleep(time.Second); return nil }) }()
		}
		synctest.Wait()
		if moved := r.set(0, "bulkhead.size=2").Differences[0].String(); moved != "bulkhead.size off -> 2" {
			r.Errorf("the change reads %q", moved)
		}
		if err := r.quickCall(); !errors.Is(err, resil.ErrFull) {
			r.Errorf("a fourth call gave %v", err)
		}
		if err := errors.Join(<-results, <-results, <-results, r.quickCall()); err != nil {
			r.Error(err)
		}
	})
}

func TestABreakerKeepsItsStateThroughAChange(t *testing.T) {
	withAdminRig(t, "breaker.consecutive=3", func(r *adminRig) {
		for range 3 {
			_ = r.call(func(context.Context) error { return errors.New("boom") })
		}
		r.set(0, "breaker.window=50 breaker.probes=2 bulkhead.size=9")
		r.reload("breaker.consecutive=4")
		if err := r.quickCall(); !errors.Is(err, resil.ErrOpen) {
			r.Errorf("an open breaker gave %v after a change", err)
		}
	})
}

func TestOverridesStayOnTopOfAReload(t *testing.T) {
	withAdminRig(t, "timeout=1s bulkhead.size=40 retry.attempts=3", func(r *adminRig) {
		r.set(time.Minute, "bulkhead.size=60 retry=off")
		version := r.state().Version
		r.reload("timeout=1s bulkhead.size=40 retry.attempts=3")
		if r.state().Version != version {
			r.Error("reloading the same policy changed the version")
		}
		r.reload("timeout=2s bulkhead.size=50 retry.backoff=1s")
		r.wantInForce("timeout=2s bulkhead.size=60")
		if state := r.state(); state.Version == version || state.Overrides[0].Configured != "50" {
			r.Errorf("after a reload the state is %+v", state)
		}
		time.Sleep(time.Minute)
		r.wantInForce("timeout=2s bulkhead.size=50 retry.backoff=1s")
	})
}

func TestAReloadThatAnOverrideContradictsWaitsForIt(t *testing.T) {
	withAdminRig(t, "breaker.window=100", func(r *adminRig) {
		r.set(time.Minute, "breaker.min_calls=50")
		r.reload("breaker.window=30 timeout=2s")
		r.wantInForce("breaker.window=100 breaker.min_calls=50")
		r.wantLogged("waits for an override", "breaker.min_calls")
		if waiting := r.set(0, "degrade=on").After.Waiting; !strings.Contains(waiting, "breaker.min_calls") {
			r.Errorf("the state says %q of the waiting policy", waiting)
		}
		time.Sleep(time.Minute)
		r.wantInForce("breaker.window=30 timeout=2s degrade=true")
		if waiting := r.state().Waiting; waiting != "" {
			r.Errorf("still waiting: %s", waiting)
		}
	})
}

func TestAnInvalidReloadChangesNothing(t *testing.T) {
	withAdminRig(t, "timeout=1s", func(r *adminRig) {
		if _, ok := errors.AsType[*resil.PolicyError](r.guard.SetPolicy(resil.Policy{Timeout: -1})); !ok {
			r.Error("a negative timeout gave no PolicyError")
		}
		r.wantInForce("timeout=1s")
	})
}

func TestResetTakesSettingsOrGroups(t *testing.T) {
	withAdminRig(t, "retry.attempts=2", func(r *adminRig) {
		r.set(0, "retry=off bulkhead.size=5 bulkhead.queue=5 timeout=2s degrade=on")
		r.wantRefusal(resiladmin.Change{Reset: []string{"retry.attempts"}}, "reset retry")
		r.apply(resiladmin.Change{Reset: []string{"bulkhead", "degrade"}})
		r.wantInForce("timeout=2s")
		r.apply(resiladmin.Change{ResetAll: true})
		r.wantInForce("retry.attempts=2")
	})
}

func TestUndoRestoresWhatAChangeReplaced(t *testing.T) {
	withAdminRig(t, "bulkhead.size=40", func(r *adminRig) {
		first := r.set(time.Minute, "bulkhead.size=60")
		second := r.set(0, "bulkhead.size=80")
		r.set(0, "timeout=2s")
		r.apply(resiladmin.Change{ResetAll: true})
		r.apply(resiladmin.Change{Undo: resiladmin.Last})
		r.wantInForce("bulkhead.size=80 timeout=2s")

		r.wantRefusal(resiladmin.Change{Undo: first.ID}, "changed again since")
		time.Sleep(30 * time.Second)
		r.apply(resiladmin.Change{Undo: second.ID})
		r.wantRefusal(resiladmin.Change{Undo: second.ID}, "no such change")
		r.wantInForce("bulkhead.size=60 timeout=2s")
		time.Sleep(30 * time.Second)
		r.wantInForce("bulkhead.size=40 timeout=2s")
	})
}

func TestAStateChangeCallbackMayChangeThePolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newAdminRig(t, "breaker.window=30")
		r.guard.OnStateChange(func(_, _ resil.BreakerState) { r.reload("timeout=2s") })
		r.set(0, "breaker.force=open")
		r.wantInForce("timeout=2s breaker.force=open")
	})
}

func TestManyOverridesStayWithin200Series(t *testing.T) {
	withAdminRig(t, everything.String(), func(r *adminRig) {
		if _, err := resil.NewCluster(r.guard, "a", "b"); err != nil {
			r.Fatal(err)
		}
		r.set(time.Hour, "degrade=true")
		r.set(time.Minute, "timeout=2s deadline=9s retry.attempts=2 retry.backoff=1ms retry.budget=1 hedge.delay=1s")
		r.set(time.Minute, "breaker.probes=2 breaker.open_for=1s bulkhead.size=9 bulkhead.queue=9 rate_limit.rate=9")
		lines := slices.DeleteFunc(pageLines(r.registry), func(line string) bool {
			return !strings.Contains(line, "dependency=") || strings.Contains(line, "member=")
		})
		if len(lines) > 200 {
			r.Errorf("the guard has %d series", len(lines))
		}
		for label, want := range map[string]float64{`setting="degrade"`: 3600, `configured="1.5s 10s 5 20 40 1000"`: 60} {
			if left := r.metric("resil_override_seconds_left", label); left != want {
				r.Errorf("%s has %v s left, want %v", label, left, want)
			}
		}
	})
}
