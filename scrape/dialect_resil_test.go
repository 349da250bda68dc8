package scrape

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape/internal/valuetest"
)

func TestTheLibrarysPageGivesWhatItsCallersSaw(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := resil.NewRegistry("orders")
		guard, err := reg.Guard("risk-read", resil.Policy{
			Target: "risk", Timeout: time.Second, Retry: resil.Retry{Attempts: 2, Backoff: time.Millisecond},
			Breaker: resil.Breaker{FailureRate: 0.9}, Bulkhead: resil.Bulkhead{Size: 8, Queue: 3, Adaptive: true},
		})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := reg.AdminHandler("a token of some length", resil.AllowFaults()); err != nil {
			t.Fatal(err)
		}
		feed := open(t, Config{Sources: []string{"orders:1"}, Transport: network{"orders": reg.Handler().ServeHTTP}})
		advance(t, feed, 1)

		// Of ten calls one fails twice and falls back, and the rest take 50 ms.
		for i := range 10 {
			_, _ = resil.DoOr(t.Context(), guard, func(context.Context) (int, error) {
				if i == 0 {
					return 0, errors.New("broken")
				}
				time.Sleep(50 * time.Millisecond)
				return 0, nil
			}, func(context.Context, error) (int, error) { return 0, nil }, resil.Idempotent())
		}
		snap := advance(t, feed, 1)
		in := only(t, snap)
		if e := snap.Edges[0]; e.Caller != "orders" || e.Target != "risk" || *in.Policy != guard.Policy() || in.Breaker.State != Closed {
			t.Errorf("got %+v", e)
		}
		wantPool(t, in, Bulkhead{Size: Known(8), Limit: Known(8), InUse: Known(0), Queued: Known(0), QueueSize: Known(3)})
		c := in.Step
		valuetest.Equal(t, "the rate", rate(in), 10)
		valuetest.Equal(t, "failures", c.Calls[Failure], 1)
		valuetest.Equal(t, "retries", c.Retries, 1)
		valuetest.Equal(t, "failed attempts", c.FailedAttempts, 2)
		valuetest.Equal(t, "fallbacks", c.FallbackSuccesses, 1)
		valuetest.Near(t, "busy seconds", c.BusySeconds, 0.45, 0.01)
		valuetest.Near(t, "the P99", c.SlotTime.Quantile(0.99), 0.05, 0.15)
		valuetest.Equal(t, "attempts timed", c.AttemptTime.Count, 11)
		valuetest.Equal(t, "demands", c.Demand.Count, 10)
		if !reflect.DeepEqual(in.Total, c) {
			t.Errorf("the only step is %+v, and the total %+v", c, in.Total)
		}
		// A metric renamed on one side only would leave its count unknown.
		for field, value := range reflect.ValueOf(c).Fields() {
			if v, ok := reflect.TypeAssert[Value](value); ok && !v.IsKnown() && field.Name != "RetriesExhausted" && field.Name != "WaitSeconds" {
				t.Errorf("%s is not read", field.Name)
			}
		}
		if slices.Contains(c.Calls[:], Value{}) {
			t.Errorf("an outcome is not read: %v", c.Calls)
		}
	})
}

func TestAServiceWithoutGuardsIsUp(t *testing.T) {
	snap := once(t, Config{Sources: []string{"leaf:1"}, Window: minInterval, Transport: network{"leaf": resil.NewRegistry("leaf").Handler().ServeHTTP}})
	if !snap.Sources[0].Up || snap.Edges != nil {
		t.Errorf("got %+v", snap)
	}
}

func TestOverridesComeWithTheirValues(t *testing.T) {
	got := only(t, saved(t, `
resil_policy_info{caller="a",dependency="b",settings="timeout=2s deadline=9s bulkhead.size=60"} 1
resil_override_seconds_left{caller="a",dependency="b",setting="timeout deadline",configured="1s 4s"} +Inf
resil_override_seconds_left{caller="a",dependency="b",setting="bulkhead.size",configured="40"} 90`)).Overrides
	if want := []Override{
		{Setting: "bulkhead.size", Value: "60", Configured: "40", SecondsLeft: Known(90)},
		{Setting: "deadline", Value: "9s", Configured: "4s"}, {Setting: "timeout", Value: "2s", Configured: "1s"},
	}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}
