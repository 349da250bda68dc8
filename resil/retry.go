package resil

import (
	"math"
	"math/rand/v2"
	"time"
)

// retryRefusal is why a failure that a retry could mend got none.
type retryRefusal uint8

const (
	overBudget retryRefusal = iota
	tooLate
	retriedBelow
	notIdempotent
	noSlot
)

var retryRefusalNames = [...]string{"budget", "deadline", "below", "unsafe", "full"}

// wait returns the pause after the given number of retries. It is drawn from
// the upper half of the backoff, and is never less than the dependency asked.
func (r *Retry) wait(retries int, asked time.Duration) time.Duration {
	wait := min(scaled(r.Backoff, math.Pow(r.Multiplier, float64(retries))), r.MaxBackoff)
	if r.NoJitter {
		return max(wait, asked)
	}
	return max(scaled(wait, 1-rand.Float64()/2), later(asked, scaled(asked, rand.Float64()/10)))
}
