package tui

import (
	"flag"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"go.uber.org/goleak"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/sizing"
)

var (
	known = scrape.Known
	noon  = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
)

func edge(caller, dependency string) diagnose.Edge {
	return diagnose.Edge{Caller: caller, Dependency: dependency}
}

func healthy(caller, dependency string) diagnose.Dependency {
	d := diagnose.Dependency{Edge: edge(caller, dependency), Target: dependency, Instances: 1}
	d.Figures = diagnose.Figures{
		Rate: known(500), ErrorShare: known(0), MeanSeconds: known(0.05), P99Seconds: known(0.141),
		Amplification: known(1), InFlight: known(26), Outcomes: map[string]float64{"success": 500},
		Breaker:  &diagnose.Breaker{State: scrape.Closed, Seconds: known(300)},
		Bulkhead: &diagnose.Bulkhead{Size: known(60), InUse: known(26), Queued: known(0), Saturation: known(0.42), RejectRate: known(0)},
	}
	d.Sizing = &sizing.Sizes{
		LittleP99: known(71), Minimum: known(41), Suggested: known(106),
		Arithmetic: []string{"little_p99 = ceil(500/s x 141 ms) = 71", "suggested = max(ceil(500/s x 141 ms x 1.5), 41) = 106"},
	}
	d.PerInstance = []diagnose.Instance{{
		Source: caller + ":9100", Figures: d.Figures, Sizing: d.Sizing,
		Settings: []diagnose.Setting{{Name: "timeout", Value: "1.5s"}, {Name: "bulkhead.size", Value: "60"}},
	}}
	return d
}

func reportOf(rows ...diagnose.Dependency) *diagnose.Report {
	r := &diagnose.Report{At: noon, Dependencies: rows}
	for _, d := range rows {
		r.Sources = append(r.Sources, diagnose.Source{Source: d.PerInstance[0].Source, Up: true, AgeSeconds: known(0)})
		r.Chain = append(r.Chain, diagnose.Hop{Edge: d.Edge, Amplification: d.Amplification, BudgetSeconds: known(1.5)})
	}
	return r
}

// incident has a cause with two symptoms, an alert without a cause, and a healthy row.
func incident() *diagnose.Report {
	credit, risk := healthy("risk", "credit"), healthy("orders", "risk")
	credit.Severity, risk.Severity = diagnose.Critical, diagnose.Warning
	credit.Breaker = &diagnose.Breaker{State: scrape.Opened, OpenInstances: 1, Seconds: known(42)}
	credit.P99Seconds, credit.P99AtLeast, credit.ErrorShare = known(30), true, known(1)
	risk.Bulkhead = &diagnose.Bulkhead{Size: known(40), InUse: known(40), Queued: known(9), Saturation: known(1), RejectRate: known(80)}
	risk.Amplification = known(2.9)
	r := reportOf(credit, risk, healthy("gateway", "orders"), healthy("gateway", "popular"))
	r.OpenBreakers = 1
	since := noon.Add(-42 * time.Second)
	r.Causes = []diagnose.Cause{{Edge: credit.Edge, Subject: "credit", Severity: diagnose.Critical, Since: since,
		Message: "credit is slow (P99 50 ms -> 30 s, 42 s ago); 3 callers upstream are saturated because of it"}}
	r.Alerts = []diagnose.Alert{
		{Kind: "breaker_open", Severity: diagnose.Critical, Edge: credit.Edge, Since: since, Cause: "credit", Message: "breaker is open", Action: "Look at credit."},
		{Kind: "source_down", Severity: diagnose.Warning, Source: "search:9100", Since: since, Message: "connection refused"},
		{Kind: "bulkhead_saturated", Severity: diagnose.Warning, Edge: risk.Edge, Since: since, Cause: "credit", Message: "pool rejects 80/s"},
	}
	r.Sources = append(r.Sources, diagnose.Source{Source: "search:9100", Problem: "connection refused"})
	r.Chain = []diagnose.Hop{
		{Edge: edge("gateway", "orders"), Amplification: known(1), BudgetSeconds: known(4)},
		{Edge: risk.Edge, Depth: 1, Amplification: known(2.9), BudgetSeconds: known(3)},
		{Edge: credit.Edge, Depth: 2, Amplification: known(8.7), BudgetSeconds: known(1.5)},
		{Edge: edge("gateway", "popular")},
	}
	r.Events = []diagnose.Event{{At: since, Kind: diagnose.BreakerEvent, Edge: credit.Edge, Message: "closed -> open"}}
	return r
}

func fleet(rows int) *diagnose.Report {
	var all []diagnose.Dependency
	for i := range rows {
		d := healthy(fmt.Sprintf("service-%04d", i), "db")
		d.Rate = known(100 + 90*math.Sin(float64(i)))
		all = append(all, d)
	}
	return reportOf(all...)
}

// screen drives a model without a terminal.
type screen struct {
	*model
	t   *testing.T
	now moment
}

func newScreen(t *testing.T, width, height int, reports ...*diagnose.Report) *screen {
	s := &screen{model: newModel(Look{}), t: t}
	s.Update(tea.WindowSizeMsg{Width: width, Height: height})
	for _, r := range reports {
		s.send(r)
	}
	return s
}

func (s *screen) send(r *diagnose.Report) {
	s.now = s.now.then(r)
	s.Update(s.now)
}

var namedKeys = map[string]rune{
	"enter": tea.KeyEnter, "esc": tea.KeyEscape, "tab": tea.KeyTab, "up": tea.KeyUp, "down": tea.KeyDown,
	"left": tea.KeyLeft, "right": tea.KeyRight, "end": tea.KeyEnd, "home": tea.KeyHome, "pgdown": tea.KeyPgDown, "pgup": tea.KeyPgUp,
}

func keyPress(name string) tea.KeyPressMsg {
	if code, ok := namedKeys[name]; ok {
		return tea.KeyPressMsg{Code: code}
	}
	return tea.KeyPressMsg{Code: []rune(name)[0], Text: name}
}

// keys presses keys by name, and draws after each as the program does.
func (s *screen) keys(names ...string) *screen {
	for _, name := range names {
		s.Update(keyPress(name))
		s.draw()
	}
	return s
}

func (s *screen) typeText(text string) *screen { return s.keys(strings.Split(text, "")...) }

func (s *screen) text() string {
	var b strings.Builder
	for _, l := range s.draw() {
		b.WriteString(l.String() + "\n")
	}
	return b.String()
}

func squeeze(s string) string { return strings.Join(strings.Fields(s), " ") }

// shows checks for texts in this order, whatever the spacing.
func (s *screen) shows(texts ...string) *screen {
	s.t.Helper()
	rest := squeeze(s.text())
	for _, text := range texts {
		var found bool
		if _, rest, found = strings.Cut(rest, text); !found {
			s.t.Fatalf("%q is missing, or out of order, in:\n%s", text, s.text())
		}
	}
	return s
}

func (s *screen) hides(text string) *screen {
	s.t.Helper()
	if strings.Contains(squeeze(s.text()), text) {
		s.t.Fatalf("%q should not be in:\n%s", text, s.text())
	}
	return s
}

func TestMain(m *testing.M) {
	// A seed on the command line still wins, since flags are parsed later.
	_ = flag.Set("rapid.seed", "1")
	goleak.VerifyTestMain(m)
}
