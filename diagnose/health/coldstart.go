package health

import (
	"math"
	"slices"
)

// The start is over once it has lasted both startSeconds and startCalls, or LongestStart.
const startSeconds, startCalls, LongestStart = 5, 300, 120

// start is what is kept while a detector's only baseline is the counters since
// the process started. They may hold an incident that is still going on.
type start struct {
	past, seen stretch
	// injected means that the past holds injected faults.
	injected bool
	// straggling counts the latest steps that had stragglers.
	straggling int
}

func (s *start) over() bool {
	suspect := s.straggling > 0 || s.past.FailedShare() >= leastErrors && s.seen.Tried < 10*startCalls
	enough := s.seen.Seconds >= startSeconds && s.seen.Ended >= startCalls || s.seen.Seconds >= 3*startSeconds && s.seen.Ended >= startCalls/3
	return enough && !suspect || s.seen.Seconds >= LongestStart
}

// healthyPast takes a step, and returns the part of the past from before a
// slowdown, if the calls seen show that there was one. all tells a slowdown of
// all calls from one of some.
func (s *start) healthyPast(step *Sample, t times, look Look) (healthy stretch, all, found bool) {
	s.seen.add(step.Counts, t)
	past := s.past.times
	if s.past.Ended < 2*fewCalls || past.total() == 0 {
		return healthy, false, false
	}
	now := times{past.bounds, make([]float64, len(past.counts))}
	now.add(s.seen.times)
	quick := s.withoutStragglers(now, t.in(past.bounds), look.Ceiling)
	if s.seen.Seconds < look.Patience() {
		return healthy, false, false
	}
	if oldest := step.Oldest.Or(0); oldest > 1 && step.Waiting > max(1, s.seen.Ended) {
		now.counts[now.bucketOf(oldest/2)] += step.Waiting
	}
	if vanished := s.vanishedCalls(now, look); vanished.counts != nil {
		quick, all = vanished, true
	}
	if quick.counts == nil {
		return healthy, false, false
	}

	healthy = stretch{s.past.scaled(quick.total() / past.total()), quick}
	healthy.Spent = 0
	for i, n := range quick.counts {
		lower, upper := quick.span(i)
		healthy.Spent += n / quick.total() * healthy.Ended * math.Sqrt(lower*upper)
	}
	healthy.Failed, healthy.TimedOut = 0, 0
	return healthy, all, true
}

// vanishedCalls returns the past's quick calls, if none like them comes any more.
func (s *start) vanishedCalls(now times, look Look) (none times) {
	past, calls, median := s.past.times, now.total(), now.quantile(0.5)
	if calls == 0 {
		return none
	}
	// Take away as many calls like today's as it takes to account for the slow ones.
	middle := now.bucketOf(median)
	alike := min(past.from(middle)/now.from(middle), past.total()/calls)
	left := make([]float64, middle)
	var pastBelow, nowBelow, most, evidence float64
	for i := range middle {
		pastBelow, nowBelow = pastBelow+past.counts[i], nowBelow+now.counts[i]
		most = max(most, pastBelow-alike*nowBelow)
		left[i] = most
		evidence = max(evidence, odds{usual: 1 - pastBelow/past.total(), basis: past.total()}.apart(calls-nowBelow, calls))
	}
	// The last of what is left is only the chance of today's calls.
	quick, enough := times{past.bounds, make([]float64, len(past.counts))}, max(most/2, most-alike*math.Sqrt(calls))
	for i, before := 0, 0.0; i < middle && before < enough; i++ {
		quick.counts[i], before = left[i]-before, left[i]
	}
	was := quick.quantile(0.5)
	if now.shares()(was) > 0.02+2*quick.shares()(was*was/median) {
		return none // Calls of the quick kind still come: only the mix has changed.
	}
	if was > median/5 && evidence > 4 {
		quick, most = overlapped(past, now)
	}
	share, was := most/past.total(), quick.quantile(0.5)
	// Calls that fail are quick for reasons of their own.
	quickFailures := (s.past.Failed - min(s.past.Failed, s.past.TimedOut) + s.past.Declined) / max(s.past.Tried, s.past.Ended)
	switch gap := median - was; {
	case evidence < min(threshold(s.seen.Rate())+1, 10), share-quickFailures < 0.05, gap < max(0.75*was, noticeSeconds):
		return none
	case s.injected && !look.Injected && gap < 0.25:
		return none // Injected errors are quick, here and further up.
	case median > 8*was && (share < 0.5 && gap < 0.05 || look.Shortcuts && gap < 0.25):
		return none // Far quicker calls may have been of another kind, or fallbacks further down.
	}
	quick.scale(most / quick.total())
	return quick
}

