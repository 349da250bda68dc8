package sizing

import (
	"math"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/littlelaw"
	"github.com/resiltop/resiltop/scrape"
)

const (
	// roughError is the standard error, as a share, at which the mean is known
	// within 10% with 95% confidence.
	roughError = 0.05
	// marginErrors is how many standard errors are added to the mean. A slot
	// too few costs far more than a slot too many.
	marginErrors = 1
	// refreshSeconds is the growth of a long history that is worth sizing again.
	refreshSeconds = 5
)

// figures is what a sizer has concluded.
type figures struct {
	// current changes only when the evidence has clearly moved. It is replaced whole, so that its
	// arithmetic still adds up.
	current *Sizes
	// currentCalls is the number of calls that current was made from.
	currentCalls float64
	// sized is the evidence that was last looked at.
	sized tally

	shown  *Sizes
	advice []Advice
}

func (s *Sizer) publish(in *scrape.Instance) {
	f, evidence := &s.figures, s.evidence()
	if f.current == nil || !f.current.Minimum.IsKnown() || worthSizing(f.sized, evidence.tally) {
		fresh := sizeStretch(evidence, in)
		feedsTrouble := s.trouble.found() && f.current != nil && (fresh.NeedsMoreThan(f.current) || fresh.Minimum.Or(0) > f.current.Minimum.Or(0))
		if f.current == nil || !feedsTrouble && (evidence.ended > 1.5*f.currentCalls || differs(f.current, fresh)) {
			f.current, f.currentCalls = fresh, evidence.ended
		}
		f.sized = evidence.tally
	}

	shown := *f.current
	if shown.pool = poolOf(in); in.Bulkhead != nil {
		shown.kind = in.Bulkhead.Kind
	}
	if shown.Minimum.IsKnown() {
		shown.Calls, shown.Seconds = scrape.Known(evidence.ended), scrape.Known(math.Round(evidence.seconds))
	}
	s.addStateNotes(&shown)
	f.shown, f.advice = &shown, nil
	if !s.trouble.found() && shown.Minimum.IsKnown() {
		f.advice = advise(&shown, evidence, in)
	} else if !shown.Minimum.IsKnown() {
		f.advice = adviseOnTimeouts(s.trouble, in)
	}
}

func poolOf(in *scrape.Instance) littlelaw.Pool {
	if in.Bulkhead == nil {
		return littlelaw.Pool{}
	}
	pool := littlelaw.Pool{Size: int(in.Bulkhead.Size.Or(0)), Queue: int(in.Bulkhead.QueueSize.Or(0))}
	if in.Policy != nil {
		pool.Queue, pool.Wait = in.Policy.Bulkhead.Queue, in.Policy.Bulkhead.Wait.Seconds()
	}
	return pool
}

func worthSizing(last, now tally) bool {
	if now.seconds < blockSeconds {
		return now != last
	}
	return math.Abs(now.seconds-last.seconds) >= refreshSeconds
}

// differs reports a change that is worth showing. Any rise of minimum is, as one slot too few doubles the
// rejections. Other small moves are noise.
func differs(held, fresh *Sizes) bool {
	moved := func(was, is scrape.Value, share float64) bool {
		return was.IsKnown() != is.IsKnown() || math.Abs(is.Or(0)-was.Or(0)) > max(1, share*was.Or(0))
	}
	return !held.Minimum.IsKnown() || fresh.Minimum.Or(0) > held.Minimum.Or(0) ||
		moved(held.Minimum, fresh.Minimum, 0.03) || moved(held.LittleP99, fresh.LittleP99, 0.05) || moved(held.WithRoom, fresh.WithRoom, 0.05) ||
		held.Rough && !fresh.Rough || len(held.Notes) != len(fresh.Notes)
}

