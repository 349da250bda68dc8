package sizing

import (
	"math"
	"slices"

	"github.com/resiltop/resiltop/littlelaw"
	"github.com/resiltop/resiltop/scrape"
)

// maxSpikes is how many steps of a stretch may be one-offs, such as a backlog
// that drains when a stall upstream ends. Bursts that come more often are traffic.
const maxSpikes = 3

// demand is the slots that calls would have taken in a pool without a limit.
type demand struct {
	slots scrape.Histogram
	// peak is the most that the guard said it needed, at any read.
	peak  float64
	steps int
	// tallest holds the buckets of the steps that went highest, highest first.
	tallest [maxSpikes][]float64
}

func newDemand(in *scrape.Instance) demand {
	slots := in.Step.Demand
	if slots.Count.Or(0) == 0 || len(slots.Buckets) == 0 {
		return demand{}
	}
	return demand{slots: slots, peak: in.PeakDemand.Or(0), steps: 1, tallest: [maxSpikes][]float64{slots.Buckets}}
}

func (d demand) plus(next demand) demand {
	total := demand{slots: d.slots.Plus(next.slots), peak: max(d.peak, next.peak), steps: d.steps + next.steps}
	var both [2 * maxSpikes][]float64
	copy(both[copy(both[:], d.tallest[:]):], next.tallest[:])
	slices.SortFunc(both[:], func(a, b []float64) int { return height(b) - height(a) })
	copy(total.tallest[:], both[:])
	return total
}

// height counts the buckets up to the last that has calls in it.
func height(buckets []float64) int {
	for i, n := range slices.Backward(buckets) {
		if n > 0 {
			return i + 1
		}
	}
	return 0
}

// withoutSpikes leaves out the few steps that tower over all the others. It
// also gives the slot past which they went, if a pool for them would differ.
func (d demand) withoutSpikes() (buckets []float64, spike float64) {
	without := func(steps [][]float64) []float64 {
		rest := slices.Clone(d.slots.Buckets)
		for _, step := range steps {
			// A source that changed its buckets has steps that no longer fit.
			for i := range step {
				if len(step) == len(rest) {
					rest[i] -= step[i]
				}
			}
		}
		return rest
	}
	spikes := d.tallest[:min(maxSpikes, d.steps/3)]
	usual := height(without(spikes))
	reach := usual + 1
	if len(spikes) == 0 || height(spikes[0]) <= reach {
		return d.slots.Buckets, 0
	}
	// A spike that straddles a scrape also shows in the next step, which is left out with it.
	for height(spikes[len(spikes)-1]) <= usual {
		spikes = spikes[:len(spikes)-1]
	}
	var past float64
	for i := len(d.slots.Buckets) - 1; i >= reach && spike == 0; i-- {
		if past += d.slots.Buckets[i]; past > DefaultRejections*d.slots.Count.Or(0) {
			spike = d.slots.Bounds[i-1]
		}
	}
	return without(spikes), spike
}

// curve is nil when demand was not measured.
func (d demand) curve(load float64) *littlelaw.Curve {
	buckets, _ := d.withoutSpikes()
	var calls float64
	for _, n := range buckets {
		calls += n
	}
	if calls == 0 {
		return nil
	}
	var trials []littlelaw.Trial
	peak := littlelaw.Trial{Size: int(d.peak), Rejected: DefaultRejections * calls, AtMost: true}
	rejected := calls
	for i, n := range buckets[:len(buckets)-1] {
		size := d.slots.Bounds[i]
		rejected = max(0, rejected-n)
		trials = append(trials, littlelaw.Trial{Size: int(size), Rejected: rejected})
		// The peak covers other calls than the stretch does, so the buckets
		// overrule it.
		if size == d.peak || size > d.peak && rejected > peak.Rejected {
			peak.Size = 0
		}
	}
	if peak.Size > 0 {
		trials = append(trials, peak)
	}
	return new(littlelaw.Fit(load, calls, trials))
}

// demandIsStale reports whether the guard's virtual pool is still full of calls that
// it turned away in an incident. It then admits far fewer than the real one.
func demandIsStale(in *scrape.Instance) bool {
	c := &in.Step
	size := math.Inf(1)
	if in.Bulkhead != nil {
		size = in.Bulkhead.Size.Or(size)
	}
	var virtual float64
	for i, n := range c.Demand.Buckets {
		if virtual += n; c.Demand.Bounds[i] >= size {
			break
		}
	}
	actual := c.FirstAttempts.Or(0) - c.Waits.Or(0)
	return virtual < 0.8*actual-3*math.Sqrt(actual)
}
