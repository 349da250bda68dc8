package health

import (
	"math"
	"slices"
	"time"
)

const (
	// Errors are tested against a usual share of leastErrors or more, and for
	// alarmingErrors or errorFactor times the usual.
	leastErrors, alarmingErrors, errorFactor = 0.01, 0.06, 2.5
	// shiftPatience is the seconds that a modest slowdown of all calls must last.
	shiftPatience = 6
	// A verdict outlasts its last call by holdSeconds, and ten usual gaps between calls.
	holdSeconds = 30
	// settledAfter is how long a harmless slowdown lasts before it is the new usual.
	settledAfter = time.Hour
	// keptSteps is how many steps with calls a verdict can add up.
	keptSteps = 32
)

// Look is what is known of a step beside its calls.
type Look struct {
	// At is when the step ended. Window is the feed's, which is all that a one-shot command sees.
	At     time.Time
	Window time.Duration
	// Tolerated is the highest share of failures that can be usual.
	Tolerated float64
	// Disturbed means that trouble nearby makes these calls unlike their usual, quicker perhaps.
	Disturbed bool
	// Injected means that these calls met an injected fault, here or further down.
	// InjectedBefore means that some in the counters since the start did.
	Injected, InjectedBefore bool
	// Shortcuts means that quick calls in the past may have been fallbacks further down.
	Shortcuts bool
	// CutOff means that an open breaker keeps calls away, so that their absence says nothing.
	CutOff bool
	// Crowded means that a pool is full, so that a slowdown does harm.
	Crowded bool
	// DeclinesMatter means that it is a failure when nearly all calls come to be declined.
	DeclinesMatter bool
	// Ceiling is the seconds within which others see the same service answer, or 0.
	Ceiling float64
}

// Patience is the seconds that trouble must last in this window.
func (l Look) Patience() float64 {
	if l.Window > 0 {
		return min(Patience, 0.75*l.Window.Seconds())
	}
	return Patience
}

func (l Look) pace(seconds, rate float64) pace {
	return pace{l.At.Add(-time.Duration(min(seconds, 1e9) * float64(time.Second))), seconds, threshold(rate), l.Patience()}
}

// Detector follows one stream of calls. The zero value has seen none.
type Detector struct {
	baseline baseline
	// held is the latest calls, kept out of the baseline while there is evidence against them.
	held stretch
	// start is nil once the baseline can be trusted. fromPast is kept while the
	// baseline is only the healthy part of it.
	start    *start
	fromPast *stretch
	// injectedPast means that the counters since the start hold injected faults,
	// and injectedBaseline that the baseline is those counters.
	injectedPast, injectedBaseline bool
	// missed counts the slow calls from before the first step.
	missed float64

	failing, declining shareTest
	late               [len(lines)]shareTest
	slower             cusum

	first, since time.Time
	idle         float64 // seconds without a call
	// calm is the calls in flight when none was late, and piling the seconds since.
	calm, piling     float64
	stalled, wasSlow bool
	settledAt        time.Time
	steps            []step
}

type step struct {
	to time.Time
	Counts
}

// Started reports whether Start has been called.
func (d *Detector) Started() bool { return !d.first.IsZero() }

// Start takes the counters since the process started as the first baseline.
func (d *Detector) Start(total Sample, look Look) {
	d.first, d.calm, d.start, d.injectedPast = look.At, total.Waiting, &start{injected: look.InjectedBefore}, look.InjectedBefore
	d.start.past.add(total.Counts, timesOf(total.Times))
	d.restartFromPast(&d.start.past)
	// Errors in the past are a head start, as a single look has few chances to be wrong.
	if total.FailedShare() >= leastErrors && (look.Injected || !d.injectedPast) {
		d.failing.level = 0.5
	}
}

func (d *Detector) restart(from *stretch) {
	d.baseline = baseline{}
	d.baseline.add(from.Counts, from.times)
	d.baseline.fit()
	d.held, d.missed, d.injectedBaseline = stretch{}, 0, false
}

func (d *Detector) restartFromPast(past *stretch) {
	d.restart(past)
	d.injectedBaseline = d.injectedPast
}

