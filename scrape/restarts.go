package scrape

import (
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/scrape/internal/measure"
)

const (
	// readsCompared is how far back a source's reads are searched for another process.
	readsCompared = 10
	// A source that mixes processes gets rates again after readsToUnmix reads from one.
	readsToUnmix = 30

	mixedNote = "answers from several processes, as behind a load balancer, so its rates are unknown; " +
		"name each instance, or all the addresses of a name with dns+HOST:PORT"
)

// processChange says how the process behind a reading relates to the one before.
type processChange int

const (
	sameProcess processChange = iota
	// countersFell is a restart, or another process that did not say its age.
	countersFell
	newerProcess
	// olderProcess started before the last one, so it cannot be a restart.
	olderProcess
)

func compareStarts(now, before Value, slack float64) processChange {
	switch later := now.Minus(before).Or(0); {
	case math.Abs(later) <= slack:
		return sameProcess
	case later > 0:
		return newerProcess
	}
	return olderProcess
}

// compareProcess compares a process with its last reading, whose edges are at the positions in was.
func compareProcess(now, before *measure.Process, was []int, elapsed time.Duration) processChange {
	// Linux works a start time out from the boot time, which can move by a second.
	change := compareStarts(now.Started, before.Started, 1)
	// Envoy brings its uptime up to date as seldom as every five minutes.
	aged := now.Uptime.Minus(before.Uptime).Or(0)
	fell := now.Fell || aged < 0 || aged > elapsed.Seconds()+300
	for i, j := range was {
		if j >= 0 {
			change = max(change, compareStarts(now.Edges[i].Started, before.Edges[j].Started, 0))
			fell = fell || now.Edges[i].Uptime.Minus(before.Edges[j].Uptime).Or(0) < 0
		}
	}
	if change == sameProcess && fell {
		return countersFell
	}
	return change
}

// mixDetector notices a URL that several processes answer in turn, as behind a load balancer.
type mixDetector struct {
	// recentFall is over 0 for some reads after the counters fell, and mixed after several processes were seen.
	recentFall, mixed int
	// arrivals are the totals of the last reads, oldest first.
	arrivals []float64
}

func (t *mixDetector) observe(r *measure.Process, change processChange) {
	t.recentFall, t.mixed = max(t.recentFall-1, 0), max(t.mixed-1, 0)
	if t.resumesEarlierRead(r) || change == olderProcess || change == countersFell && t.recentFall > 0 || change != sameProcess && t.mixed > 0 {
		t.mixed = readsToUnmix
	}
	if change == countersFell {
		t.recentFall = readsCompared
	}
}

// resumesEarlierRead reports whether the counters go on from an earlier read and not
// from the last, which shows several processes even if they hide their age.
func (t *mixDetector) resumesEarlierRead(r *measure.Process) bool {
	var total, stepped float64
	for i := range r.Edges {
		total += r.Edges[i].Total.Arrivals.Or(0)
		stepped += r.Edges[i].Step.Arrivals.Or(0)
	}
	goesOn := func(from float64) bool { return from > 1000 && total >= from && total < from*1.01 }
	n := len(t.arrivals)
	// A series that leaves and returns moves the total too, but not the step.
	jumped := n > 0 && (r.Fell || stepped > (total-t.arrivals[n-1])/2 && total > t.arrivals[n-1])
	returned := jumped && !goesOn(t.arrivals[n-1]) && slices.ContainsFunc(t.arrivals, goesOn)
	t.arrivals = append(t.arrivals[max(n-readsCompared, 0):], total)
	return returned
}
