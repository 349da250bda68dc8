package health

import (
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/internal/timecalc"
)

const (
	// Errors are tested against a usual share of leastErrors or more, and for
	// faultyErrors or errorFactor times the usual.
	leastErrors, faultyErrors, errorFactor = 0.01, 0.06, 2.5
	// shiftPatience is the seconds that a modest slowdown of all calls must last.
	shiftPatience = 6
	// A verdict outlasts its last call by holdSeconds, and ten usual gaps between calls.
	holdSeconds = 30
	// rebaselineAfter is how long a harmless slowdown lasts before it is the new usual.
	rebaselineAfter = time.Hour
	// keptSteps is how many steps with calls a verdict can add up.
	keptSteps = 32
)

// StepInfo is what is known of a step beside its calls.
type StepInfo struct {
	// At is when the step ended. Window is the feed's, which is all that a one-shot command sees.
	At     time.Time
	Window time.Duration
	// MaxUsualErrors is the highest share of failures that can be usual.
	MaxUsualErrors float64
	// Disturbed means that trouble nearby makes these calls unlike their usual, quicker perhaps.
	Disturbed bool
	// Injected means that these calls met an injected fault, here or further down.
	// InjectedBefore means that some in the counters since the start did.
	Injected, InjectedBefore bool
	// FailedFastBelow means that many calls further down have failed or been refused, so that quick calls
	// in the past may have been their fallbacks.
	FailedFastBelow bool
	// CutOff means that an open breaker keeps calls away, so that their absence says nothing.
	CutOff bool
	// PoolFull means that a pool is full, so that a slowdown does harm.
	PoolFull bool
	// DeclinesMatter means that it is a failure when nearly all calls come to be declined.
	DeclinesMatter bool
	// PeerP99 is the P99, in seconds, that others see of the same service, or 0.
	PeerP99 float64
}

// Patience is the seconds that trouble must last in this window.
func (l StepInfo) Patience() float64 {
	if l.Window > 0 {
		return min(Patience, 0.75*l.Window.Seconds())
	}
	return Patience
}

func (l StepInfo) timing(seconds, rate float64) stepTiming {
	return stepTiming{l.At.Add(-timecalc.FromSeconds(seconds)), seconds, threshold(rate), l.Patience()}
}

// Detector follows one stream of calls. The zero value has seen none.
type Detector struct {
	baseline baseline
	// pending is the latest calls. They join the baseline once no evidence is left against them.
	pending stretch
	// coldStart is nil once it is over. fromPast holds the whole of the counters since the process
	// started, for as long as the baseline is only their healthy part.
	coldStart *coldStart
	fromPast  *stretch
	// injectedPast means that the counters since the start hold injected faults,
	// and injectedBaseline that the baseline is those counters.
	injectedPast, injectedBaseline bool
	// slowCallsBefore counts the slow calls from before the first step.
	slowCallsBefore float64

	failing, declining shareTest
	late               [len(lateRules)]shareTest
	slower             cusum

	first, since time.Time
	idle         float64 // seconds without a call
	// normalInFlight is the calls in flight when none was last late, and pilingSeconds the time since
	// then.
	normalInFlight, pilingSeconds float64
	stalled, wasSlow              bool
	rebaselinedAt                 time.Time
	steps                         []step
}

type step struct {
	to time.Time
	Counts
}

// Started reports whether Start has been called.
func (d *Detector) Started() bool { return !d.first.IsZero() }

// Start takes the counters since the process started as the first baseline.
func (d *Detector) Start(total Sample, info StepInfo) {
	d.first, d.normalInFlight, d.coldStart, d.injectedPast = info.At, total.Waiting, &coldStart{injected: info.InjectedBefore}, info.InjectedBefore
	d.coldStart.past.add(total.Counts, timesOf(total.Times))
	d.restartFromPast(&d.coldStart.past)
	// Errors in the past count as half a verdict, so that one short look can find a modest share.
	if total.FailedShare() >= leastErrors && (info.Injected || !d.injectedPast) {
		d.failing.level = 0.5
	}
}

func (d *Detector) restart(from *stretch) {
	d.baseline = baseline{}
	d.baseline.add(from.Counts, from.times)
	d.baseline.fit()
	d.pending, d.slowCallsBefore, d.injectedBaseline = stretch{}, 0, false
}

