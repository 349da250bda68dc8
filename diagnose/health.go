package diagnose

import (
	"time"

	"github.com/resiltop/resiltop/scrape"
)

const (
	// patienceSeconds is how long trouble must go on, so that a pause for
	// garbage collection wakes nobody: three scrapes, a second apart.
	patienceSeconds = 2.5
	// thinCalls is too few calls in a step for the step to say anything.
	thinCalls = 10
	// settledAfter is how long a harmless slowdown lasts before it is the new usual.
	settledAfter = time.Hour
)

// patienceOf is less for a short window, which is all that a one-shot command sees.
func patienceOf(s *scrape.Snapshot) float64 {
	if s.Window > 0 {
		return min(patienceSeconds, 0.75*s.Window.Seconds())
	}
	return patienceSeconds
}

// health is how a dependency is doing: a verdict, followed over time.
type health struct {
	// The verdict is on the outliers if there are any, and otherwise on all instances.
	verdict
	outliers []*instanceWatch
	// ongoing means that the latest step has bad calls, not just the window.
	ongoing bool
	// One of these is the length of the current run of steps, and the other 0.
	badSeconds, cleanSeconds float64
	// lasting means that it has been ill for long enough to alert.
	lasting bool
	since   time.Time
	// unrefuted means that no call has gone well since it was last ill.
	unrefuted bool

	streak streak
}

// steady reports failures that only the streak shows.
func (h *health) steady() bool { return h.streak.proven && !h.ill() }

// illThroughout leaves out trouble that most instances do not share.
func (h *health) illThroughout() bool { return h.ill() && len(h.outliers) == 0 }

func (h *health) update(e *edgeWatch) {
	for _, in := range e.live {
		in.countStreams(&e.usual)
	}
	wasIll := h.ill()
	h.outliers = e.findOutliers()
	judged, counts, latestCounts := e.judged()
	window, latest := e.judge(judged, counts, latestCounts)
	h.verdict = window
	if latest.ill() && (!window.ill() || latest.delayed() != window.delayed()) {
		h.verdict = latest
	}
	h.slow, h.marked, h.stalled = h.slow || latest.slow, h.marked || latest.marked, h.stalled || latest.stalled

	h.ongoing = latest.ill() || latest.lateShare() >= noiseShare || latest.failShare() >= e.usual.failureShare()+noiseShare
	allAlong := window.badShare() >= 0.75
	if h.ill() && (!wasIll || h.ongoing && h.cleanSeconds >= e.patience) {
		switch {
		case h.stalled:
			h.since = secondsBefore(e.now, oldestCall(judged))
		case allAlong && !latest.ill(): // It took the whole window to tell.
			h.since = secondsBefore(e.now, counts.Seconds)
		default:
			h.since = e.stepBegan()
		}
	}
	thin := max(latest.calls, latest.attempts) < thinCalls
	switch {
	case h.ongoing:
		h.badSeconds, h.cleanSeconds = h.badSeconds+e.step.Seconds, 0
	case thin:
		h.badSeconds = 0
	default:
		h.badSeconds, h.cleanSeconds = 0, h.cleanSeconds+e.step.Seconds
	}
	long := h.badSeconds >= e.patience || counts.Seconds >= e.patience && (thin || allAlong)
	if h.stalled && !e.usual.known() {
		long = oldestCall(judged) >= e.patience // It took a second to notice.
	}
	h.lasting = h.ill() && h.ongoing && long
	h.unrefuted = h.ill() && h.ongoing || h.unrefuted && (h.ongoing || latestCounts.Calls[scrape.Success].Or(0) == 0)
	h.streak.follow(e)
}

// judged returns the instances that the verdict is on, with their window and latest step.
func (e *edgeWatch) judged() (instances []*instanceWatch, window, latest *scrape.Counts) {
	if few := e.health.outliers; len(few) > 0 {
		return few, new(mergeCounts(few, windowOf)), new(mergeCounts(few, latestOf))
	}
	return e.live, &e.window, &e.latest
}

