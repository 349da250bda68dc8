package resil

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// DoOr is [Do] with a fallback, which gets the error of a call that failed or
// was refused. It does not run for an error marked with [Ignore], nor once the
// caller has cancelled. It may not call the same guard: that gives [ErrLoop].
func DoOr[T any](ctx context.Context, g *Guard, fn func(context.Context) (T, error),
	fallback func(context.Context, error) (T, error), options ...CallOption,
) (T, error) {
	value, v := run(ctx, g, fn, mergeOptions(options))
	err := v.err
	if err != nil && fallback != nil && !v.answer && v.outcome != canceled {
		value, err = fallBack(ctx, g, fallback, err)
	}
	tellRequest(ctx, &v, err)
	return value, err
}

// Default is a fallback that answers with a fixed value.
func Default[T any](value T) func(context.Context, error) (T, error) {
	return func(context.Context, error) (T, error) { return value, nil }
}

func fallBack[T any](ctx context.Context, g *Guard, fallback func(context.Context, error) (T, error), cause error) (T, error) {
	inside := &fallbackContext{Context: ctx, g: g}
	inside.running.Store(true)
	ended := failure
	var began time.Duration
	if g.hooks != nil {
		began = g.now()
	}
	defer func() {
		inside.running.Store(false)
		g.lock()
		g.counts.fallbacks[ended]++
		g.unlock()
	}()
	value, err := fallback(inside, cause)
	switch {
	case err == nil:
		ended = success
		noteDegraded(ctx, g.name)
	case !errors.Is(err, cause):
		err = fmt.Errorf("%w; its fallback failed too: %w", cause, err)
	}
	if g.hooks != nil {
		g.tell(ctx, Event{Kind: EventFallback, Outcome: outcomeNames[ended], Err: err, Took: g.now() - began})
	}
	return value, err
}

// fallbackContext lets a guard recognise a call from its own fallback.
type fallbackContext struct {
	context.Context
	g       *Guard
	running atomic.Bool
}

func (c *fallbackContext) Value(key any) any {
	if key == (guardKey{c.g}) {
		return c
	}
	return c.Context.Value(key)
}

func (c *fallbackContext) refuseLoop() verdict {
	c.g.lock()
	defer c.g.unlock()
	c.g.counts.fallbackLoops++
	return c.g.refusals.loop
}
