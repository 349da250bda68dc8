package tui

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

// board is what the views share: the moment shown, the filter, the order and
// the selection.
type board struct {
	moment
	byEdge                   map[diagnose.Edge]*diagnose.Dependency
	overrides, lostOverrides int

	filter string
	order  int // in orders
	// rows are the dependencies that pass the filter, in order.
	rows []*diagnose.Dependency
	// services are those that pass it, worst first.
	services []*diagnose.Service
	// findings are the alerts that pass it, under their causes.
	findings []finding

	selected diagnose.Edge
	// picked is set once the user has chosen a row. Until then the selection
	// goes to the likely cause, or else to the worst row.
	picked bool
	// pickedService is empty until the user has chosen one.
	pickedService string
}

// order sorts rows by a figure, highest first, and then by name. Without a
// figure it keeps the report's order.
type order struct {
	name string
	by   func(d *diagnose.Dependency) scrape.Value
}

var orders = []order{
	{name: "worst first"},
	{"by name", func(*diagnose.Dependency) scrape.Value { return scrape.Value{} }},
	{"by rate", func(d *diagnose.Dependency) scrape.Value { return d.Rate }},
	{"by errors", func(d *diagnose.Dependency) scrape.Value { return d.ErrorShare }},
	{"by P99", func(d *diagnose.Dependency) scrape.Value { return d.P99Seconds }},
	{"by pool use", func(d *diagnose.Dependency) scrape.Value { return measuresOf(&d.Figures)[saturation] }},
	{"by amplification", func(d *diagnose.Dependency) scrape.Value { return d.Amplification }},
}

func (b *board) show(m moment) {
	b.moment, b.overrides, b.lostOverrides = m, 0, 0
	b.byEdge = make(map[diagnose.Edge]*diagnose.Dependency, len(m.report.Dependencies))
	for i := range m.report.Dependencies {
		d := &m.report.Dependencies[i]
		b.byEdge[d.Edge] = d
		b.overrides += len(overridesOf(d))
		b.lostOverrides += len(d.LostOverrides)
	}
	b.arrange()
	if e := firstSuspect(m.report); !b.picked && b.byEdge[e] != nil && b.matchesEdge(e) {
		b.selected = e
	}
}

// firstSuspect is the zero Edge when all is well.
func firstSuspect(r *diagnose.Report) diagnose.Edge {
	switch {
	case len(r.Causes) > 0:
		return r.Causes[0].Edge
	case len(r.Dependencies) > 0 && r.Dependencies[0].Severity != "":
		return r.Dependencies[0].Edge
	}
	return diagnose.Edge{}
}

// arrange brings the rows up to date with the report, the filter and the order.
func (b *board) arrange() {
	b.rows = nil
	for i := range b.report.Dependencies {
		if d := &b.report.Dependencies[i]; b.matchesEdge(d.Edge) {
			b.rows = append(b.rows, d)
		}
	}
	if o := orders[b.order]; o.by != nil {
		slices.SortFunc(b.rows, func(x, y *diagnose.Dependency) int {
			return cmp.Or(cmp.Compare(o.by(y).Or(math.Inf(-1)), o.by(x).Or(math.Inf(-1))), x.Compare(y.Edge))
		})
	}
	b.services, b.findings = b.arrangeServices(), groupFindings(b.report, b.matches)
	if len(b.rows) > 0 && b.current() == nil {
		b.selected = b.rows[0].Edge
	}
}

// current is the selected row, or nil when there is none.
func (b *board) current() *diagnose.Dependency {
	if len(b.rows) == 0 {
		return nil
	}
	return b.byEdge[b.selected]
}

// currentService is the one picked, or else that of the likely cause, or else the worst.
func (b *board) currentService() *diagnose.Service {
	name := b.pickedService
	if name == "" && len(b.report.Causes) > 0 {
		name = b.report.Causes[0].Subject
	}
	if len(b.services) == 0 {
		return nil
	}
	return b.services[max(slices.IndexFunc(b.services, func(s *diagnose.Service) bool { return s.Name == name }), 0)]
}

// causeHasNoRow reports a likely cause that only a service's own answers show.
func (b *board) causeHasNoRow() bool {
	return len(b.report.Causes) > 0 && b.byEdge[b.report.Causes[0].Edge] == nil
}

// onlyServices reports a fleet that shows no calls.
func (b *board) onlyServices() bool { return len(b.report.Dependencies) == 0 && !b.report.Blank() }

func (b *board) pick(e diagnose.Edge) { b.selected, b.picked = e, true }

func (b *board) matchesEdge(e diagnose.Edge) bool { return b.matches(e.Caller, e.Dependency) }

// matches reports whether every word of the filter is in one of the texts.
func (b *board) matches(texts ...string) bool {
	for word := range strings.FieldsSeq(strings.ToLower(b.filter)) {
		if !slices.ContainsFunc(texts, func(s string) bool { return strings.Contains(strings.ToLower(s), word) }) {
			return false
		}
	}
	return true
}

func (b *board) noMatch(width int) []line {
	return muted.hang(blank(1), "Nothing matches the filter \""+b.filter+"\". Press esc to clear it.", width)
}
