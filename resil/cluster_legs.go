package resil

import (
	"context"
	"slices"
	"time"
)

// A fan is the legs of one fork or broadcast. The legs join the attempt around
// them and share its slot, which stays taken until the last has returned. Each
// is a first attempt, as none repeats another.
type fan[T any] struct {
	around  *attempt
	legs    []*leg[T]
	ended   chan *leg[T]
	skipped []string // members that got no leg
}

type leg[T any] struct {
	member string
	scope  scope
	cancel context.CancelFunc
	result result[T]
}

// fanOut starts a leg on each of up to n members that are in.
func fanOut[T any](ctx context.Context, c *Cluster, n int, fn func(context.Context, string) (T, error)) *fan[T] {
	f := &fan[T]{around: ctx.Value(guardKey{c.g}).(*attempt)}
	around := f.around
	model := scope{
		timing: newTiming(ctx, c.g),
		g:      c.g, outer: around, call: around.call,
		options: CallOption{declared: declaredOnce | declaredLeg | around.declared&(declaredStream|declaredRepeated)},
	}
	model.policy, model.deadline, model.inherited = around.call.policy, around.call.deadline, around.ctx.inherited
	now := f.begin(c, n, model)
	f.ended = make(chan *leg[T], len(f.legs))
	for _, l := range f.legs {
		l.scope.ctx, l.cancel = context.WithCancel(ctx)
		l.scope.open(l.result.attempt, now)
		go l.run(fn, f.ended)
	}
	return f
}

// begin takes the members' permits in one step, so that all legs see the same members.
func (f *fan[T]) begin(c *Cluster, n int, model scope) (now time.Duration) {
	now = c.g.lock()
	defer c.g.unlock()
	var picked []*member
	for len(picked) < n && !f.around.finished {
		m := c.members.pick(picked, f.around.timeLeft, now)
		if m == nil {
			break
		}
		picked = append(picked, m)
		l := &leg[T]{member: m.name, scope: model, result: result[T]{attempt: new(attempt)}}
		f.around.holds++ // the leg's scope; begin adds its attempt
		l.scope.begin(l.result.attempt, firstAttempt, nil, now)
		pin(l.result.attempt, m, now)
		l.result.attempt.fault = c.g.fault.forMember(m.name) // One for all members has met the attempt around it.
		f.legs = append(f.legs, l)
	}
	for _, m := range c.members.list {
		if !slices.Contains(picked, m) {
			f.skipped = append(f.skipped, m.name)
		}
	}
	return now
}

func (l *leg[T]) run(fn func(context.Context, string) (T, error), ended chan<- *leg[T]) {
	r := &l.result
	r.crashed = true
	defer func() {
		r.panicked = recover()
		l.scope.g.log.panicked("a guarded function", r.panicked)
		ended <- l
	}()
	r.value = invoke(&l.scope, r.attempt, func(ctx context.Context) (T, error) { return fn(ctx, l.member) })
	l.scope.conclude(r.attempt)
	r.crashed = false
}

// answered reports whether a healthy member had its say, be it a refusal.
func (l *leg[T]) answered() bool {
	v := &l.scope.verdict
	return v.outcome == success || v.outcome == ignored && !v.retry
}

// next waits for a leg to end. If that leg panicked, so does the caller.
func (f *fan[T]) next() *leg[T] {
	l := <-f.ended
	if l.result.crashed {
		f.cancelAllBut(nil)
		l.result.crashAgain()
	}
	return l
}

// cancelAllBut spares one leg, whose value may be a body that is still being read.
func (f *fan[T]) cancelAllBut(spared *leg[T]) {
	for _, l := range f.legs {
		if l != spared {
			l.cancel()
		}
	}
}

// decide makes one verdict the call's.
func (f *fan[T]) decide(v verdict) {
	g := f.around.call.g
	g.lock()
	defer g.unlock()
	if !f.around.finished {
		v.retry = false
		f.around.noteJoined(v)
	}
}
