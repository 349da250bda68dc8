package dialect

import (
	"math"
	"math/bits"
	"slices"
	"time"
)

// MaxPushInterval is how long the series of an instance may stand still on a
// collector's page: OpenTelemetry pushes every minute by default.
const MaxPushInterval = 75 * time.Second

const waitingNote = "has counters that move only when they are pushed to it, which may be once a minute; rates start with the second move"

// pushTracker follows an instance on a collector's page, whose counters move only when it
// pushes. A step must run from one push to the next, or the rate reads 0, 0, 0 and then fourfold.
type pushTracker struct {
	lastRise time.Time
	// periods are the times between the last three rises.
	periods [2]time.Duration
	// started means that the page last kept came just after a push, or after a long time without one.
	started bool
	gauges  uint64
}

// observe takes a page. skip means that no push has come since the page that was kept.
// Otherwise, stepped says whether the time since that page is a whole step.
func (p *pushTracker) observe(kept, now time.Time, moved bool) (skip, stepped bool) {
	if !moved {
		longestGap := MaxPushInterval
		if p.periods[1] > 0 {
			// Pages are read out of step with the pushes, so one may seem to be missed.
			longestGap = min(max(p.periods[0], p.periods[1])*5/2, longestGap)
		}
		if now.Sub(kept) < longestGap {
			return true, false
		}
		p.started = true
		return false, true
	}
	if !p.lastRise.IsZero() {
		p.periods = [2]time.Duration{now.Sub(p.lastRise), p.periods[0]}
	}
	stepped, p.started, p.lastRise = p.started, true, now
	return false, stepped
}

// isPushed reports whether an instance's series may move only when it sends them to a collector.
func (s *Source) isPushed(in *instance) bool {
	relayed := s.Relayed || in.identity.Get("job") != ""
	return slices.ContainsFunc(in.groups, func(g *group) bool {
		return g.dialect.name == serviceGraph || relayed && (g.dialect.system != nil || g.has("target_info"))
	})
}

// gaugesMoved reports whether any gauge differs from the last page, which also shows a push.
func (p *pushTracker) gaugesMoved(in *instance) bool {
	var digest uint64
	for _, g := range in.groups {
		for _, m := range g.metrics {
			for i := 0; m.family.kind == gauge && i < len(m.samples); i++ {
				digest += (m.samples[i].id | 1) * bits.RotateLeft64(math.Float64bits(m.samples[i].total), 32)
			}
		}
	}
	moved := digest != p.gauges
	p.gauges = digest
	return moved
}
