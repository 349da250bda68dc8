package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/connections"
)

func addLimitsFlag(cmd *cobra.Command) connections.Limits {
	limits := connections.Limits{}
	cmd.Flags().Var(limits, "max-connections", "a database's limit on connections, where its exporter is not among the sources; repeatable")
	return limits
}

// addUpPools gives each plan for a database the total that the fleet would have with it.
func (f *sizeFlags) addUpPools(plans []sizePlan, snapshot *scrape.Snapshot) error {
	pools := connections.In(snapshot)
	for _, p := range plans {
		if p.size() > 0 {
			pools = pools.Plan(connections.Pool{
				Caller: p.Caller, Dependency: p.Dependency, Target: p.target, Instances: p.Instances, Size: float64(p.size()) * float64(p.Instances),
			})
		}
	}
	// A limit without a name is for the one pool that is sized, whatever that is called.
	if limit := f.limits[""]; limit > 0 && len(plans) == 1 && !slices.ContainsFunc(pools, func(p connections.Pool) bool { return p.Target == plans[0].target && p.IsOfADatabase() }) {
		delete(f.limits, "")
		f.limits[plans[0].target] = limit
	}
	if err := f.limits.Check(pools); err != nil {
		return fmt.Errorf("--max-connections: %w", err)
	}
	totals, unmatched := connections.Add(pools, snapshot, f.limits)
	for i := range plans {
		p := &plans[i]
		for _, total := range totals {
			if total.Includes(p.Caller, p.Dependency) {
				p.Database = cmp.Or(p.Database, total)
			}
		}
		if len(unmatched) > 0 && len(snapshot.Databases) > 0 && (p.Database != nil || unmatched.Includes(p.Caller, p.Dependency)) {
			p.unmatched = unmatched.Note()
		}
	}
	return nil
}

// databaseRemarks set the fleet's total beside the limit.
func (p sizePlan) databaseRemarks() (remarks []string) {
	total, when := p.Database, "with this size, "
	if p.size() == 0 {
		when = "today, "
	}
	switch {
	case total == nil:
	case total.Over:
		remarks = append(remarks, "Warning: "+when+total.String()+". Fix: "+total.Fix()+".")
	default:
		remarks = append(remarks, "In all: "+when+total.String()+".")
	}
	if p.unmatched != "" {
		remarks = append(remarks, "Note: "+p.unmatched+".")
	}
	return remarks
}
