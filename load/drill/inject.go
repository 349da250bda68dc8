package drill

import (
	"context"
	"time"

	"github.com/resiltop/resiltop/load/lease"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/tuning"
)

// settings are those that make a fault in a guard.
func (g *guard) settings(fault Fault) map[string]string {
	switch fault {
	case Slow:
		return map[string]string{"fault.delay": g.slowDelay().String()}
	case Hung:
		return map[string]string{"fault.hang": "on"}
	}
	return map[string]string{"fault.errors": "1"}
}

// slowDelay puts 99% of a guard's calls just inside its timeout.
func (g *guard) slowDelay() time.Duration {
	return max(g.timeout*9/10-g.p99, g.timeout/10, time.Millisecond).Truncate(time.Millisecond)
}

// lease changes settings on every instance, and returns the way to put them back.
func (g *guard) lease(ctx context.Context, client *tuning.Client, set map[string]string, ttl time.Duration) (end func() error, err error) {
	change := resiladmin.Change{Caller: g.Caller, Dependency: g.Dependency, Set: set, TTLSeconds: ttl.Seconds()}
	held, err := lease.Take(ctx, client, g.sources, change)
	expired := time.After(ttl)
	// A fault that has taken every worker may keep the admin endpoint from answering. Its TTL then ends it.
	return func() error {
		for {
			err := held.End(ctx)
			if err == nil || ctx.Err() != nil {
				return err
			}
			select {
			case <-expired:
				return nil
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
	}, err
}
