package adaptive

import (
	"context"
	"log/slog"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"

	"github.com/resiltop/resiltop/resil"
)

// A caller sends a call through its pool, with a timeout.
type caller func(call func(context.Context) error) error

func guarded(w world, adaptive bool) caller {
	g, err := resil.NewRegistry("caller", resil.WithLog(slog.New(slog.DiscardHandler))).Guard("dependency", resil.Policy{
		Timeout: w.timeout, Breaker: resil.Breaker{FailureRate: 0.5}, Bulkhead: resil.Bulkhead{Size: w.ceiling, Adaptive: adaptive},
	})
	if err != nil {
		panic(err)
	}
	return func(call func(context.Context) error) error {
		_, err := resil.Do(context.Background(), g, func(ctx context.Context) (struct{}, error) { return struct{}{}, call(ctx) })
		return err
	}
}

func adaptivePool(w world) caller { return guarded(w, true) }

func fixedPool(w world) caller { return guarded(w, false) }

// failsafeLimiter has its defaults, under the same ceiling. It has no breaker.
func failsafeLimiter(w world) caller {
	limiter := adaptivelimiter.NewBuilder[struct{}]().WithLimits(1, uint(w.ceiling), uint(min(20, w.ceiling))).Build()
	return func(call func(context.Context) error) error {
		permit, ok := limiter.TryAcquirePermit()
		if !ok {
			return adaptivelimiter.ErrExceeded
		}
		defer permit.Record()
		ctx, cancel := context.WithTimeout(context.Background(), w.timeout)
		defer cancel()
		return call(ctx)
	}
}
