package tui

import (
	"fmt"
	"math"
	"slices"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/sizing"
)

func sizingOf(d *diagnose.Dependency) *sizing.Sizes {
	if d.Sizing == nil {
		return &sizing.Sizes{Notes: []string{"These sources give too little to size a pool from."}}
	}
	return d.Sizing
}

// drawSizing gives the three sizes, the arithmetic behind them, and any advice.
func drawSizing(d *diagnose.Dependency, width int) []line {
	s := sizingOf(d)
	labelled := func(label string, value line) line { return join(muted.text(label+" "), value) }
	figures := []line{
		labelled("now", currentSize(d)),
		labelled("suggested", suggestedCell(s, false).in(heading)),
		labelled("minimum", number(s.Minimum)),
		labelled("little_p99", number(s.LittleP99)),
	}
	lines := flow(figures, 3, width)
	for _, step := range s.Arithmetic {
		lines = append(lines, plain.paragraph(step, width)...)
	}
	for _, note := range s.Notes {
		lines = append(lines, muted.hang(accent.text(" i "), note, width)...)
	}
	for _, advice := range d.Advice {
		lines = append(lines, plain.hang(accent.text(" → "), advice.Message, width)...)
	}
	return lines
}

// currentSize is the pool size of one instance, or the range where they differ.
func currentSize(d *diagnose.Dependency) line {
	var sizes []float64
	for i := range d.PerInstance {
		if b := d.PerInstance[i].Bulkhead; b != nil && b.Size.IsKnown() {
			sizes = append(sizes, b.Size.Or(0))
		}
	}
	switch {
	case d.Bulkhead != nil && d.Bulkhead.Unlimited:
		return strong.text("unlimited")
	case len(sizes) == 0:
		return dash
	case slices.Min(sizes) < slices.Max(sizes):
		return strong.text(show.Number(slices.Min(sizes)) + " to " + show.Number(slices.Max(sizes)))
	}
	return strong.text(show.Number(sizes[0]))
}

func outcomeTone(o scrape.Outcome) tone {
	switch o {
	case scrape.Success:
		return good
	case scrape.Failure, scrape.Timeout:
		return critical
	case scrape.Ignored, scrape.Canceled:
		return muted
	}
	return warning
}

// drawOutcomes shows how calls end, and what is still in flight.
func drawOutcomes(d *diagnose.Dependency, width int) []line {
	total := 0.0
	for _, rate := range d.Outcomes {
		total += rate
	}
	var lines []line
	share := func(name string, rate float64, t tone) {
		// The sum's rounding error would show all calls as ">99.9%".
		part := min(math.Round(rate/total*1e9)/1e9, 1)
		figures := join(plain.text(" "+name).fit(18), plain.text(show.Rate(rate)).fitRight(9), muted.text(show.Percent(part)).fitRight(7))
		if room := min(width-figures.width()-2, 30); room >= 4 {
			figures = spaced(2, figures, meter(part, room, t))
		}
		lines = append(lines, figures)
	}
	for o := range scrape.NumOutcomes {
		if rate := d.Outcomes[o.String()]; rate > 0 {
			share(o.String(), rate, outcomeTone(o))
		}
	}
	if rate := d.FallbackRate.Or(0); rate > 0 && total > 0 {
		share("then a fallback", rate, accent)
	}
	if len(d.Outcomes) == 0 {
		lines = append(lines, muted.text(" No rates of outcomes are known."))
	} else if total == 0 {
		lines = append(lines, muted.text(" No call has ended lately."))
	}
	return append(lines, flow(callFacts(d), 3, width)...)
}

func callFacts(d *diagnose.Dependency) []line {
	facts := []line{join(muted.text("mean "), latency(d.MeanSeconds)), join(muted.text("in flight "), number(d.InFlight))}
	if d.OldestCallSeconds.Or(0) > 0 {
		facts = append(facts, join(muted.text("oldest "), latency(d.OldestCallSeconds)))
	}
	if b := d.Bulkhead; b != nil && b.QueueSize.Or(0) > 0 {
		facts = append(facts, join(muted.text("queue "), number(b.Queued), muted.text("/"), number(b.QueueSize)))
	}
	if b := d.Breaker; b != nil && b.FailureShare.IsKnown() {
		facts = append(facts, join(muted.text("failed in the breaker's window "), figure(b.FailureShare, show.Percent, always(plain))))
	}
	return facts
}

// drawSettings lists the settings in force, overrides first. A value that only
// some instances have says how many.
func drawSettings(d *diagnose.Dependency, a area) []line {
	type value struct{ name, text string }
	var values []value
	counts := map[value]int{}
	for i := range d.PerInstance {
		for _, s := range d.PerInstance[i].Settings {
			if v := (value{s.Name, s.Value}); !s.Overridden {
				if counts[v]++; counts[v] == 1 {
					values = append(values, v)
				}
			}
		}
	}
	width, widest := a.inside().width, 0
	var lines, items []line
	for _, s := range d.LostOverrides {
		lines = append(lines, warning.hang(warning.text(" ◆ "), describeLost(s), width)...)
	}
	for _, o := range overridesOf(d) {
		lines = append(lines, tuned.hang(tuned.text(" ◆ "), o.describe(d.Instances), width)...)
	}
	for _, v := range values {
		item := join(muted.text(v.name+"="), plain.text(v.text))
		if counts[v] < d.Instances {
			item = join(item, warning.text(fmt.Sprintf(" on %d of %d", counts[v], d.Instances)))
		}
		items, widest = append(items, item), max(widest, item.width())
	}
	for i := range items {
		items[i] = items[i].fit(min(widest, width-1))
	}
	if lines = append(lines, flow(items, 2, width)...); len(lines) == 0 {
		lines = muted.hang(blank(1), "These sources do not export their settings.", width)
	}
	return a.fittedPanel(heading.text("Settings in force"), nil, lines)
}
