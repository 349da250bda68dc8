package diagnose

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

// evidence is the figures behind a fault, in words. Any part may be empty.
type evidence struct {
	latency, errors string
	// where names the instances, if it is not all of them.
	where string
}

func (v evidence) String() string {
	if v.latency != "" && v.errors != "" {
		return v.latency + ", " + v.errors + v.where
	}
	return v.latency + v.errors + v.where
}

// dependencyFault says whether the dependency is slow or failing, and what shows it.
func (e *edgeWatch) dependencyFault() fault {
	h := &e.health
	f, failed, delayed := fault{kind: faultFailing}, h.failures, h.delayed()
	if h.steady() {
		failed, delayed = h.streak.all(), h.streak.afterWaiting()
	}
	if h.ill() {
		f.since = h.since
	}
	if h.streak.proven && (f.since.IsZero() || h.streak.since.Before(f.since)) {
		f.since = h.streak.since
	}
	if len(h.outliers) > 0 {
		f.evidence.where = onSome(len(h.outliers), len(e.live))
	}
	if !delayed {
		f.evidence.errors = e.attemptsThat(failed, "fail", "errors")
		return f
	}
	f.kind, f.evidence.latency = faultSlow, e.latencyChange()
	switch {
	case failed.timingOut():
		f.evidence.errors = e.attemptsThat(failed, "time out", "timeouts")
	case failed.afterWaiting():
		f.evidence.errors = e.attemptsThat(failed, "end in an error", "late errors")
	case f.evidence.latency == "":
		f.evidence.latency = fmt.Sprintf("%s of %s calls are late", show.Number(h.late), show.Number(h.calls))
	}
	return f
}

// attemptsThat says how many attempts do something, such as "time out".
func (e *edgeWatch) attemptsThat(f failures, do, what string) string {
	noun := "attempt"
	switch {
	case e.breaker.open < len(e.live):
	case e.now.Sub(e.breaker.since).Seconds() < e.window.Seconds:
		// The window holds a moment of the fault and seconds of health, so its share means nothing.
		return "its breaker opened on " + what
	default:
		noun = "probe"
	}
	if f.answered >= enoughCalls {
		return fmt.Sprintf("%s of %ss %s", show.Percent(f.share()), noun, do)
	}
	return fmt.Sprintf("%s of %s %ss %s", show.Number(f.failed), show.Number(f.answered), noun, do)
}

// latencyChange quotes the highest quantile that has doubled, or else what it can.
func (e *edgeWatch) latencyChange() string {
	h := &e.health
	instances, window, latest := e.judged()
	figures := e.figuresOf(instances, window)
	p99, stalled := figures.P99Seconds.Or(0), figures.P99AtLeast

	marks := slices.Clone(e.usual.marks)
	if e.usual.hasBuckets() {
		// These are for a baseline that holds part of the incident.
		if h.oldMedian > 0 {
			marks[len(marks)-1].seconds = h.oldMedian
		}
		marks = append(marks, mark{0.05, e.usual.quantile(0.05)})
	}
	// A call that is cut short shows how long we waited, not how long it would have taken.
	cutShort := outOfTime(window)
	if h.afterWaiting() {
		cutShort = max(cutShort, window.Ended(scrape.Failure, scrape.Timeout).Or(0))
	}
	for i, m := range marks {
		now := window.SlotTime.Quantile(m.quantile).Or(0)
		if i > 0 {
			now = max(now, latest.SlotTime.Quantile(m.quantile).Or(0))
		}
		text := show.Seconds(now)
		switch {
		case stalled && (i == 0 || now == 0):
			now, text = p99, show.AtLeast(p99)
		case cutShort > (1-m.quantile)*window.SlotTime.Count.Or(0):
			text = show.AtLeast(surelyReached(instances, window.SlotTime, now))
		}
		if now >= 2*m.seconds {
			return fmt.Sprintf("P%.0f %s -> %s", 100*m.quantile, show.Seconds(m.seconds), text)
		}
	}
	if mean := figures.MeanSeconds.Or(0); e.usual.known() && mean >= 2*e.usual.mean() {
		text := show.Seconds(mean)
		if cutShort > 0 {
			text = show.AtLeast(mean)
		}
		return fmt.Sprintf("mean %s -> %s", show.Seconds(e.usual.mean()), text)
	}
	if stalled {
		return fmt.Sprintf("%s in flight, the oldest for %s", show.Count(int(figures.InFlight.Or(0)), "call"), show.Seconds(p99))
	}
	return ""
}

// surelyReached turns a quantile of calls that were cut short into a lower
// bound. They lie at the limit that cut them, not all over their bucket.
func surelyReached(instances []*instanceWatch, h scrape.Histogram, quantile float64) float64 {
	lower, upper := bucketAround(h, quantile)
	if p := instances[0].Policy; p != nil {
		for _, limit := range []float64{p.Timeout.Seconds(), p.Deadline.Seconds()} {
			if lower <= limit && limit <= upper {
				return limit
			}
		}
	}
	return lower
}

// poolEvidence gives the rejections of all the pools, and the state of the fullest.
func (e *edgeWatch) poolEvidence() string {
	var parts []string
	if c := e.poolCounts(); overflow(c) > 0 {
		parts = append(parts, "rejects "+callRate(c, scrape.Known(overflow(c))))
	}
	var fullest *instanceWatch
	for _, in := range e.live {
		if in.Bulkhead != nil && (fullest == nil || in.saturation().Or(0) > fullest.saturation().Or(0)) {
			fullest = in
		}
	}
	if fullest == nil {
		return strings.Join(parts, ", ")
	}
	pool := fullest.Bulkhead
	if size, ok := pool.Size.Get(); ok && fullest.saturation().IsKnown() {
		parts = append(parts, fmt.Sprintf("%s of %s in use", show.Percent(fullest.saturation().Or(0)), show.Count(int(size), "slot")))
	} else if pool.AtLimit {
		parts = append(parts, "at its limit")
	}
	if queued := pool.Queued.Or(0); queued > 0 {
		parts = append(parts, show.Number(queued)+" queued")
	}
	return strings.Join(parts, ", ")
}

// onSome writes " on 2 of 12 instances", or nothing where there is only one.
func onSome(n, of int) string {
	if of == 1 {
		return ""
	}
	return fmt.Sprintf(" on %d of %d instances", n, of)
}

// callRate writes a count as "40/s or 8% of calls".
func callRate(c *scrape.Counts, count scrape.Value) string {
	text := show.Rate(c.Rate(count).Or(0))
	if share, ok := shareOfCalls(c, count).Get(); ok {
		text += " or " + show.Percent(share) + " of calls"
	}
	return text
}

// aboutTimes writes an estimate: "about 2.2x", "about 27x".
func aboutTimes(factor float64) string {
	if factor >= 5 {
		return "about " + show.Number(math.Round(factor)) + "x"
	}
	return "about " + show.Number(math.Round(10*factor)/10) + "x"
}
