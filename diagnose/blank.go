package diagnose

import "slices"

// Blank reports that no source shows a dependency, or the requests of a
// service. Such a report has no alerts because nothing was seen.
func (r *Report) Blank() bool {
	return len(r.Dependencies) == 0 && !slices.ContainsFunc(r.Services, func(s Service) bool { return s.Rate.IsKnown() })
}
