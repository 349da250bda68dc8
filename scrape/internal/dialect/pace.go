package dialect

import "time"

// LongestPush is how long the series of an instance may stand still on a
// collector's page: OpenTelemetry pushes every minute by default.
const LongestPush = 75 * time.Second

// pace follows counters that rise in stairs, on a page without timestamps. A
// step must run from one rise to the next, or rates are 0, 0, 0 and then fourfold.
type pace struct {
	lastRise time.Time
	// periods are the times between the last three rises.
	periods [2]time.Duration
	// started means that a page has been kept at a known point: a rise, or a long rest.
	started bool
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
