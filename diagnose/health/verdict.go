package health

import (
	"slices"
	"time"

	"github.com/resiltop/resiltop/internal/timecalc"
)

// Verdict is how some calls are going. It shares memory with its detector, and
// holds until that takes its next step.
type Verdict struct {
	Slow, Failing bool
	// Stalled means that the slow calls are still in flight.
	Stalled bool
	// Confirmed means that the latest calls support the verdict, and Easing that they clearly do not.
	Confirmed, Easing bool
	// SlowEvidence is the evidence of slowness so far, from none, 0, to a verdict, 1.
	SlowEvidence float64
	// Since is the onset. Without a verdict, it is when any evidence of slowness began. FromStart means
	// that the trouble may have begun before the first step.
	Since     time.Time
	FromStart bool
	// Rebaselined means that a slowdown has just been taken as the new usual.
	Rebaselined bool
	// Injected means that the latest calls met an injected fault, here or further down.
	Injected bool
	Baseline Baseline
	Usual    Usual
	// Parts are the instances, where there are several.
	Parts []Part

	at    time.Time
	steps []step
	times times
}

// Baseline is what the calls are compared with. At first it is the counters since
// the process started, so it does for finding trouble and not for showing: see
// [Usual]. Its times are 0 until Known.
type Baseline struct {
	Known          bool
	Mean, P50, P99 float64
	// Rate is that of the last healthy half minute if RateWatched, and otherwise
	// the mean since the process started, or 0.
	Rate        float64
	RateWatched bool
	// RateRough means that this mean covers so long a time that it may hold quiet hours.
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
	b := &d.baseline
	v := Verdict{Failing: d.isFailing(), Since: d.since, Rebaselined: d.rebaselinedAt.Equal(at), at: at, steps: d.steps, times: b.times}
	var level float64
	for _, t := range d.tests() {
		if t.raised {
			level = max(level, t.level)
		}
		if t == &d.failing.cusum || t == &d.declining.cusum {
			continue
		}
		if d.since.IsZero() && t.level > v.SlowEvidence {
			v.Since = t.since
		}
		v.Slow, v.SlowEvidence = v.Slow || t.raised, max(v.SlowEvidence, t.level)
	}
	v.Stalled, v.Confirmed, v.Easing = d.stalled, level == 1 && d.idle < Patience, level > 0 && level <= easingLevel
	v.FromStart = v.Since.Sub(d.first) < time.Second/2 // A source's clock and ours differ a little.
	v.Baseline = Baseline{Known: b.known(), Failed: b.FailedShare(), Declined: ratio(b.Declined, b.Offered), Tried: b.Tried}
	v.Baseline.Rate, v.Baseline.RateWatched = b.rate()
	if d.fromPast != nil && d.slower.raised && d.pending.Offered > 0 {
		v.Baseline.Rate = rateBefore(d.fromPast.Counts, b.Ended, d.pending.Counts)
	}
	if v.Baseline.RateWatched {
		v.Baseline.LatestRate = b.latest.Rate()
	}
	v.Baseline.RateRough = !v.Baseline.RateWatched && b.Seconds > memorySeconds
	if b.known() {
		v.Baseline.Mean, v.Baseline.P50, v.Baseline.P99 = b.typical, b.p50, b.p99
	}
	v.Usual = d.usual(&v)
	return v
}

// Unhealthy means slow or failing.
func (v *Verdict) Unhealthy() bool { return v.Slow || v.Failing }

// Suspect means that there is evidence of slowness, though perhaps no verdict yet.
func (v *Verdict) Suspect() bool { return v.SlowEvidence >= suspectLevel }

// BaselineQuantile is 0 without a baseline.
func (v *Verdict) BaselineQuantile(q float64) float64 { return v.times.quantile(q) }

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
		// Older steps have been dropped, and are taken to be like those that are kept.
		kept := v.at.Sub(v.steps[0].to).Seconds() + v.steps[0].Seconds
		sum = sum.scaled(max(1, span/kept))
	}
	if n < len(v.steps) || n == keptSteps {
		sum.Seconds = max(sum.Seconds, span)
	}
	return sum
}

