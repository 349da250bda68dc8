package sizing

import (
	"fmt"
	"math"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

const (
	// slowRatio is the mean slot time over the usual one that counts as slow.
	slowRatio = 1.5
	// lifetimeRatio is the same against a process's whole life, which spans
	// nights and quiet days.
	lifetimeRatio = 2.5
	// quickGapSeconds is how much quicker a process's quick calls must have
	// been as well. Fallbacks further down leave a spell of quick calls too.
	quickGapSeconds = 0.05
	// sure is how many standard errors rule out chance.
	sure = 4
	// fewCalls is the least that a comparison of slot times needs to go on.
	fewCalls = 50
	// maxOutliers is how many slow calls in a probation may be a dependency's tail.
	maxOutliers = 4

	unwell = "The dependency is slow or failing, or its breaker is not closed"
)

// trouble is a reason not to size from the latest calls.
type trouble struct {
	why string
	// from is the first part on probation that it reaches into.
	from int
	// slow means that nothing else is wrong.
	slow bool
	// inferred means that the slowdown was not seen, but read from the counters.
	inferred bool
	// above means that the dependency is well, and a guard further up hides its traffic.
	above bool
	// timeouts is the share of calls that time out, when that is the trouble.
	timeouts float64
	// blip is the longest call, when a few slow calls are all there is to it.
	blip float64
}

func (t trouble) found() bool { return t.why != "" }

// remarks say what the trouble means for the figures.
func (t trouble) remarks(baseline bool) []string {
	switch {
	case t.above && baseline:
		return []string{t.why + ". These figures are from before that."}
	case t.above:
		return []string{t.why + ". Mend that first: a size for these calls alone would be too small."}
	case baseline:
		return []string{t.why + ". These figures are from before that; a bigger pool is not the cure."}
	}
	remarks := []string{t.why + ". There is no healthy baseline to size from, and a bigger pool is not the cure."}
	if t.inferred {
		remarks = append(remarks, "If this is its usual speed, and the quick calls were fallbacks further down, restart the caller or give the rate and times to resiltop size.")
	}
	return remarks
}

// rareTail learns a slow tail that few calls get through to show. In a tiny
// pool or at a low rate, one slow call looks just like the start of a stall.
// What gives it away is that it comes again, with good calls in between.
type rareTail struct {
	// seconds is how long its calls take; 0 until it has come twice.
	seconds float64
	blip    float64
	blipAt  time.Time
}

// saw takes a blip that has given way to good calls.
func (t *rareTail) saw(at time.Time, blip float64) {
	since := at.Sub(t.blipAt).Seconds()
	if blip == 0 || since < blip {
		return // Its call began before the last blip was over.
	}
	if since < historySeconds {
		t.seconds = max(t.seconds, min(blip, t.blip))
	}
	t.blip, t.blipAt = blip, at
}

// speed is how fast a dependency usually is.
type speed struct {
	tally
	p99 float64
	// ceiling holds back the mean, so that a creeping slowdown still shows.
	ceiling float64
}

func (u speed) mean() float64 { return min(u.tally.mean(), u.ceiling) }

func speedOf(s stretch) speed { return speed{s.tally, s.p99().Or(0), math.Inf(1)} }

// follow takes the history as usual once it is as long as the one before it.
// So a spell of quick failures further down does not make normal look slow.
func (u *speed) follow(h stretch, elapsed float64) {
	if h.ended < minCalls || h.seconds < min(u.seconds, historySeconds-2*blockSeconds) {
		return
	}
	next := speedOf(h)
	if u.ended > 0 && u.meanError() < 0.02 {
		next.ceiling = u.mean() * math.Exp2(elapsed/newNormalAfter.Seconds())
	}
	*u = next
}

// lifetime is what a process had seen before it was first read. It stands in
// for a baseline when resiltop is opened in the middle of an incident.
type lifetime struct {
	speed
	// quick is the slot time that a tenth of its good calls kept to.
	quick float64
}

func newLifetime(total *scrape.Counts) *lifetime {
	all := stretch{tally: newTally(total), slotTime: total.SlotTime}
	// Calls that fail can be much quicker than those that work.
	bad := total.Ended(scrape.Failure, scrape.Ignored, scrape.Canceled).Or(0)
	if all.ended-bad < fewCalls {
		return &lifetime{}
	}
	return &lifetime{speedOf(all), total.SlotTime.Quantile(0.1 + 0.9*bad/all.ended).Or(0)}
}

// findTrouble does not wait for an alert, which takes a few seconds to be sure.
func (s *Sizer) findTrouble(in *scrape.Instance) trouble {
	if len(s.recent) == 0 {
		return trouble{}
	}
	// Spoiled parts are not judged again, or a blip would spoil all after it.
	start := len(s.recent) - 1
	for start > 0 && !s.recent[start-1].spoiled {
		start--
	}
	oldest := in.OldestCall.Or(0)
	slow := s.findSlowdown(start, oldest)
	found := findFailures(sum(s.recent[start:]))
	if found.found() {
		found.from = max(start, slow.from)
		return found
	}
	if slow.found() || s.usual.ended > 0 {
		return slow
	}
	return s.findWithoutBaseline(oldest)
}

func findFailures(t tally) trouble {
	overChance := func(count, share float64) bool {
		return count > share*t.ended+3*math.Sqrt(share*t.ended)+1
	}
	switch {
	case overChance(t.timeouts, 0.01):
		return timingOut(t)
	case overChance(t.failures, 0.2):
		return trouble{why: "Many calls fail, are given up, or are not sent"}
	}
	return trouble{}
}

func timingOut(t tally) trouble {
	share := t.timeouts / max(t.ended, t.timeouts)
	return trouble{why: show.Percent(share) + " of calls time out, so their P99 is only the timeout", timeouts: share}
}

// findSlowdown tries each part from start on as the one in which it began.
func (s *Sizer) findSlowdown(start int, oldest float64) trouble {
	// It takes less to show that trouble goes on than that it has begun.
	best := float64(sure)
	if s.trouble.found() {
		best = sure / 2
	}
	var found trouble
	var was speed
	before, earlier := s.usual, s.history.total
	for i, p := range s.recent {
		if s.usual.ended == 0 {
			before = speedOf(earlier)
			if !p.spoiled {
				earlier = earlier.plus(p.stretch)
			}
		}
		if i < start || before.ended < fewCalls {
			continue
		}
		since := sum(s.recent[i:])
		// A rare slow tail belongs to the dependency, and must be sized for.
		longest, outliers := max(since.longest, oldest), min(maxOutliers, 0.05*since.ended)
		if longest <= slowRatio*s.tail.seconds {
			outliers = maxOutliers
		}
		if score := slowness(before, since, oldest, outliers); score > best {
			// It may have begun at the very end of the part before.
			best, was, found = score, before, slowed(before.mean(), since, oldest)
			found.from = i - 1
			if slowness(before, since, oldest, maxOutliers) == 0 {
				found.blip = longest
			}
		}
	}
	if found.found() {
		s.usual = was
	}
	return found
}

func slowed(usual float64, now tally, oldest float64) trouble {
	latest := "calls in flight for up to " + show.Seconds(oldest)
	if mean := now.held / now.ended; mean > slowRatio*usual {
		latest = show.Seconds(mean)
	}
	return trouble{why: fmt.Sprintf("The dependency has turned slow (mean %s -> %s)", show.Seconds(usual), latest), slow: true}
}

// slowness says by how many standard errors calls are slower than usual. It is
// 0 unless they are slower by slowRatio, leaving out that many outliers.
func slowness(usual speed, now tally, oldest, outliers float64) float64 {
	calls, held, longest := now.ended, now.held, now.longest
	// A stall shows only in the calls that have not ended.
	if oldest > 2*usual.p99 && now.busy > held {
		calls, held = max(calls, now.offered-now.turned), now.busy
		longest = max(longest, min(oldest, now.seconds))
	}
	excess := held - calls*usual.mean() - outliers*longest
	if excess <= (slowRatio-1)*calls*usual.mean() {
		return 0
	}
	// A full pool admits few calls, but chance goes by how many it usually does.
	n := max(1, calls, min(now.offered, usual.ended/usual.seconds*now.seconds))
	return excess / chance(usual.tally, now, n)
}

// chance is the standard error of the slot time of n calls, against the mean
// of before. The variance comes from both, as before may not have met the tail.
func chance(before, now tally, n float64) float64 {
	variance := max(before.plus(now).variance(), math.Pow(0.1*before.mean(), 2))
	return math.Sqrt(variance * n * (1 + n/before.ended))
}

func (s *Sizer) findWithoutBaseline(oldest float64) trouble {
	seen := s.history.total
	for _, p := range s.recent {
		seen = seen.plus(p.stretch)
	}
	latest := s.recent[len(s.recent)-1].tally
	if oldest > max(1.5*seen.longest, latest.seconds/2) && seen.busy > 1.25*seen.held && latest.busy > 1.25*latest.held {
		return trouble{why: "Calls have been in flight for up to " + show.Seconds(oldest) + ", longer than any that ended"}
	}
	if s.past == nil || s.past.ended == 0 || seen.ended < fewCalls {
		return trouble{}
	}
	if fastest := seen.slotTime.Quantile(0.05).Or(0); s.past.quick > 0 && fastest > max(lifetimeRatio*s.past.quick, s.past.quick+quickGapSeconds) {
		why := fmt.Sprintf("The dependency seems to have turned slow (nearly all calls take over %s, and many once took %s)", show.Seconds(fastest), show.Seconds(s.past.quick))
		return trouble{why: why, slow: true, inferred: true}
	}
	if seen.mean() > lifetimeRatio*s.past.mean() && slowness(s.past.speed, seen.tally, oldest, maxOutliers) > sure {
		return slowed(s.past.mean(), seen.tally, oldest)
	}
	return trouble{}
}