func (d *Detector) restartFromPast(past *stretch) {
	d.restart(past)
	d.injectedBaseline = d.injectedPast
}

// Observe takes the next step. An empty one, from a scrape that is late, changes nothing.
func (d *Detector) Observe(s Sample, info StepInfo) {
	if s.Seconds <= 0 {
		return
	}
	if d.injectedBaseline && !info.Injected {
		// Calls with no fault on are a better guide than the past, however few they are.
		d.restart(&stretch{})
		d.forgetSlowness()
	}
	t := timesOf(s.Times).in(d.baseline.times.bounds)
	rate, _ := d.baseline.rate()
	p := info.timing(s.Seconds, max(rate, s.Rate()/2))
	if d.coldStart != nil {
		d.checkColdStart(&s, t, info)
	}
	d.testDeclines(&s, info, p)
	if !d.baseline.known() && s.Ended > 0 && !info.Injected {
		// There is nothing to compare the first calls with, so they become the baseline.
		d.baseline.add(Counts{Ended: s.Ended, Spent: s.Spent}, t)
		d.baseline.fit()
		d.testErrors(&s, info, p)
		d.late = [len(lateRules)]shareTest{}
		d.keep(s.Counts, info.At)
		s.Ended, s.Spent, t = 0, 0, times{}
	} else {
		d.testErrors(&s, info, p)
		overdue := d.testLateness(&s, t, p)
		d.testShift(&s, t, info, p)
		if d.stalled || d.late[0].level < 1 || s.Oldest.Or(0) > 10*s.Mean() {
			// Overdue calls that are seen to end add their time when they do, and must not count twice.
			s.Overdue = overdue * min(s.Seconds, s.Oldest.Or(s.Seconds))
		}
		d.keep(s.Counts, info.At)
	}
	d.expire(&s, info)
	d.followOnset()
	d.learn(s.Counts, t, info)
}

// checkColdStart finds trouble that began before the first step.
func (d *Detector) checkColdStart(s *Sample, t times, info StepInfo) {
	// Trouble that is seen to begin, or that sets these calls apart from those that were watched, is new.
	watched := &d.baseline.watched
	changed := watched.Seconds >= coldStartSeconds && watched.Ended >= 100 && s.Ended >= 2*fewCalls &&
		(s.Mean() > 3*watched.Mean()+noticeSeconds || s.FailedShare() > 0.25+3*watched.FailedShare())
	if changed || d.since.Sub(d.first).Seconds() > Patience {
		d.coldStart = nil
		return
	}
	healthy, all, found := d.coldStart.healthyPast(s, t, info)
	if slowCallsBefore := d.coldStart.past.Ended - healthy.Ended; found && !(&baseline{stretch: healthy}).unrepresentative(slowCallsBefore) {
		d.restart(&healthy)
		d.fromPast, d.slowCallsBefore = &d.coldStart.past, slowCallsBefore
		d.pending.add(d.coldStart.seen.Counts, d.coldStart.seen.times)
		verdict := cusum{level: 1, raised: true, since: d.first, lasted: d.coldStart.seen.Seconds}
		if all {
			d.slower = verdict
		} else {
			d.late[1] = shareTest{cusum: verdict}
		}
	}
	if seen := d.coldStart.seen; !d.failing.raised && seen.Seconds >= info.Patience() && d.coldStart.errorsRose() {
		d.baseline.Failed = 0
		d.failing = shareTest{cusum{level: 1, raised: true, since: d.first, lasted: seen.Seconds}, seen.Failed, seen.Tried}
		found = true
	}
	if found || d.coldStart.over() {
		d.coldStart = nil
	}
}

func (d *Detector) testErrors(s *Sample, info StepInfo, p stepTiming) {
	usual := min(max(d.baseline.Failed/(d.baseline.Tried+20), leastErrors), max(info.MaxUsualErrors, leastErrors))
	if s.TimedOut > 0 && s.TimedOut >= s.Failed/2 {
		// Calls that time out have been in trouble since they began.
		p.patience = max(min(1, p.patience), p.patience-s.Mean())
	}
	d.failing.add(s.Failed, s.Tried, hypotheses{usual: usual, faulty: max(faultyErrors, errorFactor*usual)}, p, p.patience)
}

