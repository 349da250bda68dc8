package measure

import (
	"fmt"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/scrape"
)

// An adaptive limit sits at its ceiling while all is well. One that has come
// down says that the dependency is overloaded, and nothing of the pool's size.

// AdaptiveSetting turns an adaptive limit on.
const AdaptiveSetting = "bulkhead.adaptive"

// Adaptive reports a pool whose limit adapts.
func (in *Instance) Adaptive() bool { return in.Bulkhead != nil && in.Bulkhead.Limit.IsKnown() }

// Lowered reports a limit that is under its ceiling now.
func (in *Instance) Lowered() bool {
	return in.Adaptive() && in.Bulkhead.Limit.Float() < in.Bulkhead.Size.Float()
}

// heldToLimit reports a lowered limit that refuses calls in a stretch, or that keeps them waiting now.
func (in *Instance) heldToLimit(c *scrape.Counts) bool {
	return c.Limited.Or(0) > 0 || in.Lowered() && (in.Bulkhead.Queued.Or(0) > 0 || in.Saved && in.Bulkhead.InUse.Or(0) >= in.Bulkhead.Limit.Float())
}

// StaysLowered tells an overload from a dependency that has only become slower, at
// which a limit dips for up to 8 s. One that was down at the first look is taken to have stayed so.
func (e *Calls) StaysLowered() bool {
	p := &e.Pool
	return p.Lowered > 0 && (p.LastOngoing.Sub(p.LoweredSince) > 8*time.Second || !p.LoweredSince.After(e.First.Add(timecalc.FromSeconds(1.5*e.Latest.Seconds))))
}

// CanAdapt reports a guard of resil whose pool does not adapt yet, or that has none.
func (e *Calls) CanAdapt() bool {
	return e.Any(func(in *Instance) bool { return in.Policy != nil && !in.Adaptive() })
}

// LimitEvidence writes "down to 6 of 40", for the instance whose limit is lowest.
func (e *Calls) LimitEvidence() string {
	var limit, ceiling scrape.Value
	for _, in := range e.Live {
		if in.Lowered() && in.Bulkhead.Limit.Float() < limit.Or(in.Bulkhead.Size.Float()) {
			limit, ceiling = in.Bulkhead.Limit, in.Bulkhead.Size
		}
	}
	return limitEvidence(limit, ceiling)
}

// LimitEvidence is the same for the limit on a service's incoming requests.
func (s *Service) LimitEvidence() string {
	lowest := s.Live[0]
	for _, in := range s.Live {
		if in.Limit.Over(in.Ceiling).Or(1) < lowest.Limit.Over(lowest.Ceiling).Or(2) {
			lowest = in
		}
	}
	if !s.Lowered() {
		return "at its ceiling of " + lowest.Ceiling.Show(show.Number)
	}
	return limitEvidence(lowest.Limit, lowest.Ceiling)
}

func limitEvidence(limit, ceiling scrape.Value) string {
	if !limit.IsKnown() {
		return "down between two scrapes"
	}
	return fmt.Sprintf("down to %s of %s", limit.Show(show.Number), ceiling.Show(show.Number))
}

// Lowered reports a limit on incoming requests that is under its ceiling on some instance.
func (s *Service) Lowered() bool { return s.Limit.Float() < s.Ceiling.Float() }
