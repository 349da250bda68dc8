package sizing

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/littlelaw"
	"github.com/resiltop/resiltop/scrape"
)

const (
	// minReads is how many reads of the connections in use it takes to give a figure.
	minReads = 3
	// A pool that is full at fullShare of its reads hides the demand. It is sized
	// for at most fullGrowth times what it holds, since calls that wait for
	// seconds would otherwise ask for thousands of connections.
	fullShare, fullGrowth = 0.9, 2
	// A full pool whose calls each hold a connection for lockedSeconds is not sized: a lock looks just like that.
	lockedSeconds = 0.25
)

// occupancy sizes a connection pool that does not time its calls. By Little's
// Law the mean number of connections in use is rate × mean, which is all that Erlang B needs.
type occupancy struct {
	reads []poolRead // healthy ones, oldest first
	size  scrape.Value
	shown *Sizes
}

// poolRead is the pool at one read, and what it counted since the read before.
type poolRead struct {
	at                       time.Time
	inUse                    float64
	full                     bool
	seconds, waited, refused float64
	waits                    float64
	offered                  scrape.Value
}

func isUntimed(in *scrape.Instance) bool { return in.Bulkhead != nil && in.Bulkhead.Kind.Untimed() }

func (o *occupancy) observe(in *scrape.Instance, state State) {
	if state.Rebaselined || in.Bulkhead.Size != o.size {
		o.reads, o.size = nil, in.Bulkhead.Size
	}
	found := trouble{why: cmp.Or(state.Trouble, state.HeldBack), above: state.Trouble == ""}
	switch {
	case found.found() && (o.shown == nil || !o.shown.Baseline):
		// Trouble is found a little after it begins.
		began := cmp.Or(state.Since, in.At.Add(-pendingSeconds*time.Second))
		o.reads = slices.DeleteFunc(o.reads, func(r poolRead) bool { return !r.at.Before(began) })
	case !found.found() && !in.Stale && in.Step.Seconds > 0 && in.Bulkhead.InUse.IsKnown():
		o.take(in)
	}
	o.shown = o.sizes(in)
	if known := o.shown.Minimum.IsKnown(); found.found() && known {
		o.shown.Baseline, o.shown.Notes = true, append(found.notes(true), o.shown.Notes...)
	} else if found.found() {
		o.shown.Notes = found.notes(false)
	}
}

func (o *occupancy) take(in *scrape.Instance) {
	c, pool := &in.Step, in.Bulkhead
	o.reads = slices.DeleteFunc(o.reads, func(r poolRead) bool { return in.At.Sub(r.at) > historySeconds*time.Second })
	o.reads = append(o.reads, poolRead{
		at: in.At, inUse: pool.InUse.Or(0), full: pool.InUse.Over(pool.Size).Or(0) >= 1,
		seconds: c.Seconds, waited: c.WaitSeconds.Or(0), refused: c.Calls[scrape.RejectedFull].Or(0), offered: c.Arrivals, waits: c.Waits.Or(0),
	})
	// An average over a rise would be too small.
	o.reads = slices.Delete(o.reads, 0, lastRise(o.reads))
}

// lastRise is the read from which clearly more connections were in use, or 0.
func lastRise(reads []poolRead) (from int) {
	var before float64
	n, best := float64(len(reads)), float64(standardErrors)
	mean := useOf(reads).inUse
	for i := 1; i <= len(reads)-minReads; i++ {
		before += reads[i-1].inUse
		earlier, later := float64(i), n-float64(i)
		was, is := before/earlier, (mean*n-before)/later
		// The number in use varies as a Poisson count does, and a few small ones can be far over their mean.
		if errors := (is - was) / math.Sqrt(max(mean, 0.5)*(1/earlier+1/later)); errors > best && is > rateRatio*was {
			from, best = i, errors
		}
	}
	return from
}

// poolUse holds the means over some reads.
type poolUse struct {
	inUse, waiting, fullShare, refusedShare, seconds, waits float64
	offered                                                 scrape.Value
}

func useOf(reads []poolRead) (u poolUse) {
	var refused float64
	for _, r := range reads {
		u.inUse += r.inUse / float64(len(reads))
		if r.full {
			u.fullShare += 1 / float64(len(reads))
		}
		u.waits += r.waits
		u.waiting, u.seconds, u.offered, refused = u.waiting+r.waited, u.seconds+r.seconds, u.offered.Plus(r.offered), refused+r.refused
	}
	u.waiting /= u.seconds
	u.refusedShare = scrape.Known(refused).Over(u.offered).AtMost(1).Or(0)
	return u
}

