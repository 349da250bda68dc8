package dialect

import (
	"math"
	"math/bits"
	"slices"
	"time"
)

// LongestPush is how long the series of an instance may stand still on a
// collector's page: OpenTelemetry pushes every minute by default.
const LongestPush = 75 * time.Second

const waitingNote = "has counters that move only when they are pushed to it, which may be once a minute; rates start with the second move"

// pace follows counters that rise in stairs, on a page without timestamps. A
// step must run from one rise to the next, or rates are 0, 0, 0 and then fourfold.
type pace struct {
	lastRise time.Time
	// periods are the times between the last three rises.
	periods [2]time.Duration
	// started means that a page has been kept at a known point: a rise, or a long rest.
	started bool
	gauges  uint64
}

// observe says whether to pass over a page and, if not, whether it ends a step
// that began at the page last kept.
func (p *pace) observe(kept, now time.Time, moved bool) (wait, stepped bool) {
	if !moved {
		patience := LongestPush
		if p.periods[1] > 0 {
			// Pages are read out of step with the pushes, so one may seem to be missed.
			patience = min(max(p.periods[0], p.periods[1])*5/2, patience)
		}
		if now.Sub(kept) < patience {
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

// gaugesMoved reports whether any differs from the last time, which is a push too.
func (p *pace) gaugesMoved(in *instance) bool {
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
