package cause

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

// A guard's call may wait for a connection pool in the same process. The guard
// counts that wait as the database's time, and the pool's own metrics tell it apart.

const (
	// waitingShare is the part of a guard's calls in flight that must be waiting for the pool.
	waitingShare = 0.25
	// A pool with another name is beneath a guard if the two count as many calls, within countsDiffer.
	countsDiffer = 0.3
)

// layers is a guard, and the full connection pool that its calls wait for.
type layers struct {
	guard, pool *Edge
	// Of the mean number of calls inFlight, some are holding a connection and some waiting. answers is a rate.
	inFlight, holding, waiting, answers float64
}

func (e *Edge) poolKind() scrape.PoolKind {
	for _, in := range e.Live {
		if in.Bulkhead != nil {
			return in.Bulkhead.Kind
		}
	}
	return ""
}

// layersOf takes either of the two edges.
func layersOf(e *Edge) (layers, bool) {
	if !e.troubled() && !e.isFullNow() {
		return layers{}, false
	}
	for _, other := range e.From.Out {
		l := layers{guard: e, pool: other}
		if e.poolKind() != "" {
			l = layers{guard: other, pool: e}
		}
		if l.pool.poolKind() == "" || l.guard.poolKind() != "" || l.pool.Pool.Nearly == 0 && !l.pool.isFullNow() {
			continue
		}
		// The window is steadier, but may still hold the calls from before the pool filled.
		if latest, window := l.measured(true), l.measured(false); latest.sameCalls() || window.sameCalls() {
			return latest, latest.holding > 0
		}
	}
	return layers{}, false
}

func (e *Edge) isFullNow() bool { return e.poolKind() != "" && e.Any(isFullNow) }

func isFullNow(in *measure.Instance) bool {
	return in.Bulkhead != nil && in.Bulkhead.InUse.Over(in.Bulkhead.Size).Or(0) >= 1
}

// measured goes by Little's Law, on the instances whose pool is full or has calls waiting.
func (l layers) measured(latest bool) layers {
	for _, pool := range l.pool.Live {
		guard := l.guard.on(pool.Source)
		if guard == nil || pool.Bulkhead == nil {
			continue
		}
		g, p, holding := &guard.Window, &pool.Window, pool.MeanInUse()
		expected := scrape.Known(pool.Bulkhead.Size.Or(0) * guard.Step.Seconds / l.guard.Health.Baseline.Mean)
		if latest && isFullNow(pool) && guard.Step.Ended().Max(expected).Or(0) >= measure.EnoughCalls {
			g, p, holding = &guard.Step, &pool.Step, pool.Bulkhead.InUse.Or(0)
		}
		calls := g.Rate(g.BusySeconds.Max(g.SlotTime.Sum)).Or(0)
		waiting, counted := cmp.Or(p.Rate(p.WaitSeconds), pool.Bulkhead.Queued).Get()
		if !counted && l.guard.Target == l.pool.Target {
			waiting = calls - holding
		}
		if waiting > 0 || isFullNow(pool) {
			l.inFlight, l.holding, l.waiting = l.inFlight+calls, l.holding+holding, l.waiting+max(waiting, 0)
			l.answers += g.Rate(cmp.Or(g.Ended(scrape.Success, scrape.Ignored), g.SlotTime.Count)).Or(0)
		}
	}
	return l
}

// sameCalls reports that much of the guard's calls wait for this pool.
func (l layers) sameCalls() bool {
	agree := l.guard.To.Server == nil && math.Abs(l.holding+l.waiting-l.inFlight) <= countsDiffer*l.inFlight
	return (agree || l.guard.Target == l.pool.Target) && l.holding > 0 && l.inFlight > 0 && l.waiting >= waitingShare*l.inFlight
}

func (e *Edge) on(source string) *measure.Instance {
	if i := slices.IndexFunc(e.Live, func(in *measure.Instance) bool { return in.Source == source }); i >= 0 {
		return e.Live[i]
	}
	return nil
}

// held is the seconds of a connection that each answer takes. It is not known while none comes.
func (l layers) held() scrape.Value { return scrape.Known(l.holding / l.answers) }

// databaseIsIll reports a pool that is full because each call holds its connection longer.
func (l layers) databaseIsIll() bool {
	held, answering := l.held().Get()
	usual := l.guard.Health.Baseline
	return !answering || usual.Known && held >= 2*usual.Mean || !usual.Known && held > health.Patience
}

// beneath decides between a guard's database and the pool in between, where
// calls wait for one. Either edge leads to the same fault.
func (b *Blame) beneath(e *Edge) (f *Fault, decided bool) {
	l, found := layersOf(e)
	switch {
	case !found:
		if evidence := e.heldLong(); evidence != "" {
			return b.keep(slowDatabase(e, evidence)), true
		}
		return nil, false
	case !l.databaseIsIll():
		return b.keep(l.starvedPool()), true
	case e == l.pool:
		return b.OfCalls(l.guard), true
	}
	return nil, false
}

func (l layers) starvedPool() *Fault {
	held := l.held().Or(0)
	f := inGuard(l.pool, Undersized, fmt.Sprintf("%s; a call waits %s for a connection, and holds it %s",
		l.pool.PoolEvidence(), show.Seconds(held*l.waiting/l.holding), show.Seconds(held)))
	f.Harm += l.waiting
	f.has("too small a pool")
	f.Action = fmt.Sprintf("Raise %s, if %s can take the load: the calls of %s wait for a connection, and not for their answer.",
		l.pool.sizeSetting(), l.guard.Target, l.guard.Edge)
	return f
}

// StarvedBy returns the connection pool that is too small for a guard's calls, or nil.
func (e *Edge) StarvedBy() *Edge {
	if l, found := layersOf(e); found && l.guard == e && !l.databaseIsIll() {
		return l.pool
	}
	return nil
}

// HeldUpByDatabase reports a connection pool that is full because its database is slow.
func (e *Edge) HeldUpByDatabase() bool {
	l, found := layersOf(e)
	return found && l.pool == e && l.databaseIsIll() || !found && e.heldLong() != ""
}

func (e *Edge) sizeSetting() string {
	switch kind := e.poolKind(); {
	case kind.SizeSetting() != "":
		return kind.SizeSetting()
	case kind != "":
		return "the pool's size"
	case e.Any(func(in *measure.Instance) bool { return in.Bulkhead != nil && in.Bulkhead.MaxSize.IsKnown() }):
		return "coreThreadPoolSize"
	}
	return e.Named("bulkhead.size", "the pool's limit")
}
