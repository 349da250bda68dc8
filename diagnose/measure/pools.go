package measure

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// A pool is saturated over saturatedShare in use, and stays so down to relievedShare.
const saturatedShare, relievedShare = 0.8, 0.7

// poolLog follows the pool of one instance.
type poolLog struct {
	gauges []gaugeSample
	// resized holds the counts since the pool's size changed, while the window reaches further back.
	resized *scrape.Counts
	grown   bool
	// Of the calls offered in about the last minute, so many found no slot.
	offered, rejected float64
}

// gaugeSample is the share of a pool in use at one read.
type gaugeSample struct {
	at    time.Time
	share float64
}

// sampleGauge keeps the reads of the window, for sources that have no count of busy time.
func (in *Instance) sampleGauge() {
	if in.Stale || len(in.pool.gauges) > 0 && !in.At.After(in.pool.gauges[len(in.pool.gauges)-1].at) {
		return
	}
	oldest := SecondsBefore(in.At, in.Window.Seconds)
	in.pool.gauges = slices.DeleteFunc(in.pool.gauges, func(g gaugeSample) bool { return g.at.Before(oldest) })
	if share, ok := in.shareInUse().Get(); ok {
		in.pool.gauges = append(in.pool.gauges, gaugeSample{in.At, share})
	}
}

// followSize starts the pool's counts again when its size changes, so that it is judged at its new size.
func (in *Instance) followSize() {
	switch {
	case in.before != nil && in.before.Bulkhead != nil && in.Bulkhead != nil && in.before.Bulkhead.Size != in.Bulkhead.Size:
		in.pool.resized, in.pool.gauges = &scrape.Counts{}, nil
		in.pool.grown = in.Bulkhead.Size.Or(0) > in.before.Bulkhead.Size.Or(0)
		in.pool.offered, in.pool.rejected = 0, 0
	case in.Lowered() || in.Step.Limited.Or(0) > 0:
		// Calls that a lowered limit refused say nothing of the pool's size either.
		in.pool = poolLog{resized: &scrape.Counts{}, grown: true}
	case in.pool.resized != nil:
		if *in.pool.resized = in.pool.resized.Then(in.Step); in.pool.resized.Seconds >= in.Window.Seconds {
			in.pool.resized = nil
		}
	}
}

func (in *Instance) followRejections() {
	c, p := &in.Step, &in.pool
	if in.before == nil {
		c = &in.Window
	}
	if p.grown && p.resized != nil && p.resized.Seconds == 0 {
		return // The step began at the old size.
	}
	keep := math.Exp(-c.Seconds / 60)
	p.offered, p.rejected = keep*p.offered+offered(c).Or(0), keep*p.rejected+overflow(c)
}

// overTarget reports clearly more rejections than a pool of the minimum size may have. The margin is wide,
// as rejections come in clusters.
func (p *poolLog) overTarget() bool {
	allowed := sizing.DefaultRejections * p.offered
	return p.rejected > allowed+5*math.Sqrt(allowed)+1
}

// nearlyFull reports a share in use that is over the limit. A large pool may be fuller, as its load varies
// less.
func (in *Instance) nearlyFull(share, limit float64) bool {
	if share <= limit {
		return false
	}
	size := in.Bulkhead.Size.Or(0)
	return size*(1-share) <= 2.2*math.Sqrt(size*share)*(1-limit)/(1-saturatedShare)
}

// atThisSize is the part of the window that the pool has had its size for.
func atThisSize(in *Instance) *scrape.Counts {
	if in.pool.resized != nil {
		return in.pool.resized
	}
	return &in.Window
}

// sinceGrowth is the stretch whose rejections count. Those from before a pool shrank still do, as the
// smaller pool would have rejected them too.
func sinceGrowth(in *Instance) *scrape.Counts {
	if in.pool.grown {
		return atThisSize(in)
	}
	return &in.Window
}

func (in *Instance) shareInUse() scrape.Value {
	switch {
	case in.Bulkhead == nil:
		return scrape.Value{}
	case in.Bulkhead.AtLimit:
		return scrape.Known(1)
	}
	return atMostAll(in.Bulkhead.InUse.Over(in.Bulkhead.Size))
}

// saturation is the mean share in use over the window.
func (in *Instance) saturation() scrape.Value {
	if in.Bulkhead == nil || !in.Bulkhead.Size.IsKnown() {
		return in.shareInUse()
	}
	if c := atThisSize(in); c.BusySeconds.Or(0) > 0 {
		return atMostAll(c.Rate(c.BusySeconds).Over(in.Bulkhead.Size))
	}
	var sum float64
	for _, g := range in.pool.gauges {
		sum += g.share
	}
	return scrape.Known(sum / float64(len(in.pool.gauges)))
}

// MeanInUse is the number of a pool's slots in use, over the window.
func (in *Instance) MeanInUse() float64 {
	if in.Bulkhead == nil {
		return 0
	}
	return in.saturation().Times(in.Bulkhead.Size.Or(0)).Or(0)
}

// ShareInUseAfter is the mean share of a pool in use, over the reads of the window that came after a time.
func (in *Instance) ShareInUseAfter(t time.Time) float64 {
	var sum, reads float64
	for _, g := range in.pool.gauges {
		if g.at.After(t) {
			sum, reads = sum+g.share, reads+1
		}
	}
	return sum / max(reads, 2) // One read alone may be a moment's burst, and counts for half.
}

// overflow counts the calls that found no slot. Shedding and a lowered limit have rules of their own.
func overflow(c *scrape.Counts) float64 {
	return max(0, c.Calls[scrape.RejectedFull].Or(0)-c.Shed.Max(c.Limited).Or(0))
}

