package resil

import (
	"context"
	"time"
)

// Moments are kept as offsets from a guard's start, which is cheaper than
// time.Time and never goes back.

// forever is later than any moment, and small enough to add to itself.
const forever = 100 * 365 * 24 * time.Hour

// later adds without overflow.
func later(t, d time.Duration) time.Duration {
	return min(min(t, forever)+min(d, forever), forever)
}

// scaled multiplies without overflow.
func scaled(d time.Duration, factor float64) time.Duration {
	return time.Duration(min(float64(d)*factor, float64(forever)))
}

// sleep waits for d, or until ctx ends or wake is closed.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
}
