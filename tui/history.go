package tui

import (
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

// historyLength is how many snapshots the charts keep: under 7 MB at 2,000 rows.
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
	limit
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
	rows := chartedRows(r)
	f := &frame{at: r.At, index: m.history.indexFor(rows), samples: make([]sample, len(rows))}
	for _, d := range rows {
		f.samples[f.index[d.Edge]] = sampleOf(&d.Figures)
	}
	kept := m.history[max(len(m.history)-historyLength+1, 0):]
	return moment{r, slices.Concat(kept, history{f})}
}

// chartedRows are the edges, and the services that have a limit.
func chartedRows(r *diagnose.Report) []*diagnose.Dependency {
	rows := make([]*diagnose.Dependency, len(r.Dependencies))
	for i := range rows {
		rows[i] = &r.Dependencies[i]
	}
	for i := range r.Services {
		if s := &r.Services[i]; s.Limit.IsKnown() {
			rows = append(rows, incomingRow(s))
		}
	}
	return rows
}

// incomingRow gives a service's requests the shape that charts take.
func incomingRow(s *diagnose.Service) *diagnose.Dependency {
	return &diagnose.Dependency{Edge: diagnose.Edge{Caller: s.Name}, Figures: diagnose.Figures{
		Rate: s.Rate, ErrorShare: s.ErrorShare, P99Seconds: s.P99Seconds, P99Rough: s.P99Rough, InFlight: s.InFlight,
		Bulkhead: &diagnose.Bulkhead{Size: s.Ceiling, Limit: s.Limit},
	}}
}

func (h history) indexFor(rows []*diagnose.Dependency) map[diagnose.Edge]int {
	if len(h) > 0 && h[len(h)-1].has(rows) {
		return h[len(h)-1].index
	}
	index := make(map[diagnose.Edge]int, len(rows))
	for i, d := range rows {
		index[d.Edge] = i
	}
	return index
}

func (f *frame) has(rows []*diagnose.Dependency) bool {
	for _, d := range rows {
		if _, ok := f.index[d.Edge]; !ok {
			return false
		}
	}
	return len(f.samples) == len(rows)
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
		values[saturation], values[limit] = f.Bulkhead.Saturation, f.Bulkhead.Limit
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
