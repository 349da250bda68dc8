package dialect

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// SummedPage holds the answers to the queries that [Family.Sums] describes, for one step.
type SummedPage struct{ edges, servers Page }

var instanceCount = Family{name: "instances"}

// Add takes a sample whose value is what was counted in the step.
func (p *SummedPage) Add(sum *Sum, f *Family, s text.Sample) error {
	if sum.Counting {
		counting := instanceCount
		counting.dialect = f.dialect
		f = &counting
	}
	s.At = time.Time{}
	if sum.OfServers {
		return p.servers.AddTo(f, s)
	}
	p.edges.summed = true
	return p.edges.AddTo(f, s)
}

func namesService(label string) bool {
	return slices.Contains(nameLabels, label) || slices.Contains(workloadLabels, label) || label == "namespace"
}

// Read gives a process for each service's edges, and one for each instance that serves.
func (p *SummedPage) Read(at time.Time, step time.Duration) *measure.Reading {
	r := &measure.Reading{At: at}
	for _, page := range []*Page{&p.edges, &p.servers} {
		var identities []text.Labels
		for _, in := range page.instances {
			identities = append(identities, in.identity)
		}
		for i, name := range NameInstances(identities) {
			in := page.instances[i]
			process := &measure.Process{Name: name, Address: safeCopy(withoutSecrets(in.identity.Get("instance"))), Seconds: step.Seconds()}
			in.readSummed(process, r)
			if page == &p.edges {
				process.Name, process.Servers = safeCopy(fmt.Sprintf("sum of {%.500s}", strings.TrimSuffix(string(in.identity), ","))), nil
			} else {
				process.Edges = nil
			}
			if len(process.Edges)+len(process.Servers) > 0 {
				r.Processes = append(r.Processes, process)
			}
		}
	}
	return r
}

func (in *instance) readSummed(process *measure.Process, r *measure.Reading) {
	slices.SortStableFunc(in.groups, compareGroups)
	for _, g := range in.groups {
		g.hasSteps = true
	}
	in.read(new(Source), process, nil, r)
	// A sum of rates has no total.
	for i := range process.Edges {
		process.Edges[i].Total, process.Edges[i].Covers = measure.Counts{}, max(process.Edges[i].Covers, 1)
	}
	for i := range process.Servers {
		process.Servers[i].Total = measure.Served{}
	}
}
