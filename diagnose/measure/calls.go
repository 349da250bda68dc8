package measure

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/scrape"
)

// Edge names one caller's calls to one dependency. Without a dependency it
// names the caller as a whole.
type Edge struct {
	Caller     string `json:"caller"`
	Dependency string `json:"dependency"`
}

func (e Edge) String() string {
	if e.Dependency == "" {
		return e.Caller
	}
	return e.Caller + " -> " + e.Dependency
}

// Path is the edge as a user names it in a command: CALLER/NAME, or NAME alone if it has no caller.
func (e Edge) Path() string {
	if e.Caller == "" {
		return e.Dependency
	}
	return e.Caller + "/" + e.Dependency
}

// Compare orders by caller, then dependency.
func (e Edge) Compare(other Edge) int {
	return cmp.Or(cmp.Compare(e.Caller, other.Caller), cmp.Compare(e.Dependency, other.Dependency))
}

// Calls is what is known of one edge, as of the latest snapshot.
type Calls struct {
	Edge
	Target string
	// Outside, CalleeOnly and Members are as in a [scrape.Edge].
	Outside, CalleeOnly bool
	Members             []scrape.Member
	// First and Now are the times of the first and the last snapshot that had the edge.
	First, Now time.Time
	// All are the caller's instances, and Live those that can be read.
	All, Live []*Instance

	// These are merged over the live instances. A scrape that is late leaves
	// Step empty; Latest then repeats the step before.
	Window, Step, Latest scrape.Counts
	Figures              Figures

	Breaker   Breakers
	Retries   Retries
	Pool      Pools
	Path      Path
	Injection Injection

	patience float64
	bySource map[string]*Instance
}

// Instance is what is known of one edge on one source.
type Instance struct {
	*scrape.Instance
	// Saved marks a saved page, which will never have rates.
	Saved bool
	// Settings are those in force, and Changed the latest change to each.
	Settings []Setting
	Changed  []Change

	before *scrape.Instance // as of the snapshot before; nil when it is new
	seen   time.Time
	server *scrape.Server // the incoming side of the same process, if exported
	latest scrape.Counts  // the last step that was not empty
	// streams counts the calls in flight that are not waiting for an answer.
	streams float64
	pool    poolLog
	lost    []lostOverride
}

func (e *Calls) observe(edge *scrape.Edge, now time.Time, sources sourceIndex) {
	e.Now, e.Target = now, cmp.Or(edge.Target, e.Dependency)
	e.Outside, e.CalleeOnly, e.Members = edge.Outside, edge.CalleeOnly, edge.Members
	e.All, e.Live = e.All[:0], e.Live[:0]
	for i := range edge.Instances {
		source := edge.Instances[i].Source
		in := e.bySource[source]
		if in == nil {
			in = &Instance{}
			e.bySource[source] = in
		}
		in.seen, in.Saved, in.server = now, sources.saved[source], sources.servers[[2]string{e.Caller, source}]
		in.observe(&edge.Instances[i])
		e.All = append(e.All, in)
		if !in.Stale {
			e.Live = append(e.Live, in)
		}
	}
	maps.DeleteFunc(e.bySource, func(_ string, in *Instance) bool { return now.Sub(in.seen) > health.ForgetAfter })

	e.Window = mergeCounts(e.Live, windowOf)
	e.Step = mergeCounts(e.Live, stepOf)
	e.Latest = e.Step
	if slices.ContainsFunc(e.Live, func(in *Instance) bool { return in.Step.Seconds == 0 }) {
		e.Latest = mergeCounts(e.Live, latestOf)
	}

	e.Injection.update(e)
	e.Pool = e.readPools()
	e.Breaker.update(e)
	e.Retries.update(e)
	e.Figures = e.mergedFigures()
}

// StepBegan is the read before the last: what is new began after it.
func (e *Calls) StepBegan() time.Time { return SecondsBefore(e.Now, e.Latest.Seconds) }

// Any reports whether a live instance matches.
func (e *Calls) Any(matches func(*Instance) bool) bool { return slices.ContainsFunc(e.Live, matches) }

// OftenFailedFast reports that over 5% of the calls since the process started have failed, or were refused
// or degraded.
func (e *Calls) OftenFailedFast() bool {
	return slices.ContainsFunc(e.Live, func(in *Instance) bool {
		return unserved(&in.Total) > 0.05*in.Total.Ended().Or(0)
	})
}

// RecentShare is the share of the last calls that ended so, however long ago.
func (e *Calls) RecentShare(outcome scrape.Outcome) (share float64) {
	const recentCalls = 32
	for _, in := range e.Live {
		share += in.RecentErrors[outcome].Or(0) / float64(recentCalls*len(e.Live))
	}
	return share
}

// HasFallback reports whether fallbacks have answered most failed calls since the start.
func (e *Calls) HasFallback() bool {
	var answered, failed float64
	for _, in := range e.Live {
		answered, failed = answered+in.Total.FallbackSuccesses.Or(0), failed+unserved(&in.Total)
	}
	return answered > failed/2
}

// Count is the number of processes behind some instances. A summed instance covers many, which may include
// those that are also read one by one.
func Count(instances []*Instance) int {
	var covered, single int
	for _, in := range instances {
		if covered += in.Covers; !in.Summed {
			single++
		}
	}
	return max(covered, single, min(len(instances), 1))
}

// OnSome writes " on 2 of 12 instances", or nothing where there is only one.
func OnSome(n, of int) string {
	if of == 1 {
		return ""
	}
	return fmt.Sprintf(" on %d of %d instances", n, of)
}

func (in *Instance) observe(next *scrape.Instance) {
	in.before, in.Instance = in.Instance, withoutQueueTime(next)
	if in.Restarted {
		in.latest, in.pool.gauges = scrape.Counts{}, nil
	}
	if in.Step.Seconds > 0 {
		in.latest = in.Step
	}
	in.countStreams()
	in.followSize()
	in.followRejections()
	in.sampleGauge()
	in.followSettings()
}

func windowOf(in *Instance) *scrape.Counts { return &in.Window }
func stepOf(in *Instance) *scrape.Counts   { return &in.Step }
func latestOf(in *Instance) *scrape.Counts { return &in.latest }

// mergeCounts adds up stretches that ran side by side.
func mergeCounts(instances []*Instance, stretch func(*Instance) *scrape.Counts) scrape.Counts {
	var sum scrape.Counts
	for _, in := range instances {
		switch c := stretch(in); {
		case c.Seconds == 0:
		case sum.Seconds == 0:
			sum = *c
		default:
			sum = sum.Beside(*c)
		}
	}
	return sum
}

// FallbackShare is of the window's calls that ended.
func (e *Calls) FallbackShare() scrape.Value {
	return atMostAll(e.Window.FallbackSuccesses.Plus(e.Window.FallbackFailures).Over(e.Window.Ended()))
}

// JustOpened reports an edge that has not been read for long enough to have a verdict. A saved page never
// will be, and is not waited for.
func (e *Calls) JustOpened() bool {
	return max(e.Now.Sub(e.First).Seconds(), e.Window.Seconds) < e.patience && !e.Any(func(in *Instance) bool { return in.Saved })
}
