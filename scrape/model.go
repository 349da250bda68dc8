package scrape

import (
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape/internal/measure"
)

// The parts of a snapshot that dialects fill in.
type (
	// Value is a number that may be unknown. The zero Value is unknown, so a
	// figure that nobody measured can never pass for 0. In JSON it is null.
	Value = measure.Value
	// Counts is what happened on an edge in a stretch of time.
	Counts = measure.Counts
	// Served is what an instance of a service was asked in a stretch of time.
	Served = measure.Served
	// Route is the requests for one route of a server, and the time that they took together.
	Route = measure.Route
	// Histogram holds durations in seconds, with or without buckets.
	Histogram = measure.Histogram
	// Outcome is how a call ended, before any fallback.
	Outcome = measure.Outcome
	// Breaker is a breaker as of the read.
	Breaker = measure.Breaker
	// Bulkhead is a pool as of the read.
	Bulkhead = measure.Bulkhead
	// Override is a setting that was changed through the admin endpoint.
	Override = measure.Override
	// BreakerState is resil's, and every dialect maps its own states onto it.
	BreakerState = resil.BreakerState
)

// Known returns n as a Value. NaN and the infinities are unknown.
func Known(n float64) Value { return measure.Known(n) }

// The outcomes, in the order that they are shown.
const (
	Success          = measure.Success
	Failure          = measure.Failure
	Timeout          = measure.Timeout
	Ignored          = measure.Ignored
	Canceled         = measure.Canceled
	RejectedOpen     = measure.RejectedOpen
	RejectedFull     = measure.RejectedFull
	RejectedRate     = measure.RejectedRate
	RejectedDeadline = measure.RejectedDeadline
	Degraded         = measure.Degraded
	NumOutcomes      = measure.NumOutcomes
)

// The states of a breaker.
const (
	Closed     = resil.StateClosed
	Opened     = resil.StateOpen
	HalfOpen   = resil.StateHalfOpen
	ForcedOpen = resil.StateForcedOpen
	Disabled   = resil.StateDisabled
)
