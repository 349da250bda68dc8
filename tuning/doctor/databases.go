package doctor

import (
	"math"

	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/connections"
)

// overLimitRule is about a database and all its callers, so it is no rule of one guard.
const overLimitRule = "pools_exceed_database"

func poolsOf(guards []*examined, snapshot *scrape.Snapshot) connections.Pools {
	pools := connections.In(snapshot)
	for _, p := range guards {
		// Without a bulkhead, Spring still has a connection pool, which its file does not show us.
		if p.live || p.spring != nil && p.poolSize() == 0 {
			continue
		}
		file := connections.Pool{Caller: p.Caller, Dependency: p.Dependency, Target: p.target, Instances: 1, Size: p.poolSize()}
		if file.Size == 0 {
			file.Size = math.Inf(1)
		}
		pools = pools.Configure(file)
	}
	return pools
}

func (d *Diagnosis) addUpPools(guards []*examined, snapshot *scrape.Snapshot, limits connections.Limits) error {
	pools := poolsOf(guards, snapshot)
	if err := limits.Check(pools); err != nil {
		return err
	}
	totals, unmatched := connections.Add(pools, snapshot, limits)
	for _, total := range totals {
		if !total.Over {
			d.Notes = append(d.Notes, total.String())
			continue
		}
		found := Finding{Rule: overLimitRule, Guard: Guard{Dependency: total.Database}, Message: total.String(), Fix: total.Fix(), Where: total.Sources}
		for _, p := range guards {
			if len(total.Sources) == 0 && total.Includes(p.Caller, p.Dependency) {
				found.Where = append(found.Where, p.where)
			}
		}
		d.Findings = append(d.Findings, found)
	}
	if len(unmatched) > 0 && len(snapshot.Databases) > 0 {
		d.Notes = append(d.Notes, unmatched.Note())
	}
	return nil
}
