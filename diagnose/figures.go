package diagnose

import (
	"slices"

	"github.com/resiltop/resiltop/scrape"
)

// shown returns the instances behind the row. Old values are better than an
// empty row, but must never be mixed with live ones.
func (e *edgeWatch) shown() []*instanceWatch {
	if len(e.live) > 0 {
		return e.live
	}
	return e.all
}

func (e *edgeWatch) mergedFigures() Figures {
	if len(e.live) > 0 {
		return e.figuresOf(e.live, &e.window)
	}
	last := mergeCounts(e.all, windowOf)
	return e.figuresOf(e.all, &last)
}

// figuresOf measures some instances, whose windows add up to c. Rates are
// added one by one, because a restarted instance has a shorter window.
func (e *edgeWatch) figuresOf(instances []*instanceWatch, c *scrape.Counts) Figures {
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
			f.StaleSeconds = f.StaleSeconds.Max(scrape.Known(e.now.Sub(in.At).Seconds()))
		}
	}

	f.P99Seconds, f.P99AtLeast = e.p99(c, f.InFlight.Or(0), f.OldestCallSeconds.Or(0))
	if !f.P99Seconds.IsKnown() && len(instances) == 1 {
		f.P99Seconds = instances[0].QuotedP99
	}
	return f
}

// p99 allows for the calls that have not ended: in a stall they are the slow ones.
func (e *edgeWatch) p99(c *scrape.Counts, inFlight, oldest float64) (seconds scrape.Value, atLeast bool) {
	seconds = c.SlotTime.Quantile(0.99)
	nothingEnds := c.SlotTime.Count == scrape.Known(0) && oldest >= 1
	// A few quick refusals may be all that ends in a pool that is otherwise stuck.
	clogged := e.pool.full > 0 && oldest >= c.Seconds && c.BusySeconds.Or(0) > 10*c.SlotTime.Sum.Or(0)
	piledUp := (e.health.stalled || clogged) && inFlight > 0.01*c.SlotTime.Count.Or(0)
	if (nothingEnds || piledUp) && oldest > seconds.Or(0) {
		return scrape.Known(oldest), true
	}
	return seconds, seconds.IsKnown() && seconds.Or(0) >= lastBound(c.SlotTime)
}

var statesWorstLast = []scrape.BreakerState{scrape.Closed, scrape.Disabled, scrape.HalfOpen, scrape.ForcedOpen, scrape.Opened}

func mergeBreakers(instances []*instanceWatch) *Breaker {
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
		if in.isOpen() {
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
func (in *instanceWatch) untested() bool {
	idle := in.Window.Seconds > 0 && offered(&in.Window) == scrape.Known(0) && in.InFlight.Or(0) == 0
	return stateOf(in.Instance) == scrape.HalfOpen && idle
}

func mergeBulkheads(instances []*instanceWatch) *Bulkhead {
	var b *Bulkhead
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
		b.InUse = b.InUse.Plus(pool.InUse)
		b.Queued = b.Queued.Plus(pool.Queued)
		b.QueueSize = b.QueueSize.Plus(pool.QueueSize)
		b.Saturation = b.Saturation.Max(in.saturation())
		b.RejectRate = b.RejectRate.Plus(in.Window.Rate(in.Window.Calls[scrape.RejectedFull]))
	}
	if !sized {
		b.Size = scrape.Value{}
	}
	return b
}
