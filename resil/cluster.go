package resil

import (
	"fmt"
	"slices"
)

const maxMembers = 1000

// Cluster spreads a guard's calls over several instances of its dependency.
// Call it with [Failover], [Failfast], [Failsafe], [Fork] or [Broadcast], or
// through resilqueue.Failback.
//
// Each member has a breaker of its own, with the guard's settings. The guard's
// breaker opens when all of theirs have, or when calls that go to no member fail.
type Cluster struct {
	g       *Guard
	members members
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
	now := g.lock()
	defer g.unlock()
	if g.circuit.members != nil {
		return nil, fmt.Errorf("making a cluster of %s: it already has one; share that, or change it with SetMembers", g.name)
	}
	g.circuit.members = &c.members
	c.members.configure(g.policy.Load().breakerSettings(), now) // The policy may just have changed.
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
	now := c.g.lock()
	defer c.g.unlock()
	c.members.replace(names, c.g.policy.Load().breakerSettings(), now)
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
