package measure

import (
	"cmp"
	"slices"

	"github.com/resiltop/resiltop/scrape"
)

// Figures are the measurements of one instance, or of all of them together.
type Figures struct {
	// StaleSeconds is the age of the figures when their sources are down.
	StaleSeconds scrape.Value `json:"stale_seconds"`
	Rate         scrape.Value `json:"rate"`
	// ErrorShare is of the calls that ended, rejections included, before any fallback.
	ErrorShare scrape.Value `json:"error_share"`
	// CutShortShare is the calls that ran out of too short a time limit further up. ErrorShare leaves them out.
	CutShortShare scrape.Value `json:"cut_short_share,omitzero"`
	MeanSeconds   scrape.Value `json:"mean_seconds"`
	P99Seconds    scrape.Value `json:"p99_seconds"`
	// P99AtLeast marks a lower bound, as in a stall whose calls have not ended.
	P99AtLeast bool `json:"p99_at_least,omitempty"`
	// P99Rough marks one that was read from a wide bucket, and may be off by a quarter or more.
	P99Rough             bool         `json:"p99_rough,omitempty"`
	Amplification        scrape.Value `json:"amplification"`
	AmplificationAtLeast bool         `json:"amplification_at_least,omitempty"`
	InFlight             scrape.Value `json:"in_flight"`
	OldestCallSeconds    scrape.Value `json:"oldest_call_seconds"`
	FallbackRate         scrape.Value `json:"fallback_rate"`
	// Outcomes holds the rate of each outcome that the sources export.
	Outcomes map[string]float64 `json:"outcomes"`
	Breaker  *Breaker           `json:"breaker"`
	Bulkhead *Bulkhead          `json:"bulkhead"`
}

// Breaker is the worst state over the instances.
type Breaker struct {
	State         scrape.BreakerState `json:"state"`
	OpenInstances int                 `json:"open_instances"`
	// Seconds is the time since it was last closed, or else the time that it has been.
	Seconds scrape.Value `json:"seconds"`
	// Untested means half-open with no traffic to probe with.
	Untested bool `json:"untested,omitempty"`
	// FailureShare is the share in the breaker's own window.
	FailureShare scrape.Value `json:"failure_share"`
	// Members and MembersOut count a cluster's instances, and those taken out.
	Members    scrape.Value `json:"members"`
	MembersOut scrape.Value `json:"members_out"`
}

// Bulkhead sums the pools of the instances.
type Bulkhead struct {
	Size      scrape.Value `json:"size"`
	Unlimited bool         `json:"unlimited,omitempty"`
	// Limit is set where pools adapt: the slots that they allow now. Size is then their ceiling.
	Limit     scrape.Value `json:"limit,omitzero"`
	InUse     scrape.Value `json:"in_use"`
	Queued    scrape.Value `json:"queued"`
	QueueSize scrape.Value `json:"queue_size"`
	// Saturation is the mean share in use, on the fullest instance.
	Saturation scrape.Value `json:"saturation"`
	RejectRate scrape.Value `json:"reject_rate"`
}

// Shown returns the instances behind the row. Old values are better than an
// empty row, but must never be mixed with live ones.
func (e *Calls) Shown() []*Instance {
	if len(e.Live) > 0 {
		return e.Live
	}
	return e.All
}

func (e *Calls) mergedFigures() Figures {
	if len(e.Live) > 0 {
		return e.figuresOf(e.Live, &e.Window)
	}
	last := mergeCounts(e.All, windowOf)
	return e.figuresOf(e.All, &last)
}

// FiguresOf measures the instance at that place in All.
func (e *Calls) FiguresOf(i int) Figures {
	if len(e.All) == 1 {
		return e.Figures
	}
	return e.figuresOf(e.All[i:i+1], &e.All[i].Window)
}

// InStall gives the age of the oldest call as a bound on the P99, for calls
// that are known to pile up: the slow ones have not ended.
func (f Figures) InStall() Figures {
	if f.OldestCallSeconds.Or(0) > f.P99Seconds.Or(0) {
		f.P99Seconds, f.P99AtLeast, f.P99Rough = f.OldestCallSeconds, true, false
	}
	return f
}

