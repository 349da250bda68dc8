package diagnose

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/tuning/sizing"
)

// Find returns the dependencies that a user means by NAME or CALLER/NAME, in
// the order of their names. An empty name means all. Finding none is an error.
func (r *Report) Find(name string) ([]Dependency, error) {
	if len(r.Dependencies) == 0 {
		return nil, errors.New("the sources guard no calls; a pool belongs to the caller, so give the metrics of the service that makes the calls")
	}
	all := slices.SortedFunc(slices.Values(r.Dependencies), func(a, b Dependency) int { return a.Compare(b.Edge) })
	found := slices.DeleteFunc(slices.Clone(all), func(d Dependency) bool {
		return name != "" && name != d.Dependency && name != d.Path()
	})
	if len(found) == 0 {
		return nil, fmt.Errorf("found no dependency %q; the sources have: %s", name, NameAll(all))
	}
	return found, nil
}

// NameAll lists dependencies as [Report.Find] takes them, for a message.
func NameAll(dependencies []Dependency) string {
	const shown = 20
	var names []string
	for _, d := range dependencies[:min(len(dependencies), shown)] {
		names = append(names, d.Path())
	}
	if more := len(dependencies) - shown; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}

// Plan sizes the pool of the instance that needs most, for other traffic than today's.
func (d *Dependency) Plan(goal sizing.Goal) *sizing.Sizes {
	rate, instances := d.SizedRate()
	return d.Sizing.Plan(goal, rate, instances)
}

// SizedRate is the rate that the sizes rest on, over the instances that are up.
func (d *Dependency) SizedRate() (rate float64, instances int) {
	for _, in := range d.PerInstance {
		if in.StaleSeconds.IsKnown() && in.Sizing != d.Sizing {
			continue
		}
		instances++
		if in.Sizing != nil && in.Sizing.Rate.IsKnown() {
			rate += in.Sizing.Rate.Or(0)
		} else {
			rate += in.Rate.Or(0)
		}
	}
	return rate, instances
}