// overlapped is for a slowdown so modest that the slow calls overlap the healthy
// ones, and taking them away leaves only the quickest. It finds the factor by
// which today's calls, made quicker, best make up the past together with today's.
func overlapped(past, now times) (quick times, calls float64) {
	inPast, inNow := past.shares(), now.shares()
	least, factor, share := math.Inf(1), 1.0, 0.0
	for f := 1.2; f < 6; f *= 1.07 {
		var xx, xy, yy float64
		for i, bound := range past.bounds[:len(past.bounds)-1] {
			if past.counts[i] > 0 {
				x, y := inNow(f*bound)-inNow(bound), inPast(bound)-inNow(bound)
				xx, xy, yy = xx+x*x, xy+x*y, yy+y*y
			}
		}
		if w := min(max(ratio(xy, xx), 0), 1); yy-2*w*xy+w*w*xx < least {
			least, factor, share = yy-2*w*xy+w*w*xx, f, w
		}
	}
	quick = times{past.bounds, make([]float64, len(past.counts))}
	for i := range quick.counts {
		lower, upper := quick.span(i)
		quick.counts[i] = inNow(factor*upper) - inNow(factor*lower)
	}
	return quick, share * past.total()
}

// withoutStragglers returns the past less its longest calls, if those keep
// coming far more often than they did. Where they are common they are a kind of
// call, unless they pass the ceiling of what others see of the same service.
func (s *start) withoutStragglers(now, step times, ceiling float64) (none times) {
	past := s.past.times
	line, rise := 3*past.quantile(lines[0].quantile)+0.05, 4.0
	if ceiling > 0 && 2*ceiling+0.05 < line {
		line, rise = 2*ceiling+0.05, 1.5
	}
	first := past.bucketOf(line) + 1
	if step.total() > 0 {
		if s.straggling++; step.from(first) < 0.02*step.total() {
			s.straggling = 0
		}
	}
	was, late := past.from(first)/past.total(), now.from(first)
	lasted := s.straggling >= 3 || s.straggling >= 2 && s.seen.Seconds >= 20
	if !lasted || was > 0.5 || late < max(0.05, rise*was)*now.total() || (odds{usual: was, basis: past.total()}).apart(late, now.total()) < 10 {
		return none
	}
	quick := times{past.bounds, slices.Clone(past.counts)}
	clear(quick.counts[min(first, len(quick.counts)):])
	return quick
}

// rateBefore is that of the past's healthy calls, if its other calls came at
// today's rate. Any doubt is on the side of traffic not having risen.
func rateBefore(past Counts, healthy float64, since Counts) float64 {
	least := since.Rate() * max(0.1, 1-2/math.Sqrt(since.Offered))
	seconds := past.Seconds - ratio(past.Offered-healthy, least)
	return healthy / max(seconds, ratio(healthy, since.Rate()), 1e-9)
}

// errorsRose reports failures that are common now, and were less so over the
// past: then the past's own are likely of the same incident.
func (s *start) errorsRose() bool {
	was, is := s.past.FailedShare(), s.seen.FailedShare()
	return was >= leastErrors/2 && is >= max(0.75*alarmingErrors, 1.4*was) && (odds{usual: was, basis: s.past.Tried}).apart(s.seen.Failed, s.seen.Tried) >= 4
}
