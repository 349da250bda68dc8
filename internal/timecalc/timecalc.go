// Package timecalc is the arithmetic on times that package time lacks.
package timecalc

import "time"

// FromSeconds stops at a century either way: a gauge may hold any number, and a Duration would overflow.
func FromSeconds(seconds float64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(max(seconds, -century), century) * float64(time.Second))
}

// Earlier is min for times.
func Earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// Later is max for times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
