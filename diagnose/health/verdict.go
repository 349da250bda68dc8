package health

import (
	"slices"
	"time"
)

// Verdict is how some calls are going. It shares memory with its detector, and
// holds until that takes its next step.
type Verdict struct {
	Slow, Failing bool
	// Stalled means that the slow calls are still in flight.
	Stalled bool
	// Firm means that the latest calls bear the verdict out, and Easing that they clearly do not.
	Firm, Easing bool
	// Lateness is the evidence of slowness so far, from none, 0, to a verdict, 1.
	Lateness float64
	// Since is the onset, or where there is no verdict that of any evidence of
	// slowness. FromStart means that it may have been before the first step.
	Since     time.Time
	FromStart bool
	// Settled means that a slowdown has just been taken as the new usual.
	Settled bool
	// Injected means that the latest calls met an injected fault, here or further down.
	Injected bool
	Usual    Usual
	// Parts are the instances, where there are several.
	Parts []Part

	at    time.Time
	steps []step
	times times
}

// Usual is a baseline in a few figures. Its times are 0 until Known.
type Usual struct {
	Known          bool
	Mean, P50, P99 float64
	// OfMeans marks quantiles of the steps' means, from a source without buckets.
	OfMeans bool
	// Injected marks figures from counters that hold injected faults. They do for finding trouble, and not for showing.
	Injected bool
	// Rate is that of the last healthy half minute if RateWatched, and otherwise
	// the mean since the process started, or 0.
	Rate        float64
	RateWatched bool
	// RateSeconds is how many seconds of watching Rate rests on. It is 0 for an estimate.
	RateSeconds float64
	// RateRough means that this mean is over long enough to have quiet hours in it.
	RateRough bool
	// LatestRate is the rate of the last healthy seconds.
	LatestRate float64
	// Failed is a share of the attempts, and Declined of the calls.
	Failed, Declined float64
	// Tried is the number of attempts behind them.
	Tried float64
}

// Verdict is as of the step that ended at that time.
func (d *Detector) Verdict(at time.Time) Verdict {
	b := &d.usual
	v := Verdict{Failing: d.failing.raised, Since: d.since, Settled: d.settledAt.Equal(at), at: at, steps: d.steps, times: b.times}
	var level float64
	for i, t := range d.tests() {
		if t.raised {
			level = max(level, t.level)
		}
		if i == 0 {
			continue
		}
		if d.since.IsZero() && t.level > v.Lateness {
			v.Since = t.since
		}
		v.Slow, v.Lateness = v.Slow || t.raised, max(v.Lateness, t.level)
	}
	v.Stalled, v.Firm, v.Easing = d.stalled, level == 1 && d.idle < Patience, level > 0 && level <= easingLevel
	v.FromStart = v.Since.Sub(d.first) < time.Second/2 // A source's clock and ours differ a little.
	v.Usual = Usual{Known: b.known(), Failed: b.FailedShare(), Declined: ratio(b.Declined, b.Offered), Tried: b.Tried, Injected: d.injectedBaseline}
	v.Usual.Rate, v.Usual.RateWatched = b.rate()
	if d.fromPast != nil && d.slower.raised && d.held.Offered > 0 {
		v.Usual.Rate = rateBefore(d.fromPast.Counts, b.Ended, d.held.Counts)
	} else if v.Usual.RateWatched {
		v.Usual.RateSeconds = b.lately.Seconds
	}
	if v.Usual.RateWatched {
		v.Usual.LatestRate = b.last.Rate()
	}
	v.Usual.RateRough = !v.Usual.RateWatched && b.Seconds > memorySeconds
	if b.known() {
		v.Usual.Mean, v.Usual.P50, v.Usual.P99 = b.typical, b.p50, b.p99
		v.Usual.OfMeans = &b.times.bounds[0] == &meanBounds[0]
	}
	return v
}

// Ill means slow or failing.
func (v *Verdict) Ill() bool { return v.Slow || v.Failing }

// Doubtful means that there is evidence of slowness, though perhaps no verdict yet.
func (v *Verdict) Doubtful() bool { return v.Lateness >= doubtLevel }

// UsualQuantile is 0 without a baseline.
func (v *Verdict) UsualQuantile(q float64) float64 { return v.times.quantile(q) }

// After adds up the steps that ended after a time, so that the calls into a
// service and those out of it can be set side by side. Time in flight counts as
// spent once a call is overdue.
func (v *Verdict) After(t time.Time) (sum Counts) {
	n := 0
	for _, s := range slices.Backward(v.steps) {
		if !s.to.After(t) {
			break
		}
		sum, n = sum.Plus(s.Counts), n+1
	}
	span := v.at.Sub(t).Seconds()
	if n == keptSteps {
		// What is kept stands for what is not.
		kept := v.at.Sub(v.steps[0].to).Seconds() + v.steps[0].Seconds
		sum = sum.scaled(max(1, span/kept))
	}
	if n < len(v.steps) || n == keptSteps {
		sum.Seconds = max(sum.Seconds, span)
	}
	return sum
}

// Lately is the start of the stretch that shows best how things stand: enough
// calls to go by, but none from before the onset.
func (v *Verdict) Lately(onset time.Time) time.Time {
	const enoughSeconds, enoughCalls, enoughFailures = 5, 100, 30
	var sum Counts
	from := v.at
	for _, s := range slices.Backward(v.steps) {
		enough := sum.Seconds >= enoughSeconds && sum.Ended+sum.Tried >= 2*enoughCalls && (!v.Failing || sum.Failed >= enoughFailures)
		if enough || sum.Seconds > 0 && !s.to.After(onset) {
			break
		}
		// Steps are seldom exactly as long as the time between them.
		sum, from = sum.Plus(s.Counts), s.to.Add(-time.Duration(min(s.Seconds, 1e9)*0.9*float64(time.Second)))
	}
	return from
}

// Delay is the seconds that some calls took beyond their usual.
func (v *Verdict) Delay(c Counts) float64 {
	var delay float64
	if v.Usual.Known || v.Stalled {
		delay = c.Spent + c.Overdue - c.Ended*v.Usual.Mean
	}
	// The baseline may hold trouble too, but timeouts are never usual.
	delay = max(delay, min(c.TimedOut, c.Ended)*c.Mean())
	if v.Slow && !v.Easing {
		delay = max(delay, (c.Spent+c.Overdue)/4)
	}
	return max(delay, 0)
}

// Corroborate finds slow some edges of one service whose calls are too few for a
// verdict each, but which have evidence enough together.
func Corroborate(edges []*Verdict) {
	const enough, few = 1.0, 20
	var sum float64
	edges = slices.DeleteFunc(edges, func(v *Verdict) bool {
		if !v.Doubtful() {
			return true
		}
		c := v.After(v.Since)
		return !v.Slow && (c.Ended < 2 || c.Ended > few || c.Seconds < 4*Patience)
	})
	for _, v := range edges {
		sum += v.Lateness
	}
	if len(edges) > 1 && sum >= enough {
		for _, v := range edges {
			v.Slow, v.Firm = true, true
		}
	}
}