func (s *Sizer) addStateNotes(shown *Sizes) {
	known := shown.Minimum.IsKnown()
	switch {
	case s.trouble.found() && known:
		shown.Baseline, shown.Notes = true, append(s.trouble.notes(true), shown.Notes...)
	case s.trouble.found():
		shown.Notes = s.trouble.notes(false)
	case known && len(s.pending) > 0 && s.pending[len(s.pending)-1].light:
		shown.note("Traffic has been lighter for a while. These figures are from before that.")
	}
}

// sizeStretch gives the figures that a healthy stretch allows, and says why
// any is missing.
func sizeStretch(s stretch, in *scrape.Instance) *Sizes {
	none := new(Sizes)
	switch {
	case s.seconds == 0 && in.Window.Seconds == 0:
		none.note("Sizing needs rates, which take two reads of a live source.")
	case !in.Window.SlotTime.Sum.IsKnown() && s.ended == 0:
		none.note("This source does not export how long a slot is held, so no size can be worked out. If you know the rate and times, give them to resiltop size.")
	case s.ended < minCalls || s.offered == 0 || s.held == 0:
		none.note("Too few calls to size from: %s of the %d needed.", show.Number(min(s.ended, s.offered)), minCalls)
	case s.timeouts >= 0.01*s.ended:
		none.note("%s.", timingOut(s.tally).why)
	default:
		sizing := measuredWorkload(s).size(DefaultHeadroom, DefaultRejections)
		addLimits(sizing, s, in)
		return sizing
	}
	return none
}

func measuredWorkload(s stretch) workload {
	w := workload{rate: s.rate(), mean: scrape.Known(s.mean()), p99: s.p99()}
	if len(s.slotTime.Buckets) > 0 {
		// In whole percent, as it is shown.
		w.margin = math.Round(100*marginErrors*s.meanError()) / 100
	}
	w.curve = s.demand.curve(w.traffic(0).Load())
	return w
}

// addLimits says what the figures could not take into account.
func addLimits(sizing *Sizes, s stretch, in *scrape.Instance) {
	if sizing.Rough = s.meanError() > roughError; sizing.Rough {
		sizing.note("Rough: there are too few calls to know the mean slot time within 10%%.")
	}
	buckets := len(s.slotTime.Buckets) > 0
	switch p99, known := sizing.P99Seconds.Get(); {
	case !known && buckets:
		sizing.note("The P99 lies past this source's last bucket, so there is no suggested size. Set with_room.")
	case !known:
		sizing.note("This source gives only a mean slot time, so there is no suggested size. Set with_room.")
	case !buckets:
		sizing.note("The P99 is the source's own figure, over a window of its choosing.")
	case p99 <= s.slotTime.Bounds[0]:
		sizing.note("The P99 is within the first bucket, up to %s, so it may be overstated.", show.Seconds(s.slotTime.Bounds[0]))
	}
	if pool := in.Bulkhead; pool != nil && pool.MaxSize.IsKnown() {
		sizing.note("These sizes are for coreThreadPoolSize: a thread pool grows past that only while its queue is full.")
	}
	if pool := in.Bulkhead; pool != nil && pool.Limit.IsKnown() {
		sizing.note("This pool adapts, so these sizes are for its ceiling, bulkhead.size.")
	}
	if _, spike := s.demand.withoutSpikes(); spike > sizing.Minimum.Or(0) {
		sizing.note("A one-off spike to over %s calls at once is left out. It counts if it keeps coming.", show.Number(spike))
	}
	if in.Window.Demand.Count.IsKnown() && s.demand.steps == 0 {
		sizing.note("Bursts cannot be measured so soon after an incident, so minimum assumes independent arrivals.")
	}
	if !in.Window.Demand.Count.IsKnown() {
		sizing.note("This source does not show bursts, so minimum assumes independent arrivals.")
		if pool := in.Bulkhead; pool != nil && pool.Size.IsKnown() && sizing.Minimum.Or(0) > pool.Size.Or(0) {
			sizing.note("Calls that a full pool holds back may not be counted, so the need may be higher. Measure again after raising it.")
		}
	}
}