// MaxUsualDeclines is the usual share of 4xx answers above which more of them say nothing.
const MaxUsualDeclines = 0.8

// testDeclines asks whether nearly every call gets a 4xx or the like, where many used not to.
func (d *Detector) testDeclines(s *Sample, info StepInfo, p stepTiming) {
	usual := ratio(d.baseline.Declined, d.baseline.Offered)
	if !info.DeclinesMatter || usual > MaxUsualDeclines || d.baseline.Offered < usualCalls {
		d.declining = shareTest{}
		return
	}
	d.declining.add(s.Declined, s.Offered, hypotheses{usual: max(0.7, usual+0.1), faulty: 0.98}, p, p.patience)
}

// testLateness applies the lateRules. It returns the number of calls in flight that are past the first
// threshold.
func (d *Detector) testLateness(s *Sample, t times, p stepTiming) (overdue float64) {
	d.pilingSeconds += s.Seconds
	ended := t.total()
	for i, rule := range lateRules {
		limit := d.baseline.thresholds[i]
		if !d.baseline.known() {
			limit.seconds, limit.bucket, limit.usual = max(1, 3*d.baseline.p99), len(t.counts), 0.05
		}
		stuck, weight := d.overdue(s, limit.seconds)
		late, all := t.from(limit.bucket)+stuck*weight, ended+stuck*weight
		// A short pause makes a few calls late, so the smaller the share of late calls, the longer it must
		// last.
		share := max(ratio(late, all), ratio(d.late[i].bad+late, d.late[i].all+all))
		patience := rule.patience * p.patience / min(1, max(1.5*share, 0.08))
		if limit.usual <= max(rule.least, rule.faulty/2) {
			d.late[i].add(late, all, hypotheses{limit.usual, rule.faulty, limit.sampleSize}, p, patience)
		} else {
			d.late[i] = shareTest{} // Too many usual calls are late by this rule.
		}
		if i == 0 {
			overdue = stuck
		}
	}
	d.stalled = overdue > ended || d.stalled && overdue > 0.75*ended
	if overdue == 0 && d.late[0].level == 0 || s.Waiting < d.normalInFlight {
		d.normalInFlight, d.pilingSeconds = s.Waiting, 0
	}
	return overdue
}

// overdue counts the calls that have been in flight for longer than limit. weight keeps the same calls
// from counting in full at every step: they count once more each time that their age doubles.
func (d *Detector) overdue(s *Sample, limit float64) (calls, weight float64) {
	waiting := s.Waiting
	oldest, aged := s.Oldest.Get()
	if !aged {
		waiting, oldest = waiting-d.normalInFlight, d.pilingSeconds
	}
	if oldest <= limit || waiting < 2 {
		return 0, 0
	}
	// By Little's Law, some calls are in flight only because they have just begun.
	young := limit + d.baseline.Mean()
	if aged && oldest > max(1, 5*limit) && d.baseline.known() {
		young = min(young, 2*d.baseline.Mean())
	}
	explained := max(0, s.Offered-s.Refused) / s.Seconds * min(young, oldest)
	calls = max(0, waiting-explained-2*math.Sqrt(explained))
	if s.Ended == 0 && aged {
		calls = max(calls, waiting*(1-limit/oldest))
	}
	if calls < 1.5 || d.baseline.oftenHolds(waiting, oldest) {
		return 0, 0
	}
	// Calls that keep piling up are new ones.
	fresh := min(1, (s.Offered-s.Refused-s.Ended)/calls)
	return calls, max(fresh, min(1, math.Log2(oldest/max(oldest-s.Seconds, oldest/2))))
}

// testShift asks whether all calls are slower.
func (d *Detector) testShift(s *Sample, t times, info StepInfo, p stepTiming) {
	if !d.baseline.known() || s.Ended == 0 || len(t.counts) != len(d.baseline.times.counts) {
		return
	}
	// Wide buckets can make a small change look large, so the mean must have risen too.
	enough, bonus := max(0.5*d.baseline.typical, noticeSeconds), 0.0
	if d.slower.raised {
		enough, bonus = 0.7*enough, 0.1 // A lower bar keeps a modest fault from flickering.
	}
	nats := -0.2 * t.total()
	if s.Spent == 0 || s.Mean() >= d.baseline.typical+enough {
		nats = 0
		for i, weight := range d.baseline.shiftWeights() {
			nats += t.counts[i] * (weight + bonus)
		}
	}
	patience := float64(shiftPatience)
	if d.coldStart != nil && info.Window > 0 && d.coldStart.seen.Seconds <= info.Window.Seconds() {
		patience = min(patience, 0.75*info.Window.Seconds())
	}
	d.slower.add(nats, p, patience)
}

