package cause

import (
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose/measure"
)

// OnlyMixChanged reports calls that are slower only because, somewhere below, more of
// them are of a slow kind than before. The edge is nil for the service's own view.
func (s *Service) OnlyMixChanged(through *Edge) bool {
	v := &s.Own
	if through != nil {
		v = &through.Health
	}
	if !v.Slow || v.Failing || v.Injected {
		return false
	}
	// A caller's slow routes make slow calls.
	if through != nil && through.From.NewRouteMix && !v.Stalled && through.Pool.Full == 0 {
		return true
	}
	from := v.RecentFrom(v.Since)
	if s.spendsItBelow(through, from) && !slices.ContainsFunc(s.Out, (*Edge).mayBeSlow) {
		return true
	}
	for seen := map[*Service]bool{}; !seen[s]; through, s = s.slowDependency(through, from, v.FromStart) {
		if seen[s] = true; s == nil {
			return false
		}
		if through != nil && through.hasMixedKinds(from) || s.makesMoreCalls(v.Since) || s.NewRouteMix && !v.Stalled && s.takesTheTime(through, from) {
			return true
		}
	}
	return false
}

func (e *Edge) mayBeSlow() bool {
	return e.inTrouble() || e.Health.Suspect() || e.To.Verdict().Unhealthy()
}

// takesTheTime reports that the service spends the time by which an edge's calls are delayed. It is false
// where that time is lost on the way.
func (s *Service) takesTheTime(through *Edge, from time.Time) bool {
	if through == nil {
		return true
	}
	c := through.Health.After(from)
	return s.Own.After(from).Spent >= 0.5*through.Health.Delay(c)
}

// slowDependency is the dependency that plainly explains a service's delay, if one does.
func (s *Service) slowDependency(through *Edge, from time.Time, fromStart bool) (*Edge, *Service) {
	// A baseline from the counters has some of the new mix in it, and shows less of the delay.
	if a := s.accountFor(through, from, true); !a.inexact && (a.share() >= 1-ownShare || fromStart && a.share() >= ownShare) {
		return a.worst, a.worst.To
	}
	return nil, nil
}

// hasMixedKinds reports an edge with quick and slow kinds of call, where plenty of calls show neither to be slower.
func (e *Edge) hasMixedKinds(from time.Time) bool {
	v := &e.Health
	c, slowKind := v.After(from), v.BaselineQuantile(0.96)
	return !v.Worst().Unhealthy() && !v.Suspect() && c.Ended >= 50 && slowKind >= 4*v.BaselineQuantile(0.25) && c.Mean() <= slowKind
}

// makesMoreCalls reports a service that is slower on average only because more of its requests call its
// slow dependencies. Those requests must take no longer than they always did.
func (s *Service) makesMoreCalls(from time.Time) bool {
	in := s.Own.After(from)
	if s.Server == nil || in.Ended < 100 || slices.ContainsFunc(s.Out, (*Edge).inTrouble) {
		return false
	}
	life := s.Server.Total()
	lifeMean, known := life.Duration.Mean().Get()
	// The counters soon hold the slowdown itself, so a baseline from before it is preferred.
	slowKind := life.Duration.Quantile(0.96).Or(0)
	if watched := !s.Own.FromStart && s.Own.Slow; watched {
		slowKind = min(slowKind, s.Own.BaselineQuantile(0.99))
	} else if e, _, _ := s.repeatsCalls(from); e != nil {
		return false
	}
	if !known || in.Mean() <= lifeMean || in.Mean() > slowKind {
		return false
	}
	var more float64 // seconds in a request
	for _, e := range s.Out {
		total := measure.SourceOf(e.Calls).Total()
		more += (e.Health.After(from).Ended/in.Ended - total.Ended/life.Duration.Count.Or(1)) * total.Mean()
	}
	return more >= 0.6*(in.Mean()-lifeMean)
}

// repeatsCalls finds a dependency that the service calls several times for each
// request, and more often than over its life, as after a deploy with a query in a loop.
func (s *Service) repeatsCalls(from time.Time) (e *Edge, was, is float64) {
	in := s.Own.After(from)
	if s.Server == nil || in.Ended < measure.EnoughCalls {
		return nil, 0, 0
	}
	// The calls since the onset, where that was seen, are no part of the average before it.
	onset := s.Own.Since
	if !s.Own.Slow || s.Own.FromStart {
		onset = from
	}
	requests := s.Server.Total().Duration.Count.Or(0) - s.Own.After(onset).Ended
	for _, e := range s.Out {
		c := e.Health.After(from)
		was, is = (measure.SourceOf(e.Calls).Total().Ended-e.Health.After(onset).Ended)/requests, c.Ended/in.Ended
		if was > 0 && is >= 2 && is >= 1.2*was && c.Spent >= in.Spent/2 {
			return e, was, is
		}
	}
	return nil, 0, 0
}
