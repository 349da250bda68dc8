package littlelaw

import (
	"math"
	"slices"
)

// Trial is how many calls a pool of one size rejected, or would have.
type Trial struct {
	Size     int
	Rejected float64
	// AtMost means that Rejected is only an upper bound.
	AtMost bool
}

// Curve gives rejections against pool size for measured traffic. It follows
// the trials where they have enough rejections to tell, and Erlang B, corrected
// for bursts, between and beyond them. It is never below plain Erlang B.
type Curve struct {
	load float64
	// knots rise in size. With none, arrivals are independent.
	knots []knot
}

type knot struct{ size, burstiness, logShare float64 }

// fullBelow is the share of the load under which a pool is always full, bursts
// or not, so that a trial of it says nothing about them.
const fullBelow = 0.75

// Fit finds the curve of traffic with this load, from trials that were all
// offered the same calls.
func Fit(load, calls float64, trials []Trial) Curve {
	c := Curve{load: load}
	if !(load > 0 && calls > 0) || !slices.ContainsFunc(trials, func(t Trial) bool { return c.tooManyByChance(calls, t) }) {
		return c
	}
	trials = slices.SortedFunc(slices.Values(trials), func(a, b Trial) int { return a.Size - b.Size })
	burstiness := 1.0
	for _, t := range trials {
		size := float64(t.Size)
		if size < load*fullBelow {
			continue
		}
		// To err on the safe side, burstiness rises to whatever a trial saw, and falls only as far as is sure.
		run := min(runLength(size, load, burstiness), max(size/8, 2))
		most := t.Rejected + math.Sqrt(t.Rejected*run) + run
		expected := calls * math.Exp(logRejections(size, load, burstiness))
		switch {
		case expected > most:
			burstiness = impliedBurstiness(size, load, most/calls)
		case t.AtMost:
			continue
		case expected < t.Rejected:
			burstiness = impliedBurstiness(size, load, t.Rejected/calls)
		}
		c.knots = append(c.knots, knot{size, burstiness, logRejections(size, load, burstiness)})
		if t.Rejected == 0 {
			break // Larger pools have no more to tell.
		}
	}
	return c
}

// tooManyByChance reports whether independent arrivals cannot explain a trial.
func (c Curve) tooManyByChance(calls float64, t Trial) bool {
	size := float64(t.Size)
	expected, run := calls*ErlangB(t.Size, c.load), runLength(size, c.load, 1)
	return !t.AtMost && size >= c.load*fullBelow && t.Rejected > 1.05*expected+3*math.Sqrt(expected*run)+3*run
}

// runLength is about how many rejections come together, and so count as one
// piece of evidence.
func runLength(size, load, burstiness float64) float64 {
	room := max(size-load, math.Sqrt(load*burstiness))
	return min(burstiness*(size+load)/room, max(size/2, 2))
}

// impliedBurstiness finds the burstiness at which a pool rejects this share.
func impliedBurstiness(size, load, share float64) float64 {
	low, high := 1.0, 1e6
	for range 16 {
		middle := math.Sqrt(low * high)
		if logRejections(size, load, middle) < math.Log(share) {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}

// Burstiness returns the [Traffic.Burstiness] that gives the curve's
// rejections at this size. Few real bursts have the same one at every size.
func (c Curve) Burstiness(size int) float64 {
	x, before := float64(size), knot{burstiness: 1}
	for i, next := range c.knots {
		if x < next.size {
			if i == 0 {
				return next.burstiness
			}
			// Between two knots, a rise is interpolated and a fall is not: with bursts that are all of
			// one size, rejections drop all at once.
			rise := max(0, next.burstiness-before.burstiness)
			return before.burstiness + rise*(x-before.size)/(next.size-before.size)
		}
		before = next
	}
	return before.burstiness
}

// Rejections returns the share of calls that a pool without a queue rejects.
func (c Curve) Rejections(size int) float64 {
	logShare := logRejections(float64(size), c.load, c.Burstiness(size))
	// A bigger pool never rejects more.
	for _, k := range c.knots {
		if k.size > float64(size) {
			logShare = max(logShare, k.logShare)
		}
	}
	return math.Exp(logShare)
}

// Minimum returns the smallest pool that rejects at most the target share.
func (c Curve) Minimum(target float64) int { return smallest(target, c.Rejections) }
