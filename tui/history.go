package tui

import (
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

// historyLength is how many snapshots the charts keep: under 6 MB at 2,000 rows.
const historyLength = 120

// measure is a figure that has a chart.
type measure int

const (
	callRate measure = iota
	errorShare
	p99Seconds
	saturation
	inFlight
	amplification
	numMeasures
)

// sample holds one row's measures; NaN is unknown.
type sample [numMeasures]float32

// frame holds the samples of one report.
type frame struct {
	at time.Time
	// index is shared between frames for as long as the rows stay the same.
	index   map[diagnose.Edge]int
	samples []sample
}

// history is the latest frames, oldest first. It is never changed in place, so
// a paused screen keeps its own while the feed moves on.
type history []*frame

// moment is what the screen shows at one time.
type moment struct {
	report  *diagnose.Report
	history history
}

func (m moment) then(r *diagnose.Report) moment {
	f := &frame{at: r.At, index: m.history.indexFor(r), samples: make([]sample, len(r.Dependencies))}
	for i := range r.Dependencies {
		d := &r.Dependencies[i]
		f.samples[f.index[d.Edge]] = sampleOf(&d.Figures)
	}
	kept := m.history[max(len(m.history)-historyLength+1, 0):]
	return moment{r, slices.Concat(kept, history{f})}
}

func (h history) indexFor(r *diagnose.Report) map[diagnose.Edge]int {
	if len(h) > 0 && h[len(h)-1].hasRowsOf(r) {
		return h[len(h)-1].index
	}
	index := make(map[diagnose.Edge]int, len(r.Dependencies))
	for i := range r.Dependencies {
		index[r.Dependencies[i].Edge] = i
	}
	return index
}

func (f *frame) hasRowsOf(r *diagnose.Report) bool {
	for i := range r.Dependencies {
		if _, ok := f.index[r.Dependencies[i].Edge]; !ok {
			return false
		}
	}
	return len(f.samples) == len(r.Dependencies)
}

func sampleOf(f *diagnose.Figures) sample {
	var s sample
	for m, v := range liveMeasuresOf(f) {
		s[m] = float32(v.Or(math.NaN()))
	}
	return s
}

// liveMeasuresOf leaves out old figures, which a chart would show as measured just now.
func liveMeasuresOf(f *diagnose.Figures) [numMeasures]scrape.Value {
	if f.StaleSeconds.IsKnown() {
		return [numMeasures]scrape.Value{}
	}
	return measuresOf(f)
}

func measuresOf(f *diagnose.Figures) [numMeasures]scrape.Value {
	values := [numMeasures]scrape.Value{
		callRate: f.Rate, errorShare: f.ErrorShare, p99Seconds: f.P99Seconds,
		inFlight: f.InFlight, amplification: f.Amplification,
	}
	if f.Bulkhead != nil {
		values[saturation] = f.Bulkhead.Saturation
	}
	return values
}

func (h history) last(n int) history { return h[max(len(h)-n, 0):] }

// series gives the last n values, oldest first, with NaN where there is none.
func (h history) series(e diagnose.Edge, m measure, n int) []float64 {
	values := slices.Repeat([]float64{math.NaN()}, n)
	h = h.last(n)
	for i, f := range h {
		if row, ok := f.index[e]; ok {
			values[n-len(h)+i] = float64(f.samples[row][m])
		}
	}
	return values
}
