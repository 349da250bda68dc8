package littlelaw

import "math"

// MaxQueue is the longest queue that is modelled. A longer one counts as this.
const MaxQueue = 100_000

// Pool is a number of slots, and a queue in front of them.
type Pool struct {
	Size, Queue int
	// Wait is how long a call stays in the queue before it is rejected. Zero
	// means no limit.
	Wait float64
}

// Outcome is what becomes of the calls offered to a pool.
type Outcome struct {
	// Rejected is the share that finds the queue full, or waits too long.
	Rejected float64
	// Waited is the share that joins the queue, whether or not it then gets a slot.
	Waited float64
	// MeanWait is over all the calls that get a slot, most of them at once.
	MeanWait float64
}

// Through predicts what a pool does to the traffic. With a queue it is exact
// for independent arrivals and exponential slot times. Steadier slot times do
// better than it says, and a slow tail does worse.
func (t Traffic) Through(pool Pool) Outcome {
	if pool.Queue <= 0 || pool.Size <= 0 || !(t.Load() > 0) {
		return Outcome{Rejected: t.Rejections(pool.Size)}
	}
	// As in logRejections, a burst counts as one call that takes many places.
	burstiness := max(t.Burstiness, 1)
	q := queue{
		logFull:   logRejections(float64(pool.Size), t.Load(), burstiness),
		pressure:  t.Load() / float64(pool.Size),
		drainRate: float64(pool.Size) / t.Mean / burstiness,
		wait:      pool.Wait,
	}
	places := float64(min(pool.Queue, MaxQueue)) / burstiness
	return Outcome{
		Rejected: math.Exp(between(places, func(n int) float64 { return math.Log(q.outcome(n).Rejected) })),
		Waited:   between(places, func(n int) float64 { return q.outcome(n).Waited }),
		MeanWait: between(places, func(n int) float64 { return q.outcome(n).MeanWait }),
	}
}

// queue is the waiting line of a full pool.
type queue struct {
	logFull   float64 // of the share that the pool would reject without it
	pressure  float64 // arrivals for each slot that comes free
	drainRate float64 // slots that come free in a second
	wait      float64
}

// outcome weighs each length of the queue. A length of n is pressureⁿ times as
// likely as a full pool with none waiting, times the chance that n slots come
// free within the wait.
func (q queue) outcome(places int) Outcome {
	inTime := logChancesOfAtLeast(places+1, q.drainRate*q.wait)
	logWeight := func(waiting, freed int) float64 {
		return q.logFull + float64(waiting)*math.Log(q.pressure) + inTime[freed]
	}
	// An overloaded pool's weights overflow unless they are scaled.
	scale := 0.0
	for n := range places + 1 {
		scale = max(scale, logWeight(n, n))
	}
	weight := func(waiting, freed int) float64 { return math.Exp(logWeight(waiting, freed) - scale) }

	served := -math.Expm1(q.logFull) * math.Exp(-scale)
	rejected, waited, queued := weight(places, places), 0.0, 0.0
	for n := range places {
		queued += weight(n, n)
		served += weight(n, n+1)
		rejected += max(0, weight(n, n)-weight(n, n+1))
		waited += weight(n, n+2) * float64(n+1) / q.drainRate
	}
	return Outcome{Rejected: rejected / (rejected + served), Waited: queued / (rejected + served), MeanWait: waited / served}
}

// logChancesOfAtLeast gives, for each n up to last, the logarithm of the chance
// that a Poisson count with this mean reaches n. A mean of 0 stands for no limit.
func logChancesOfAtLeast(last int, mean float64) []float64 {
	chances := make([]float64, last+1)
	reach := 10*math.Sqrt(mean) + 40
	if mean <= 0 || math.IsInf(mean, 1) || mean-reach > float64(last) {
		return chances
	}
	tail := math.Inf(-1)
	for n := int(max(float64(last), mean) + reach); n > 0; n-- {
		logFactorial, _ := math.Lgamma(float64(n + 1))
		exactly := float64(n)*math.Log(mean) - mean - logFactorial
		tail = max(tail, exactly) + math.Log1p(math.Exp(-math.Abs(tail-exactly)))
		if n <= last {
			chances[n] = min(tail, 0)
		}
	}
	return chances
}