// Pools sums up the pools of an edge. Each is judged alone, so that one
// full instance is not averaged away.
type Pools struct {
	Full       int  // instances that are saturated, or held to a lowered limit
	Lowered    int  // the second kind
	NearlyFull int  // the first kind, and the ones not yet clear of it
	Ongoing    bool // in the latest step, not just the window
	// Sudden means that there has been room for a while. A stall fills a pool
	// before any call is late enough to show it, so the cause is still open.
	Sudden bool
	// Since is when it last became full, and LastOngoing when it was last so.
	Since, LastOngoing time.Time
	// LoweredSince is when a limit began to hold calls back.
	LoweredSince time.Time
	slots        float64
}

func (e *Calls) readPools() Pools {
	p := Pools{LastOngoing: e.Pool.LastOngoing}
	for _, in := range e.Live {
		if in.Bulkhead != nil {
			p.slots += in.Bulkhead.Size.Or(0)
		}
		if in.heldToLimit(&in.Window) {
			p.Full, p.Lowered, p.Ongoing = p.Full+1, p.Lowered+1, p.Ongoing || in.heldToLimit(&in.latest)
			continue
		}
		c := atThisSize(in)
		rejects, mean, now := overflow(sinceGrowth(in)) > 0 && in.pool.overTarget(), in.saturation().Or(0), in.shareInUse().Or(0)
		// The first read of a live pool is one moment, not an average. A saved page will never be more.
		averaged := in.Saved || c.Seconds >= e.patience || c.Seconds > 0 && mean > 0.95
		atLimit := in.Bulkhead != nil && in.Bulkhead.AtLimit
		if rejects || atLimit || in.backedUp() || averaged && in.nearlyFull(mean, saturatedShare) {
			p.Full++
			p.Ongoing = p.Ongoing || overflow(&in.latest) > 0 || now > saturatedShare || in.latestSaturation() > saturatedShare || in.latest.Seconds == 0
		} else if !in.nearlyFull(mean, relievedShare) {
			continue
		}
		p.NearlyFull++
	}
	p.Sudden = p.Ongoing && e.Pool.Full == 0 && e.Now.Sub(e.First).Seconds() > e.patience && e.Now.Sub(p.LastOngoing) > 30*time.Second
	if p.Since = e.Pool.Since; p.Full > 0 && e.Pool.Full == 0 {
		p.Since = e.Now
	}
	if p.Lowered > 0 {
		p.LoweredSince = cmp.Or(e.Pool.LoweredSince, e.Now)
	}
	if p.Ongoing {
		p.LastOngoing = e.Now
	} else if p.slots != e.Pool.slots {
		p.LastOngoing = time.Time{}
	}
	return p
}

func (in *Instance) latestSaturation() float64 {
	if in.Bulkhead == nil {
		return 0
	}
	return in.latest.Rate(in.latest.BusySeconds).Over(in.Bulkhead.Size).Or(0)
}

// backedUp sees a pool with a long queue fill, seconds before the window's mean does.
func (in *Instance) backedUp() bool {
	return in.latestSaturation() > 0.98 && in.Bulkhead.Queued.Or(0) >= in.Bulkhead.Size.Or(0)/2
}

// RejectedShare is of the calls since any pool last grew.
func (e *Calls) RejectedShare() float64 {
	c := e.poolCounts()
	return ShareOfCalls(c, scrape.Known(overflow(c))).Or(0)
}

func (e *Calls) poolCounts() *scrape.Counts {
	c := mergeCounts(e.Live, sinceGrowth)
	return &c
}

// PoolEvidence gives the rejections of all the pools, and the state of the fullest.
func (e *Calls) PoolEvidence() string {
	var parts []string
	if c := e.poolCounts(); overflow(c) > 0 {
		parts = append(parts, "rejects "+CallRate(c, scrape.Known(overflow(c))))
	}
	var fullest *Instance
	for _, in := range e.Live {
		if in.Bulkhead != nil && (fullest == nil || in.saturation().Or(0) > fullest.saturation().Or(0)) {
			fullest = in
		}
	}
	if fullest == nil {
		return strings.Join(parts, ", ")
	}
	pool := fullest.Bulkhead
	if size, ok := pool.Size.Get(); ok && fullest.saturation().IsKnown() {
		parts = append(parts, fmt.Sprintf("%s of %s in use", show.Percent(fullest.saturation().Or(0)), show.Count(int(size), "slot")))
	} else if pool.AtLimit {
		parts = append(parts, "at its limit")
	}
	if queued := pool.Queued.Or(0); queued > 0 {
		parts = append(parts, show.Number(queued)+" queued")
	}
	return strings.Join(parts, ", ")
}

// withoutQueueTime corrects the step of a thread pool, whose times include the wait in its queue. By
// Little's Law, its busy threads give the time of the calls themselves.
func withoutQueueTime(in *scrape.Instance) *scrape.Instance {
	pool := in.Bulkhead
	if pool == nil || !pool.MaxSize.IsKnown() || pool.Queued.Or(0) == 0 || in.Step.SlotTime.Count.Or(0) == 0 {
		return in
	}
	corrected := *in
	busy := min(pool.InUse.Or(math.Inf(1))*in.Step.Seconds, in.Step.SlotTime.Sum.Or(0))
	corrected.Step.SlotTime, corrected.QuotedP99 = scrape.Histogram{Count: in.Step.SlotTime.Count, Sum: scrape.Known(busy)}, scrape.Value{}
	return &corrected
}
