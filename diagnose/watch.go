package diagnose

import (
	"maps"
	"slices"
	"time"

	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// edgeWatch is what the analyzer knows of one edge.
type edgeWatch struct {
	Edge
	target string
	// first and now are the times of the first and the last snapshot that had the edge.
	first, now time.Time
	// patience is the seconds that trouble must last.
	patience float64
	bySource map[string]*instanceWatch
	all      []*instanceWatch
	live     []*instanceWatch

	// These are merged over the live instances. A scrape that is late leaves
	// step empty; latest then repeats the step before.
	window, step, latest scrape.Counts
	figures              Figures

	usual   baseline
	health  health
	breaker breakerWatch
	retries retryLog
	pool    poolState
	fault   fault
	path    pathState
	// starved means that it was ill when a breaker above cut its traffic off, and has shown no recovery.
	starved bool
}

// instanceWatch is what the analyzer knows of one edge on one source.
type instanceWatch struct {
	*scrape.Instance
	before *scrape.Instance // as of the snapshot before; nil when it is new
	seen   time.Time
	saved  bool           // a saved page, which will never have rates
	server *scrape.Server // the incoming side of the same process, if exported
	latest scrape.Counts  // the last step that was not empty
	// streams counts the calls in flight that are not waiting for an answer.
	streams  float64
	poolFull bool
	gauges   []gaugeSample
	// resized holds the counts since the pool's size changed, while the window reaches further back.
	resized *scrape.Counts
	grown   bool
	// settings is kept because listing a policy is slow and it seldom changes.
	settings []Setting
	lost     []lostOverride
	sizer    sizing.Sizer
	heldBack string
}

func (e *edgeWatch) observe(edge *scrape.Edge, now time.Time, sources sourceIndex) {
	e.now, e.target = now, edge.Target
	if e.target == "" {
		e.target = e.Dependency
	}
	e.all, e.live = e.all[:0], e.live[:0]
	for i := range edge.Instances {
		source := edge.Instances[i].Source
		in := e.bySource[source]
		if in == nil {
			in = &instanceWatch{}
			e.bySource[source] = in
		}
		in.seen, in.saved, in.server = now, sources.saved[source], sources.servers[[2]string{e.Caller, source}]
		in.observe(&edge.Instances[i])
		e.all = append(e.all, in)
		if !in.Stale {
			e.live = append(e.live, in)
		}
	}
	maps.DeleteFunc(e.bySource, func(_ string, in *instanceWatch) bool { return now.Sub(in.seen) > forgetAfter })

	e.window = mergeCounts(e.live, windowOf)
	e.step = mergeCounts(e.live, stepOf)
	e.latest = e.step
	if slices.ContainsFunc(e.live, func(in *instanceWatch) bool { return in.Step.Seconds == 0 }) {
		e.latest = mergeCounts(e.live, latestOf)
	}

	e.usual.seed(e.live)
	e.pool = e.readPools()
	e.health.update(e)
	e.breaker.update(e)
	e.retries.update(e)
	e.figures = e.mergedFigures()
}

// stepBegan is the read before the last: what is new began after it.
func (e *edgeWatch) stepBegan() time.Time { return secondsBefore(e.now, e.latest.Seconds) }

// disturbs reports whether the edge makes its caller slower, or falsely
// faster, than it would be.
func (e *edgeWatch) disturbs() bool {
	return e.health.illThroughout() && e.health.cleanSeconds < e.patience || slices.ContainsFunc(e.live, (*instanceWatch).refuses)
}

// tookShortcuts reports whether many of its calls since the start have ended early.
func (e *edgeWatch) tookShortcuts() bool {
	return slices.ContainsFunc(e.live, func(in *instanceWatch) bool {
		return unserved(&in.Total) > noiseShare*in.Total.Ended().Or(0)
	})
}

// learn feeds the baseline and the sizers, once it is known whether anything
// below is disturbed. A slowdown too slight for an alert, which fills no pool,
// is learnt as the new usual.
func (e *edgeWatch) learn(disturbedBelow bool) {
	h := &e.health
	suffers := disturbedBelow || e.faultIsFresh() && e.fault.because != nil && !e.fault.weak && !h.steady()
	harmless := !h.failing && !h.marked && (!h.slow || e.pool.full == 0)
	if !suffers && harmless && e.breaker.open == 0 && (h.slow || h.badShare() < 0.5) {
		e.usual.learn(&e.step)
	}
	for _, in := range e.live {
		ill := h.illThroughout() || slices.Contains(h.outliers, in)
		in.sizer.Observe(in.Instance, !suffers && !ill && !in.isOpen(), in.heldBack)
	}
}

func (in *instanceWatch) observe(next *scrape.Instance) {
	in.before, in.Instance = in.Instance, next
	if in.Restarted {
		in.latest, in.gauges = scrape.Counts{}, nil
	}
	if in.Step.Seconds > 0 {
		in.latest = in.Step
	}
	in.followSize()
	in.sampleGauge()
	in.followSettings()
}

func windowOf(in *instanceWatch) *scrape.Counts { return &in.Window }
func stepOf(in *instanceWatch) *scrape.Counts   { return &in.Step }
func latestOf(in *instanceWatch) *scrape.Counts { return &in.latest }

// mergeCounts adds up stretches that ran side by side.
func mergeCounts(instances []*instanceWatch, stretch func(*instanceWatch) *scrape.Counts) scrape.Counts {
	var sum scrape.Counts
	for _, in := range instances {
		switch c := stretch(in); {
		case c.Seconds == 0:
		case sum.Seconds == 0:
			sum = *c
		default:
			longest := max(sum.Seconds, c.Seconds)
			sum = sum.Then(*c)
			sum.Seconds = longest
		}
	}
	return sum
}
