package drill

import (
	"slices"

	"github.com/resiltop/resiltop/diagnose"
)

// graph is all the guards, linked by who calls whom.
type graph []*guard

// above lists the guards whose calls lead to a guard's caller, nearest first.
func (all graph) above(g *guard) []*guard {
	return all.walk(g, func(from, next *guard) bool { return next.target == from.Caller })
}

// below lists the guards that a guard's calls lead on to, nearest first.
func (all graph) below(g *guard) []*guard {
	return all.walk(g, func(from, next *guard) bool { return next.Caller == from.target })
}

// related lists the guards that a fault on g can reach: itself, those below it, the
// other callers of the same dependencies, and all that lead to any of those.
func (all graph) related(g *guard) (related []*guard) {
	path := append(all.below(g), g)
	for _, other := range all {
		if slices.ContainsFunc(path, func(on *guard) bool { return on.target == other.target }) {
			related = append(append(related, other), all.above(other)...)
		}
	}
	return related
}

func (all graph) walk(start *guard, linked func(from, next *guard) bool) []*guard {
	found := []*guard{start}
	for i := 0; i < len(found); i++ {
		for _, next := range all {
			if linked(found[i], next) && !slices.Contains(found, next) {
				found = append(found, next)
			}
		}
	}
	return found[1:]
}

// find makes up a guard with no settings for a dependency that no source shows.
func (all graph) find(edge diagnose.Edge) *guard {
	if i := slices.IndexFunc(all, func(g *guard) bool { return g.Edge == edge }); i >= 0 {
		return all[i]
	}
	return &guard{Edge: edge}
}
