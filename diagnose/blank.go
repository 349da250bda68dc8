package diagnose

import "slices"

// Blank reports that no source shows a dependency, or the requests of a
// service. Such a report has no alerts because nothing was seen.
func (r *Report) Blank() bool { return len(r.Dependencies) == 0 && r.Unjudged() }

// Unjudged reports that there is no rate, breaker or pool to judge by, as when
// a page of counters has been read only once.
func (r *Report) Unjudged() bool {
	return !slices.ContainsFunc(r.Services, func(s Service) bool { return s.Rate.IsKnown() }) &&
		!slices.ContainsFunc(r.Dependencies, func(d Dependency) bool { return d.Rate.IsKnown() || d.Breaker != nil || d.Bulkhead != nil })
}