func (d *Detector) keep(c Counts, at time.Time) {
	if c.Offered == 0 && c.Idle() {
		return
	}
	if len(d.steps) == keptSteps {
		d.steps = d.steps[:copy(d.steps, d.steps[1:])]
	}
	d.steps = append(d.steps, step{at, c})
}

// expire drops the evidence once traffic has ended.
func (d *Detector) expire(s *Sample, info StepInfo) {
	if d.idle += s.Seconds; s.Ended+s.Tried > 0 || d.stalled {
		d.idle = 0
	}
	if rate, _ := d.baseline.rate(); !info.CutOff && d.idle > holdSeconds+min(ratio(10, rate), 10*holdSeconds) {
		d.failing, d.declining = shareTest{}, shareTest{}
		d.forgetSlowness()
	}
}

func (d *Detector) forgetSlowness() { d.late, d.slower = [len(lateRules)]shareTest{}, cusum{} }

func (d *Detector) tests() [len(lateRules) + 3]*cusum {
	return [...]*cusum{&d.failing.cusum, &d.declining.cusum, &d.late[0].cusum, &d.late[1].cusum, &d.late[2].cusum, &d.slower}
}

func (d *Detector) isFailing() bool { return d.failing.raised || d.declining.raised }

// followOnset keeps the first onset for as long as any verdict stands.
func (d *Detector) followOnset() {
	var onset time.Time
	for _, t := range d.tests() {
		if t.raised && (onset.IsZero() || t.since.Before(onset)) {
			onset = t.since
		}
	}
	if onset.IsZero() || d.since.IsZero() {
		d.since = onset
	}
}

// learn adds calls to the baseline once no evidence is left against them.
func (d *Detector) learn(c Counts, t times, info StepInfo) {
	d.pending.add(c, t)
	var suspect, confirmed, rising bool
	for _, t := range d.tests() {
		suspect, confirmed, rising = suspect || t.level >= pendingLevel || t.rising, confirmed || t.level == 1, rising || t.rising
	}
	slow := d.slower.raised || slices.ContainsFunc(d.late[:], func(t shareTest) bool { return t.raised })
	if d.fromPast != nil && !slow {
		// The slowdown is over. The healthy part of the past lacks the slow kinds of call, so the whole of
		// it is the baseline again.
		d.restartFromPast(d.fromPast)
		d.fromPast = nil
	}
	switch {
	case info.Injected:
		d.pending.empty()
	case slow:
		harmless := d.pending.FailedShare() < faultyErrors && !d.failing.raised && !d.stalled && !info.PoolFull && !info.CutOff
		if harmless && confirmed && (info.At.Sub(d.since) >= rebaselineAfter || d.baseline.unrepresentative(d.slowCallsBefore+d.pending.Ended) || d.baseline.incomplete(&d.pending)) {
			d.rebaseline()
			d.rebaselinedAt = info.At
		}
	case d.isFailing() || info.Disturbed || d.wasSlow || info.PoolFull && d.baseline.known() && d.pending.times.quantile(0.25) > 2*d.baseline.times.quantile(0.25):
		d.pending.empty()
	case suspect && !rising && d.pending.Seconds >= 2*Patience && d.pending.Ended > max(20, 3*d.baseline.Ended):
		// The baseline is too small ever to decide.
		d.forgetSlowness()
		fallthrough
	case !suspect:
		d.baseline.learn(&d.pending)
		d.pending.empty()
	}
	d.wasSlow = slow
}

// rebaseline takes the calls since the onset as the new baseline.
func (d *Detector) rebaseline() {
	if pending := d.pending; pending.Ended > 0 {
		d.restart(&pending)
		d.baseline.watched.learn(&pending)
	}
	d.forgetSlowness()
	d.fromPast = nil
	d.followOnset()
}
