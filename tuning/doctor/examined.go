package doctor

import (
	"cmp"
	"fmt"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilyaml"
	"github.com/resiltop/resiltop/scrape"
)

// examined is one guard on one instance, or in one file.
type examined struct {
	Guard
	target, where string
	// policy has its defaults. It is zero unless hasPolicy.
	policy    resil.Policy
	hasPolicy bool
	// seen is all unknown for a file, and while a fault is injected.
	seen     scrape.Counts
	injected bool
	pool     *scrape.Bulkhead
	live     bool
	// middleware means that the service counts incoming requests with resil,
	// and so takes part in passing deadlines down and "already retried" up.
	middleware bool
	spring     *resilyaml.Entry

	// neighbours are the guards of the same instance or file, this one included.
	neighbours []*examined
	// callers call this guard's service; callees are the guards of its target.
	callers, callees []*examined
}

func guardsInFile(file *resilyaml.File) []*examined {
	// Named guards have the defaults merged in, so those are examined through them.
	entries := file.Guards
	if len(entries) == 0 && file.Defaults != nil {
		entries = []resilyaml.Entry{*file.Defaults}
	}
	guards := make([]*examined, len(entries))
	for i, entry := range entries {
		guards[i] = &examined{
			Guard:  Guard{file.Caller, entry.Name},
			target: cmp.Or(entry.Policy.Target, entry.Name), where: fmt.Sprintf("%s:%d", file.Path, entry.Line),
			policy: entry.Policy.WithDefaults(), hasPolicy: true, neighbours: guards,
		}
		if file.Spring {
			guards[i].spring = &entry
		}
	}
	return guards
}

func liveGuards(snapshot *scrape.Snapshot) []*examined {
	type process struct{ caller, source string }
	middleware := map[process]bool{}
	for _, server := range snapshot.Servers {
		middleware[process{server.Caller, server.Source}] = server.Window.Expired.IsKnown()
	}
	var guards []*examined
	neighbours := map[process][]*examined{}
	for _, edge := range snapshot.Edges {
		for _, in := range edge.Instances {
			own := process{edge.Caller, in.Source}
			p := &examined{
				Guard: Guard{edge.Caller, edge.Dependency}, target: edge.Target, where: in.Source,
				seen: in.Window, pool: in.Bulkhead, live: true, middleware: middleware[own],
			}
			if p.injected = in.Window.Injected.Or(0) > 0 || in.Policy != nil && in.Policy.Fault.On(); p.injected {
				p.seen = scrape.Counts{}
			}
			if in.Policy != nil {
				p.policy, p.hasPolicy = *in.Policy, true
			}
			guards, neighbours[own] = append(guards, p), append(neighbours[own], p)
		}
	}
	for _, p := range guards {
		p.neighbours = neighbours[process{p.Caller, p.where}]
	}
	return guards
}

func linkGuards(guards []*examined) {
	byCaller, byTarget := map[string][]*examined{}, map[string][]*examined{}
	for _, p := range guards {
		// A service that calls itself is no layer above itself.
		if p.Caller != p.target {
			byCaller[p.Caller] = append(byCaller[p.Caller], p)
			byTarget[p.target] = append(byTarget[p.target], p)
		}
	}
	for _, p := range guards {
		p.callers, p.callees = byTarget[p.Caller], byCaller[p.target]
	}
}
