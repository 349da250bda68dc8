package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/page"
	"github.com/resiltop/resiltop/scrape"
)

// chartEdges is how many dependencies a chart shows: those that peaked highest.
const chartEdges = 6

func clientCharts(timeline, baseline []load.Point) []*page.Chart {
	p99 := latency(func(p load.Point) time.Duration { return p.P99 })
	sent := rate(func(p load.Point) int64 { return p.Sent })
	charts := []*page.Chart{
		{Title: "Latency", Caption: "from when each request was due, in the second that it ended", Write: show.Seconds, Logarithmic: true, Series: []*page.Series{
			// At a low rate P99 is the max, and is drawn over it.
			over(timeline, "max", "c2 thin", latency(func(p load.Point) time.Duration { return p.Max })),
			over(timeline, "P99", "c1", p99),
			over(timeline, "P50", "c0", latency(func(p load.Point) time.Duration { return p.P50 })),
		}},
		{Title: "Requests", Caption: "a second", Write: show.Rate, Least: 1, Series: []*page.Series{
			over(timeline, "asked", "muted wide", rate(func(p load.Point) int64 { return p.Scheduled })),
			over(timeline, "sent", "c0", sent),
			over(timeline, "failed", "bad", rate(func(p load.Point) int64 { return p.Failed })),
		}},
	}
	if baseline != nil {
		charts[0].Series = append(charts[0].Series, over(baseline, "baseline P99", "c1 dashed", p99))
		charts[1].Series = append(charts[1].Series, over(baseline, "baseline sent", "c0 dashed", sent))
	}
	return charts
}

func generatorCharts(timeline []load.Point) []*page.Chart {
	return []*page.Chart{
		{Title: "Concurrency", Caption: "at the end of each second", Write: show.Number, Least: 4, Series: []*page.Series{
			over(timeline, "connections", "muted wide", level(func(p load.Point) int64 { return p.Connections })),
			over(timeline, "unanswered", "c0", level(func(p load.Point) int64 { return p.Outstanding })),
		}},
		{Title: "loadgen's own lateness", Caption: "no fault of the server's", Write: show.Seconds, Least: 0.004, Series: []*page.Series{
			over(timeline, "P99", "c2", lateness),
		}},
	}
}

func over(timeline []load.Point, name, class string, of func(load.Point) float64) *page.Series {
	s := &page.Series{Name: name, Class: class}
	for _, p := range timeline {
		s.Points = append(s.Points, page.Point{At: p.At + p.Length, Value: of(p)})
	}
	return s
}

// isTooShort reports a run's last moment, which is too short to give a rate.
func isTooShort(p load.Point) bool { return p.At > 0 && p.Length < 250*time.Millisecond }

func latency(of func(load.Point) time.Duration) func(load.Point) float64 {
	return func(p load.Point) float64 {
		if p.Ended == 0 || isTooShort(p) && p.Failed == 0 && p.Max < time.Second {
			return math.NaN()
		}
		return of(p).Seconds()
	}
}

func lateness(p load.Point) float64 {
	if p.Lateness == 0 || isTooShort(p) {
		return math.NaN()
	}
	return p.Lateness.Seconds()
}

func level(of func(load.Point) int64) func(load.Point) float64 {
	return func(p load.Point) float64 {
		if isTooShort(p) {
			return math.NaN()
		}
		return float64(of(p))
	}
}

func rate(of func(load.Point) int64) func(load.Point) float64 {
	return func(p load.Point) float64 {
		if p.Length <= 0 {
			return math.NaN()
		}
		return level(of)(p) / p.Length.Seconds()
	}
}

func (s *Server) charts() []*page.Chart {
	if s == nil {
		return nil
	}
	return []*page.Chart{
		{Title: "Pools", Caption: "share of slots in use, on the fullest instance", Write: show.Percent, Least: 1,
			Series: s.series(saturation, func(t moment) scrape.Value { return t.saturation })},
		{Title: "Amplification", Caption: "attempts per call", Write: times, Least: 2,
			Series: s.series(amplification, func(t moment) scrape.Value { return t.amplification })},
	}
}

func (s *Server) series(peak func(*Dependency) figure, of func(moment) scrape.Value) (all []*page.Series) {
	highest := slices.SortedStableFunc(slices.Values(s.Dependencies), func(a, b *Dependency) int {
		return cmp.Compare(peak(b).Or(-1), peak(a).Or(-1))
	})
	highest = highest[:min(len(highest), chartEdges)]
	for i, d := range s.Dependencies {
		if !peak(d).IsKnown() || !slices.Contains(highest, d) {
			continue
		}
		// While there are colours enough, a dependency has the same in every chart.
		if len(s.Dependencies) > chartEdges {
			i = len(all)
		}
		line := &page.Series{Name: d.String(), Class: fmt.Sprint("c", i)}
		if peak(d).atLeast != "" {
			line.Name += " (at least)"
		}
		for _, t := range d.history {
			line.Points = append(line.Points, page.Point{At: t.at, Value: of(t).Or(math.NaN())})
		}
		all = append(all, line)
	}
	return all
}

// strips leaves out the breakers that stayed closed, once there are many.
func (s *Server) strips(span time.Duration) (strips []page.Strip) {
	if s == nil {
		return nil
	}
	for _, d := range s.Dependencies {
		if d.Breaker == "" || d.Breaker == scrape.Closed && len(s.Dependencies) > 2*chartEdges {
			continue
		}
		strip := page.Strip{Name: d.String()}
		for _, t := range d.history {
			strip.Add(string(t.breaker), t.at, span)
		}
		strips = append(strips, strip)
	}
	return strips
}
