package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/report"
)

// progress shows a run as it goes: a few lines redrawn in place on a terminal,
// and one line a second anywhere else.
type progress struct {
	w        io.Writer
	terminal *os.File // nil when w is not one

	setup   load.Setup
	total   load.Tally
	started int64 // after the warm-up
	// shown are the lines on the terminal.
	shown []string
}

func newProgress(w io.Writer) *progress {
	p := &progress{w: w}
	if cli.IsTerminal(w) && os.Getenv("TERM") != "dumb" {
		p.terminal = w.(*os.File)
	}
	return p
}

func (p *progress) logIn(rows int) {
	if rows > 1 {
		fmt.Fprintf(p.w, "Running setup for %s.\n", show.Count(rows, "row"))
	}
}

func (p *progress) start(setup load.Setup) error {
	p.setup = setup
	line := report.Describe(&setup)
	if wait := time.Until(setup.Start); wait > time.Second {
		line += ", starting in " + show.Age(wait)
	}
	if p.terminal == nil {
		fmt.Fprintln(p.w, line)
	} else {
		p.draw([]string{report.Title(&setup), line})
	}
	return nil
}

func (p *progress) interval(in *load.Interval) {
	for i := range in.Requests {
		p.total.Merge(&in.Requests[i])
	}
	if in.At >= p.setup.Warmup {
		p.started += in.Started
	}
	if in.Length < 250*time.Millisecond {
		return // the run's last moment gives no meaningful rate
	}
	if point := in.Point(); p.terminal == nil {
		fmt.Fprintln(p.w, p.line(point))
	} else {
		p.draw(p.view(point))
	}
}

func (p *progress) event(e report.Event) {
	shown := p.shown
	p.clear()
	fmt.Fprintln(p.w, e)
	p.draw(shown)
}

func (p *progress) line(now load.Point) string {
	return fmt.Sprintf("%4.0f s  %s  P50 %s  P99 %s  failed %s%s", (now.At + now.Length).Seconds(), p.rates(now),
		p.latency(now.P50, now), p.latency(now.P99, now), count(now.Failed), p.phase(now))
}

func (p *progress) rates(now load.Point) string {
	sent := "sent " + show.Rate(float64(now.Sent)/now.Length.Seconds())
	if len(p.setup.Flows) > 0 {
		return "started " + show.Rate(float64(now.Started)/now.Length.Seconds()) + "  requests " + sent
	}
	if p.setup.ClosedLoop {
		return sent
	}
	return "asked " + show.Rate(float64(now.Scheduled)/now.Length.Seconds()) + "  " + sent
}

func (p *progress) phase(now load.Point) string {
	switch {
	case now.At < p.setup.Warmup:
		return "  (warm-up)"
	case now.At >= p.setup.Warmup+p.setup.Duration():
		return "  (waiting for answers)"
	}
	return ""
}

func (p *progress) view(now load.Point) []string {
	const row = "%-12s %9s %9s %9s %9s %9s"
	all, total := p.total.Latency, load.Point{Ended: p.total.Ended(), GivenUp: p.total.GivenUp()}
	return []string{
		report.Title(&p.setup),
		report.Describe(&p.setup),
		"",
		p.bar(now) + p.phase(now),
		fmt.Sprintf("%s  unanswered %s  connections %s", p.rates(now), count(now.Outstanding), count(now.Connections)),
		"",
		fmt.Sprintf(row, "", "P50", "P90", "P99", "max", "failed"),
		fmt.Sprintf(row, "last second", p.latency(now.P50, now), p.latency(now.P90, now),
			p.latency(now.P99, now), p.latency(now.Max, now), count(now.Failed)),
		fmt.Sprintf(row, "so far", p.latency(all.Quantile(0.5), total), p.latency(all.Quantile(0.9), total),
			p.latency(all.Quantile(0.99), total), p.latency(all.Quantile(1), total), count(p.total.Failed())),
		"",
		report.Outcomes(&p.total),
	}
}

func (p *progress) bar(now load.Point) string {
	const width = 36
	elapsed, length := (now.At + now.Length).Round(time.Second), p.setup.Warmup+p.setup.Duration()
	done, label := elapsed.Seconds()/length.Seconds(), fmt.Sprintf("%s of %s", elapsed, length)
	if p.setup.Count > 0 {
		done, label = float64(p.started*int64(p.setup.Shard.Count))/float64(p.setup.Count), elapsed.String()
	}
	filled := int(width * min(done, 1))
	return strings.Repeat("█", filled) + strings.Repeat("░", width-filled) + "  " + label
}

func (p *progress) latency(percentile time.Duration, of load.Point) string {
	switch {
	case of.Ended == 0:
		return "-"
	case p.setup.IsLowerBound(percentile, of.GivenUp):
		return ">" + show.Seconds(percentile.Seconds())
	}
	return show.Seconds(percentile.Seconds())
}

func count(n int64) string { return show.Number(float64(n)) }

// draw replaces the lines shown. They are cut to the terminal, because a line
// that wraps or scrolls away cannot be erased.
func (p *progress) draw(lines []string) {
	if len(lines)+len(p.shown) == 0 {
		return
	}
	width, height, err := term.GetSize(int(p.terminal.Fd()))
	if err != nil || width == 0 {
		width, height = 80, 24
	}
	frame := "\r"
	if len(p.shown) > 0 {
		frame += ansi.CursorUp(len(p.shown)) + ansi.DeleteLine(len(p.shown))
	}
	p.shown = lines[max(len(lines)-max(height-1, 0), 0):]
	for _, line := range p.shown {
		frame += ansi.Truncate(line, width-1, "…") + "\n"
	}
	fmt.Fprint(p.w, frame)
}

func (p *progress) clear() { p.draw(nil) }
