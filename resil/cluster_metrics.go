package resil

import (
	"time"

	"github.com/resiltop/resiltop/resil/internal/breaker"
)

var (
	membersFamily        = perGuard("cluster_members", "Members of the cluster.")
	membersOutFamily     = perGuard("cluster_members_out", "Members whose breakers are not passing normal traffic.")
	clusterRefusedFamily = perGuard("cluster_refused_total", "Failover and forking calls refused because they were not declared idempotent.")
	memberOutFamily      = perGuard("cluster_member_out", "1 while the member's breaker is not passing normal traffic.", "member")
	memberAttemptsFamily = perGuard("cluster_member_attempts_total", "Attempts on the member.", "member")
	memberFailuresFamily = perGuard("cluster_member_failures_total", "Attempts that counted against the member.", "member")
	memberTripsFamily    = perGuard("cluster_member_trips_total", "Times that the member's breaker opened.", "member")
)

type clusterReading struct {
	members []memberReading
	refused uint64
}

type memberReading struct {
	name                           string
	out, attempts, failures, trips uint64
}

func (ms *members) read(now time.Duration) *clusterReading {
	c := &clusterReading{refused: ms.refused}
	for _, m := range ms.list {
		history := m.breaker.History(now)
		r := memberReading{name: m.name, attempts: m.attempts, failures: m.failures, trips: history.Entered[breaker.Open]}
		if history.State.Refusing() {
			r.out = 1
		}
		c.members = append(c.members, r)
	}
	return c
}

func (c *clusterReading) collect(p page) {
	var out uint64
	for _, r := range c.members {
		out += r.out
		p.add(memberOutFamily, float64(r.out), r.name)
		p.add(memberAttemptsFamily, float64(r.attempts), r.name)
		p.add(memberFailuresFamily, float64(r.failures), r.name)
		p.add(memberTripsFamily, float64(r.trips), r.name)
	}
	p.add(membersFamily, float64(len(c.members)))
	p.add(membersOutFamily, float64(out))
	p.add(clusterRefusedFamily, float64(c.refused))
}
