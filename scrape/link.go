package scrape

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
)

// link holds the reports on one caller's calls to one service, and makes rows
// of them. Each guard has limits of its own, and so a row of its own. Request
// telemetry on the same calls completes that row, or is the row without a guard.
type link struct {
	caller, target           string
	guards, requests, served []*edgeReport
}

func (l *link) add(r *edgeReport) {
	switch {
	case r.edge.AtCallee:
		l.served = append(l.served, r)
	case r.Rank == 0:
		l.guards = append(l.guards, r)
	default:
		l.requests = append(l.requests, r)
	}
}

func (l *link) rows() []*Edge {
	if len(l.requests)+len(l.served) == 0 {
		return l.rowsOf(l.guards)
	}
	var counting, others, pools []*edgeReport
	for _, g := range l.guards {
		switch {
		case g.edge.Coarse || !g.edge.Total.Arrivals.IsKnown():
			others = append(others, g)
		case g.countsBorrows():
			pools = append(pools, g)
		default:
			counting = append(counting, g)
		}
	}
	// The lead reports give the row its calls. Guards lead, unless only request telemetry has seen traffic.
	lead := countedOnce(l.requests)
	if anyTraffic(counting) || counting != nil && !anyTraffic(lead) {
		lead = counting
	} else if others = append(others, counting...); lead == nil {
		lead, others = others, nil
	}
	rows := l.rowsOf(lead)
	if rows == nil {
		rows = l.rowsOf(countedOnce(l.served))
		for _, row := range rows {
			row.CalleeOnly = true
		}
	} else if len(rows) == 1 {
		for _, r := range countedOnce(l.served) {
			rows[0].Served = addServer(rows[0].Served, r.served(l.target))
		}
	}
	return slices.Concat(l.complete(rows, lead, others), l.rowsOf(pools))
}

// countsBorrows is true of a connection pool, whose borrows are not the calls.
func (r *edgeReport) countsBorrows() bool {
	if pool := r.edge.Bulkhead; pool != nil && pool.Kind.Untimed() {
		return true
	}
	// A pool that times its borrows has no outcome but rejections, no retries and no policy.
	total := &r.edge.Total
	return total.SlotTime.Count.IsKnown() && total.Ended() == total.Calls[RejectedFull] && !total.FirstAttempts.IsKnown() && r.history.policy == nil
}

func anyTraffic(reports []*edgeReport) bool {
	return slices.ContainsFunc(reports, func(r *edgeReport) bool { return r.hasTraffic })
}

// complete fills the gaps in the rows from the reports that did not lead.
func (l *link) complete(rows []*Edge, lead, guards []*edgeReport) []*Edge {
	guardRows := l.rowsOf(guards)
	if len(rows) == 1 && len(l.requests) > 0 && !slices.Equal(lead, l.requests) {
		for _, other := range l.rowsOf(countedOnce(slices.DeleteFunc(slices.Clone(l.requests), isIn(lead)))) {
			completeRow(rows[0], other)
		}
	}
	if len(guardRows) == 0 || lead[0].Rank == 0 {
		return append(rows, guardRows...)
	}
	if len(rows) == 1 && len(guardRows) == 1 {
		if !guards[0].edge.Coarse {
			rows[0].Dependency = guardRows[0].Dependency
		}
		guardRows[0].Dependency, guardRows[0].Instances = rows[0].Dependency, completeRow(rows[0], guardRows[0])
	}
	// These guards' calls are in the rows already, so only their breakers and pools are kept.
	for _, row := range guardRows {
		for i := range row.Instances {
			in := &row.Instances[i]
			in.Window, in.Step, in.Total = Counts{}, Counts{}, Counts{}
		}
	}
	if len(rows) == 1 && len(guardRows) == 1 {
		limited := slices.DeleteFunc(guardRows[0].Instances, func(in Instance) bool { return in.Breaker == nil && in.Bulkhead == nil })
		rows[0].Instances = append(rows[0].Instances, limited...)
		return rows
	}
	return append(rows, guardRows...)
}

func isIn(reports []*edgeReport) func(*edgeReport) bool {
	set := make(map[*edgeReport]bool, len(reports))
	for _, r := range reports {
		set[r] = true
	}
	return func(r *edgeReport) bool { return set[r] }
}

