package resil

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// ErrNotIdempotent is how [Failover] and [Fork] refuse a call that is not
// declared safe to send to two members.
var ErrNotIdempotent = errors.New("the call is not declared idempotent")

// Failover calls one member, and after a failure another, as far as the
// guard's Retry allows. The call must be declared [Idempotent] or [Keyed].
func Failover[T any](ctx context.Context, c *Cluster, fn func(ctx context.Context, member string) (T, error), options ...CallOption) (T, error) {
	if !mergeOptions(options).mayRetry() {
		var none T
		return none, c.refuse("pass resil.Idempotent() or resil.Keyed() to Failover, or use Failfast")
	}
	return Do(ctx, c.g, routed(&route{cluster: c, failover: true}, fn), options...)
}

// Failfast calls one member, once.
func Failfast[T any](ctx context.Context, c *Cluster, fn func(ctx context.Context, member string) (T, error), options ...CallOption) (T, error) {
	return Do(ctx, c.g, routed(&route{cluster: c}, fn), withOnce(options)...)
}

// Failsafe calls one member, once, for work that may be lost. It gives the
// zero value in place of an error; a failure counts as a fallback.
func Failsafe[T any](ctx context.Context, c *Cluster, fn func(ctx context.Context, member string) (T, error), options ...CallOption) T {
	var none T
	value, err := DoOr(ctx, c.g, routed(&route{cluster: c}, fn), Default(none), withOnce(options)...)
	if err != nil {
		return none
	}
	return value
}

// Fork calls up to n members at once, returns the first answer and cancels the
// rest. It fails if they all do. The call must be declared [Idempotent].
func Fork[T any](ctx context.Context, c *Cluster, n int, fn func(ctx context.Context, member string) (T, error), options ...CallOption) (T, error) {
	var none T
	if all := mergeOptions(options); !all.has(declaredIdempotent) || all.has(declaredKeyed|declaredOnce) {
		return none, c.refuse("pass resil.Idempotent() to Fork, or use Failover for a keyed write")
	}
	if n < 1 {
		return none, fmt.Errorf("forking a call to %s: n is %d; give the number of members to call", c.g.name, n)
	}
	return Do(ctx, c.g, func(ctx context.Context) (T, error) {
		f := fanOut(ctx, c, n, fn)
		var chosen *leg[T]
		for range f.legs {
			if chosen = f.next(); chosen.answered() {
				break
			}
		}
		if chosen == nil {
			return none, c.g.refusals.open.err
		}
		f.cancelAllBut(chosen)
		f.decide(chosen.scope.verdict)
		return chosen.result.value, chosen.scope.verdict.err
	}, withOnce(options)...)
}

// Broadcast calls every member at once, and waits for them all. It returns the
// values of those that succeeded, and an error that names each of the others,
// those that their breakers have taken out included.
func Broadcast[T any](ctx context.Context, c *Cluster, fn func(ctx context.Context, member string) (T, error), options ...CallOption) (map[string]T, error) {
	type answers struct {
		values map[string]T
		errs   []error
	}
	all, err := Do(ctx, c.g, func(ctx context.Context) (answers, error) {
		f := fanOut(ctx, c, maxMembers, fn)
		if len(f.legs) == 0 {
			return answers{}, c.g.refusals.open.err
		}
		for range f.legs {
			f.next()
		}
		all := answers{values: map[string]T{}}
		var worst verdict
		for _, name := range f.skipped {
			all.errs = append(all.errs, fmt.Errorf("member %s: %w", name, c.g.refusals.open.err))
			worst = verdict{outcome: failure, err: c.g.refusals.open.err, counted: true}
		}
		for _, l := range f.legs {
			if l.scope.verdict.err == nil {
				all.values[l.member] = l.result.value
			} else {
				all.errs = append(all.errs, fmt.Errorf("member %s: %w", l.member, l.scope.verdict.err))
			}
			if worst.outcome == success || !l.answered() {
				worst = l.scope.verdict
			}
		}
		f.decide(worst)
		return all, worst.err
	}, withOnce(options)...)
	if len(all.errs) > 0 {
		err = errors.Join(all.errs...)
	}
	return all.values, err
}

func withOnce(options []CallOption) []CallOption { return append(slices.Clip(options), Once()) }

func (c *Cluster) refuse(advice string) error {
	c.g.lock()
	defer c.g.unlock()
	c.members.refused++
	return fmt.Errorf("calling %s: %w; %s", c.g.name, ErrNotIdempotent, advice)
}
