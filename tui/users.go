package tui

import (
	"slices"
	"strings"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

// usersForm is one way to say what users get.
type usersForm struct {
	names, rate, p99 bool
	// terse gathers the usual values in one bracket.
	terse bool
}

// usersForms run from the longest to the shortest.
var usersForms = []usersForm{{names: true, rate: true, p99: true}, {names: true, p99: true}, {p99: true}, {names: true}, {}, {terse: true}}

// drawUsers says what the entry services answer, beside what they usually do.
func drawUsers(u *diagnose.Users, width int) line {
	if u == nil {
		return muted.text("Users: not measured").cut(width)
	}
	var l line
	for _, form := range usersForms {
		if l = form.draw(u); l.width() <= width {
			break
		}
	}
	return l.cut(width)
}

// comparison is a figure beside its usual value.
type comparison struct {
	label      string
	now, usual scrape.Value
	format     func(float64) string
	tone       tone
}

func (f usersForm) comparisons(a *diagnose.Answers) []comparison {
	rate := comparison{"traffic", a.Rate, a.UsualRate, show.Rate, plain}
	if a.Rate == scrape.Known(0) {
		return []comparison{rate}
	}
	all := []comparison{{"errors", a.ErrorShare, a.UsualErrorShare, shortPercent, answersErrorTone(a)}}
	if a.MeanSeconds.IsKnown() || a.UsualMeanSeconds.IsKnown() {
		all = append(all, comparison{"mean", a.MeanSeconds, a.UsualMeanSeconds, shortSeconds, answersTimeTone(a)})
	}
	if f.p99 && a.P99Seconds.IsKnown() {
		all = append(all, comparison{"P99", a.P99Seconds, a.UsualP99Seconds, markRough(shortSeconds, a.P99Rough || a.UsualP99Rough), answersTimeTone(a)})
	}
	if f.rate {
		all = append(all, rate)
	}
	return all
}

func (f usersForm) draw(u *diagnose.Users) line {
	var parts []line
	var usuals []string
	for _, c := range f.comparisons(&u.Answers) {
		part := join(plain.text(c.label+" "), figure(c.now, c.format, always(c.tone)))
		if usuals = append(usuals, c.usual.Show(c.format)); !f.terse && c.usual.IsKnown() {
			part = join(part, muted.text(" (usually "+c.usual.Show(c.format)+")"))
		}
		parts = append(parts, part)
	}
	if last := len(parts) - 1; f.terse && (u.UsualRate.IsKnown() || u.UsualMeanSeconds.IsKnown()) {
		parts[last] = join(parts[last], muted.text(" (usually "+strings.Join(usuals, ", ")+")"))
	}
	if share, known := u.ClientErrorShare.Get(); known {
		parts = slices.Insert(parts, 0, critical.text("4xx "+shortPercent(share)))
	}
	if stalled(&u.Answers) {
		parts = append(parts, warning.text(show.Number(u.InFlight.Or(0))+" waiting"))
	}
	if share := u.FallbackShare.Or(0); share > 0 {
		parts = append(parts, warning.text("fallback "+shortPercent(share)))
	}
	l := join(strong.text(f.title(u)), blank(1), parts[0])
	for _, part := range parts[1:] {
		l = join(l, plain.text(", "), part)
	}
	return l
}

// stalled reports far more requests in flight than Little's Law gives for the
// times shown, which are those of the requests that ended.
func stalled(a *diagnose.Answers) bool {
	return a.Slow && a.InFlight.Or(0) > 3*a.Rate.Or(0)*a.MeanSeconds.Or(0)+3
}

func (f usersForm) title(u *diagnose.Users) string {
	switch n := len(u.Services); {
	case !f.names || n == 0:
		return "Users:"
	case n > 2:
		return "Users of " + show.Count(n, "service") + ":"
	}
	return "Users of " + strings.Join(u.Services, " and ") + ":"
}

// usersTrouble says what keeps the screen from being green while there is no alert.
func usersTrouble(u *diagnose.Users) string {
	switch {
	case u == nil:
		return ""
	case u.Failing || u.ErrorShare.Or(0) >= 0.05:
		return "users get errors"
	case u.Slow:
		return "users wait longer than usual"
	}
	return ""
}
