package resil

import (
	"fmt"
	"slices"
	"time"
)

const maxMembers = 1000

// Cluster spreads a guard's calls over several instances of its dependency.
// Call it with [Failover], [Failfast], [Failsafe], [Fork] or [Broadcast], or
// through resilqueue.Failback.
//
// Each member has a breaker of its own, with the guard's settings. The guard's
// breaker follows theirs: it is open only while all of them are.
type Cluster struct {
	g *Guard

	// These are under the guard's lock.
	members []*member
	policy  Breaker // what the members' breakers are configured with
	next    int
	refused uint64
}

type member struct {
	name               string
	breaker            breaker
	attempts, failures uint64
}

// NewCluster gives a guard its members, which are names of your choosing, such
// as base URLs. They appear in the metrics. The policy must set Breaker and Retry.
func NewCluster(g *Guard, members ...string) (*Cluster, error) {
	switch p := g.Policy(); {
	case p.Breaker == Breaker{}:
		return nil, fmt.Errorf("making a cluster of %s: its policy has no Breaker, so a dead member would never be taken out; set one", g.name)
	case p.Retry == Retry{}:
		return nil, fmt.Errorf("making a cluster of %s: its policy has no Retry; set Retry.Attempts to the number of members that a call may try", g.name)
	}
	c := &Cluster{g: g}
	if err := c.SetMembers(members...); err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.unlock()
	if g.breaker.cluster != nil {
		return nil, fmt.Errorf("making a cluster of %s: it already has one; share that, or change it with SetMembers", g.name)
	}
	g.breaker.cluster = c
	return c, nil
}

// Guard returns the guard that the cluster's calls go through.
func (c *Cluster) Guard() *Guard { return c.g }

// SetMembers replaces the members. Those that stay keep their breakers, and
// calls in flight are not disturbed.
func (c *Cluster) SetMembers(names ...string) error {
	if err := checkMembers(names); err != nil {
		return fmt.Errorf("setting the members of %s: %w", c.g.name, err)
	}
	c.g.mu.Lock()
	defer c.g.unlock()
	now := c.g.tick(c.g.now())
	old := map[string]*member{}
	for _, m := range c.members {
		old[m.name] = m
	}
	c.members = make([]*member, len(names))
	for i, name := range names {
		if c.members[i] = old[name]; c.members[i] == nil {
			c.members[i] = &member{name: name}
			c.members[i].breaker.configure(c.policy, now)
		}
	}
	return nil
}

func checkMembers(names []string) error {
	if len(names) == 0 || len(names) > maxMembers {
		return fmt.Errorf("there are %d; give 1 to %d", len(names), maxMembers)
	}
	for i, name := range names {
		if !validName(name) {
			return fmt.Errorf("the name %q must be %s", name, nameRule)
		}
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("%q is there twice", name)
		}
	}
	return nil
}

// state is that of the healthiest member. The lock must be held.
func (c *Cluster) state(now time.Duration) BreakerState {
	if p := c.g.breaker.policy; p != c.policy {
		c.policy = p
		for _, m := range c.members {
			m.breaker.configure(p, now)
		}
	}
	best := StateOpen
	for _, m := range c.members {
		switch state := m.breaker.current(now); state {
		case StateOpen:
		case StateHalfOpen:
			best = state
		default:
			return state
		}
	}
	return best
}

// admits reports whether any member has a permit to give. The lock must be held.
func (c *Cluster) admits(now time.Duration) bool {
	c.g.breaker.current(now)
	return slices.ContainsFunc(c.members, func(m *member) bool { return m.breaker.admits(now) })
}

// record passes a result on to the member that gave the permit. The lock must be held.
func (c *Cluster) record(p permit, now time.Duration, failed bool, took time.Duration) {
	if p.member == nil {
		return
	}
	if failed {
		p.member.failures++
	}
	p.member.breaker.record(permit{generation: p.generation}, now, failed, took)
	c.g.breaker.current(now)
}

// pick returns the next member in turn that is in and has not been tried, or
// nil. Only a call's first pick moves the turn on: otherwise a dead member
// would be first for every call. The lock must be held.
func (c *Cluster) pick(tried []*member, now time.Duration) *member {
	c.g.breaker.current(now)
	for i := range c.members {
		at := (c.next + i) % len(c.members)
		if m := c.members[at]; m.breaker.admits(now) && !slices.Contains(tried, m) {
			if len(tried) == 0 {
				c.next = at + 1
			}
			return m
		}
	}
	return nil
}

// pin gives an attempt a ticket from a member that pick has just found, so that
// its result goes to that member's breaker. The lock must be held.
func (a *attempt) pin(m *member, now time.Duration) {
	if !a.owner.pinned {
		a.owner.ticket.open = false
	}
	p := m.breaker.acquire(later(now+overrunGrace, a.call.policy.Timeout))
	p.member = m
	m.attempts++
	a.owner, a.pinned = a, true
	a.ticket = ticket{open: true, permit: p, start: now}
}
