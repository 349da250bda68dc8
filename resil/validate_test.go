package resil_test

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
)

func TestInvalidPolicyNamesItsSetting(t *testing.T) {
	invalid := map[string]resil.Policy{
		"target":               {Target: "a\nb"},
		"retry.multiplier":     {Retry: resil.Retry{Multiplier: 0.5}},
		"retry.max_backoff":    {Retry: resil.Retry{Backoff: time.Second, MaxBackoff: ms}},
		"retry.budget":         {Retry: resil.Retry{Budget: math.Inf(1)}},
		"breaker.failure_rate": {Breaker: resil.Breaker{FailureRate: 50}},
		"breaker.min_calls":    {Breaker: resil.Breaker{Window: 10, MinCalls: 11}},
		"breaker.window":       {Breaker: resil.Breaker{Window: math.MaxInt32}},
		"breaker.slow_rate":    {Breaker: resil.Breaker{SlowRate: 0.5}},
		"breaker.force":        {Breaker: resil.Breaker{Force: "shut"}},
		"hedge.budget":         {Hedge: resil.Hedge{Budget: math.NaN()}},
		"rate_limit.rate":      {RateLimit: resil.RateLimit{Burst: 5}},
	}
	check := func(setting string, p resil.Policy) {
		_, err := resil.NewRegistry("orders").Guard("risk", p)
		if e, ok := errors.AsType[*resil.PolicyError](err); !ok || e.Setting != setting || !strings.Contains(err.Error(), setting) {
			t.Errorf("%v gave %v, want an error about %s", p, err, setting)
		}
	}
	for setting, p := range invalid {
		check(setting, p)
	}
	for _, setting := range resil.SettingNames() {
		for _, negative := range []string{"-1", "-1s"} {
			var p resil.Policy
			if setting != "target" && p.Set(setting, negative) == nil {
				check(setting, p)
			}
		}
	}
	if err := invalid["breaker.failure_rate"].Validate(); !strings.Contains(err.Error(), "Breaker.FailureRate") {
		t.Errorf("%q does not name the Go field", err)
	}
}

func TestBadOrRepeatedNamesAreRefused(t *testing.T) {
	registry := guardtest.New(t, resil.Policy{}).Registry
	for _, name := range []string{"risk", "", "\xff", "a\x1b[2J"} {
		if _, err := registry.Guard(name, resil.Policy{}); err == nil {
			t.Errorf("guard %q was added", name)
		}
	}
	if _, err := resil.NewRegistry("").Guard("risk", resil.Policy{}); err == nil {
		t.Error("a registry without a name took a guard")
	}
}
