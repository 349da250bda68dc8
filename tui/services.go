package tui

import (
	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
)

// servicesWidth is that of the panel beside the alerts.
const servicesWidth = 40

// drawServices shows what each service answers its own callers, failing ones
// first. Beside a row's errors, that tells what a fallback hides.
func drawServices(b *board, a area) []line {
	var services []*diagnose.Service
	for _, failing := range []bool{true, false} {
		for i := range b.report.Services {
			if s := &b.report.Services[i]; failing == (errorTone(s.ErrorShare.Or(0)) != muted) && b.matches(s.Name) {
				services = append(services, s)
			}
		}
	}
	inside := a.inside()
	columns := func(name, rate, errors line) line {
		return name.between(join(rate.fitRight(7), errors.fitRight(7)), inside.width)
	}
	lines := []line{columns(muted.text("SERVICE"), muted.text("RATE"), muted.text("ERR"))}
	shown := min(len(services), max(inside.height-1, 0))
	for _, s := range services[:shown] {
		lines = append(lines, columns(plain.text(s.Name), number(s.Rate), figure(s.ErrorShare, show.Percent, errorTone)))
	}
	var note line
	if hidden := len(services) - shown; hidden > 0 {
		note = muted.text(show.Number(float64(hidden)) + " more")
	}
	return a.panel(heading.text("Answers to callers"), note, lines)
}
