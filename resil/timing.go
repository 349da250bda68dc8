package resil

import (
	"context"
	"errors"
	"time"

	"github.com/resiltop/resiltop/resil/internal/breaker"
)

// leastTime is the shortest inherited time with which an attempt still starts.
const leastTime = 2 * time.Millisecond

// timing holds the limits on a call's time.
type timing struct {
	ctx       context.Context
	policy    *Policy
	began     time.Time // a recent reading of the wall clock, which may have been set since the guard began
	beganAt   time.Duration
	deadline  time.Duration // the policy's
	inherited time.Duration // the deadline of ctx, or forever
}

func newTiming(ctx context.Context, g *Guard) timing {
	t := timing{ctx: ctx, policy: g.policy.Load(), inherited: forever}
	wall := time.Now()
	now := wall.Sub(g.started)
	t.began, t.beganAt = wall, now
	t.deadline = later(now, t.policy.Deadline)
	if deadline, ok := ctx.Deadline(); ok {
		t.inherited = later(now, deadline.Sub(wall))
	}
	return t
}

// end is the moment by which the call must be over.
func (t *timing) end() time.Duration { return min(t.deadline, t.inherited) }

// ownTime is what the policy gives an attempt that starts now.
func (t *timing) ownTime(now time.Duration) time.Duration {
	return min(t.policy.Timeout, t.deadline-now)
}

// timeLeft is what the caller's deadline leaves such an attempt, if that is less.
func (t *timing) timeLeft(now time.Duration) time.Duration {
	if left := t.inherited - now; left < t.ownTime(now) {
		return left
	}
	return breaker.WholeTimeout
}

// lateAt is when waiting has cost the first attempt a tenth of its time.
func (t *timing) lateAt() time.Duration {
	return t.deadline - min(t.policy.Timeout, t.policy.Deadline)/10*9
}

// check refuses a call whose caller has gone, or whose time is used up.
func (t *timing) check(g *Guard, now time.Duration) *verdict {
	switch err := t.ctx.Err(); {
	case errors.Is(err, context.Canceled):
		return &verdict{outcome: canceled, err: err}
	case err != nil || t.inherited-now < leastTime || now >= t.deadline:
		return &g.refusals.deadline
	}
	return nil
}