// lookAt sets a stretch of some instances beside their calls in flight.
func (e *edgeWatch) lookAt(instances []*instanceWatch, c *scrape.Counts) look {
	l := look{Counts: c, oldest: oldestCall(instances)}
	for _, in := range instances {
		l.waiting += in.InFlight.Or(0) - in.streams
		l.poolFull = l.poolFull || in.poolFull
	}
	return l
}

func (e *edgeWatch) judge(instances []*instanceWatch, windowCounts, latestCounts *scrape.Counts) (window, latest verdict) {
	l := e.lookAt(instances, windowCounts)
	window = e.usual.judge(l)
	if !window.slow && e.usual.clogged(l) {
		window.slow, window.stalled = true, window.calls < l.waiting
		window.late, window.calls = window.calls+l.waiting, window.calls+l.waiting
		return window, window
	}
	// Chance fills a pool and slows its few calls together, too often to go by one step.
	l.Counts, l.poolFull = latestCounts, false
	latest = e.usual.judge(l)
	// One step may have too few calls to tell, but it can agree with the window.
	if window.slow && window.limit > 0 {
		latest.late = max(latest.late, countOver(latestCounts.SlotTime, window.limit))
	}
	return window, latest
}

// findOutliers returns the few instances that suffer while the rest do well,
// if there are such. One of twelve hardly moves the total.
func (e *edgeWatch) findOutliers() []*instanceWatch {
	if len(e.live) < 3 {
		return nil
	}
	var few, rest []*instanceWatch
	for i, in := range e.live {
		v := e.usual.judge(e.lookAt(e.live[i:i+1], &in.Window))
		if (v.failing || v.marked) && v.badShare() >= 0.5 {
			few = append(few, in)
		} else {
			rest = append(rest, in)
		}
	}
	if len(few) == 0 || len(few) >= len(rest) || e.usual.judge(e.lookAt(rest, new(mergeCounts(rest, windowOf)))).ill() {
		return nil
	}
	return few
}

// countStreams finds the calls that stay in flight while others are answered
// promptly. They are no stall.
func (in *instanceWatch) countStreams(usual *baseline) {
	// A stream's attempt ends when it opens, and its call much later.
	if t := &in.Total; in.before == nil {
		in.streams = t.AttemptTime.Count.Or(0) - t.Retries.Or(0) - t.Hedges.Or(0) - t.SlotTime.Count.Or(0)
	} else {
		in.streams += streamsOpened(&in.Step)
	}
	w, inFlight := &in.Window, in.InFlight.Or(0)
	answered := w.AttemptTime.Count.Or(0)
	if prompt := answered - usual.countLong(w.AttemptTime) - w.FailedAttempts.Or(0); prompt >= 2 || prompt == 1 && admitted(w) == 1 {
		in.streams = inFlight - max(0, admitted(w)-answered)
	}
	in.streams = min(max(in.streams, 0), inFlight)
}

// streamsOpened counts the attempts that went well, however slowly, less the
// calls that ended. It is 0 where a source does not time attempts.
func streamsOpened(c *scrape.Counts) float64 {
	answered, ok := c.AttemptTime.Count.Get()
	if !ok {
		return 0
	}
	failed := c.FailedAttempts.Max(c.Ended(scrape.Failure, scrape.Timeout))
	return answered - failed.Plus(c.Hedges).Plus(c.Ended(scrape.Success, scrape.Ignored)).Or(0)
}

// slowerForGood reports a slowdown that has gone on for too long, and done too
// little harm, to be an incident.
func (e *edgeWatch) slowerForGood() bool {
	h := &e.health
	copes := !h.failing && !h.stalled && e.pool.full == 0 && e.breaker.open == 0 && e.figures.ErrorShare.Or(0) < failingShare
	return h.slow && h.illThroughout() && copes && e.now.Sub(h.since) >= settledAfter
}

func oldestCall(instances []*instanceWatch) (seconds float64) {
	for _, in := range instances {
		seconds = max(seconds, in.OldestCall.Or(0))
	}
	return seconds
}
