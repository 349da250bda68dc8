package resil

import (
	"context"
	"time"
)

// A route is one call's way through a cluster. The guard's lock protects it.
type route struct {
	cluster  *Cluster
	failover bool
	tried    []*member
	asked    time.Duration // the longest wait that one of them asked for
}

// routed makes a guarded function whose every attempt, hedges included, goes to
// a member that the call has not tried, while there is one.
func routed[T any](r *route, fn func(context.Context, string) (T, error)) func(context.Context) (T, error) {
	g := r.cluster.g
	return func(ctx context.Context) (value T, err error) {
		a := ctx.Value(guardKey{g}).(*attempt)
		m, fault := r.assign(a)
		if m == nil {
			return value, g.refusals.open.err
		}
		return send(ctx, fault, a.call, func(ctx context.Context) (T, error) { return fn(ctx, m.name) })
	}
}

// assign picks the attempt's member, and returns any fault that is aimed at it.
func (r *route) assign(a *attempt) (*member, *injection) {
	g := r.cluster.g
	now := g.lock()
	defer g.unlock()
	if a.finished {
		return nil, nil // Its caller left before it started, and nobody would return the permit.
	}
	m := r.cluster.members.pick(r.tried, a.timeLeft, now)
	if m == nil {
		r.tried, r.asked = nil, 0
		m = r.cluster.members.pick(nil, a.timeLeft, now)
	}
	if m == nil {
		return nil, nil
	}
	r.tried = append(r.tried, m)
	pin(a, m, now)
	a.route = r
	return m, g.fault.forMember(m.name)
}

// reconsider corrects a verdict for the fact that the next attempt goes
// elsewhere: one member's Retry-After or bad certificate says nothing of the
// others. The lock must be held.
func (r *route) reconsider(v *verdict, timeLeft, now time.Duration) {
	if !r.failover || v.pending || !v.retry && !v.blamed {
		return
	}
	r.asked = max(r.asked, v.after)
	if r.cluster.members.anyIn(r.tried, timeLeft, now) {
		v.retry, v.after = true, 0
	} else {
		v.after = r.asked
	}
}
