package report

import (
	_ "embed"
	"io"
	"slices"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/page"
)

//go:embed page.html
var pageSource string

// runPage is what page.html shows.
type runPage struct {
	*Summary
	Title, Description string
	Cards              []card

	// The time axis, which every chart shares.
	SpanSeconds float64
	TimeTicks   []page.Tick
	WarmupWidth float64
	Marks       []mark

	ClientCharts, LowerCharts []*page.Chart
	Strips                    []page.Strip

	Facts, LatencyTable, RequestTable, ServerTable, ChangeTable table
	Findings, AllNotes                                          []string
}

type card struct{ Label, Value, Detail string }

// mark is an event, placed in percent of the time axis.
type mark struct {
	Event
	At float64
}

// WriteHTML writes one page that needs no other file and no network.
func (s *Summary) WriteHTML(w io.Writer) error { return page.Write(w, pageSource, newPage(s, nil)) }

// WriteHTML writes the run's page, with the baseline in its charts.
func (c *Comparison) WriteHTML(w io.Writer) error {
	p := newPage(c.Run, c.Baseline.run)
	p.ChangeTable, p.AllNotes = c.table(), slices.Concat(c.Notes, p.AllNotes)
	return page.Write(w, pageSource, p)
}

func newPage(s *Summary, baseline *Run) *runPage {
	r := s.run.Result
	span := max(r.Elapsed, time.Millisecond)
	if s.Server != nil {
		span = max(span, s.Server.last)
	}
	var before []load.Point
	if baseline != nil {
		span, before = max(span, baseline.Result.Elapsed), baseline.Result.Timeline
	}
	p := &runPage{
		Summary: s, Title: Title(&r.Setup), Description: s.description(), Cards: s.cards(),
		SpanSeconds: span.Seconds(), TimeTicks: page.TimeTicks(span), WarmupWidth: min(100*r.Setup.Warmup.Seconds()/span.Seconds(), 100),
		ClientCharts: page.Drawn(clientCharts(r.Timeline, before), span),
		LowerCharts:  page.Drawn(append(s.Server.charts(), generatorCharts(r.Timeline)...), span), Strips: s.Server.strips(span),
		Facts: s.facts(), LatencyTable: s.latencyTable(), RequestTable: s.requestTable(), ServerTable: s.Server.table(),
		Findings: s.Server.findings(), AllNotes: s.Notes,
	}
	for _, e := range s.Server.timeline() {
		p.Marks = append(p.Marks, mark{e, min(100*e.Seconds/span.Seconds(), 100)})
	}
	return p
}

func (s *Summary) cards() []card {
	asked := "closed loop"
	if s.Mode == "open_loop" {
		asked = "of " + s.AskedRate.Show(show.Rate) + " asked"
	}
	percentile := func(name string, q float64) card {
		return card{name, s.latency(&s.run.Result.Tally, q).show(show.Seconds), "service time " + s.serviceTime(q).show(show.Seconds)}
	}
	cards := []card{
		{"Delivered", s.DeliveredRate.Show(show.Rate), asked},
		{"Failed requests", s.ErrorShare.Show(show.Percent), count(s.run.Result.Failed()) + " of " + count(s.Scheduled)},
		percentile("P50", 0.5), percentile("P99", 0.99),
	}
	if s.Server != nil {
		cards = append(cards, card{"Alerts", s.Server.alertCount().show(show.Number), "on the server's side"})
	}
	return cards
}
