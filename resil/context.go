package resil

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// attemptKey finds the innermost attempt of any guard.
type attemptKey struct{}

// guardKey finds what the same guard is doing further up: an attempt or a fallback.
type guardKey struct{ g *Guard }

// attemptContext is the context that a guarded function gets: one from package
// context, with the attempt among its values.
type attemptContext struct {
	context.Context
	cancel  context.CancelFunc
	attempt *attempt

	parent                    context.Context // the caller's
	began, expires, inherited time.Duration
	stream                    bool
	cutShort                  bool // a deadline comes before the timeout
	boundByOuter              bool // it ends with the timeout of the attempt that it joined

	opening *time.Timer // limits the opening of a stream
	// stalled is set, before the context is cancelled, when a stream or a lease stalls.
	stalled atomic.Pointer[Error]
}

func (c *attemptContext) open(a *attempt, t timing, boundByOuter bool, now time.Duration) {
	own := t.ownTime(now)
	c.attempt, c.parent, c.stream = a, t.ctx, a.declared&declaredStream != 0
	c.began, c.expires, c.inherited = now, min(now+own, t.inherited), t.inherited
	c.boundByOuter, c.cutShort = boundByOuter, c.expires-now < t.policy.Timeout
	if boundByOuter {
		c.cutShort = a.outer.ctx.cutShort
	}
	if a.declared&declaredSession != 0 { // Its steps have the contexts.
		c.Context, c.cancel, c.stream = t.ctx, func() {}, true
		return
	}
	if c.stream {
		c.Context, c.cancel = context.WithCancel(t.ctx)
		c.opening = time.AfterFunc(own, func() { c.stall(c.phase()) })
		return
	}
	c.Context, c.cancel = context.WithDeadline(t.ctx, t.began.Add(now+own-t.beganAt))
}

func (c *attemptContext) Value(key any) any {
	if key == (attemptKey{}) || key == (guardKey{c.attempt.call.g}) {
		return c.attempt
	}
	return c.Context.Value(key)
}

// String keeps fmt from reading fields that other goroutines change.
func (c *attemptContext) String() string { return fmt.Sprint(c.Context) }

// phase names the limit that the context has.
func (c *attemptContext) phase() Phase {
	if c.cutShort {
		return PhaseDeadline
	}
	return PhaseAttempt
}

func (c *attemptContext) expired() bool {
	return c.stalled.Load() != nil || !c.stream && c.attempt.call.g.now() >= c.expires || errors.Is(c.Err(), context.DeadlineExceeded)
}

func (c *attemptContext) mostlySpent() bool {
	return !c.stream && c.attempt.call.g.now() > c.began+(c.expires-c.began)/2
}

// opened lifts the limit on a stream's opening.
func (c *attemptContext) opened() {
	if c.opening != nil {
		c.opening.Stop()
	}
}

// stall ends the attempt as a timeout.
func (c *attemptContext) stall(phase Phase) {
	c.stalled.CompareAndSwap(nil, c.attempt.call.g.timeout(phase, nil))
	c.cancel()
}

// detach returns a context with the values of ctx, and its deadline. It ends with
// the caller's, or when outer is cancelled, but not at the timeout of outer.
func detach(ctx context.Context, outer *attempt) (_ context.Context, deadline time.Duration) {
	top := outer
	for top.ctx.boundByOuter {
		top = top.outer
	}
	detached, cancel := context.WithCancel(borrowedValues{top.ctx.parent, context.WithoutCancel(ctx)})
	context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			cancel()
		}
	})
	outer.onEnd(cancel)
	return detached, top.ctx.inherited
}

// borrowedValues ends with one context, and has the values of another.
type borrowedValues struct {
	context.Context
	values context.Context
}

func (c borrowedValues) Value(key any) any {
	if value := c.values.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key)
}
