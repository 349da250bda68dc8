package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/fanout"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning"
)

// target is one drill to run.
type target struct {
	edge    diagnose.Edge
	fault   Fault
	command *Command // nil for a fault in the guard
	// refusal says why the guard cannot take the fault.
	refusal error
}

// access says, by source, why it takes no faults. The error is nil for one that does.
type access map[string]error

func askAccess(ctx context.Context, client *tuning.Client, sources []scrape.SourceStatus) access {
	errs := fanout.Map(sources, func(s scrape.SourceStatus) error {
		if err := allowsFaults(ctx, client, s.URL); err != nil {
			return fmt.Errorf("%s: %w", s.Source, err)
		}
		return nil
	})
	a := access{}
	for i, s := range sources {
		a[s.Source] = errs[i]
	}
	return a
}

func allowsFaults(ctx context.Context, client *tuning.Client, url string) error {
	if client == nil {
		return fmt.Errorf("there is no admin token in $%s", tuning.TokenVariable)
	}
	service, err := client.Service(ctx, url)
	if err == nil && !service.FaultsAllowed {
		return fmt.Errorf("%s does not allow faults; pass resil.AllowFaults() to its AdminHandler", service.Caller)
	}
	return err
}

// none gives every refusal when no source takes faults, and else nil.
func (a access) none() error {
	var all []error
	for _, source := range slices.Sorted(maps.Keys(a)) {
		if a[source] == nil {
			return nil
		}
		all = append(all, a[source])
	}
	return errors.Join(all...)
}

// refusal is nil only if every instance takes faults: one on some of them would show a part of the harm.
func (a access) refusal(e *scrape.Edge) error {
	for _, in := range e.Instances {
		err, asked := a[in.Source]
		if !asked {
			return fmt.Errorf("%s is one of several instances on a page; give --scrape each instance's own address", in.Source)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func isGuard(e *scrape.Edge) bool { return len(e.Instances) > 0 && e.Instances[0].Policy != nil }

// targets lists the drills in their order. Commands take the place of a guard's own faults.
func (p *Plan) targets(snapshot *scrape.Snapshot, a access) (targets []target, err error) {
	var known []diagnose.Edge
	commanded := func(edge diagnose.Edge) bool {
		return slices.ContainsFunc(p.Commands, func(c Command) bool { return refersTo(c.Dependency, edge) })
	}
	for i := range snapshot.Edges {
		e := &snapshot.Edges[i]
		edge := edgeOf(e)
		if !isGuard(e) || commanded(edge) || a.none() != nil {
			continue
		}
		known = append(known, edge)
		for _, fault := range allFaults {
			targets = append(targets, target{edge: edge, fault: fault, refusal: a.refusal(e)})
		}
	}
	for i := range p.Commands {
		c := &p.Commands[i]
		targets = append(targets, target{edge: c.edgeIn(snapshot), fault: c.Fault, command: c})
		known = append(known, c.edgeIn(snapshot))
	}
	if err := p.checkNames(known); err != nil {
		return nil, err
	}
	targets = slices.DeleteFunc(targets, func(t target) bool {
		return !p.runs(t.fault) || t.command == nil && !p.chooses(t.edge) || t.command != nil && !p.chooses(t.command.edge())
	})
	slices.SortStableFunc(targets, func(a, b target) int {
		return cmp.Or(a.edge.Compare(b.edge), slices.Index(allFaults, a.fault)-slices.Index(allFaults, b.fault))
	})
	if len(targets) == 0 {
		return nil, errors.New("there is nothing to drill: give --scrape the services that have resil guards, or give the scenario commands")
	}
	if !slices.ContainsFunc(targets, func(t target) bool { return t.refusal == nil }) {
		return nil, targets[0].refusal
	}
	return targets, nil
}

// edgeIn finds the one edge that a command acts on, so that its figures can be read.
func (c *Command) edgeIn(snapshot *scrape.Snapshot) diagnose.Edge {
	found := slices.DeleteFunc(slices.Clone(snapshot.Edges), func(e scrape.Edge) bool { return !refersTo(c.Dependency, edgeOf(&e)) })
	if len(found) != 1 {
		return c.edge()
	}
	return edgeOf(&found[0])
}

// checkNames refuses a misspelt dependency, which would drill or expect nothing.
func (p *Plan) checkNames(known []diagnose.Edge) error {
	names := slices.Concat(p.Dependencies, p.Skip)
	for _, e := range p.Expect {
		names = append(names, e.Dependency)
	}
	var paths []string
	for _, edge := range known {
		paths = append(paths, edge.Path())
	}
	for _, name := range names {
		if name != "" && !slices.ContainsFunc(known, func(edge diagnose.Edge) bool { return refersTo(name, edge) }) {
			return fmt.Errorf("found no dependency %q to drill; there are: %s", name, cmp.Or(strings.Join(slices.Compact(paths), ", "), "none"))
		}
	}
	return nil
}

func (p *Plan) checkRequests(names []string) error {
	var given []string
	for _, e := range p.Expect {
		given = append(given, e.Survives...)
	}
	for _, c := range p.Commands {
		given = append(given, c.NeededBy...)
	}
	for _, name := range given {
		if !slices.Contains(names, name) {
			return fmt.Errorf("drill: no request is named %q; the names are %s", name, strings.Join(names, ", "))
		}
	}
	return nil
}

func checkNoFault(snapshot *scrape.Snapshot) error {
	for _, e := range snapshot.Edges {
		for _, in := range e.Instances {
			if !in.Stale && in.Policy != nil && in.Policy.Fault.On() {
				return fmt.Errorf("a fault is already on; wait for its TTL, or end it with: resiltop tune %s %s fault=off", quoted(in.Source), quoted(edgeOf(&e).Path()))
			}
		}
	}
	return nil
}

// obstacle says why a drill is not worth its time.
func (t *target) whySkipped(b *baseline) string {
	usual := b.usual.guard(t.edge)
	switch {
	case t.refusal != nil:
		return t.refusal.Error()
	case t.command == nil && usual.first == 0 && usual.arrived > 0:
		return "the guard sends no calls: it is degraded, or its breaker is forced open"
	case t.command == nil && usual.first == 0:
		return "no call reached the guard; add a request that uses it, or skip it"
	}
	return ""
}
