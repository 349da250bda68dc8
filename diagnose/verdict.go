package diagnose

import "github.com/resiltop/resiltop/scrape"

// look is one stretch of an edge, with the calls that it left unfinished.
type look struct {
	*scrape.Counts
	// waiting counts the calls in flight but for streams, and oldest is the age of the oldest.
	waiting, oldest float64
	poolFull        bool
}

// verdict judges one look against the baseline.
type verdict struct {
	failures
	// attempts counts those that began, and failing means that too many of them failed.
	attempts float64
	failing  bool

	// late counts the calls that took longer than limit, out of calls.
	late, calls, limit float64
	slow               bool // too many of them
	marked             bool // and by enough for an alert
	stalled            bool // the slow calls are still in flight
	// oldMedian is the P50 before a slowdown that the baseline partly holds.
	oldMedian float64
}

func (v verdict) ill() bool          { return v.slow || v.failing }
func (v verdict) lateShare() float64 { return v.late / max(v.calls, 1) }
func (v verdict) failShare() float64 { return v.failed / max(v.attempts, 1) }
func (v verdict) badShare() float64  { return max(v.lateShare(), v.failShare()) }

// delayed tells a dependency that is slow from one that answers with errors,
// whose calls may be slow only because they are retried.
func (v verdict) delayed() bool {
	if v.failing || !v.slow && v.failShare() >= v.lateShare() {
		return v.afterWaiting()
	}
	return true
}

// failures counts the attempts that failed, out of those that ended.
type failures struct {
	failed, answered float64
	// long counts the attempts that took about as long as a timeout. A server
	// that is given a deadline answers with an error just before it.
	timedOut, long float64
}

func (f failures) plus(g failures) failures {
	return failures{f.failed + g.failed, f.answered + g.answered, f.timedOut + g.timedOut, f.long + g.long}
}

func (f failures) share() float64  { return f.failed / max(f.answered, 1) }
func (f failures) timingOut() bool { return f.failed > 0 && f.timedOut >= f.failed/2 }

// afterWaiting reports whether most of the failures cost their callers time.
func (f failures) afterWaiting() bool { return f.timingOut() || f.failed > 0 && f.long >= f.failed/2 }

func (b *baseline) failuresIn(c *scrape.Counts) failures {
	failed, attempts := failedAttempts(c)
	f := failures{
		failed: failed, answered: max(failed, c.AttemptTime.Count.Or(attempts)),
		timedOut: c.TimedOutAttempts.Max(c.Calls[scrape.Timeout]).Or(0),
	}
	if b.hasBuckets() {
		f.long = b.countLong(c.AttemptTime)
	}
	return f
}

func (b *baseline) judge(l look) verdict {
	if l.Seconds == 0 {
		return verdict{}
	}
	v := verdict{failures: b.failuresIn(l.Counts), calls: l.SlotTime.Count.Or(0)}
	_, v.attempts = failedAttempts(l.Counts)
	v.failing = beyondChance(v.failed, v.attempts, b.failureShare())

	if b.hasBuckets() && (len(l.SlotTime.Buckets) > 0 || v.calls == 0) {
		b.compareMarks(&v, l)
		b.compareQuickCalls(&v, l, 0.02)
		b.compareQuickCalls(&v, l, 1e-9)
	} else {
		b.compareMeans(&v, l)
	}
	// A call that ran out of an inherited deadline is not held against the
	// dependency, whichever side noticed first. It was still time lost.
	if lost := outOfTime(l.Counts); lost > v.late && lost <= v.calls {
		v.late = lost
	}
	if b.stuck(l) {
		v.slow, v.marked, v.stalled = true, true, true
		v.late, v.calls = l.waiting, l.waiting
	}
	return v
}
