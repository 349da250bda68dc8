package sizing

import (
	"math"
	"slices"
)

const (
	// rateRatio is the least change of rate that is not averaged over.
	rateRatio = 1.12
	// slowRatio is the least change of slot time that is not.
	slowRatio = 1.5
	// standardErrors is how many standard errors a change must exceed to count.
	standardErrors = 4
)

// followTraffic looks for a change of traffic that has lasted. An average over
// it would describe neither side, so after a rise the history starts again,
// and a lull is kept apart from it.
func (s *Sizer) followTraffic() {
	before, lull := s.history.total.tally, s.lull.total.tally
	for i := range s.pending {
		since := s.pending[i:]
		if sum(since).seconds < 0.98*pendingSeconds {
			return
		}
		change := rateChange(before, since)
		if change > 0 {
			// The first part may be from either side.
			s.history, s.lull, s.pending = history{}, history{}, slices.Delete(s.pending, 0, i+1)
			return
		}
		if before.ended >= minCalls && (change < 0 || faster(before, since)) {
			for j := range since {
				since[j].light = true
			}
		}
		if rateChange(lull, since) > 0 {
			s.restartLull(i)
			return
		}
		if p := &s.pending[i]; p.usable() {
			before = before.plus(p.tally)
		} else if !p.excluded {
			lull = lull.plus(p.tally)
		}
	}
}

// restartLull forgets the lull up to a part from which traffic has risen,
// though perhaps not to what it was.
func (s *Sizer) restartLull(upTo int) {
	s.lull = history{}
	for i := range s.pending[:upTo+1] {
		s.pending[i].excluded = s.pending[i].excluded || s.pending[i].light
	}
}

// faster reports whether every part was clearly quicker than before.
func faster(before tally, since []part) bool {
	for _, p := range since {
		if p.excluded || p.ended == 0 || p.mean()*slowRatio > before.mean() {
			return false
		}
	}
	now := sum(since)
	return (before.mean()-now.mean())*now.ended > standardErrors*standardErrorOf(before, now, now.ended)
}

// rateChange is 1 or -1 when every part since has had a higher or a lower rate
// than before, by more than its own bursts explain, and otherwise 0.
func rateChange(before tally, since []part) int {
	now := sum(since)
	was, is := before.rate(), now.rate()
	if before.seconds == 0 || max(was, is) <= rateRatio*min(was, is) {
		return 0
	}
	for _, p := range since {
		if p.excluded || (p.rate()-was)/(is-was) < 0.4 {
			return 0
		}
	}
	jitter := max(1, before.jitter/max(1, before.parts))
	standardError := math.Sqrt(jitter * before.plus(now).rate() * (1/before.seconds + 1/now.seconds))
	if math.Abs(is-was) < standardErrors*standardError {
		return 0
	}
	return int(math.Copysign(1, is-was))
}

// standardErrorOf is the standard error of the slot time of n calls, against the mean
// of before. The variance comes from both, as before may not have met the tail.
func standardErrorOf(before, now tally, n float64) float64 {
	variance := max(before.plus(now).variance(), math.Pow(0.1*before.mean(), 2))
	return math.Sqrt(variance * n * (1 + n/before.ended))
}
