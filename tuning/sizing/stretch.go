package sizing

import (
	"math"

	"github.com/resiltop/resiltop/scrape"
)

// stretch is what sizing keeps of some time on one instance. Stretches add up.
type stretch struct {
	tally
	slotTime scrape.Histogram
	demand   demand
	// quotedP99 sums the source's own P99 over quotedCalls.
	quotedP99, quotedCalls float64
}

// tally is the part of a stretch that is plain numbers.
type tally struct {
	seconds  float64
	offered  float64 // calls and hedges that wanted a slot
	rejected float64 // of those, rejected by the pool

	ended         float64 // calls that gave a slot back
	held, squares float64 // sums of their slot times, and of the squares
	longest       float64
	busy          float64 // slot-seconds, calls still in flight included

	timeouts float64
	failures float64 // failed, given up by the caller, or refused by the breaker
	retries  float64
	hedges   float64

	// jitter sums how far the rate of each part was from that of the part
	// before, in units of what independent arrivals would give.
	jitter, parts float64
}

// assumedVariation is the squared coefficient of variation of slot times that
// come without buckets. It suits a lognormal whose P99 is eight times its mean.
const assumedVariation = 3

func newStretch(in *scrape.Instance) stretch {
	c := &in.Step
	s := stretch{slotTime: c.SlotTime, demand: newDemand(in), tally: newTally(c)}
	if p99, ok := in.QuotedP99.Get(); ok {
		s.quotedP99, s.quotedCalls = p99*s.ended, s.ended
	}
	return s
}

func newTally(c *scrape.Counts) tally {
	t := tally{
		seconds:  c.Seconds,
		offered:  c.Demand.Count.Or(c.Arrivals.Or(0) + c.Hedges.Or(0)),
		rejected: c.Calls[scrape.RejectedFull].Or(0),
		ended:    c.SlotTime.Count.Or(0),
		held:     c.SlotTime.Sum.Or(0),
		busy:     c.BusySeconds.Or(0),
		timeouts: c.Calls[scrape.Timeout].Or(0),
		failures: c.Ended(scrape.Failure, scrape.Canceled, scrape.RejectedOpen, scrape.Degraded).Or(0),
		retries:  c.Retries.Or(0),
		hedges:   c.Hedges.Or(0),
	}
	lower := 0.0
	for i, n := range c.SlotTime.Buckets {
		upper := c.SlotTime.Bounds[i]
		if n > 0 {
			if math.IsInf(upper, 1) {
				upper = max(lower, t.held/n)
			}
			t.squares += n * lower * upper
			t.longest = upper
		}
		lower = upper
	}
	if len(c.SlotTime.Buckets) == 0 && t.ended > 0 {
		t.squares = (1 + assumedVariation) * t.held * t.held / t.ended
	}
	return t
}

func (t tally) plus(u tally) tally {
	return tally{
		seconds: t.seconds + u.seconds, offered: t.offered + u.offered, rejected: t.rejected + u.rejected,
		ended: t.ended + u.ended, held: t.held + u.held, squares: t.squares + u.squares,
		longest: max(t.longest, u.longest), busy: t.busy + u.busy,
		timeouts: t.timeouts + u.timeouts, failures: t.failures + u.failures, retries: t.retries + u.retries,
		hedges: t.hedges + u.hedges, jitter: t.jitter + u.jitter, parts: t.parts + u.parts,
	}
}

func (s stretch) plus(next stretch) stretch {
	return stretch{
		tally:    s.tally.plus(next.tally),
		slotTime: s.slotTime.Plus(next.slotTime), demand: s.demand.plus(next.demand),
		quotedP99: s.quotedP99 + next.quotedP99, quotedCalls: s.quotedCalls + next.quotedCalls,
	}
}

func (t tally) rate() float64 { return t.offered / t.seconds }

// mean is the slot time of a call. It counts the time of calls that have not
// ended, such as streams, which hold slots like any other.
func (t tally) mean() float64 {
	mean := t.held / t.ended
	if withUnended := t.busy / (t.ended + t.hedges); withUnended > 1.02*mean {
		return withUnended
	}
	return mean
}

func (t tally) variance() float64 {
	mean := t.held / t.ended
	return max(0, t.squares/t.ended-mean*mean)
}

// meanError is the standard error of the mean, as a share of it.
func (t tally) meanError() float64 {
	return math.Sqrt(t.variance()/t.ended) / t.mean()
}

// p99 is unknown when it lies past the last bucket, which gives only a floor.
func (s stretch) p99() scrape.Value {
	buckets := s.slotTime.Buckets
	if len(buckets) == 0 {
		return scrape.Known(s.quotedP99 / s.quotedCalls)
	}
	if buckets[len(buckets)-1] > 0.01*s.ended {
		return scrape.Value{}
	}
	// No P99 is over 100 times the mean, however wide its bucket.
	return scrape.Known(min(s.slotTime.Quantile(0.99).Or(0), 100*s.mean()))
}

// history holds the latest healthy minutes, in blocks so that old ones can go.
type history struct {
	blocks []stretch
	total  stretch
}

const (
	historySeconds = 300
	blockSeconds   = 50
)

func (h *history) add(s stretch) {
	if last := len(h.blocks) - 1; last >= 0 && h.blocks[last].seconds < blockSeconds {
		h.blocks[last] = h.blocks[last].plus(s)
	} else {
		h.blocks = append(h.blocks, s)
	}
	h.total = h.total.plus(s)
	if h.total.seconds <= historySeconds || len(h.blocks) == 1 {
		return
	}
	h.blocks, h.total = append([]stretch(nil), h.blocks[1:]...), stretch{}
	for _, block := range h.blocks {
		h.total = h.total.plus(block)
	}
}
