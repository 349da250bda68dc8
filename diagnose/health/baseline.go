package health

import "math"

const (
	// fewCalls is the fewest that say how long a call usually takes.
	fewCalls = 5
	// A baseline is halved once it holds this many seconds and calls. A long
	// memory is what shows a slow ramp.
	memorySeconds, memoryCalls = 1800, 2000
	// The usual rate is that of the last rateSeconds or rateCalls, whichever is longer.
	rateSeconds, rateCalls = 30, 100
	// noticeSeconds is the least slowdown that matters to anyone.
	noticeSeconds = 0.008
)

// lateRules are the ways in which a call can be late. Each puts a threshold at factor times a quantile of
// the baseline, and at least gap seconds past it. It then tests whether the share of calls past the
// threshold is the usual one, taken to be least or more, or has reached faulty. patience multiplies
// [Patience].
var lateRules = [...]struct{ quantile, factor, gap, least, faulty, patience float64 }{
	// Many calls take twice as long as the slowest usual ones. A slow kind of call that made over 4% of
	// the baseline lies under this threshold, however common it becomes.
	{0.96, 2, 0.02, 0.02, 0.4, 1},
	// Some calls take far longer than any usual one.
	{0.995, 3, 0.05, 0.003, 0.15, 1},
	// Quick calls have vanished altogether, which no change in the mix does.
	{0.5, 3, 0.05, 0.7, 0.995, 4},
}

// stretch is some calls, to be added to a baseline or being one.
type stretch struct {
	Counts
	times times
}

func (s *stretch) add(c Counts, t times) {
	s.Counts = s.Plus(c)
	if len(t.counts) > 0 {
		s.times.add(t)
	}
}

func (s *stretch) empty() {
	s.Counts = Counts{}
	clear(s.times.counts)
}

func (s *stretch) halve() {
	s.Counts = s.scaled(0.5)
	s.times.scale(0.5)
}

// typicalTime is the mean, unless a few long calls have made that.
func (s *stretch) typicalTime() float64 {
	if s.Spent == 0 {
		return s.times.quantile(0.5)
	}
	return min(s.Mean(), s.times.quantile(0.96))
}

// baseline is the calls that new ones are compared with, and the thresholds that follow from them.
type baseline struct {
	stretch
	watched watchedCalls
	// recent is the last half minute of the watched calls, and latest their last few seconds.
	recent, latest Counts
	// fitted is the number of calls that the thresholds were made from.
	fitted            float64
	p50, p99, typical float64
	thresholds        [len(lateRules)]lateThreshold
	// weights caches [baseline.shiftWeights].
	weights []float64
}

// lateThreshold is one of the lateRules, applied to a baseline.
type lateThreshold struct {
	seconds float64
	bucket  int // the first that is late
	// usual is the share of the baseline's calls that are late, and sampleSize the number of its calls.
	usual, sampleSize float64
}

func (b *baseline) known() bool { return b.Ended >= fewCalls && b.p50 > 0 }

func (b *baseline) learn(s *stretch) {
	b.add(s.Counts, s.times)
	if s.Offered > 0 || !s.Idle() {
		b.watched.learn(s)
	}
	if b.watched.Offered > 0 {
		b.recent, b.latest = slide(b.recent, s.Counts, rateSeconds), slide(b.latest, s.Counts, rateSeconds/6)
	}
	if b.Ended > max(memoryCalls, memorySeconds*b.recent.Rate()) && b.watched.Seconds > rateSeconds {
		b.halve()
		b.fitted = 0
	}
	if b.holdsPastIncident() {
		b.stretch, b.fitted = stretch{}, 0
		b.add(b.watched.Counts, b.watched.times)
	}
	if b.Ended > 1.25*b.fitted {
		b.fit()
	}
}

// holdsPastIncident reports counters since the start that hold many calls far slower
// than any that were watched. They would hide the same incident if it came back.
func (b *baseline) holdsPastIncident() bool {
	const seconds, calls, rate = 10, 100, 5
	w := &b.watched
	if w.Seconds < seconds || w.Ended < calls || w.Rate() < rate || b.Ended < 1.1*w.Ended {
		return false
	}
	// In a quiet spell the watched calls may be only health checks, and the slow ones the real traffic.
	ageKnown := b.Seconds > 1.1*w.Seconds
	if ageKnown && w.Rate() < b.Rate()/2 || w.times.quantile(0.5) < b.p50/2 {
		return false
	}
	return b.times.quantile(lateRules[0].quantile) > 2*w.times.quantile(0.995)+noticeSeconds
}

