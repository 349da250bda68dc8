package tui

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
)

var eighths = []rune(" ▁▂▃▄▅▆▇█")

// bars draws one column for each value. Unknown leaves a gap, and 0 a faint
// baseline, so that the two are never taken for each other.
func bars(values []float64, top float64, height int, ink func(float64) tone) []line {
	lines := make([]line, height)
	for y := range lines {
		below := (height - 1 - y) * 8
		var run strings.Builder
		var runTone tone
		for _, v := range values {
			level, t := 0, runTone
			if v > 0 {
				level, t = max(int(math.Round(min(v/top, 1)*float64(height*8))), 1), ink(v)
			} else if v == 0 {
				level, t = 1, faint
			}
			if t != runTone {
				lines[y] = append(lines[y], runTone.text(run.String())...)
				run.Reset()
				runTone = t
			}
			run.WriteRune(eighths[min(max(level-below, 0), 8)])
		}
		lines[y] = append(lines[y], runTone.text(run.String())...)
	}
	return lines
}

func always(t tone) func(float64) tone { return func(float64) tone { return t } }

func highest(values []float64) float64 {
	top := 0.0
	for _, v := range values {
		if v > top {
			top = v
		}
	}
	return top
}

// sparkline keeps a steady series low, so that only a change catches the eye.
func sparkline(values []float64) line {
	top := highest(values)
	lowest := top
	for _, v := range values {
		if v < lowest {
			lowest = v
		}
	}
	// A little stays free on top, or the lines of a table would run together.
	return bars(values, max(top*8/7, 3*lowest), 1, always(latencyChart))[0]
}

// meter draws a share. Only none is empty, and only nearly all is full.
func meter(share float64, width int, t tone) line {
	filled := int(math.Ceil(share * float64(width-1)))
	if share >= 0.95 {
		filled = width
	}
	return join(t.repeat("■", filled), faint.repeat("·", width-max(filled, 0)))
}

// roundUp gives the next of 1, 2, 5, 10, 20 and so on, as the top of a scale.
func roundUp(n float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(n)))
	for _, step := range []float64{1, 2, 5} {
		if n <= step*power {
			return step * power
		}
	}
	return 10 * power
}

// chart draws one measure over time.
type chart struct {
	title  string
	format func(float64) string
	tone   func(float64) tone
	// leastTop keeps noise near zero from filling the chart.
	leastTop float64
}

var charts = [numMeasures]chart{
	callRate:      {"Rate", show.Rate, always(loadChart), 1},
	errorShare:    {"Errors", show.Percent, errorTone, 0.1},
	p99Seconds:    {"P99", show.Seconds, always(latencyChart), 0.001},
	saturation:    {"Pool", shortPercent, saturationTone, 1},
	inFlight:      {"In flight", show.Number, always(loadChart), 5},
	amplification: {"Amplification", times, amplificationChartTone, 2},
	limit:         {"Limit", show.Number, always(good), 1},
}

func amplificationChartTone(v float64) tone {
	if t := amplificationTone(v); t != plain {
		return t
	}
	return loadChart
}

// drawChart takes two lines of the area for the title and the time axis.
func (m moment) drawChart(d *diagnose.Dependency, which measure, a area) []line {
	width, height := max(a.width-1, 1), max(a.height-2, 1)
	c, values := charts[which], m.history.series(d.Edge, which, width)
	top := roundUp(max(highest(values), c.leastTop))
	atLeast := which == p99Seconds && d.P99AtLeast || which == amplification && d.AmplificationAtLeast
	now := bounded(liveMeasuresOf(&d.Figures)[which], atLeast, markRough(c.format, which == p99Seconds && d.P99Rough), always(strong))
	if which == limit {
		// Its scale is its ceiling, so a full chart is a healthy one.
		ceiling := d.Bulkhead.Size.Or(0)
		top, now = max(ceiling, highest(values), c.leastTop), join(now, muted.text(" of "+show.Number(ceiling)))
		c.tone = func(v float64) tone { return [2]tone{good, warning}[oneIf(v < ceiling)] }
	}

	lines := []line{join(muted.text(c.title+" "), now)}
	for _, l := range bars(values, top, height, c.tone) {
		lines = append(lines, join(faint.text("│"), l))
	}
	// The top of the scale goes over the oldest values.
	if scale := muted.text(withoutSpaces(c.format(top)) + " "); scale.width() < width {
		lines[1] = join(faint.text("┌"), scale, bars(values[scale.width():], top, height, c.tone)[0])
	}
	return append(lines, join(faint.text("└"), m.timeAxis(d, width)))
}

// timeAxis says how far back a chart goes, and marks tuning and restarts.
func (m moment) timeAxis(d *diagnose.Dependency, width int) line {
	frames := m.history.last(width)
	cells := slices.Repeat([]line{faint.text("─")}, width)
	first := width - len(frames)
	for _, e := range slices.Backward(m.report.Events) {
		if e.At.Before(frames[0].at) {
			break
		}
		x, _ := slices.BinarySearchFunc(frames, e.At, func(f *frame, at time.Time) int { return f.at.Compare(at) })
		if mark := chartMark(e, d); mark != nil {
			cells[min(first+x, width-1)] = mark
		}
	}
	// A mark inside the label would make it another number.
	label := "-" + shortAge(m.report.At.Sub(frames[0].at))
	if end := first + len(label); end < width && !slices.ContainsFunc(cells[first:end], func(l line) bool { return l[0].tone != faint }) {
		cells = slices.Replace(cells, first, end, muted.text(label))
	}
	return join(cells...)
}

func chartMark(e diagnose.Event, d *diagnose.Dependency) line {
	switch {
	case e.Kind == diagnose.TuningEvent && e.Edge == d.Edge:
		return tuned.text("◆")
	case e.Kind == diagnose.RestartEvent && servedBy(d, e.Source):
		return warning.text("R")
	}
	return nil
}

func servedBy(d *diagnose.Dependency, source string) bool {
	for i := range d.PerInstance {
		if d.PerInstance[i].Source == source {
			return true
		}
	}
	return false
}

// drawCharts lays out a row's charts, so many across and each of the area's height.
func (m moment) drawCharts(d *diagnose.Dependency, across int, a area) []line {
	shown := []measure{callRate, errorShare, p99Seconds, saturation, amplification, inFlight}
	switch pool := d.Bulkhead; {
	case d.Dependency == "":
		shown = []measure{limit, inFlight, callRate, errorShare, p99Seconds}
	case pool != nil && pool.Limit.IsKnown():
		shown = []measure{callRate, errorShare, p99Seconds, limit, amplification, inFlight}
	case pool == nil || !pool.Saturation.IsKnown():
		shown = []measure{callRate, errorShare, p99Seconds, inFlight, amplification}
	}
	const gap = 2
	a.width = max((a.width+gap)/across-gap, 1)
	var lines []line
	for row := range slices.Chunk(shown, across) {
		var drawn []line
		for i, which := range row {
			drawn = beside(drawn, i*(a.width+gap), m.drawChart(d, which, a))
		}
		lines = append(lines, drawn...)
	}
	return lines
}
