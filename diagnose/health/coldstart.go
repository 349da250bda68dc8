package health

import (
	"math"
	"slices"
)

// A cold start ends after both coldStartSeconds and coldStartCalls, or after MaxColdStartSeconds.
const coldStartSeconds, coldStartCalls, MaxColdStartSeconds = 5, 300, 120

// coldStart looks for trouble that began before the first step. Until then the only baseline is the
// counters since the process started, the past, which may hold the incident itself. seen is the calls
// since the first step.
type coldStart struct {
	past, seen stretch
	// injected means that the past holds injected faults.
	injected bool
	// straggling counts the latest steps that had stragglers.
	straggling int
}

func (s *coldStart) over() bool {
	suspect := s.straggling > 0 || s.past.FailedShare() >= leastErrors && s.seen.FailedShare() >= leastErrors && s.seen.Tried < 10*coldStartCalls
	enough := s.seen.Seconds >= coldStartSeconds && s.seen.Ended >= coldStartCalls || s.seen.Seconds >= 3*coldStartSeconds && s.seen.Ended >= coldStartCalls/3
	return enough && !suspect || s.seen.Seconds >= MaxColdStartSeconds
}

// healthyPast takes a step. If the calls seen so far are slower than a part of the past, it returns that
// part as the healthy one. all means that all calls have slowed, and not just some.
func (s *coldStart) healthyPast(step *Sample, t times, info StepInfo) (healthy stretch, all, found bool) {
	s.seen.add(step.Counts, t)
	past := s.past.times
	if s.past.Ended < 2*fewCalls || past.total() == 0 {
		return healthy, false, false
	}
	now := times{past.bounds, make([]float64, len(past.counts))}
	now.add(s.seen.times)
	quick := s.withoutStragglers(now, t.in(past.bounds), info.PeerP99)
	if s.seen.Seconds < info.Patience() {
		return healthy, false, false
	}
	if oldest := step.Oldest.Or(0); oldest > 1 && step.Waiting > max(1, s.seen.Ended) {
		now.counts[now.bucketOf(oldest/2)] += step.Waiting
	}
	if vanished := s.vanishedCalls(now, info); vanished.counts != nil {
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
func (s *coldStart) vanishedCalls(now times, info StepInfo) (none times) {
	past, calls, median := s.past.times, now.total(), now.quantile(0.5)
	if calls == 0 {
		return none
	}
	// Subtract from the past as many calls like today's as account for its slow ones. What is left is
	// quicker than today's.
	middle := now.bucketOf(median)
	alike := min(past.from(middle)/now.from(middle), past.total()/calls)
	left := make([]float64, middle)
	var pastBelow, nowBelow, most, evidence float64
	for i := range middle {
		pastBelow, nowBelow = pastBelow+past.counts[i], nowBelow+now.counts[i]
		most = max(most, pastBelow-alike*nowBelow)
		left[i] = most
		evidence = max(evidence, hypotheses{usual: 1 - pastBelow/past.total(), sampleSize: past.total()}.evidenceAgainst(calls-nowBelow, calls))
	}
	// The slowest of what is left is only sampling noise, so it is dropped.
	quick, enough := times{past.bounds, make([]float64, len(past.counts))}, max(most/2, most-alike*math.Sqrt(calls))
	for i, before := 0, 0.0; i < middle && before < enough; i++ {
		quick.counts[i], before = left[i]-before, left[i]
	}
	was := quick.quantile(0.5)
	if now.shares()(was) > 0.02+2*quick.shares()(was*was/median) {
		return none // Calls of the quick kind still come: only the mix has changed.
	}
	// Calls that fail at once are quick too, but were not healthy.
	quickFailures := (s.past.Failed - min(s.past.Failed, s.past.TimedOut) + s.past.Declined) / max(s.past.Tried, s.past.Ended)
	if was > median/5 && evidence > 4 {
		// The evidence of a modest slowdown may all be theirs, and sampling noise.
		if quickFailures >= 0.02 && most-2*alike*math.Sqrt(calls) <= quickFailures*past.total() {
			return none
		}
		quick, most = splitOverlapping(past, now)
	}
	share, was := most/past.total(), quick.quantile(0.5)
	switch gap := median - was; {
	case evidence < min(threshold(s.seen.Rate())+1, 10), share-quickFailures < 0.05, gap < max(0.75*was, noticeSeconds):
		return none
	case s.injected && !info.Injected && gap < 0.25:
		return none // Injected errors are quick, here and further up.
	case median > 8*was && (share < 0.5 && gap < 0.05 || info.FailedFastBelow && gap < 0.25):
		return none // Far quicker calls may have been of another kind, or fallbacks further down.
	}
	// Calls nearly as slow as today's, far from the quick ones, are left from an earlier incident.
	if median > 5*was {
		clear(quick.counts[max(quick.bucketOf(median/2), quick.bucketOf(was)+1):])
	}
	quick.scale(most / quick.total())
	return quick
}

// splitOverlapping is for a slowdown so modest that today's times overlap the healthy ones. It takes the
// healthy calls to be today's made quicker by some factor, and finds the factor and the share that best
// fit the past.
func splitOverlapping(past, now times) (quick times, calls float64) {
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

// withoutStragglers returns the past without its longest calls, if such calls now come far more often than
// they did. Long calls that were always common are just a slow kind, unless they take far longer than
// peerP99, which is what others see of the same service.
func (s *coldStart) withoutStragglers(now, step times, peerP99 float64) (none times) {
	past := s.past.times
	cutoff, rise := 3*past.quantile(lateRules[0].quantile)+0.05, 4.0
	if peerP99 > 0 && 2*peerP99+0.05 < cutoff {
		cutoff, rise = 2*peerP99+0.05, 1.5
	}
	first := past.bucketOf(cutoff) + 1
	if step.total() > 0 {
		if s.straggling++; step.from(first) < 0.02*step.total() {
			s.straggling = 0
		}
	}
	was, late := past.from(first)/past.total(), now.from(first)
	lasted := s.straggling >= 3 || s.straggling >= 2 && s.seen.Seconds >= 20
	if !lasted || was > 0.5 || late < max(0.05, rise*was)*now.total() || (hypotheses{usual: was, sampleSize: past.total()}).evidenceAgainst(late, now.total()) < 10 {
		return none
	}
	quick := times{past.bounds, slices.Clone(past.counts)}
	clear(quick.counts[min(first, len(quick.counts)):])
	return quick
}

// rateBefore estimates the rate before the slowdown, by taking the past's slow calls to have come at
// today's rate. It errs on the high side, so that no surge is made up.
func rateBefore(past Counts, healthy float64, since Counts) float64 {
	least := since.Rate() * max(0.1, 1-2/math.Sqrt(since.Offered))
	seconds := past.Seconds - ratio(past.Offered-healthy, least)
	return healthy / max(seconds, ratio(healthy, since.Rate()), 1e-9)
}

// errorsRose reports failures that are more common now than over the past. The past's failures are then
// likely the start of the same incident.
func (s *coldStart) errorsRose() bool {
	was, is := s.past.FailedShare(), s.seen.FailedShare()
	return was >= leastErrors/2 && is >= max(0.75*faultyErrors, 1.4*was) && (hypotheses{usual: was, sampleSize: s.past.Tried}).evidenceAgainst(s.seen.Failed, s.seen.Tried) >= 4
}
