package tui

import (
	"cmp"
	"slices"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
)

// servicesWidth is that of the panel beside the alerts.
const servicesWidth = 46

// arrangeServices gives those that pass the filter: causes first, then by
// their alerts, and then the entry services.
func (b *board) arrangeServices() []*diagnose.Service {
	var services []*diagnose.Service
	for i := range b.report.Services {
		if s := &b.report.Services[i]; b.matches(s.Name) {
			services = append(services, s)
		}
	}
	rank := func(s *diagnose.Service) int {
		return 100*oneIf(s.Cause == s.Name) + 10*s.Severity.Rank() + 2*troubleRank(&s.Answers) + oneIf(s.Entry)
	}
	slices.SortStableFunc(services, func(x, y *diagnose.Service) int { return rank(y) - rank(x) })
	return services
}

func oneIf(is bool) int {
	if is {
		return 1
	}
	return 0
}

// servicesView shows what each service answers its own callers. Beside a row's
// errors, that tells what a fallback hides.
type servicesView struct{ cursor cursor }

func (*servicesView) name() string { return "Services" }

func (*servicesView) keys() []key.Binding { return []key.Binding{keyDetail, keyFilter} }

func (v *servicesView) press(k tea.KeyPressMsg, b *board) {
	if v.follow(b); v.cursor.move(k, len(b.services)) {
		b.pickedService = b.services[v.cursor.at].Name
	}
}

func (v *servicesView) follow(b *board) {
	v.cursor.at = max(slices.Index(b.services, b.currentService()), 0)
}

func (v *servicesView) draw(b *board, a area) []line {
	inside, title := a.inside(), heading.text(v.name())
	if len(b.report.Services) == 0 {
		return a.panel(title, nil, muted.hang(blank(1), "No source shows the requests that a service answers.", inside.width))
	} else if len(b.services) == 0 {
		return a.panel(title, nil, b.noMatch(inside.width))
	}
	v.follow(b)
	first, end := v.cursor.window(len(b.services), inside.height-1)
	lines := drawServiceTable(b.services[first:end], answerColumns, inside.width-1)
	lines[0] = join(blank(1), lines[0])
	for i := range end - first {
		lines[i+1] = v.cursor.mark(first+i, lines[i+1], inside.width)
	}
	return a.panel(title, spaced(2, v.cursor.position(len(b.services)), muted.text("answers to callers")), lines)
}

func drawServiceTable(services []*diagnose.Service, columns []column, width int) []line {
	rows := make([]row, len(services))
	for i, s := range services {
		rows[i] = serviceRow(s)
	}
	lines := drawTable("SERVICE", columns, rows, width-2)
	lines[0] = join(blank(2), lines[0])
	for i, s := range services {
		lines[i+1] = join(severityMark(s.Severity), blank(1), lines[i+1])
	}
	return lines
}

var serviceDigestColumns = []column{requestsColumn, failedColumn, timeColumn, withPriority(usualTimeColumn, optional)}

// drawServiceDigest shows as many of the services as the area holds.
func drawServiceDigest(b *board, a area) []line {
	inside := a.inside()
	shown := min(len(b.services), max(inside.height-1, 0))
	var note line
	if hidden := len(b.services) - shown; hidden > 0 {
		note = muted.text(show.Number(float64(hidden)) + " more")
	}
	return a.panel(heading.text("Answers to callers"), note, drawServiceTable(b.services[:shown], serviceDigestColumns, inside.width))
}

// serviceDetailView shows everything about one service.
type serviceDetailView struct {
	service  string
	scroller scroller
}

func (*serviceDetailView) name() string { return "Detail" }

func (*serviceDetailView) keys() []key.Binding { return []key.Binding{keyBack} }

func (v *serviceDetailView) press(k tea.KeyPressMsg, _ *board) { v.scroller.press(k) }

func (v *serviceDetailView) draw(b *board, a area) []line {
	i := slices.IndexFunc(b.report.Services, func(s diagnose.Service) bool { return s.Name == v.service })
	if i < 0 {
		return a.panel(strong.text(v.service), nil, muted.hang(blank(1), "No source shows this service now.", a.inside().width))
	}
	s := &b.report.Services[i]
	headline := spaced(2, join(severityMark(s.Severity), strong.text(" "+s.Name)), muted.text(show.Count(s.Instances, "instance")))
	return drawSections(&v.scroller, headline, a,
		func() []line { return drawCauseSection(b, cmp.Or(s.Cause, s.Name), a) },
		func() []line {
			if !s.Limit.IsKnown() {
				return nil
			}
			return drawChartSection(b, incomingRow(s), a)
		},
		func() []line { return drawAlertsOn(b, diagnose.Edge{Caller: s.Name}, a) },
		func() []line {
			groups := []viewGroup{{"SERVICE", []diagnose.View{*serviceRow(s).answers}}, {"INSTANCE", s.PerInstance}}
			return a.fittedPanel(heading.text("Answers to callers"), nil, indented(blank(1), drawViewGroups(groups, answerColumns, unbounded, a.inside().width-1)))
		})
}
