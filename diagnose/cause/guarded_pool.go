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

// guardedPool is a guard, and the full connection pool that its calls wait for.
type guardedPool struct {
	guard, pool *Edge
	// inFlight is the mean number of the guard's calls. Of those, holding have a connection and waiting
	// wait for one. answers is per second.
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

// guardedPoolOf finds the guard and the pool from either one's edge.
func guardedPoolOf(e *Edge) (guardedPool, bool) {
	if !e.inTrouble() && !e.isFullNow() {
		return guardedPool{}, false
	}
	for _, other := range e.From.Out {
		l := guardedPool{guard: e, pool: other}
		if e.poolKind() != "" {
			l = guardedPool{guard: other, pool: e}
		}
		if l.pool.poolKind() == "" || l.guard.poolKind() != "" || l.pool.Pool.NearlyFull == 0 && !l.pool.isFullNow() {
			continue
		}
		// The window is steadier, but may still hold the calls from before the pool filled.
		if latest, window := l.measured(true), l.measured(false); latest.sameCalls() || window.sameCalls() {
			return latest, latest.holding > 0
		}
	}
	return guardedPool{}, false
}

func (e *Edge) isFullNow() bool { return e.poolKind() != "" && e.Any(isFullNow) }

func isFullNow(in *measure.Instance) bool {
	return in.Bulkhead != nil && in.Bulkhead.InUse.Over(in.Bulkhead.Size).Or(0) >= 1
}

// measured fills in the counts by Little's Law, from the latest step or from the window. It covers the
// instances whose pool is full or has calls waiting.
func (l guardedPool) measured(latest bool) guardedPool {
	for _, pool := range l.pool.Live {
		guard := l.guard.instanceOn(pool.Source)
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
func (l guardedPool) sameCalls() bool {
	agree := l.guard.To.Server == nil && math.Abs(l.holding+l.waiting-l.inFlight) <= countsDiffer*l.inFlight
	return (agree || l.guard.Target == l.pool.Target) && l.holding > 0 && l.inFlight > 0 && l.waiting >= waitingShare*l.inFlight
}

func (e *Edge) instanceOn(source string) *measure.Instance {
	if i := slices.IndexFunc(e.Live, func(in *measure.Instance) bool { return in.Source == source }); i >= 0 {
		return e.Live[i]
	}
	return nil
}

// held is the seconds of a connection that each answer takes. It is not known while none comes.
func (l guardedPool) held() scrape.Value { return scrape.Known(l.holding / l.answers) }

// databaseIsSlow reports a pool that is full because each call holds its connection longer.
func (l guardedPool) databaseIsSlow() bool {
	held, answering := l.held().Get()
	usual := l.guard.Health.Baseline
	return !answering || usual.Known && held >= 2*usual.Mean || !usual.Known && held > health.Patience
}

// poolOrDatabase decides between a guard's database and the pool in between, where
// calls wait for one. Either edge leads to the same fault.
func (b *Blame) poolOrDatabase(e *Edge) (f *Fault, decided bool) {
	l, found := guardedPoolOf(e)
	switch {
	case !found:
		f = b.behindUntimedPool(e)
		return f, f != nil
	case !l.databaseIsSlow():
		return b.merge(l.undersized()), true
	case e == l.pool:
		return b.OfCalls(l.guard), true
	}
	return nil, false
}

func (l guardedPool) undersized() *Fault {
	held := l.held().Or(0)
	f := inGuard(l.pool, Undersized, fmt.Sprintf("%s; a call waits %s for a connection, and holds it %s",
		l.pool.PoolEvidence(), show.Seconds(held*l.waiting/l.holding), show.Seconds(held)))
	f.Harm += l.waiting
	f.has("too small a pool")
	f.Action = fmt.Sprintf("Raise %s, if %s can take the load: the calls of %s wait for a connection, and not for their answer.",
		l.pool.sizeSetting(), l.guard.Target, l.guard.Edge)
	return f
}

// WaitsForSmallPool returns the connection pool that is too small for a guard's calls, or nil.
func (e *Edge) WaitsForSmallPool() *Edge {
	if l, found := guardedPoolOf(e); found && l.guard == e && !l.databaseIsSlow() {
		return l.pool
	}
	return nil
}

// HeldUpByDatabase reports a connection pool that is full because its database is slow.
func (e *Edge) HeldUpByDatabase() bool {
	l, found := guardedPoolOf(e)
	return found && l.pool == e && l.databaseIsSlow() || !found && e.heldLong() != ""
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
