package measure

import "github.com/resiltop/resiltop/resil"

// State is what an edge's gauges showed at one moment.
type State struct {
	Breaker  *Breaker  `json:",omitzero"` // nil: none, or none exported
	Bulkhead *Bulkhead `json:",omitzero"` // nil: none, or none exported
	InFlight Value     `json:",omitzero"`
	// OldestCall is the age in seconds of the oldest call in flight.
	OldestCall Value `json:",omitzero"`
	// RecentErrors counts outcomes among the last 32 calls, however long ago.
	RecentErrors [NumOutcomes]Value `json:",omitzero"`
	Members      Value              `json:",omitzero"`
	MembersOut   Value              `json:",omitzero"`
	QuotedP99    Value              `json:",omitzero"`
	PeakDemand   Value              `json:",omitzero"`
	// FaultEnded is the seconds since an injected fault ended.
	FaultEnded Value `json:",omitzero"`
	// Started and Uptime are those of the guard, in seconds.
	Started Value `json:",omitzero"`
	Uptime  Value `json:",omitzero"`
}

// IsOpen reports whether there is a breaker, and it is open.
func (s *State) IsOpen() bool { return s.Breaker != nil && s.Breaker.State == resil.StateOpen }

// Queued is the length of the pool's queue, or 0 when that is not known.
func (s *State) Queued() float64 {
	if s.Bulkhead == nil {
		return 0
	}
	return s.Bulkhead.Queued.Or(0)
}

// Breaker is a breaker as of the read.
type Breaker struct {
	State resil.BreakerState
	// StateSeconds is the time in this state.
	StateSeconds Value
	// NotClosedSeconds is the time since it last passed normal traffic.
	NotClosedSeconds Value
	// FailureShare is the share in the breaker's own window.
	FailureShare Value
}

// Bulkhead is a pool as of the read.
type Bulkhead struct {
	Size      Value // unknown when Unlimited
	Unlimited bool
	// Limit is set for an adaptive pool: the slots that it allows now, up to Size.
	Limit     Value `json:",omitzero"`
	InUse     Value
	Queued    Value
	QueueSize Value
	// MaxSize is set for a thread pool at its core size, which grows up to this
	// only once its queue is full.
	MaxSize Value `json:",omitzero"`
	// AtLimit is set by sources that say that a pool is full but not its size.
	AtLimit bool

	// Kind is set for a pool of database connections, and Server, a host and
	// port, where it says which it connects to.
	Kind   PoolKind `json:",omitzero"`
	Server string   `json:",omitzero"`
	// Reserve is how many more it opens when calls have waited long.
	Reserve Value `json:",omitzero"`
}

// Override is a setting that was changed through the admin endpoint.
type Override struct {
	Setting, Value, Configured string
	SecondsLeft                Value // unknown: it does not expire
}
