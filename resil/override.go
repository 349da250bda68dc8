package resil

import (
	"crypto/rand"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resiltop/resiltop/resil/resiladmin"
)

// overrides holds a guard's configured policy and what operators put on top.
type overrides struct {
	mu         sync.Mutex
	configured Policy
	// waiting is a newer configured policy that the overrides contradict.
	waiting *Policy
	stack   overrideStack
	serial  int
	edits   []edit // that can be undone, oldest first
	// version is random, so that one from before a restart never matches.
	version string
	expiry  *time.Timer
	log     *slog.Logger // set by the first override

	// shown is read by scrapes, which must not wait for a change.
	shown atomic.Pointer[overrideStack]
}

// configure records the policy that a new guard was given, before defaults.
func (o *overrides) configure(p Policy) { o.configured, o.version = p, newID() }

func newID() string { return rand.Text()[:10] }

// list returns the overrides in force, one for each setting. It takes no lock.
func (o *overrides) list() []override {
	if shown := o.shown.Load(); shown != nil {
		return *shown
	}
	return nil
}

// lockOverrides also holds back reports of state, as their callback may change the policy.
func (g *Guard) lockOverrides() {
	g.overrides.mu.Lock()
	g.reports.hold()
}

func (g *Guard) unlockOverrides() {
	g.overrides.mu.Unlock()
	g.reports.release(&g.log)
}

// SetPolicy replaces the configured policy, with calls in flight. Operators'
// overrides stay on top of it. If one of them contradicts the new policy, the
// override wins: the policy waits, which is logged, until the override ends.
func (g *Guard) SetPolicy(p Policy) error {
	if err := p.Validate(); err != nil {
		return err
	}
	o := &g.overrides
	g.lockOverrides()
	var err error
	o.waiting = nil
	if p != o.configured {
		o.waiting = &p
		err = g.commit(o.stack)
	}
	state, log := g.adminState(), o.log
	g.unlockOverrides()

	if state.Waiting != "" {
		log.Warn("resil: a new policy waits for an override to end", "dependency", state.Dependency, "conflict", state.Waiting)
	}
	return err
}

// commit puts a stack in force, with the waiting policy if that now fits.
// overrides.mu must be held.
func (g *Guard) commit(stack overrideStack) error {
	o := &g.overrides
	configured := o.configured
	if o.waiting != nil && stack.fit(*o.waiting) == nil {
		configured = *o.waiting
	} else if err := stack.fit(configured); err != nil {
		return err
	}
	g.apply(stack.over(configured))
	if o.waiting != nil && *o.waiting == configured {
		o.waiting = nil
	}
	o.configured, o.stack, o.version = configured, stack, newID()

	shown := stack.visible()
	for i := range shown {
		shown[i].configured = configured.WithDefaults().Get(shown[i].setting)
	}
	o.shown.Store(&shown)

	if o.expiry != nil {
		o.expiry.Stop()
	}
	if times := stack.expiries(); len(times) > 0 {
		o.expiry = time.AfterFunc(time.Until(times[0]), g.expire)
	}
	return nil
}

// expire takes back the overrides whose time is up.
func (g *Guard) expire() {
	o := &g.overrides
	g.lockOverrides()
	left := o.stack.at(time.Now())
	ended := o.stack.minus(left)
	result, log := &resiladmin.Result{Before: g.adminState()}, o.log
	if len(ended) > 0 {
		_ = g.commit(left) // fit vouched for this stack when the overrides were made
	}
	g.completeResult(result)
	g.unlockOverrides()

	if len(ended) > 0 {
		logChange(log, "resil: override expired", result, "operator", ended[0].operator)
	}
}
