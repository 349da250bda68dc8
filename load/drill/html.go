package drill

import (
	_ "embed"
	"fmt"
	"io"
	"slices"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/load/page"
	"github.com/resiltop/resiltop/scrape"
)

//go:embed page.html
var pageSource string

// drillPage is what page.html shows.
type drillPage struct {
	*Result
	Description, Conclusion string
	Faults                  []Fault
	Rows                    []pageRow
	Sections                []*section
	Changes                 []Advice
	PoolTable               [][]string
}

type pageRow struct {
	Name  string
	Cells []*section // nil where there was no drill
}

// section is one drill.
type section struct {
	*Drill
	ID, Title, Brief string
	Facts, Sentences []string
	Charts           []*page.Chart
	Strips           []page.Strip
	Ticks            []page.Tick
	// FaultLeft and FaultWidth place the fault, in percent of the time axis.
	FaultLeft, FaultWidth float64
}

// WriteHTML writes one page that needs no other file and no network.
func (r *Result) WriteHTML(w io.Writer) error {
	p := &drillPage{Result: r, Conclusion: r.conclusion(), PoolTable: r.poolTable()}
	p.Description = fmt.Sprintf("%s at %s, with faults of %s", list(r.Requests), show.Rate(r.Rate), show.Seconds(r.StepSeconds))
	for i := range r.Drills {
		p.Sections = append(p.Sections, r.Drills[i].section(i, r.Requests))
		for _, a := range r.Drills[i].Advice {
			if a.Command != "" && !slices.ContainsFunc(p.Changes, func(earlier Advice) bool { return earlier.Command == a.Command }) {
				p.Changes = append(p.Changes, a)
			}
		}
	}
	var rows [][]int
	p.Faults, rows = r.grid()
	for _, indices := range rows {
		row := pageRow{Name: title(r.Drills[slices.Max(indices)].Edge), Cells: make([]*section, len(indices))}
		for column, i := range indices {
			if i >= 0 {
				row.Cells[column] = p.Sections[i]
			}
		}
		p.Rows = append(p.Rows, row)
	}
	return page.Write(w, pageSource, p)
}

func (r *Result) poolTable() [][]string {
	if len(r.Pools) == 0 {
		return nil
	}
	table := [][]string{{"For each instance", "instances", "calls in all", "P99", "pool", "minimum", "suggested"}}
	for _, p := range r.Pools {
		table = append(table, []string{p.String(), fmt.Sprint(p.Instances), p.Rate.Show(show.Rate), p.P99Seconds.Show(show.Seconds),
			p.Size.Show(show.Number), p.Minimum.Show(show.Number), p.Suggested.Show(show.Number)})
	}
	return table
}

func (d *Drill) section(index int, names []string) *section {
	s := &section{Drill: d, ID: fmt.Sprint("drill-", index+1), Title: fmt.Sprint(title(d.Edge), " ", d.Fault), Facts: d.facts(), Brief: list(d.Affected)}
	switch {
	case d.Verdict == Spread:
		s.Brief = "to " + list(d.victims())
	case len(d.Unmet) > 0:
		s.Brief = d.Unmet[0]
	}
	for _, a := range d.Advice {
		s.Sentences = append(s.Sentences, a.sentence())
	}
	t := d.timeline
	if t == nil || !(t.End > 0 && t.End < 1e6) {
		return s
	}
	failures := &page.Chart{Title: "Failed or late", Caption: "by when they were due", Write: show.Percent, Least: 1}
	latency := &page.Chart{Title: "P99 latency", Write: show.Seconds, Logarithmic: true}
	inFlight := &page.Chart{Title: "Calls in flight", Caption: "on the fullest instance", Write: show.Number, Least: 4}
	for i, r := range t.Requests {
		// While there are colours enough, a request has the same in every drill.
		if len(names) <= chartLines {
			i = slices.Index(names, r.Name)
		}
		failures.Series = append(failures.Series, series(r.Name, i, t.Slices, r.Suffered))
		latency.Series = append(latency.Series, series(r.Name, i, t.Slices, r.P99))
	}
	axis := timecalc.FromSeconds(t.End)
	for i, g := range t.Guards {
		inFlight.Series = append(inFlight.Series, series(g.Name, (i+2)%chartLines, t.Reads, g.InFlight))
		if slices.ContainsFunc(g.Breaker, func(state scrape.BreakerState) bool { return state != "" }) {
			strip := page.Strip{Name: g.Name}
			for at, state := range g.Breaker[:min(len(g.Breaker), len(t.Reads))] {
				strip.Add(string(state), timecalc.FromSeconds(t.Reads[at]), axis)
			}
			s.Strips = append(s.Strips, strip)
		}
	}
	s.Charts, s.Ticks = page.Drawn([]*page.Chart{failures, latency, inFlight}, axis), page.TimeTicks(axis)
	s.FaultLeft, s.FaultWidth = 100*t.Began/t.End, 100*(t.Healed-t.Began)/t.End
	return s
}

func series(name string, colour int, times []float64, values []scrape.Value) *page.Series {
	s := &page.Series{Name: name, Class: fmt.Sprint("c", colour)}
	for i, v := range values[:min(len(values), len(times))] {
		s.Points = append(s.Points, page.Point{At: timecalc.FromSeconds(times[i]), Value: v.Float()})
	}
	return s
}
