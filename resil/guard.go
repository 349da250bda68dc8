package resil

import (
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Guard protects one caller's calls to one dependency. It is safe for
// concurrent use, and runs nothing in the background.
type Guard struct {
	name      string
	started   time.Time
	policy    atomic.Pointer[Policy] // with defaults
	overrides overrides
	refusals  refusals
	// These decide whether contexts are light.
	calm, derived atomic.Bool

	// Calls read the fields above without the lock, and write those below.
	_ [cacheLine]byte

	// One lock, taken twice a call, is cheaper than the dozen atomic updates
	// that it replaces, and lets a scrape see counts that agree with each other.
	// What every call writes lies together, so that few lines move between cores.
	mu          sync.Mutex
	latest      time.Duration // see tick
	retryBudget budget
	counts      guardCounts
	demand      demand
	bulkhead    bulkhead
	breaker     breaker
	limiter     *rate.Limiter // nil without a rate limit
	hedgeBudget budget
	latency     *latencyTracker // nil unless hedges wait for the P95
	alarm       alarm
	calmRun     int
	onChange    func(from, to BreakerState)
	notifying   bool
}

const cacheLine = 64

func newGuard(name string, p Policy) (*Guard, error) {
	g := &Guard{
		name:        name,
		started:     time.Now(),
		refusals:    newRefusals(name),
		retryBudget: newBudget(10),
		hedgeBudget: newBudget(1),
	}
	if err := g.apply(p); err != nil {
		return nil, err
	}
	g.overrides.configure(p)
	return g, nil
}

// Name returns the name of the dependency.
func (g *Guard) Name() string { return g.name }

// Policy returns the settings in force, defaults and overrides included.
func (g *Guard) Policy() Policy { return *g.policy.Load() }

// OnStateChange has f told of each later change of the breaker's state, in order
// and outside every lock. It runs during the call or scrape that sees the
// change, so it should be quick. It replaces any earlier f.
func (g *Guard) OnStateChange(f func(from, to BreakerState)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.onChange, g.breaker.watched, g.breaker.changes = f, f != nil, nil
}

// apply changes the settings in place. Calls in flight keep the time limits
// and retry settings that they began with. It runs no callback: the caller
// calls notify once it holds no lock.
func (g *Guard) apply(p Policy) error {
	if err := p.Validate(); err != nil {
		return err
	}
	p = p.WithDefaults()
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.tick(g.now())
	g.policy.Store(&p)
	g.limiter = adjustLimiter(g.limiter, p.RateLimit)
	g.breaker.configure(p.Breaker, now)
	g.bulkhead.configure(p.Bulkhead, now)
	if p.Hedge == (Hedge{}) || p.Hedge.Delay > 0 {
		g.latency = nil
	} else if g.latency == nil {
		g.latency = new(latencyTracker)
	}
	return nil
}

func (g *Guard) now() time.Duration { return time.Since(g.started) }

// timeAt turns a moment into a time. It starts from a recent reading, as the
// wall clock may have been set since the guard began.
func (g *Guard) timeAt(recent time.Time, at time.Duration) time.Time {
	return recent.Add(at - recent.Sub(g.started))
}

// tick keeps time from going back for goroutines that read the clock in one
// order and got the lock in another. The lock must be held.
func (g *Guard) tick(now time.Duration) time.Duration {
	g.latest = max(g.latest, now)
	return g.latest
}

// lock is mu.Lock for the path of every call, where the lock is held for less
// time than sync.Mutex pauses before it looks again.
func (g *Guard) lock() {
	const looks = 200
	for range looks {
		if g.mu.TryLock() {
			return
		}
	}
	g.mu.Lock()
}

// unlock releases the lock, and then reports any changes of state.
func (g *Guard) unlock() {
	changed := len(g.breaker.changes) > 0
	g.mu.Unlock()
	if changed {
		g.notify()
	}
}

// notify runs the callback for changes not yet reported. One goroutine at a
// time does so, which keeps them in order.
func (g *Guard) notify() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.notifying {
		return
	}
	g.notifying = true
	for len(g.breaker.changes) > 0 {
		change := g.breaker.changes[0]
		g.breaker.changes = g.breaker.changes[1:]
		g.report(g.onChange, change)
	}
	g.notifying = false
}

// report calls the callback with the lock let go. Its panic stops here, as it
// would otherwise leak the slot of whichever call happened to see the change.
func (g *Guard) report(f func(from, to BreakerState), change stateChange) {
	g.mu.Unlock()
	defer g.mu.Lock()
	defer func() {
		if value := recover(); value != nil {
			g.logPanic("the state-change callback", value)
		}
	}()
	f(change.from, change.to)
}

func (g *Guard) logPanic(where string, value any) {
	slog.Error("resil: panic in "+where, "dependency", g.name, "panic", value, "stack", string(debug.Stack()))
}