// RecentFrom is the start of the latest calls that are enough to go by. It is never before the onset's
// step.
func (v *Verdict) RecentFrom(onset time.Time) time.Time {
	const enoughSeconds, enoughCalls, enoughFailures = 5, 100, 30
	var sum Counts
	from := v.at
	for _, s := range slices.Backward(v.steps) {
		enough := sum.Seconds >= enoughSeconds && sum.Ended+sum.Tried >= 2*enoughCalls && (!v.Failing || sum.Failed >= enoughFailures)
		if enough || sum.Seconds > 0 && !s.to.After(onset) {
			break
		}
		// Steps are seldom exactly as long as the time between them.
		sum, from = sum.Plus(s.Counts), s.to.Add(-timecalc.FromSeconds(0.9*s.Seconds))
	}
	return from
}

// PastOnset moves the start of a stretch past the step in which the trouble began,
// as that step has healthy calls too. It does not if too few calls would be left.
func (v *Verdict) PastOnset(from time.Time) time.Time {
	const enough = 10
	i := slices.IndexFunc(v.steps, func(s step) bool { return s.to.Sub(v.Since).Seconds() > s.Seconds/2 })
	if i < 0 || !v.Unhealthy() || v.FromStart || !v.steps[i].to.After(from) {
		return from
	}
	if rest := v.After(v.steps[i].to); max(rest.Tried, rest.Ended) < enough || v.Failing && rest.Failed+rest.Declined == 0 {
		return from
	}
	return v.steps[i].to
}

// Surge finds that traffic has doubled or more in the latest steps, and stayed so.
func (v *Verdict) Surge() (was, is float64, found bool) {
	const stepsBefore, evidence = 8, 14
	var before, after Counts
	i := len(v.steps) - 1
	for ; i >= 0 && (after.Seconds < Patience || v.steps[i].Rate() >= 0.6*after.Rate()); i-- {
		after = after.Plus(v.steps[i].Counts)
	}
	// The step between the two sides has some of each.
	for _, s := range v.steps[max(0, i-stepsBefore):max(0, i)] {
		before = before.Plus(s.Counts)
	}
	if before.Seconds < Patience || after.Rate() < 2*before.Rate() {
		return 0, 0, false
	}
	both := before.Plus(after)
	return before.Rate(), after.Rate(), surprise(after.Offered, both.Offered, after.Seconds/both.Seconds) > evidence
}

// Delay is the seconds that some calls took beyond their usual.
func (v *Verdict) Delay(c Counts) float64 {
	var delay float64
	if v.Baseline.Known || v.Stalled {
		delay = c.Spent + c.Overdue - c.Ended*v.Baseline.Mean
	}
	// The baseline may hold trouble too, but timeouts are never usual.
	delay = max(delay, min(c.TimedOut, c.Ended)*c.Mean())
	if v.Slow && !v.Easing {
		delay = max(delay, (c.Spent+c.Overdue)/4)
	}
	return max(delay, 0)
}

// Corroborate marks several edges of one service as slow, when each has too few calls for a verdict but
// their evidence together is enough.
func Corroborate(edges []*Verdict) {
	const enough, few = 1.0, 20
	var sum float64
	edges = slices.DeleteFunc(edges, func(v *Verdict) bool {
		if !v.Suspect() {
			return true
		}
		c := v.After(v.Since)
		return !v.Slow && (c.Ended < 2 || c.Ended > few || c.Seconds < 4*Patience)
	})
	for _, v := range edges {
		sum += v.SlowEvidence
	}
	if len(edges) > 1 && sum >= enough {
		for _, v := range edges {
			v.Slow, v.Confirmed = true, true
		}
	}
}
