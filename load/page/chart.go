package page

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/internal/show"
)

// A chart's SVG spans this box, and the page stretches it to fit. Labels are
// HTML, so that they keep their size.
const (
	plotWidth  = 1000
	plotHeight = 100
)

// Chart is one panel on the page's time axis.
type Chart struct {
	Title, Caption string
	Series         []*Series
	Ticks          []Tick

	Write       func(float64) string
	Logarithmic bool
	// Least is the lowest that the top of the scale may be.
	Least float64
}

// Series is one line. Class picks its colour and its dashes.
type Series struct {
	Name, Class string
	Path        string
	// Readouts are what the pointer shows.
	Readouts []readout

	Points []Point
}

// Point is a value at a time.
type Point struct {
	At    time.Duration
	Value float64 // NaN leaves a gap
}

type readout struct {
	Seconds float64 `json:"t"`
	Text    string  `json:"v"`
}

// Tick is a label, placed in percent of its axis.
type Tick struct {
	At    float64
	Label string
}

// Drawn scales the charts to a time axis, and leaves out those with nothing to show.
func Drawn(charts []*Chart, span time.Duration) []*Chart {
	return slices.DeleteFunc(charts, func(c *Chart) bool { return !c.draw(span) })
}

// draw scales the series to the chart, and reports whether there is anything to see.
func (c *Chart) draw(span time.Duration) bool {
	low, high := math.Inf(1), math.Inf(-1)
	for _, s := range c.Series {
		s.thin(span)
		for _, p := range s.Points {
			if !math.IsNaN(p.Value) {
				low, high = min(low, p.Value), max(high, p.Value)
			}
		}
	}
	if low > high {
		return false
	}
	height := c.linearScale(max(high, c.Least))
	if c.Logarithmic {
		height = c.logScale(low, high)
	}
	for _, s := range c.Series {
		s.trace(span, height, c.Write)
	}
	return true
}

func (c *Chart) linearScale(high float64) func(float64) float64 {
	step := roundStep(high / 4)
	steps := math.Ceil(high / step)
	c.Ticks = nil
	for i := 0.0; i <= steps; i++ {
		c.Ticks = append(c.Ticks, Tick{100 * i / steps, c.Write(i * step)})
	}
	return func(v float64) float64 { return v / (steps * step) }
}

func (c *Chart) logScale(low, high float64) func(float64) float64 {
	const floor = 1e-5
	bottom := math.Floor(math.Log10(max(low, floor)))
	top := max(math.Ceil(math.Log10(max(high, floor))), bottom+1)
	c.Ticks = nil
	for power := bottom; power <= top; power++ {
		c.Ticks = append(c.Ticks, Tick{100 * (power - bottom) / (top - bottom), c.Write(math.Pow(10, power))})
	}
	return func(v float64) float64 { return (math.Log10(max(v, floor)) - bottom) / (top - bottom) }
}

// roundStep is the least of 1, 2 and 5 times a power of ten that reaches step.
func roundStep(step float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(step)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= step {
			return factor * power
		}
	}
	return 10 * power
}

// thin keeps the highest point of each column, so that a long run's spikes stay.
func (s *Series) thin(span time.Duration) {
	var kept []Point
	column := max(span/plotWidth, 1)
	for _, p := range s.Points {
		last := len(kept) - 1
		if last < 0 || kept[last].At/column != p.At/column {
			kept = append(kept, p)
		} else if math.IsNaN(kept[last].Value) || p.Value > kept[last].Value {
			kept[last] = p
		}
	}
	s.Points = kept
}

func (s *Series) trace(span time.Duration, height func(float64) float64, write func(float64) string) {
	var path strings.Builder
	drawing := false
	for _, p := range s.Points {
		text := "-"
		if math.IsNaN(p.Value) {
			drawing = false
		} else {
			x, y := plotWidth*p.At.Seconds()/span.Seconds(), plotHeight*(1-height(p.Value))
			if !drawing {
				// A line of no length still draws its round cap, so a lone point shows.
				fmt.Fprintf(&path, "M%.1f %.1f", x, y)
			}
			fmt.Fprintf(&path, "L%.1f %.1f", x, y)
			drawing, text = true, write(p.Value)
		}
		s.Readouts = append(s.Readouts, readout{math.Round(p.At.Seconds()*10) / 10, text})
	}
	s.Path = path.String()
}

// TimeTicks labels a time axis.
func TimeTicks(span time.Duration) (ticks []Tick) {
	unit, name := 1.0, " s"
	switch {
	case span > 5*time.Hour:
		unit, name = 3600, " h"
	case span > 5*time.Minute:
		unit, name = 60, " min"
	}
	length := span.Seconds() / unit
	step := roundStep(length / 10)
	for i := 0.0; i*step <= length; i++ {
		ticks = append(ticks, Tick{100 * i * step / length, show.Number(i*step) + name})
	}
	return ticks
}
