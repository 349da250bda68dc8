package diagnose_test

import (
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil"
)

// These tests look once, for two seconds, as a script does.

func TestFewErrorsAndNoTrafficAreNoAlert(t *testing.T) {
	t.Parallel()
	simulate(t, 19, func(f *simFleet) {
		f.addPair(1, simLink{policy: resil.Policy{Retry: resil.Retry{Attempts: 3}, Breaker: resil.Breaker{Window: 30}, Bulkhead: resil.Bulkhead{Size: 40}}})
		f.change("stock", failing(0.05))
		wantAlerts(f.t, f.glance())
		f.drive("shop", 100)
		wantAlerts(f.t, f.glance())
	})
}

func TestShareOfTimeoutsLeavesOutAttemptsInFlight(t *testing.T) {
	t.Parallel()
	simulate(t, 20, func(f *simFleet) {
		f.addPair(1, simLink{})
		f.change("stock", slowedTo(time.Hour))
		f.drive("shop", 100)
		wantCause(f.t, f.glance(), "stock is slow (100% of attempts time out")
	})
}

func TestPoolInWhichNoCallHasEverEndedIsNotCalledTooSmall(t *testing.T) {
	t.Parallel()
	simulate(t, 21, func(f *simFleet) {
		f.addPair(1, simLink{policy: resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: 10}}})
		f.change("stock", slowedTo(time.Hour))
		f.drive("shop", 20)
		wantCause(f.t, f.glance(), "stock is slow (10 calls in flight")
	})
}

func TestOneInstanceOfTwelveIsNotAveragedAway(t *testing.T) {
	t.Parallel()
	for evidence, c := range map[string]struct{ timeout, lag time.Duration }{
		"timeout: 1ms on 1 of 12 instances":             {millisecond, 0},
		"of shop: http://shop-3.test:80/metrics (mean ": {time.Minute, 300 * millisecond},
		"is slow on 1 of 12 instances":                  {time.Minute, time.Hour},
	} {
		simulate(t, 22, func(f *simFleet) {
			f.addPair(12, simLink{})
			f.change("stock", failing(0.01))
			odd := f.services["shop"].instances[3]
			if err := odd.guards["stock"].SetPolicy(resil.Policy{Timeout: c.timeout}); err != nil {
				f.t.Fatal(err)
			}
			odd.lag = c.lag
			f.drive("shop", 180)
			time.Sleep(time.Second)
			r := f.glance()
			wantAlerts(f.t, r, "dependency_slow shop -> stock")
			wantCause(f.t, r, evidence)
			if a := r.Alerts[0]; a.Severity != diagnose.Warning {
				f.t.Errorf("the alert is %s", a.Severity)
			}
			wantText(f.t, r.Alerts[0].Message, "on 1 of 12 instances")
		})
	}
}

func TestErrorsAtAnInheritedDeadlinePassTheBlameDown(t *testing.T) {
	t.Parallel()
	simulate(t, 23, func(f *simFleet) {
		f.addChain(resil.Policy{Timeout: time.Second}, resil.Policy{Timeout: time.Minute}, resil.Policy{Timeout: time.Minute})
		f.add("credit", 1, answersIn(time.Minute))
		f.drive("gateway", 20)
		time.Sleep(3 * time.Second)
		wantCause(f.t, f.glance(), "credit is slow")
	})
}
