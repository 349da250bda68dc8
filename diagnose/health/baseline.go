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

// lines say when a call is late: past factor times a usual quantile, and at
// least gap seconds past it. The usual share of such calls is taken as least or
// more, and alarming is the share that is tested for. patience multiplies [Patience].
var lines = [...]struct{ quantile, factor, gap, least, alarming, patience float64 }{
	// Many calls are among the stragglers. A kind of call that is more common
	// than the quantile leaves is no straggler, however common it becomes.
	{0.96, 2, 0.02, 0.02, 0.4, 1},
	// Some calls take far longer than even the stragglers.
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
	// lately and last are the latest half minute, and the latest few seconds, of the watched calls.
	lately, last Counts
	// fitted is the number of calls that the thresholds were made from.
	fitted            float64
	p50, p99, typical float64
	limits            [len(lines)]limit
	// weights are worked out when they are first needed.
	weights []float64
}

// limit is a line, drawn on a baseline.
type limit struct {
	seconds float64
	bucket  int // the first that is late
	// usual is the share of such calls, among basis.
	usual, basis float64
}

func (b *baseline) known() bool { return b.Ended >= fewCalls && b.p50 > 0 }

func (b *baseline) learn(s *stretch) {
	b.add(s.Counts, s.times)
	if s.Offered > 0 || !s.Idle() {
		b.watched.learn(s)
	}
	if b.watched.Offered > 0 {
		b.lately, b.last = slide(b.lately, s.Counts, rateSeconds), slide(b.last, s.Counts, rateSeconds/6)
	}
	if b.Ended > max(memoryCalls, memorySeconds*b.lately.Rate()) && b.watched.Seconds > rateSeconds {
		b.halve()
		b.fitted = 0
	}
	if b.Ended > 1.25*b.fitted {
		b.fit()
	}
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
	for i, line := range lines {
		q := b.times.quantile(line.quantile)
		seconds := max(line.factor*q, q+line.gap)
		// The line moves to the nearer end of its bucket.
		bucket := b.times.bucketOf(seconds)
		if lower, upper := b.times.span(bucket); seconds*seconds > lower*upper || lower < q {
			bucket++
		}
		b.limits[i] = limit{seconds, bucket, max(line.least, (b.times.from(bucket)+0.5)/(calls+10)), calls}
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
	// A call gives at most so many nats, and is worth only so much of an independent one.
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

// rate goes by the time since the process started until enough has been watched.
func (b *baseline) rate() (rate float64, watched bool) {
	if b.lately.Seconds >= Patience {
		return b.lately.Rate(), true
	}
	return b.Rate(), false
}

// unrepresentative reports a baseline that may be only a few calls of one quick kind,
// such as the logins before a load test, beside that many calls since.
func (b *baseline) unrepresentative(since float64) bool {
	return b.Ended < 500 && b.watched.Seconds < 10 && since > max(1000, 5*b.Ended)
}

// incomplete reports a baseline of so few calls that it may lack a slow kind,
// when more calls than it has have come since, and quick ones among them.
func (b *baseline) incomplete(since *stretch) bool {
	return b.Ended < 50 && since.Ended > b.Ended && since.times.shares()(b.limits[0].seconds) >= 0.1 || b.Ended < 2*fewCalls && since.Ended > 3*b.Ended
}