// figuresOf measures some instances, whose windows add up to c. Rates are
// added one by one, because a restarted instance has a shorter window.
func (e *Calls) figuresOf(instances []*Instance, c *scrape.Counts) Figures {
	f := Figures{
		MeanSeconds: c.SlotTime.Mean(),
		Outcomes:    map[string]float64{},
		Breaker:     mergeBreakers(instances),
		Bulkhead:    mergeBulkheads(instances),
	}
	if c.Calls[scrape.Success].IsKnown() {
		f.ErrorShare = failedCalls(c).Over(c.Ended())
	}
	if c.Retries.IsKnown() {
		retries := scrape.Known(possibleRetries(instances, c.FirstAttempts.Or(0), c.Retries.Or(0)))
		f.Amplification = c.FirstAttempts.Plus(retries).Plus(c.Hedges).Over(c.FirstAttempts)
		f.AmplificationAtLeast = c.RetriesAtLeast && f.Amplification.IsKnown()
	}
	for _, in := range instances {
		w := &in.Window
		f.Rate = f.Rate.Plus(w.Rate(offered(w)))
		f.FallbackRate = f.FallbackRate.Plus(w.Rate(w.FallbackSuccesses.Plus(w.FallbackFailures)))
		f.InFlight = f.InFlight.Plus(in.InFlight)
		f.OldestCallSeconds = f.OldestCallSeconds.Max(in.OldestCall)
		for outcome, count := range w.Calls {
			if rate, ok := w.Rate(count).Get(); ok {
				f.Outcomes[scrape.Outcome(outcome).String()] += rate
			}
		}
		if in.Stale {
			f.StaleSeconds = f.StaleSeconds.Max(scrape.Known(e.Now.Sub(in.At).Seconds()))
		}
	}

	f.P99Seconds, f.P99AtLeast, f.P99Rough = e.p99(c, f.InFlight.Or(0), f.OldestCallSeconds.Or(0))
	if !f.P99Seconds.IsKnown() && len(instances) == 1 {
		f.P99Seconds = instances[0].QuotedP99
	}
	return f
}

// p99 allows for the calls that have not ended: in a stall they are the slow ones.
func (e *Calls) p99(c *scrape.Counts, inFlight, oldest float64) (seconds scrape.Value, atLeast, rough bool) {
	seconds, rough = c.SlotTime.Estimate(0.99)
	nothingEnds := c.SlotTime.Count == scrape.Known(0) && oldest >= 1
	// A few quick refusals may be all that ends in a pool that is otherwise stuck.
	stuck := e.Pool.Full > 0 && oldest >= c.Seconds && c.BusySeconds.Or(0) > 10*c.SlotTime.Sum.Or(0)
	piledUp := stuck && inFlight > 0.01*c.SlotTime.Count.Or(0)
	if (nothingEnds || piledUp) && oldest > seconds.Or(0) {
		return scrape.Known(oldest), true, false
	}
	pastLastBucket := seconds.IsKnown() && len(c.SlotTime.Bounds) > 1 && seconds.Or(0) >= c.SlotTime.Bounds[len(c.SlotTime.Bounds)-2]
	return seconds, pastLastBucket, rough && !pastLastBucket
}

var statesWorstLast = []scrape.BreakerState{scrape.Closed, scrape.Disabled, scrape.HalfOpen, scrape.ForcedOpen, scrape.Opened}

func mergeBreakers(instances []*Instance) *Breaker {
	var b Breaker
	var shortest scrape.Value
	untested := 0
	for _, in := range instances {
		// Every instance of a caller sees the same members, so they do not add up.
		if in.Members.IsKnown() && in.MembersOut.Or(0) >= b.MembersOut.Or(0) {
			b.Members, b.MembersOut = in.Members, in.MembersOut
		}
		if in.Breaker == nil {
			continue
		}
		if slices.Index(statesWorstLast, in.Breaker.State) > slices.Index(statesWorstLast, b.State) {
			b.State = in.Breaker.State
		}
		b.FailureShare = b.FailureShare.Max(in.Breaker.FailureShare)
		if in.IsOpen() {
			b.OpenInstances++
			b.Seconds = b.Seconds.Max(in.Breaker.NotClosedSeconds.Max(in.Breaker.StateSeconds))
		} else if seconds, ok := in.Breaker.StateSeconds.Get(); ok {
			shortest = scrape.Known(min(seconds, shortest.Or(seconds)))
		}
		if in.untested() {
			untested++
		}
	}
	if b.State == "" {
		return nil
	}
	if b.OpenInstances == 0 {
		b.Seconds = shortest
	}
	b.Untested = untested > 0 && untested == b.OpenInstances
	return &b
}

// untested reports a half-open breaker that is known to have had no call to probe with.
func (in *Instance) untested() bool {
	idle := in.Window.Seconds > 0 && offered(&in.Window) == scrape.Known(0) && in.InFlight.Or(0) == 0
	return stateOf(in.Instance) == scrape.HalfOpen && idle
}

func mergeBulkheads(instances []*Instance) *Bulkhead {
	var b *Bulkhead
	var limit scrape.Value
	sized := true
	for _, in := range instances {
		pool := in.Bulkhead
		if pool == nil {
			continue
		}
		if b == nil {
			b = &Bulkhead{}
		}
		sized = sized && pool.Size.IsKnown()
		b.Unlimited = b.Unlimited || pool.Unlimited
		b.Size = b.Size.Plus(pool.Size)
		limit = limit.Plus(cmp.Or(pool.Limit, pool.Size))
		b.InUse = b.InUse.Plus(pool.InUse)
		b.Queued = b.Queued.Plus(pool.Queued)
		b.QueueSize = b.QueueSize.Plus(pool.QueueSize)
		b.Saturation = b.Saturation.Max(in.saturation())
		b.RejectRate = b.RejectRate.Plus(in.Window.Rate(in.Window.Calls[scrape.RejectedFull]))
	}
	if slices.ContainsFunc(instances, (*Instance).Adaptive) {
		b.Limit = limit
	}
	if !sized {
		b.Size = scrape.Value{}
	}
	return b
}
