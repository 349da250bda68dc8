package measure

// Outcome is how a call ended, before any fallback.
type Outcome int

// The outcomes, in the order that they are shown.
const (
	Success Outcome = iota
	Failure
	Timeout
	Ignored
	Canceled
	RejectedOpen
	RejectedFull
	RejectedRate
	RejectedDeadline
	Degraded
	NumOutcomes
)

var outcomeNames = [NumOutcomes]string{
	"success", "failure", "timeout", "ignored", "canceled",
	"rejected_open", "rejected_full", "rejected_rate", "rejected_deadline", "degraded",
}

func (o Outcome) String() string { return outcomeNames[o] }

// Counts is what happened on an edge in a stretch of time. A count that the
// source does not export is unknown. The zero Counts is an empty stretch.
type Counts struct {
	// Seconds is the length of the stretch. Rates are counts over it.
	Seconds float64 `json:",omitzero"`

	Arrivals Value              `json:",omitzero"` // calls offered, counted as they arrive
	Calls    [NumOutcomes]Value `json:",omitzero"` // counted as they end

	FirstAttempts, Retries, Hedges Value `json:",omitzero"`
	// RetriesAtLeast means that Retries is only a lower bound.
	RetriesAtLeast bool `json:",omitzero"`
	// FailedAttempts counted against the dependency, timeouts included.
	FailedAttempts, TimedOutAttempts Value `json:",omitzero"`
	// Retries not made: the budget was empty, or the call was not idempotent.
	RetriesOverBudget, RetriesUnsafe Value `json:",omitzero"`
	// RetriesExhausted are calls that failed after their last allowed retry.
	RetriesExhausted Value `json:",omitzero"`

	FallbackSuccesses, FallbackFailures Value `json:",omitzero"`
	// FallbackLoops are calls that a fallback made to its own failed dependency.
	FallbackLoops Value `json:",omitzero"`

	Shed      Value `json:",omitzero"` // of RejectedFull, those refused for their low priority
	Limited   Value `json:",omitzero"` // of RejectedFull, those refused while an adaptive limit was under the pool's size
	Injected  Value `json:",omitzero"` // attempts that met an injected fault
	Waits     Value `json:",omitzero"` // calls that had to queue for a slot
	Overruns  Value `json:",omitzero"` // attempts that ran well past their timeout
	Inherited Value `json:",omitzero"` // calls that came with a deadline from their caller

	Opens, Closes, HalfOpens Value `json:",omitzero"` // breaker transitions

	BusySeconds Value `json:",omitzero"` // slot-seconds, calls still in flight included
	WaitSeconds Value `json:",omitzero"` // spent waiting for a slot, counted as each wait ends

	SlotTime, AttemptTime Histogram `json:",omitzero"`
	// Demand holds the lowest free slot that each call or hedge found, as if the
	// pool had no limit: those past n are what a pool of n would reject.
	Demand Histogram `json:",omitzero"`
}

// Plain lists the plain counts, so that arithmetic on them is written once.
func (c *Counts) Plain() []*Value {
	all := append(make([]*Value, 0, 34),
		&c.Arrivals, &c.FirstAttempts, &c.Retries, &c.Hedges, &c.FailedAttempts,
		&c.RetriesOverBudget, &c.RetriesUnsafe, &c.RetriesExhausted,
		&c.FallbackSuccesses, &c.FallbackFailures, &c.FallbackLoops,
		&c.Shed, &c.Waits, &c.Overruns, &c.Inherited, &c.Opens, &c.Closes, &c.HalfOpens,
		&c.BusySeconds, &c.WaitSeconds, &c.TimedOutAttempts, &c.Limited, &c.Injected)
	for i := range c.Calls {
		all = append(all, &c.Calls[i])
	}
	return all
}

// Then returns the counts of this stretch and the next one together.
func (c Counts) Then(next Counts) Counts {
	c.Seconds += next.Seconds
	c.RetriesAtLeast = c.RetriesAtLeast || next.RetriesAtLeast
	more := next.Plain()
	for i, v := range c.Plain() {
		*v = v.Plus(*more[i])
	}
	c.SlotTime = c.SlotTime.Plus(next.SlotTime)
	c.AttemptTime = c.AttemptTime.Plus(next.AttemptTime)
	c.Demand = c.Demand.Plus(next.Demand)
	return c
}

// Rate turns one of the counts into a rate per second.
func (c *Counts) Rate(count Value) Value { return count.Over(Known(c.Seconds)) }

// Ended adds up the calls with these outcomes, or with any when none is named.
func (c *Counts) Ended(outcomes ...Outcome) Value {
	var sum Value
	for _, o := range outcomes {
		sum = sum.Plus(c.Calls[o])
	}
	if len(outcomes) == 0 {
		for _, v := range c.Calls {
			sum = sum.Plus(v)
		}
	}
	return sum
}

// Beside adds the counts of other calls over the same time.
func (c Counts) Beside(other Counts) Counts {
	sum := c.Then(other)
	sum.Seconds = max(c.Seconds, other.Seconds)
	return sum
}
