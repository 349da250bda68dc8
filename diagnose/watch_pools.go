package diagnose

import (
	"slices"
	"time"

	"github.com/resiltop/resiltop/scrape"
)

// A pool is saturated over saturatedShare in use, and stays so down to relievedShare.
const saturatedShare, relievedShare = 0.8, 0.7

// gaugeSample is the share of a pool in use at one read.
type gaugeSample struct {
	at    time.Time
	share float64
}

// sampleGauge keeps the reads of the window, for sources that have no count of busy time.
func (in *instanceWatch) sampleGauge() {
	if in.Stale || len(in.gauges) > 0 && !in.At.After(in.gauges[len(in.gauges)-1].at) {
		return
	}
	oldest := secondsBefore(in.At, in.Window.Seconds)
	in.gauges = slices.DeleteFunc(in.gauges, func(g gaugeSample) bool { return g.at.Before(oldest) })
	if share, ok := in.shareInUse().Get(); ok {
		in.gauges = append(in.gauges, gaugeSample{in.At, share})
	}
}

// followSize keeps what happened at the old size from being held against the new one.
func (in *instanceWatch) followSize() {
	switch {
	case in.before != nil && in.before.Bulkhead != nil && in.Bulkhead != nil && in.before.Bulkhead.Size != in.Bulkhead.Size:
		in.resized, in.gauges = &scrape.Counts{}, nil
		in.grown = in.Bulkhead.Size.Or(0) > in.before.Bulkhead.Size.Or(0)
	case in.resized != nil:
		if *in.resized = in.resized.Then(in.Step); in.resized.Seconds >= in.Window.Seconds {
			in.resized = nil
		}
	}
}

// atThisSize is the part of the window that the pool has had its size for.
func atThisSize(in *instanceWatch) *scrape.Counts {
	if in.resized != nil {
		return in.resized
	}
	return &in.Window
}

// sinceGrowth is where rejections count: what a bigger pool refused, a smaller one would too.
func sinceGrowth(in *instanceWatch) *scrape.Counts {
	if in.grown {
		return atThisSize(in)
	}
	return &in.Window
}

func (in *instanceWatch) shareInUse() scrape.Value {
	switch {
	case in.Bulkhead == nil:
		return scrape.Value{}
	case in.Bulkhead.AtLimit:
		return scrape.Known(1)
	}
	return atMostAll(in.Bulkhead.InUse.Over(in.Bulkhead.Size))
}

// saturation is the mean share in use over the window.
func (in *instanceWatch) saturation() scrape.Value {
	if in.Bulkhead == nil || !in.Bulkhead.Size.IsKnown() {
		return in.shareInUse()
	}
	if c := atThisSize(in); c.BusySeconds.Or(0) > 0 {
		return atMostAll(c.Rate(c.BusySeconds).Over(in.Bulkhead.Size))
	}
	var sum float64
	for _, g := range in.gauges {
		sum += g.share
	}
	return scrape.Known(sum / float64(len(in.gauges)))
}

// overflow counts the calls that found no slot. Shedding is a rule of its own.
func overflow(c *scrape.Counts) float64 {
	return max(0, c.Calls[scrape.RejectedFull].Or(0)-c.Shed.Or(0))
}

// poolState sums up the pools of an edge. Each is judged alone, so that one
// full instance is not averaged away.
type poolState struct {
	full    int  // instances that are saturated
	nearly  int  // those, and the ones not yet clear of it
	ongoing bool // in the latest step, not just the window
	// sudden means that there was room at the last look. A stall fills a pool
	// before any call is late enough to show it, so the cause is still open.
	sudden bool
	slots  float64
}

func (e *edgeWatch) readPools() poolState {
	var p poolState
	for _, in := range e.live {
		if in.Bulkhead != nil {
			p.slots += in.Bulkhead.Size.Or(0)
		}
		c := atThisSize(in)
		rejects, mean, now := overflow(sinceGrowth(in)) > 0, in.saturation().Or(0), in.shareInUse().Or(0)
		// The first read of a live pool is one moment, not an average. A saved page will never be more.
		averaged := in.saved || c.Seconds >= e.patience || c.Seconds > 0 && mean > 0.95
		atLimit := in.Bulkhead != nil && in.Bulkhead.AtLimit
		in.poolFull = rejects || atLimit || in.backedUp() || averaged && mean > saturatedShare
		if in.poolFull {
			p.full++
			p.ongoing = p.ongoing || overflow(&in.latest) > 0 || now > saturatedShare || in.latestSaturation() > saturatedShare || in.latest.Seconds == 0
		} else if mean <= relievedShare {
			continue
		}
		p.nearly++
	}
	p.sudden = p.ongoing && e.pool.full == 0 && e.now.Sub(e.first).Seconds() > e.patience
	return p
}

func (in *instanceWatch) latestSaturation() float64 {
	if in.Bulkhead == nil {
		return 0
	}
	return in.latest.Rate(in.latest.BusySeconds).Over(in.Bulkhead.Size).Or(0)
}

// backedUp sees a pool with a long queue fill, seconds before the window's mean does.
func (in *instanceWatch) backedUp() bool {
	return in.latestSaturation() > 0.98 && in.Bulkhead.Queued.Or(0) >= in.Bulkhead.Size.Or(0)/2
}

func (e *edgeWatch) poolCounts() *scrape.Counts {
	c := mergeCounts(e.live, sinceGrowth)
	return &c
}