// load is the mean number of connections that the calls would hold if none had to wait.
func (u poolUse) load(size int) float64 {
	served := u.inUse / max(1-u.refusedShare, 1.0/fullGrowth)
	switch {
	case size == 0:
		return served
	case u.fullShare >= fullShare:
		return max(served, min(u.inUse+u.waiting, fullGrowth*u.inUse))
	}
	// Time spent waiting is counted whole, so it shows bursts that fall between the reads.
	// This finds the load that would keep as many calls in the pool and its queue.
	const steps = 1000
	step := sort.Search(steps, func(i int) bool {
		pressure := float64(i) / steps
		load := pressure * float64(size)
		full := littlelaw.ErlangB(size, load)
		return load+full/(1-pressure*(1-full))*pressure/(1-pressure) > u.inUse+u.waiting
	})
	return max(served, float64(max(step-1, 0))/steps*float64(size))
}

func (o *occupancy) sizes(in *scrape.Instance) *Sizes {
	pool := poolOf(in)
	none := &Sizes{pool: pool, kind: in.Bulkhead.Kind}
	if len(o.reads) < minReads {
		none.note("Too few reads of the connections in use to size from: %d of the %d needed.", len(o.reads), minReads)
		return none
	}
	u, reads := useOf(o.reads), float64(len(o.reads))
	if u.inUse+u.waiting+u.offered.Or(0) == 0 {
		none.note("No connection was in use at any of %s.", show.Count(len(o.reads), "read"))
		return none
	}
	// In a pool that is always full every call waits, so the waits count the calls.
	if held := u.inUse * u.seconds / u.offered.Or(u.waits); u.fullShare >= fullShare && u.waiting >= 1 && u.waits > 0 && held >= lockedSeconds {
		none.note("The pool is always full, and a call holds its connection for about %s. A lock or a slow query does that, and a bigger pool makes it worse. "+
			"If this is the database's usual speed, give the rate and the mean to resiltop size.", show.Seconds(show.RoundDown(held, 2)))
		return none
	}
	// With none seen in use, one read more might have shown one.
	load := max(u.load(pool.Size), 1/(reads+1))
	w := workload{rate: load, mean: scrape.Known(1), onlyLoad: true}
	if rate := u.offered.Or(0) / u.seconds; rate > 0 {
		w = workload{rate: rate, mean: scrape.Known(load / rate)}
	}
	full := u.fullShare >= fullShare
	if !full {
		w.margin = math.Round(100*marginErrors/math.Sqrt(max(load*reads, 1))) / 100
	}
	s := w.size(DefaultHeadroom, DefaultRejections)
	s.pool, s.kind, s.Rough, s.Calls, s.Seconds = pool, none.kind, true, u.offered, scrape.Known(math.Round(u.seconds))
	s.note("Rough: %s does not export how long a connection is held. Over %s, %s were in use and %s waited, on average.",
		s.kind, show.Count(len(o.reads), "read"), tenths(u.inUse), tenths(u.waiting))
	if full {
		s.note("The pool was always full, as it also is when the database is slow or locked. Rule that out before you set with_room. " +
			"Measure again after raising it, since the need may be higher.")
	} else {
		s.note("Set with_room.")
	}
	return s
}

func tenths(n float64) string { return show.Number(math.Round(10*n) / 10) }

// advice needs calls that wait, as the figures are too rough to go by alone.
func (o *occupancy) advice() []Advice {
	s := o.shown
	size, limited := o.size.Get()
	if !limited || s.Baseline || size >= s.Minimum.Or(0) {
		return nil
	}
	if u := useOf(o.reads); u.waiting < 0.05*u.inUse && u.fullShare < 0.5 {
		return nil
	}
	setting := s.kind.SizeSetting()
	return []Advice{{setting, fmt.Sprintf("Calls wait for a pool of %s, and this traffic needs about %s. If the database is at its usual speed, raise %s to %s.",
		show.Number(size), show.Number(s.Minimum.Or(0)), setting, show.Number(s.ToSet()))}}
}
