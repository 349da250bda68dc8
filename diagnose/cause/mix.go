package cause

import "time"

// OnlyMix reports calls that are slower only because, somewhere below, more of
// them are of a slow kind than before. The edge is nil for the service's own view.
func (s *Service) OnlyMix(through *Edge) bool {
	v := &s.Own
	if through != nil {
		v = &through.Health
	}
	if !v.Slow || v.Failing {
		return false
	}
	from := v.Lately(v.Since)
	for seen := map[*Service]bool{}; !seen[s]; through, s = s.below(through, from) {
		if seen[s] = true; s == nil {
			return false
		}
		if through != nil && through.mixed(from) {
			return true
		}
	}
	return false
}

// below is the dependency that plainly explains a service's delay, if one does.
func (s *Service) below(through *Edge, from time.Time) (*Edge, *Service) {
	if a := s.settle(through, from, true); !a.rough && a.passesOn(true) {
		return a.worst, a.worst.To
	}
	return nil, nil
}

// mixed reports an edge with quick and slow kinds of call, where plenty of calls show neither to be slower.
func (e *Edge) mixed(from time.Time) bool {
	v := &e.Health
	c, slowKind := v.After(from), v.UsualQuantile(0.96)
	return !v.Worst().Ill() && !v.Doubtful() && c.Ended >= 50 && slowKind >= 4*v.UsualQuantile(0.25) && c.Mean() <= slowKind
}
