package scrape

import "slices"

// since returns what was counted between two readings of an edge. It is not ok
// when a counter has fallen, which means another process.
func (e *edgeReading) since(before *edgeReading) (step Counts, ok bool) {
	now, then := &e.Totals, &before.Totals
	step = *now
	// It is worked out at each scrape, and can be a hair below the last.
	step.BusySeconds = step.BusySeconds.atLeast(then.BusySeconds.Or(0))
	ok = subtract(step.totals(), then.totals())
	step.SlotTime = now.SlotTime.since(then.SlotTime)
	step.AttemptTime = now.AttemptTime.since(then.AttemptTime)
	step.Demand = now.Demand.since(then.Demand)
	ok = ok && step.SlotTime.Count.Or(0) >= 0 && step.AttemptTime.Count.Or(0) >= 0

	raw := make(map[string]Value, len(e.Raw))
	for name, total := range e.Raw {
		raw[name] = total.minus(before.Raw[name])
		ok = ok && raw[name].Or(0) >= 0
	}
	e.settle(&step, raw, before)
	return step, ok
}

// total returns what was counted since the process started.
func (e *edgeReading) total() Counts {
	total := e.Totals
	total.Seconds = e.Uptime.Or(0)
	e.settle(&total, e.Raw, new(edgeReading))
	return total
}

func (e *edgeReading) settle(step *Counts, raw map[string]Value, before *edgeReading) {
	for _, d := range dialects {
		if d.name == e.Dialect && d.settle != nil {
			d.settle(step, raw, e, before)
		}
	}
}

// moveFailures gives another outcome to calls that were also counted as failures.
func (c *Counts) moveFailures(to Outcome, n Value) {
	c.Calls[to] = n
	c.Calls[Failure] = c.Calls[Failure].minus(Known(n.Or(0))).atLeast(0)
}

// subtract takes earlier totals from later ones, and reports whether none fell.
func subtract(later, earlier []*Value) bool {
	for i, v := range later {
		if *v = v.minus(*earlier[i]); v.Or(0) < 0 {
			return false
		}
	}
	return true
}

func (h Histogram) since(before Histogram) Histogram {
	step := Histogram{Count: h.Count.minus(before.Count), Sum: h.Sum.minus(before.Sum).atLeast(0)}
	if !step.Count.IsKnown() {
		return Histogram{}
	}
	if len(h.Bounds) == 0 || !slices.Equal(h.Bounds, before.Bounds) {
		return step
	}
	step.Bounds, step.Buckets = before.Bounds, make([]float64, len(h.Buckets))
	for i, n := range h.Buckets {
		step.Buckets[i] = max(n-before.Buckets[i], 0)
	}
	return step
}
