package resil

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/resiltop/resiltop/resil/internal/demand"
)

// Guard protects one caller's calls to one dependency. It is safe for
// concurrent use, and runs nothing in the background.
type Guard struct {
	name        string
	started     time.Time
	hooks       []Hook
	log         guardLog
	policy      atomic.Pointer[Policy] // with defaults
	overrides   overrides
	refusals    refusals
	reports     stateReports
	classifiers atomic.Pointer[[]func(error) error]

	// One lock lets a scrape see counts that agree with each other. Take it with lock.
	mu                       sync.Mutex
	counts                   guardCounts
	circuit                  circuit
	bulkhead                 bulkhead
	demand                   demand.Model
	limiter                  *rate.Limiter // nil without a rate limit
	retryBudget, hedgeBudget budget
	latency                  *latencyTracker // nil unless hedges wait for the P95
	fault                    *injection      // nil while none is on
	faultEnded               time.Duration   // if there has been one
}

func newGuard(name string, p Policy, hooks []Hook, logger func() *slog.Logger) (*Guard, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	g := &Guard{
		name:        name,
		hooks:       hooks,
		log:         guardLog{logger: logger, panics: rate.Sometimes{First: stateLogBurst, Interval: stateLogInterval}},
		started:     time.Now(),
		refusals:    newRefusals(name),
		retryBudget: newBudget(10),
		hedgeBudget: newBudget(1),
	}
	g.apply(p)
	g.overrides.configure(p)
	return g, nil
}

// Name returns the name of the dependency.
func (g *Guard) Name() string { return g.name }

// Policy returns the settings in force, defaults and overrides included.
func (g *Guard) Policy() Policy { return *g.policy.Load() }

// State returns the state of the breaker. A guard without one is closed.
func (g *Guard) State() BreakerState {
	now := g.lock()
	defer g.unlock()
	return breakerStates[g.circuit.history(now).State]
}

// OnStateChange has f told of each later change of the breaker's state, in order
// and outside every lock. It runs during the call or scrape that sees the
// change, so it should be quick. It replaces any earlier f.
func (g *Guard) OnStateChange(f func(from, to BreakerState)) {
	g.State() // A change that is due belongs to the earlier f.
	g.reports.setCallback(f)
}

// apply changes the settings in place. Calls in flight keep the time limits
// and retry settings that they began with.
func (g *Guard) apply(p Policy) {
	p = p.WithDefaults()
	now := g.lock()
	defer g.unlock()
	g.policy.Store(&p)
	g.limiter = adjustLimiter(g.limiter, p.RateLimit)
	g.circuit.configure(p.breakerSettings(), now)
	// An adaptive limit may be turned on in the middle of an overload.
	g.bulkhead.configure(p.Bulkhead, g.started, g.counts.attemptTime.medianUnder(p.Timeout/2), now)
	if p.Hedge == (Hedge{}) || p.Hedge.Delay > 0 {
		g.latency = nil
	} else if g.latency == nil {
		g.latency = new(latencyTracker)
	}
	if g.fault != nil {
		g.faultEnded = now
	}
	g.fault = g.fault.replacedBy(p.Fault, g.name)
}

func (g *Guard) now() time.Duration { return time.Since(g.started) }

// lock returns the time, which therefore never goes back for what the lock protects.
func (g *Guard) lock() (now time.Duration) {
	g.mu.Lock()
	return g.now()
}

// unlock releases the lock, and then reports any changes of state.
func (g *Guard) unlock() {
	if changes := g.circuit.takeChanges(); len(changes) > 0 {
		g.reports.hold(changes...)
		defer g.reports.release(&g.log)
	}
	g.mu.Unlock()
}
