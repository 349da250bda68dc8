package load

import (
	"iter"
	"math"
	"math/rand/v2"
	"time"
)

// Separate random streams, so that a change of the mix leaves due times alone.
const (
	scheduleStream = iota << 32
	mixStream
	thinkStream
)

// count is the number of requests in a stage, over all shards.
func (s Stage) count() int64 {
	return int64(min(math.Round((s.From+s.To)/2*s.Duration.Seconds()), 1<<62))
}

// at is the time into the stage by which this share of its requests is due.
func (s Stage) at(share float64) time.Duration {
	if s.From != s.To && share > 0 {
		// The root of the ramp's integral, in a form that holds as From nears To.
		rate := math.Sqrt(s.From*s.From + share*(s.To*s.To-s.From*s.From))
		share *= (s.From + s.To) / (s.From + rate)
	}
	return min(time.Duration(share*float64(s.Duration)), s.Duration-1)
}

// dueTimes yields this shard's due times in order, warm-up first. It takes
// constant memory.
func (p *Plan) dueTimes() iter.Seq[time.Duration] {
	return func(yield func(time.Duration) bool) {
		random := rand.New(rand.NewPCG(p.Seed, scheduleStream+uint64(p.Shard.Index)))
		var begin time.Duration
		for _, stage := range append([]Stage{Hold(p.Stages[0].From, p.Warmup)}, p.Stages...) {
			for share := range p.shares(stage.count(), random) {
				if !yield(begin + stage.at(share)) {
					return
				}
			}
			begin += stage.Duration
		}
	}
}

// shares places this shard's part of total requests between 0 and 1.
//
// A Poisson process with a known count is that many uniform draws in sorted
// order, and they can be drawn in that order: the next is the least of those
// that are left. The shards' draws together are again such a process.
func (p *Plan) shares(total int64, random *rand.Rand) iter.Seq[float64] {
	return func(yield func(float64) bool) {
		size := int64(max(p.Burst, 1))
		groups := p.Shard.share((total + size - 1) / size)
		var share float64
		for n := range groups {
			first := p.Shard.nth(n) * size
			if p.Arrivals == Even {
				share = float64(first) / float64(total)
			} else {
				share -= (1 - share) * math.Expm1(-random.ExpFloat64()/float64(groups-n))
			}
			for range min(size, total-first) {
				if !yield(share) {
					return
				}
			}
		}
	}
}