// rowsOf gives a row for each dependency, with an instance for each process.
func (l *link) rowsOf(reports []*edgeReport) (rows []*Edge) {
	slices.SortStableFunc(reports, func(a, b *edgeReport) int {
		return cmp.Or(strings.Compare(a.dependency, b.dependency), strings.Compare(a.name, b.name))
	})
	for from, to := 0, 0; from < len(reports); from = to {
		for to < len(reports) && reports[to].dependency == reports[from].dependency {
			to++
		}
		rows = append(rows, l.row(reports[from:to]))
	}
	return rows
}

func (l *link) row(reports []*edgeReport) *Edge {
	row := &Edge{
		Caller: l.caller, Dependency: reports[0].dependency, Target: l.target, Outside: reports[0].edge.Outside,
		Instances: make([]Instance, 0, len(reports)), Members: membersOf(reports),
	}
	for i, r := range reports {
		in := r.instance()
		if i == 0 || r.name != reports[i-1].name || r.Rank == 0 {
			row.Instances = append(row.Instances, in)
			continue
		}
		to := &row.Instances[len(row.Instances)-1]
		to.InFlight, to.Covers = to.InFlight.Plus(in.InFlight), max(to.Covers, in.Covers)
		to.Window, to.Step, to.Total = to.Window.Beside(in.Window), to.Step.Beside(in.Step), to.Total.Beside(in.Total)
	}
	return row
}

func membersOf(reports []*edgeReport) (members []Member) {
	var positions map[string]int
	for _, r := range reports {
		if r.stale() || len(r.edge.ByMember) == 0 {
			continue
		}
		if positions == nil {
			positions = map[string]int{}
		}
		for _, read := range r.edge.ByMember {
			i, found := positions[read.Name]
			if !found {
				i, positions[read.Name], members = len(members), len(members), append(members, Member{Name: show.Text(read.Name)})
			}
			m, t := &members[i], r.history.members[read.Name]
			m.Out, m.Window, m.Step, m.Total = m.Out || read.Out, m.Window.Beside(t.window.sum()), m.Step.Beside(t.step), m.Total.Beside(read.Total)
		}
	}
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	return members
}

// completeRow fills each instance from the same one in another system's row,
// and returns the other's instances that have no match.
func completeRow(row, other *Edge) (unmatched []Instance) {
	if row.Members == nil {
		row.Members = other.Members
	}
	for _, from := range other.Instances {
		i, found := slices.BinarySearchFunc(row.Instances, from.Source, func(in Instance, source string) int { return strings.Compare(in.Source, source) })
		if len(row.Instances) == 1 && len(other.Instances) == 1 && !from.Summed && !row.Instances[0].Summed {
			i, found = 0, from.Stale == row.Instances[0].Stale
		}
		if !found {
			unmatched = append(unmatched, from)
			continue
		}
		in := &row.Instances[i]
		in.Breaker, in.Bulkhead, in.InFlight = cmp.Or(in.Breaker, from.Breaker), cmp.Or(in.Bulkhead, from.Bulkhead), cmp.Or(in.InFlight, from.InFlight)
		in.Members, in.MembersOut, in.Panic = cmp.Or(in.Members, from.Members), cmp.Or(in.MembersOut, from.MembersOut), in.Panic || from.Panic
		// Two pages are read at different times, so only on one do the counts cover the same calls.
		if in.Source == from.Source {
			completeCounts(&in.Window, &from.Window)
			completeCounts(&in.Step, &from.Step)
			completeCounts(&in.Total, &from.Total)
		}
	}
	return unmatched
}

func completeCounts(c, from *Counts) {
	if c.Seconds != from.Seconds && math.Abs(c.Seconds-from.Seconds) > c.Seconds/10 {
		return
	}
	if !c.SlotTime.Count.IsKnown() || c.SlotTime.Buckets == nil && from.SlotTime.Buckets != nil {
		c.SlotTime = from.SlotTime
	}
	if !c.Calls[Success].IsKnown() && from.Calls[Success].IsKnown() {
		for o := range NumOutcomes {
			c.Calls[o] = cmp.Or(c.Calls[o], from.Calls[o])
		}
	}
	if !c.Retries.IsKnown() {
		c.FirstAttempts, c.Retries, c.RetriesAtLeast = from.FirstAttempts, from.Retries, from.RetriesAtLeast
	}
	c.RetriesOverBudget, c.RetriesExhausted = cmp.Or(c.RetriesOverBudget, from.RetriesOverBudget), cmp.Or(c.RetriesExhausted, from.RetriesExhausted)
	c.Waits, c.WaitSeconds = cmp.Or(c.Waits, from.Waits), cmp.Or(c.WaitSeconds, from.WaitSeconds)
}