// Observe takes the next step. An empty one, from a scrape that is late, changes nothing.
func (d *Detector) Observe(s Sample, look Look) {
	if s.Seconds <= 0 {
		return
	}
	if d.injectedBaseline && !look.Injected {
		// Calls with no fault on are a better guide than the past, however few they are.
		d.restart(&stretch{})
		d.forgetSlowness()
	}
	t := timesOf(s.Times).in(d.baseline.times.bounds)
	rate, _ := d.baseline.rate()
	p := look.pace(s.Seconds, max(rate, s.Rate()/2))
	if d.start != nil {
		d.lookBack(&s, t, look)
	}
	d.testDeclines(&s, look, p)
	if !d.baseline.known() && s.Ended > 0 && !look.Injected {
		// The first calls can only be taken as usual.
		d.baseline.add(Counts{Ended: s.Ended, Spent: s.Spent}, t)
		d.baseline.fit()
		d.testErrors(&s, look, p)
		d.late = [len(lines)]shareTest{}
		d.keep(s.Counts, look.At)
		s.Ended, s.Spent, t = 0, 0, times{}
	} else {
		d.testErrors(&s, look, p)
		overdue := d.testLateness(&s, t, p)
		d.testShift(&s, t, look, p)
		if d.stalled || d.late[0].level < 1 || s.Oldest.Or(0) > 10*s.Mean() {
			// Once they are seen to end, their time counts then.
			s.Overdue = overdue * min(s.Seconds, s.Oldest.Or(s.Seconds))
		}
		d.keep(s.Counts, look.At)
	}
	d.expire(&s, look)
	d.followOnset()
	d.learn(s.Counts, t, look)
}

// lookBack finds trouble that began before the first step.
func (d *Detector) lookBack(s *Sample, t times, look Look) {
	if d.since.Sub(d.first).Seconds() > Patience {
		d.start = nil // Trouble was seen to begin.
		return
	}
	healthy, all, found := d.start.healthyPast(s, t, look)
	if missed := d.start.past.Ended - healthy.Ended; found && !(&baseline{stretch: healthy}).unrepresentative(missed) {
		d.restart(&healthy)
		d.fromPast, d.missed = &d.start.past, missed
		d.held.add(d.start.seen.Counts, d.start.seen.times)
		verdict := cusum{level: 1, raised: true, since: d.first, lasted: d.start.seen.Seconds}
		if all {
			d.slower = verdict
		} else {
			d.late[1] = shareTest{cusum: verdict}
		}
	}
	if seen := d.start.seen; !d.failing.raised && seen.Seconds >= look.Patience() && d.start.errorsRose() {
		d.baseline.Failed = 0
		d.failing = shareTest{cusum{level: 1, raised: true, since: d.first, lasted: seen.Seconds}, seen.Failed, seen.Tried}
		found = true
	}
	if found || d.start.over() {
		d.start = nil
	}
}

func (d *Detector) testErrors(s *Sample, look Look, p pace) {
	usual := min(max(d.baseline.Failed/(d.baseline.Tried+20), leastErrors), max(look.Tolerated, leastErrors))
	if s.TimedOut > 0 && s.TimedOut >= s.Failed/2 {
		// Calls that time out have been in trouble since they began.
		p.patience = max(min(1, p.patience), p.patience-s.Mean())
	}
	d.failing.add(s.Failed, s.Tried, odds{usual: usual, alarming: max(alarmingErrors, errorFactor*usual)}, p, p.patience)
}

// testDeclines asks whether nearly every call gets a 4xx or the like, where many used not to.
func (d *Detector) testDeclines(s *Sample, look Look, p pace) {
	usual := ratio(d.baseline.Declined, d.baseline.Offered)
	if !look.DeclinesMatter || usual > 0.8 || d.baseline.Offered < usualCalls {
		d.declining = shareTest{}
		return
	}
	d.declining.add(s.Declined, s.Offered, odds{usual: max(0.7, usual+0.1), alarming: 0.98}, p, p.patience)
}

