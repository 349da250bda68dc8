// Package connections adds up the pools that lead to one database, over all
// callers and instances, and sets the total beside the database's limit.
package connections

import (
	"math"
	"slices"

	"github.com/resiltop/resiltop/scrape"
)

// Pool is one caller's pool for one dependency, over all its instances.
type Pool struct {
	Caller, Dependency, Target string
	// Kind is empty for a guard's bulkhead. Server is as in a [scrape.Bulkhead].
	Kind   scrape.PoolKind
	Server string

	Instances int
	// Size is the sum over the instances. It is +Inf if any has no limit.
	Size float64
	// planned means that the size is one to be set, and not today's.
	planned bool
}

// Pools are those of a fleet.
type Pools []Pool

// In lists the pools of the instances that are up.
func In(snapshot *scrape.Snapshot) (pools Pools) {
	for _, e := range snapshot.Edges {
		p := Pool{Caller: e.Caller, Dependency: e.Dependency, Target: e.Target}
		for _, in := range e.Instances {
			switch b := in.Bulkhead; {
			case in.Stale:
				continue
			case b != nil && b.Size.IsKnown():
				p.Size += b.Size.Max(b.MaxSize).Plus(b.Reserve).Or(0)
			case b != nil && b.Unlimited, b == nil && in.Policy != nil:
				p.Size = math.Inf(1)
			default:
				continue
			}
			if p.Instances++; in.Bulkhead != nil {
				p.Kind, p.Server = in.Bulkhead.Kind, in.Bulkhead.Server
			}
		}
		if p.Instances > 0 {
			pools = append(pools, p)
		}
	}
	return pools
}

func (all Pools) index(of Pool) int {
	return slices.IndexFunc(all, func(p Pool) bool { return p.Caller == of.Caller && p.Dependency == of.Dependency })
}

// Includes reports whether that pool is among them.
func (all Pools) Includes(caller, dependency string) bool {
	return all.index(Pool{Caller: caller, Dependency: dependency}) >= 0
}

// Plan puts a pool in the place of today's. Its caller's other pools then have as many instances.
func (all Pools) Plan(planned Pool) Pools {
	planned.planned = true
	i := all.index(planned)
	if i < 0 {
		return append(all, planned)
	}
	planned.Kind, planned.Server = all[i].Kind, all[i].Server
	for j := range all {
		if p := &all[j]; p.Caller == planned.Caller {
			p.Size, p.Instances = math.Ceil(p.Size*float64(planned.Instances)/float64(p.Instances)), planned.Instances
		}
	}
	all[i] = planned
	return all
}

// Configure adds the pool of a policy file, as one instance. If that pool is
// running too, each of its instances counts, at the greater of the two sizes.
func (all Pools) Configure(file Pool) Pools {
	i := all.index(file)
	if i < 0 || file.Caller == "" {
		return append(all, file)
	}
	all[i].Size = max(all[i].Size, file.Size*float64(all[i].Instances))
	return all
}
