package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load/lease"
	"github.com/resiltop/resiltop/scrape"
)

// ttlMargin is how long a fault outlives its drill if loadgen is killed.
const ttlMargin = 5 * time.Second

// exercise is one drill being run. It takes one trial, or more where that leaves a doubt.
type exercise struct {
	*session
	target
	label, injected string
	// halt says why no other drill may follow.
	halt string
	err  error
}

func (e *exercise) run(ctx context.Context) Drill {
	d, doubtful := e.once(ctx)
	if doubtful && e.halt == "" {
		e.say("%s: something else may have done that harm, so it runs again", e.label)
		first := d
		if d, doubtful = e.once(ctx); doubtful {
			d.compareWith(&first)
		}
	}
	for _, expectation := range e.Expect {
		d.Unmet = append(d.Unmet, expectation.unmetBy(&d)...)
	}
	e.say("%s: %s", e.label, d.outcome())
	return d
}

func (e *exercise) once(ctx context.Context) (d Drill, doubtful bool) {
	b := e.baseline
	t, back := e.try(ctx, nil)
	if t == nil {
		return untested(e.target, e.halt), false
	}
	if e.fault == Failing && e.halt == "" && b.breakerHidesNeed(t) && e.mayChange(b.guards.above(t.guard)) {
		e.say("%s: a breaker further up opened; it is held closed for one more step, to see which requests need %s", e.label, e.edge.Dependency)
		if probe, _ := e.try(ctx, slices.DeleteFunc(b.guards.above(t.guard), func(g *guard) bool { return g.openFor == 0 })); probe != nil {
			t.need = b.needOf(probe)
		}
	}
	d = b.judge(t, back)
	b.advise(t, &d, back)
	if e.fault == Failing {
		if e.needs[e.edge] = t.need; t.need == nil && b.showsNeed(t, &d) {
			e.needs[e.edge] = b.needOf(t)
		}
	}
	d.Injected, d.timeline = e.injected, b.timeline(t)
	return d, b.wantsRepeat(t, &d, back)
}

// mayChange reports whether all the breakers among these guards are in services that allow faults.
func (e *exercise) mayChange(guards []*guard) bool {
	snapshot, _ := e.seen()
	for i := range snapshot.Edges {
		edge := &snapshot.Edges[i]
		among := slices.ContainsFunc(guards, func(g *guard) bool { return g.Edge == edgeOf(edge) })
		hasBreaker := slices.ContainsFunc(edge.Instances, func(in scrape.Instance) bool { return in.Breaker != nil })
		if among && hasBreaker && (!isGuard(edge) || e.access.refusal(edge) != nil) {
			return false
		}
	}
	return true
}

// try puts the fault on, and waits for the system to recover. The trial is nil if it was not seen through.
func (e *exercise) try(ctx context.Context, keptClosed []*guard) (t *trial, back recovery) {
	const interrupted = "the run was interrupted"
	if !e.wait(ctx, 0, nil) {
		e.halt = interrupted
		return nil, back
	}
	snapshot, _ := e.seen()
	if other := checkNoFault(snapshot); other != nil {
		e.halt = other.Error()
		return nil, back
	}
	t = &trial{guard: e.baseline.guards.find(e.edge), fault: e.fault, think: e.think, byCommand: e.command != nil}
	t.confirmed = t.byCommand && e.command.Confirm != ""
	if t.byCommand && e.command.NeededBy != nil {
		t.need = &need{names: e.command.NeededBy}
	} else if e.fault != Failing {
		t.need = e.needs[e.edge]
	}
	t.seen.from = e.log.now() - e.hold() - slices.Max(e.think)
	e.log.forget(t.seen.from)
	if e.err = e.holdFault(ctx, t, keptClosed); e.err != nil {
		e.halt = "a fault could not be injected"
		if t.healing > 0 {
			e.halt = "a fault could not be healed, and may still be on"
		}
		return nil, back
	}
	if !e.wait(ctx, 0, func() bool {
		back = e.baseline.recovery(e.update(t), &e.Plan)
		// Trouble at the last moment allowed must get the time to prove that it was the last.
		return back.settled || back.took > back.longestWait || t.seen.to-t.healed > back.longestWait+2*e.hold()+e.timeout+slices.Max(e.think)
	}) {
		e.halt = interrupted
		return nil, back
	}
	t.generator = e.log.generatorSince(t.began)
	if !back.recovered {
		e.halt = fmt.Sprintf("the system had not recovered from %s %s", title(e.edge), e.fault)
	}
	return t, back
}

func (e *exercise) update(t *trial) *trial {
	t.seen = e.log.since(t.seen.from)
	return t
}

// holdFault injects the fault, holds it, and heals it. Meanwhile the breakers of keptClosed stay closed.
func (e *exercise) holdFault(ctx context.Context, t *trial, keptClosed []*guard) (err error) {
	longest := e.baseline.longest(&e.Plan, t.guard, t.fault)
	for _, g := range keptClosed {
		restore, leaseErr := g.lease(ctx, e.Client, map[string]string{"breaker.force": "disabled"}, longest+ttlMargin)
		if leaseErr != nil {
			return leaseErr
		}
		defer func() { err = errors.Join(err, restore()) }()
	}
	var heal func() error
	if e.command != nil {
		e.injected = "by command"
		heal, err = e.command.inject()
	} else {
		e.injected = lease.Settings(t.guard.settings(t.fault))
		heal, err = t.guard.lease(ctx, e.Client, t.guard.settings(t.fault), longest+ttlMargin)
	}
	if err != nil {
		return err
	}
	defer func() {
		t.healing = e.log.now()
		err = heal()
		t.healed = e.log.now()
	}()
	t.began = e.log.now()
	e.say("%s: injected %s", e.label, e.injected)
	told := t.began
	e.wait(ctx, 0, func() bool {
		now := e.update(t).seen.to
		if now-told >= 5*time.Second && now-t.began < longest-time.Second {
			told = now
			e.say("%s: after %s, %s of requests fail or are late", e.label, show.Age(now-t.began), show.Percent(e.baseline.harmNow(t, nil, e.hold())))
		}
		return e.baseline.endFault(&e.Plan, t)
	})
	return nil
}