// slide adds a stretch to a sum that keeps about that many seconds, or rateCalls.
func slide(sum, next Counts, seconds float64) Counts {
	return sum.scaled(min(1, max(ratio(seconds, sum.Seconds+next.Seconds), ratio(rateCalls, sum.Offered+next.Offered)))).Plus(next)
}

func (b *baseline) fit() {
	b.fitted = b.Ended
	b.p50, b.p99, b.typical = b.times.quantile(0.5), b.times.quantile(0.99), b.typicalTime()
	if !b.known() {
		return
	}
	calls := b.times.total()
	for i, rule := range lateRules {
		q := b.times.quantile(rule.quantile)
		seconds := max(rule.factor*q, q+rule.gap)
		// The threshold moves to the nearer end of its bucket.
		bucket := b.times.bucketOf(seconds)
		if lower, upper := b.times.span(bucket); seconds*seconds > lower*upper || lower < q {
			bucket++
		}
		b.thresholds[i] = lateThreshold{seconds, bucket, max(rule.least, (b.times.from(bucket)+0.5)/(calls+10)), calls}
	}
	b.weights = b.weights[:0]
}

// shiftWeights is the evidence that a call in each bucket gives of all calls
// being slower. It compares two guesses at a call's time: that it is as usual, give or
// take, and that it is twice that or more. Both keep the usual shares of quick
// and slow kinds of call, so a change in those shares favours neither.
func (b *baseline) shiftWeights() []float64 {
	if len(b.weights) > 0 {
		return b.weights
	}
	// One call gives at most this much evidence. Calls are not independent, so each counts for only a part
	// of that.
	const most, worth = 1.5, 0.2
	within, calls := b.times.shares(), b.times.total()
	slowed := func(seconds float64, factors ...float64) (share float64) {
		for _, f := range factors {
			share += within(seconds/f) / float64(len(factors))
		}
		return share
	}
	var usualBefore, slowerBefore float64
	for i := range b.times.counts {
		lower, upper := b.times.span(i)
		width, usualWithin, slowerWithin := math.Log(upper/lower), usualBefore, slowerBefore
		if slowerBefore < 1-1e-9 {
			usualWithin, slowerWithin = slowed(upper, 0.75, 0.87, 1, 1.17, 1.4), slowed(upper, 1.8, 2.1, 2.5, 3, 3.7)
		}
		// Either guess allows for times that the baseline has not met.
		usual := usualWithin - usualBefore + width*(0.001+0.05/calls)
		slower := slowerWithin - slowerBefore + width*0.01*slowerBefore
		b.weights = append(b.weights, worth*calls/(calls+100)*min(max(math.Log(slower/usual), -most), most))
		usualBefore, slowerBefore = usualWithin, slowerWithin
	}
	return b.weights
}

// oftenHolds reports whether it is ordinary to find that many calls of that age
// in flight, as in a tiny pool with a heavy tail.
func (b *baseline) oftenHolds(calls, seconds float64) bool {
	var long, all float64
	for i, n := range b.times.counts {
		_, upper := b.times.span(i)
		if all += n * upper; upper >= seconds {
			long += n * upper
		}
	}
	return math.Pow(ratio(long, all), calls) > 1e-4
}

// rate is that of the recent calls. Until some have been watched, it is the mean since the process
// started.
func (b *baseline) rate() (rate float64, watched bool) {
	if b.recent.Seconds >= Patience {
		return b.recent.Rate(), true
	}
	return b.Rate(), false
}

// unrepresentative reports a baseline that is tiny beside the calls that have come since. It may hold only
// one quick kind of call, such as the logins before a load test.
func (b *baseline) unrepresentative(since float64) bool {
	return b.Ended < 500 && b.watched.Seconds < 10 && since > max(1000, 5*b.Ended)
}

// incomplete reports a baseline of so few calls that it may have missed a slow kind: more calls than it
// holds have come since, and some of them are still quick.
func (b *baseline) incomplete(since *stretch) bool {
	return b.Ended < 50 && since.Ended > b.Ended && since.times.shares()(b.thresholds[0].seconds) >= 0.1 || b.Ended < 2*fewCalls && since.Ended > 3*b.Ended
}
