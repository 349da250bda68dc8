package resil

import "time"

// Policy holds the settings of one guard. A zero Retry, Hedge, Breaker,
// Bulkhead or RateLimit is off. In one that is set, zero fields get defaults.
// Policies are comparable with ==.
type Policy struct {
	// Target names the service that answers, when it is not the guard's name.
	Target string `setting:"target"`
	// Timeout limits one attempt.
	Timeout time.Duration `setting:"timeout"`
	// Deadline limits the whole call, waits and retries included.
	Deadline time.Duration `setting:"deadline"`

	Transport Transport `setting:"transport"`
	Retry     Retry     `setting:"retry"`
	Hedge     Hedge     `setting:"hedge"`
	Breaker   Breaker   `setting:"breaker"`
	Bulkhead  Bulkhead  `setting:"bulkhead"`
	RateLimit RateLimit `setting:"rate_limit"`

	// Degrade sends every call straight to its fallback.
	Degrade bool `setting:"degrade"`
	// Fault shows what an operator has injected. A policy of your own must leave it zero.
	Fault Fault `setting:"fault"`
}

// Transport limits the phases of one attempt on the network.
type Transport struct {
	// Connect limits dialling and the TLS handshake.
	Connect time.Duration `setting:"connect"`
	// Write limits sending the request.
	Write time.Duration `setting:"write"`
	// FirstByte limits the wait from the request's end to the response's start.
	FirstByte time.Duration `setting:"first_byte"`
	// Idle limits a stall in a response body or a stream.
	Idle time.Duration `setting:"idle"`
}

// Retry repeats failed attempts of idempotent calls.
type Retry struct {
	// Attempts includes the first.
	Attempts int `setting:"attempts"`
	// Backoff is the wait before the first retry.
	Backoff time.Duration `setting:"backoff"`
	// Multiplier grows each wait; 1 keeps it fixed.
	Multiplier float64 `setting:"multiplier"`
	// MaxBackoff caps a wait.
	MaxBackoff time.Duration `setting:"max_backoff"`
	// NoJitter makes waits exact, so that callers that failed together retry together.
	NoJitter bool `setting:"no_jitter"`
	// Budget is the retries allowed per call, on top of 10 a second. It may exceed 1.
	Budget float64 `setting:"budget"`
	// EveryLayer retries even when the dependency says that it already has.
	EveryLayer bool `setting:"every_layer"`
}

// Hedge starts a second attempt of an idempotent call while the first is slow.
type Hedge struct {
	// Delay is how long the first attempt runs alone. Zero means the observed P95.
	Delay time.Duration `setting:"delay"`
	// Budget is the hedges allowed per call.
	Budget float64 `setting:"budget"`
}

// Breaker stops calling a dependency that keeps failing.
type Breaker struct {
	// FailureRate is the share of failed attempts, from 0 to 1, that opens it.
	FailureRate float64 `setting:"failure_rate"`
	// Window is how many of the latest attempts count.
	Window int `setting:"window"`
	// WindowTime counts the attempts of this long instead.
	WindowTime time.Duration `setting:"window_time"`
	// MinCalls is how many attempts the window needs before a share can open it.
	MinCalls int `setting:"min_calls"`
	// Consecutive also opens it after this many failures in a row.
	Consecutive int `setting:"consecutive"`
	// SlowCall is the duration from which an attempt counts as slow.
	SlowCall time.Duration `setting:"slow_call"`
	// SlowRate is the share of slow attempts that opens it.
	SlowRate float64 `setting:"slow_rate"`
	// OpenFor is how long it stays open before it probes.
	OpenFor time.Duration `setting:"open_for"`
	// Probes is how many attempts half-open admits.
	Probes int `setting:"probes"`
	// Force pins the state.
	Force Force `setting:"force"`
}

// Force pins a breaker's state. The zero value leaves the breaker to decide.
type Force string

// The states that a breaker can be pinned to.
const (
	ForceOpen     Force = "open"
	ForceDisabled Force = "disabled"
)

// Bulkhead bounds the calls in flight.
type Bulkhead struct {
	// Size is the number of slots.
	Size int `setting:"size"`
	// Adaptive makes Size a ceiling. While the dependency is overloaded, calls are
	// held to a lower limit, at which it answers them in time.
	Adaptive bool `setting:"adaptive"`
	// Queue is how many calls may wait for a slot.
	Queue int `setting:"queue"`
	// Wait limits the time in the queue.
	Wait time.Duration `setting:"wait"`
	// Pool runs each attempt on a goroutine of its own, so that the caller
	// leaves at the timeout even if the function ignores its context.
	Pool bool `setting:"pool"`
	// PartitionShare is the most of Size, from 0 to 1, that one partition may hold.
	PartitionShare float64 `setting:"partition_share"`
}

// RateLimit bounds how often calls start.
type RateLimit struct {
	// Rate is in calls a second.
	Rate float64 `setting:"rate"`
	// Burst is how many calls may start at once.
	Burst int `setting:"burst"`
	// Wait is how long a call may wait for its turn.
	Wait time.Duration `setting:"wait"`
}