// testLateness counts the calls past each line. It returns those still in flight past the first.
func (d *Detector) testLateness(s *Sample, t times, p pace) (overdue float64) {
	d.piling += s.Seconds
	ended := t.total()
	for i, line := range lines {
		limit := d.baseline.limits[i]
		if !d.baseline.known() {
			limit.seconds, limit.bucket, limit.usual = max(1, 3*d.baseline.p99), len(t.counts), 0.05
		}
		stuck, news := d.overdue(s, limit.seconds)
		late, all := t.from(limit.bucket)+stuck*news, ended+stuck*news
		// A pause makes late the calls that it lasts for, so the fewer are late, the longer it must go on.
		share := max(ratio(late, all), ratio(d.late[i].bad+late, d.late[i].all+all))
		patience := line.patience * p.patience / min(1, max(1.5*share, 0.08))
		if limit.usual <= max(line.least, line.alarming/2) {
			d.late[i].add(late, all, odds{limit.usual, line.alarming, limit.basis}, p, patience)
		} else {
			d.late[i] = shareTest{} // The line tells nothing on this baseline.
		}
		if i == 0 {
			overdue = stuck
		}
	}
	d.stalled = overdue > ended || d.stalled && overdue > 0.75*ended
	if overdue == 0 && d.late[0].level == 0 || s.Waiting < d.calm {
		d.calm, d.piling = s.Waiting, 0
	}
	return overdue
}

// overdue counts the calls that have been in flight for longer than limit.
// They are news again each time that their age doubles.
func (d *Detector) overdue(s *Sample, limit float64) (calls, news float64) {
	waiting := s.Waiting
	oldest, aged := s.Oldest.Get()
	if !aged {
		waiting, oldest = waiting-d.calm, d.piling
	}
	if oldest <= limit || waiting < 2 {
		return 0, 0
	}
	// This many may be in flight because they are young, or usually long.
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
func (d *Detector) testShift(s *Sample, t times, look Look, p pace) {
	if !d.baseline.known() || s.Ended == 0 || len(t.counts) != len(d.baseline.times.counts) {
		return
	}
	// Wide buckets can make much of a small change, and the mean cannot.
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
	if d.start != nil && look.Window > 0 && d.start.seen.Seconds <= look.Window.Seconds() {
		patience = min(patience, 0.75*look.Window.Seconds())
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
func (d *Detector) expire(s *Sample, look Look) {
	if d.idle += s.Seconds; s.Ended+s.Tried > 0 || d.stalled {
		d.idle = 0
	}
	if rate, _ := d.baseline.rate(); !look.CutOff && d.idle > holdSeconds+min(ratio(10, rate), 10*holdSeconds) {
		d.failing, d.declining = shareTest{}, shareTest{}
		d.forgetSlowness()
	}
}

func (d *Detector) forgetSlowness() { d.late, d.slower = [len(lines)]shareTest{}, cusum{} }

func (d *Detector) tests() [len(lines) + 3]*cusum {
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
func (d *Detector) learn(c Counts, t times, look Look) {
	d.held.add(c, t)
	var doubt, firm, rising bool
	for _, t := range d.tests() {
		doubt, firm, rising = doubt || t.level >= holdLevel || t.rising, firm || t.level == 1, rising || t.rising
	}
	slow := d.slower.raised || slices.ContainsFunc(d.late[:], func(t shareTest) bool { return t.raised })
	if d.fromPast != nil && !slow {
		// The healthy part lacks the slow kinds of call, which are now needed again.
		d.restartFromPast(d.fromPast)
		d.fromPast = nil
	}
	switch {
	case look.Injected:
		d.held.empty()
	case slow:
		harmless := d.held.FailedShare() < alarmingErrors && !d.failing.raised && !d.stalled && !look.Crowded && !look.CutOff
		if harmless && firm && (look.At.Sub(d.since) >= settledAfter || d.baseline.unrepresentative(d.missed+d.held.Ended) || d.baseline.incomplete(&d.held)) {
			d.settle()
			d.settledAt = look.At
		}
	case d.isFailing() || look.Disturbed || d.wasSlow || look.Crowded && d.baseline.known() && d.held.times.quantile(0.25) > 2*d.baseline.times.quantile(0.25):
		d.held.empty()
	case doubt && !rising && d.held.Seconds >= 2*Patience && d.held.Ended > max(20, 3*d.baseline.Ended):
		// The baseline is too small ever to decide.
		d.forgetSlowness()
		fallthrough
	case !doubt:
		d.baseline.learn(&d.held)
		d.held.empty()
	}
	d.wasSlow = slow
}

// settle takes the calls since the onset as the new baseline.
func (d *Detector) settle() {
	if held := d.held; held.Ended > 0 {
		d.restart(&held)
		d.baseline.watched.learn(&held)
	}
	d.forgetSlowness()
	d.fromPast = nil
	d.followOnset()
}
