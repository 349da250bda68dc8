package adaptive

import "math"

const (
	// In a queue, latency grows as the calls in flight do. Callers are never quite
	// in step, so it is expected to grow by this share of that, in logarithms.
	queueResponse = 0.8
	// leastContrast is what a caller whose own calls did not double expects from the others'.
	leastContrast = 0.4
	// drift is the variance by which latency differs from step to step anyway.
	drift = 0.015
	// A latency counts as free of queueing once two probes, this close together, agree on it.
	confirmWithin = 4
)

// A finding is what a probe says of a dependency's latency.
type finding uint8

const (
	unsure   finding = iota
	queue            // it follows the calls in flight
	allQueue         // and fully so, even at the lower limit
	noQueue          // it does not
	slower           // nor did it a little earlier, at the same latency
)

// A side is the part of a probe in which a call starts.
type side uint8

const (
	neither side = iota
	low
	high
)

// probe tells a queue from a dependency that has become slower, by comparing the
// calls that started at the limit with those that started at twice the limit.
type probe struct {
	low, high sample
	flat      float64 // the latency of the last finding of no queue
	flatAge   int     // in probes
}

func (p *probe) add(s side, t timing) {
	switch s {
	case low:
		p.low.add(t)
	case high:
		p.high.add(t)
	case neither:
	}
}

func (p *probe) clear() { p.low, p.high = sample{}, sample{} }

func (p *probe) ready() bool { return p.low.calls >= 2 && p.high.calls >= 2 }

// judge weighs the two explanations by the logarithm of their likelihood ratio.
// If the ceiling has kept the limit from doubling, there may be little to compare.
func (p *probe) judge(capped bool) finding {
	latency := p.low.latency()
	response, contrast := math.Log(p.high.latency()/latency), math.Log(p.high.inFlight()/p.low.inFlight())
	expected := queueResponse * max(contrast, leastContrast)
	odds := (response - expected/2) * expected / (p.low.variance() + p.high.variance() + drift)
	p.flatAge++
	switch {
	case odds > 1 && response > queueResponse*contrast:
		return allQueue
	case odds > 1:
		return queue
	case odds > -0.5, capped && contrast < leastContrast:
		return unsure
	}
	confirmed := p.flatAge <= confirmWithin && math.Abs(math.Log(latency/p.flat)) < 0.3
	p.flat, p.flatAge = latency, 0
	if confirmed {
		return slower
	}
	return noQueue
}
