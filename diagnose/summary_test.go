package diagnose_test

import (
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/diagnose/summary"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape"
)

func summarize(t *testing.T, target string, failingFor int) string {
	s := newScript()
	var incident summary.Summary
	for second := range 20 {
		failures := 0.0
		if second >= 2 && second < 2+failingFor {
			failures = 80
		}
		incident.Add(s.next(steadyEdge("shop", target, ending(scrape.Failure, failures))))
	}
	var page strings.Builder
	if err := incident.WriteMarkdown(&page); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestSummaryTellsTheIncidentOnce(t *testing.T) {
	page := summarize(t, "stock", 6)
	wantText(t, page,
		"2026-03-01 03:00:01 to 03:00:20 UTC (19 s)",
		"| 03:00:02 | 7 s | stock is failing (80% of attempts fail) |",
		"| 03:00:02 | 7 s | critical | `dependency_failing` | shop -> stock | calls to stock are failing: 80% of attempts fail |",
		"| From | Lasted | Severity | Kind | Where | Evidence |",
		"| shop -> stock | 80% | - | 1 | - |")
	if n := strings.Count(page, ", after 7 s"); n != 1 {
		t.Errorf("the alert clears %d times:\n%s", n, page)
	}
	wantText(t, summarize(t, "stock", 99), "18 s, not over")
	wantText(t, summarize(t, "stock", 0), "No alert was raised.")
}

func TestSummaryKeepsApartTwoIncidentsOfOneService(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(1e9+second, 0) }
	var incident summary.Summary
	for second, c := range []diagnose.Cause{
		{Message: "db is slow", Since: at(0)}, {Message: "db was slow", Since: at(0), Easing: true}, {Message: "db is failing", Since: at(15)},
	} {
		c.Subject = "db"
		incident.Add(&diagnose.Report{At: at(int64(10 * second)), Causes: []diagnose.Cause{c}, Alerts: []diagnose.Alert{{Kind: diagnose.DependencySlow}}})
	}
	var page strings.Builder
	if err := incident.WriteMarkdown(&page); err != nil {
		t.Fatal(err)
	}
	wantText(t, page.String(), "| db is slow |", "| db is failing |")
}

func TestSummaryListsOnceACauseThatAnotherHidForAWhile(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(1e9+second, 0) }
	slow := diagnose.Cause{Subject: "db", Message: "db is slow", Since: at(-5)}
	var incident summary.Summary
	for second, c := range []diagnose.Cause{slow, {Subject: "web -> db", Message: "web -> db is switched off", Since: at(5)}, slow} {
		incident.Add(&diagnose.Report{At: at(int64(10 * second)), Causes: []diagnose.Cause{c}, Alerts: []diagnose.Alert{{Kind: diagnose.DependencySlow}}})
	}
	var page strings.Builder
	if err := incident.WriteMarkdown(&page); err != nil {
		t.Fatal(err)
	}
	if wantText(t, page.String(), "| 25 s, not over | db is slow |"); strings.Count(page.String(), "db is slow") != 1 {
		t.Error(&page)
	}
}

func TestSwitchIsReportedForAsLongAsItWasOn(t *testing.T) {
	t.Parallel()
	for _, set := range []func(*resil.Policy, bool){
		func(p *resil.Policy, on bool) { p.Degrade = on },
		func(p *resil.Policy, on bool) {
			if p.Breaker.Force = ""; on {
				p.Breaker.Force = resil.ForceOpen
			}
		},
	} {
		simulate(t, 24, func(f *simFleet) {
			f.addPair(1, simLink{})
			f.watch(2)
			time.Sleep(300 * millisecond)
			f.tune("shop", "stock", func(p *resil.Policy) { set(p, true) })
			time.AfterFunc(2*time.Second, func() { f.tune("shop", "stock", func(p *resil.Policy) { set(p, false) }) })
			var incident summary.Summary
			for _, r := range f.watch(8) {
				incident.Add(r)
			}
			var page strings.Builder
			if err := incident.WriteMarkdown(&page); err != nil {
				f.t.Fatal(err)
			}
			wantText(f.t, page.String(), "| 2 s | shop -> stock is switched off", "| 2 s | warning |", ", after 2 s")
		})
	}
}

func TestSummaryKeepsNamesAsText(t *testing.T) {
	page := summarize(t, "a|b <img src=x> [c](http://d) *e* `f` &amp; \\\n# g\x1b", 6)
	wantText(t, page, "a\\|b \\<img src=x> \\[c\\](http\\://d) \\*e\\* \\`f\\` \\&amp; \\\\\uFFFD# g\uFFFD")
	for _, raw := range []string{"a|b", " <img", "\n# g", "\x1b"} {
		if strings.Contains(page, raw) {
			t.Errorf("%q is in:\n%s", raw, page)
		}
	}
}
