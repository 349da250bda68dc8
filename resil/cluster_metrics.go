package resil

import "slices"

var (
	membersFamily        = perGuard("cluster_members", "Members of the cluster.")
	membersOutFamily     = perGuard("cluster_members_out", "Members whose breakers are not passing normal traffic.")
	clusterRefusedFamily = perGuard("cluster_refused_total", "Failover and forking calls refused because they were not declared idempotent.")
	memberOutFamily      = perGuard("cluster_member_out", "1 while the member's breaker is not passing normal traffic.", "member")
	memberAttemptsFamily = perGuard("cluster_member_attempts_total", "Attempts on the member.", "member")
	memberFailuresFamily = perGuard("cluster_member_failures_total", "Attempts that counted against the member.", "member")
	memberTripsFamily    = perGuard("cluster_member_trips_total", "Times that the member's breaker opened.", "member")
)

func (c *Cluster) collect(p page) {
	type reading struct {
		name                           string
		out, attempts, failures, trips uint64
	}
	c.g.mu.Lock()
	now := c.g.tick(c.g.now())
	readings := make([]reading, len(c.members))
	for i, m := range c.members {
		readings[i] = reading{name: m.name, attempts: m.attempts, failures: m.failures}
		if m.breaker.current(now).refusing() {
			readings[i].out = 1
		}
		readings[i].trips = m.breaker.transitions[slices.Index(breakerStates[:], StateOpen)]
	}
	refused := c.refused
	c.g.unlock()

	var out uint64
	for _, r := range readings {
		out += r.out
		p.add(memberOutFamily, float64(r.out), r.name)
		p.add(memberAttemptsFamily, float64(r.attempts), r.name)
		p.add(memberFailuresFamily, float64(r.failures), r.name)
		p.add(memberTripsFamily, float64(r.trips), r.name)
	}
	p.add(membersFamily, float64(len(readings)))
	p.add(membersOutFamily, float64(out))
	p.add(clusterRefusedFamily, float64(refused))
}
