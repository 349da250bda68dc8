package tui

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/sizing"
)

var dash = muted.text("-")

// figure writes a number, or a dash when it is unknown.
func figure(v scrape.Value, format func(float64) string, ink func(float64) tone) line {
	n, ok := v.Get()
	if !ok {
		return dash
	}
	return ink(n).text(format(n))
}

func number(v scrape.Value) line { return figure(v, show.Number, always(plain)) }

func latency(v scrape.Value) line { return figure(v, shortSeconds, always(plain)) }

// bounded is figure for a number that may be only a lower bound.
func bounded(v scrape.Value, atLeast bool, format func(float64) string, ink func(float64) tone) line {
	if !atLeast {
		return figure(v, format, ink)
	}
	return figure(v, func(n float64) string { return "≥" + format(show.RoundDown(n, 2)) }, ink)
}

// markRough puts a "~" before a figure that was read from a wide bucket.
func markRough(format func(float64) string, rough bool) func(float64) string {
	if !rough {
		return format
	}
	return func(n float64) string { return "~" + format(n) }
}

func errorTone(share float64) tone {
	switch {
	case share >= 0.2:
		return critical
	case share >= 0.01:
		return warning
	}
	return muted
}

func saturationTone(share float64) tone {
	switch {
	case share >= 0.95:
		return critical
	case share > 0.8:
		return warning
	}
	return good
}

func amplificationTone(n float64) tone {
	if n > 1.5 {
		return warning
	}
	return plain
}

// severityMark gives each severity a shape of its own, as well as a colour.
func severityMark(s diagnose.Severity) line {
	switch s {
	case diagnose.Critical:
		return critical.text("✗")
	case diagnose.Warning:
		return warning.text("▲")
	case diagnose.Info:
		return accent.text("i")
	}
	return blank(1)
}

func edgeName(e diagnose.Edge) line {
	return join(plain.text(e.Caller), muted.text(" → "), strong.text(e.Dependency))
}

// edgeNameIn gives up the arrow's spaces first, then some of the caller, and then of both names.
func edgeNameIn(e diagnose.Edge, width int) line {
	if name := edgeName(e); name.width() <= width {
		return name
	}
	dependency := join(muted.text("→"), strong.text(e.Dependency))
	caller := plain.text(e.Caller).cut(max(width-dependency.width(), width*2/5))
	return join(caller, dependency).cut(width)
}

func breakerCell(b *diagnose.Breaker, instances int) line {
	if b == nil {
		return dash
	}
	t, state := breakerState(b)
	if instances > 1 && b.OpenInstances > 0 {
		state = fmt.Sprintf("%d of %d %s", b.OpenInstances, instances, state)
	} else if out := b.MembersOut.Or(0); out > 0 && b.State == scrape.Closed {
		return warning.text(show.Number(out) + " of " + number(b.Members).String() + " out")
	}
	if s, ok := b.Seconds.Get(); ok {
		return join(t.text(state), muted.text(" "+shortAge(timecalc.FromSeconds(s))))
	}
	return t.text(state)
}

func breakerState(b *diagnose.Breaker) (tone, string) {
	switch {
	case b.Untested:
		return warning, "untested"
	case b.State == scrape.Closed:
		return good, "closed"
	case b.State == scrape.Opened:
		return critical, "open"
	case b.State == scrape.HalfOpen:
		return warning, "half-open"
	case b.State == scrape.ForcedOpen:
		return critical, "forced"
	case b.State == "":
		return muted, "-"
	}
	return warning, string(b.State)
}

// slotsCell writes slots in use, the size and the queue: "40/40+12".
func slotsCell(f *diagnose.Figures) line {
	b := f.Bulkhead
	if b == nil {
		if !f.InFlight.IsKnown() {
			return dash
		}
		return join(number(f.InFlight), muted.text("/-"))
	}
	size := number(b.Size).in(muted)
	if b.Unlimited {
		size = muted.text("unlimited")
	}
	if b.Limit.Float() < b.Size.Float() {
		size = limitCell(b.Limit, b.Size)
	}
	cell := join(number(b.InUse), muted.text("/"), size)
	if queued := b.Queued.Or(0); queued > 0 {
		cell = join(cell, warning.text("+"+show.Number(queued)))
	}
	return cell
}

// limitCell writes an adaptive limit, and its ceiling if it is under that: "6 of 40".
func limitCell(limit, ceiling scrape.Value) line {
	if limit.Float() < ceiling.Float() {
		return join(number(limit).in(warning), muted.text(" of "), number(ceiling).in(muted))
	}
	return number(limit)
}

func poolBar(b *diagnose.Bulkhead, width int) line {
	if b == nil || b.Unlimited {
		return nil
	}
	// One saved page has gauges, but no mean over time.
	share, ok := b.Saturation.Get()
	if !ok {
		share, ok = b.InUse.Over(b.Size).Get()
	}
	if !ok {
		return nil
	}
	return meter(share, width, saturationTone(share))
}

// suggestedCell stands out when a pool is under the minimum for its traffic. A size that was
// measured before the present trouble is in brackets, since setting it would not end the trouble.
func suggestedCell(s *sizing.Sizes, short bool) line {
	if s == nil || !s.Suggested.IsKnown() && !s.Minimum.IsKnown() {
		return dash
	}
	cell := number(s.Suggested)
	if s.Kind().Untimed() {
		cell = join(plain.text("~"), number(s.WithRoom))
	} else if !s.Suggested.IsKnown() {
		cell = join(plain.text("≥"), number(s.Minimum))
	} else if s.Rough {
		cell = join(plain.text("~"), cell)
	}
	switch {
	case s.Baseline:
		return muted.text("(" + cell.String() + ")")
	case short:
		return warning.text("↑" + cell.String())
	}
	return cell
}

func undersized(instances ...diagnose.Instance) bool {
	for i := range instances {
		in := &instances[i]
		if in.Bulkhead != nil && in.Sizing != nil && in.Bulkhead.Size.IsKnown() && in.Bulkhead.Size.Or(0) < in.Sizing.Minimum.Or(0) {
			return true
		}
	}
	return false
}

// staleCell gives the age of old figures, or how many instances live ones leave out.
func staleCell(f *diagnose.Figures, down int) line {
	if s, ok := f.StaleSeconds.Get(); ok {
		return warning.text(shortAge(timecalc.FromSeconds(s)) + " old")
	}
	if down > 0 {
		return warning.text(strconv.Itoa(down) + " down")
	}
	return nil
}

// sourceNameIn drops the scheme and the usual path before it cuts what tells sources apart.
func sourceNameIn(source string, width int) line {
	if name := plain.text(source); name.width() <= width {
		return name
	}
	if _, rest, isURL := strings.Cut(source, "://"); isURL {
		source = strings.TrimSuffix(rest, "/metrics")
	}
	return plain.text(source).cut(width)
}
