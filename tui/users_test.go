package tui

import (
	"fmt"
	"strings"
	"testing"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

// answers usually have no errors and take 72 ms.
func answers(errors, mean float64) diagnose.Answers {
	return diagnose.Answers{
		Rate: known(50), ErrorShare: known(errors), MeanSeconds: known(mean), P99Seconds: known(3 * mean), InFlight: known(4),
		UsualRate: known(48), UsualErrorShare: known(0), UsualMeanSeconds: known(0.072), UsualP99Seconds: known(0.216),
		Failing: errors > 0, Slow: mean > 0.2,
	}
}

// frontFails has services and no calls.
func frontFails() *diagnose.Report {
	front := diagnose.Edge{Caller: "web"}
	return &diagnose.Report{
		At: noon, Sources: []diagnose.Source{{Source: "web:1", Up: true}},
		Users: &diagnose.Users{Services: []string{"web"}, Answers: answers(0.4, 0.072)},
		Services: []diagnose.Service{
			{Name: "admin", Instances: 1, Answers: answers(0, 0.072)},
			{Name: "web", Instances: 1, Answers: answers(0.4, 0.072), Severity: diagnose.Critical, Cause: "web", PerInstance: []diagnose.View{{Name: "web:1", Answers: answers(0.4, 0.072)}}},
		},
		Alerts: []diagnose.Alert{{Kind: diagnose.ServiceFailing, Severity: diagnose.Critical, Edge: front, Since: noon, Cause: "web", Message: "40% of requests fail", Action: "Read its logs."}},
		Causes: []diagnose.Cause{{
			Edge: front, Subject: "web", Severity: diagnose.Critical, Message: "web is failing", Action: "Read its logs.",
			Evidence: &diagnose.Evidence{Service: "web", OwnErrorShare: known(0.4)},
		}},
	}
}

// badInstance is the incident, with one of credit's 30 instances to blame.
func badInstance() *diagnose.Report {
	r, e := incident(), &diagnose.Evidence{
		Service: "credit", OwnSeconds: known(0.39), UsualOwnSeconds: known(0.062), BelowSeconds: known(0.01), UsualBelowSeconds: known(0.01),
		ByCaller: []diagnose.View{{Name: "risk", Answers: answers(0, 0.4)}},
	}
	for i := range 30 {
		e.ByInstance = append(e.ByInstance, diagnose.View{Name: fmt.Sprintf("credit-%d:80", i), Answers: answers(0, 0.072)})
	}
	e.ByInstance[20].Answers = answers(0, 9)
	r.Causes[0].Evidence, r.Causes[0].Action, r.Causes[0].Candidates = e, "Restart credit-20:80.", []string{"ledger"}
	r.Dependencies[0].Cause = "credit"
	r.Users = &diagnose.Users{Services: []string{"gateway"}, Answers: answers(0, 0.4)}
	r.Services = []diagnose.Service{{Name: "credit", Instances: 30, Answers: answers(0, 0.4), Cause: "credit", PerInstance: e.ByInstance}}
	return r
}

func TestTheTopLineSaysWhoIsHurt(t *testing.T) {
	stalled, idle, fresh := answers(0, 0.072), answers(0, 0), diagnose.Answers{Rate: known(5), ErrorShare: known(0.2)}
	stalled.Slow, stalled.InFlight = true, known(130)
	slower := answers(0, 0.1)
	slower.Slow = true
	idle.Rate, idle.ErrorShare = known(0), scrape.Value{}
	refused := answers(0, 0.072)
	refused.ClientErrorShare, refused.Failing = known(1), true
	web := []string{"web"}
	for _, c := range []struct {
		users *diagnose.Users
		width int
		want  string
	}{
		{&diagnose.Users{Services: web, Answers: answers(0.4, 1.2)}, 80, "Users of web: errors 40% (usually 0%), mean 1.2s (usually 72ms)"},
		{&diagnose.Users{Services: web, Answers: answers(0.4, 1.2)}, 140, "Users of web: errors 40% (usually 0%), mean 1.2s (usually 72ms), P99 3.6s (usually 216ms), traffic 50/s (usually 48/s)"},
		{&diagnose.Users{Services: web, Answers: answers(0.125, 0.125), FallbackShare: known(1)}, 80, "Users: errors 13%, mean 125ms (usually 0%, 72ms), fallback 100%"},
		{&diagnose.Users{Services: web, Answers: stalled}, 80, "Users: errors 0%, mean 72ms (usually 0%, 72ms), 130 waiting"},
		{&diagnose.Users{Services: web, Answers: slower}, 80, "Users of web: errors 0% (usually 0%), mean 100ms (usually 72ms)"},
		{&diagnose.Users{Services: web, Answers: refused}, 80, "Users: 4xx 100%, errors 0%, mean 72ms (usually 0%, 72ms)"},
		{&diagnose.Users{Services: web, Answers: idle}, 80, "Users of web: traffic 0/s (usually 48/s)"},
		{&diagnose.Users{Services: []string{"a", "b", "c"}, Answers: fresh}, 80, "Users of 3 services: errors 20%, traffic 5/s"},
		{nil, 80, "Users: not measured"},
	} {
		r := incident()
		r.Users = c.users
		if got := squeeze(newScreen(t, c.width, 24, r).draw()[0].String()); got != c.want+" 1 breaker open" {
			t.Errorf("at %d columns:\n got %s\nwant %s", c.width, got, c.want)
		}
	}
}

func TestNoAlertsIsSaidOnlyOfWhatWasSeenAndIsWell(t *testing.T) {
	for want, change := range map[string]func(*diagnose.Report){
		"Not everything was read: store eu-1": func(r *diagnose.Report) { r.Unread = []string{"store eu-1"} },
		"No source shows a dependency":        func(r *diagnose.Report) { r.Dependencies, r.Services = nil, []diagnose.Service{{Name: "a"}} },
		"Nothing can be judged yet":           func(r *diagnose.Report) { r.Dependencies[0].Figures = diagnose.Figures{} },
		"but users get errors":                func(r *diagnose.Report) { r.Users = &diagnose.Users{Answers: answers(0.4, 0.072)} },
		"but users wait longer":               func(r *diagnose.Report) { r.Users = &diagnose.Users{Answers: answers(0, 2)} },
	} {
		r := reportOf(healthy("a", "x"))
		s := newScreen(t, 80, 24, r).shows("✓ No alerts")
		change(r)
		s.send(r)
		s.shows(want).hides("No alerts").keys("tab", "tab").hides("No alerts")
	}
}

func TestWhatWasNotReadShowsInAnIncidentToo(t *testing.T) {
	r := incident()
	r.Unread, r.Notes = []string{"store eu-1"}, []string{"3 targets have no known metric"}
	newScreen(t, 80, 24, r).shows("read in part").keys("tab", "tab", "tab", "tab", "tab").shows("Not read: store eu-1", "3 targets have no known metric")
}

func TestACauseShowsItsEvidence(t *testing.T) {
	evidence := []string{
		"Restart credit-20:80.", "also fits: ledger", "390 ms in credit itself (usually 62 ms)", "10 ms in its dependencies",
		"INSTANCES OF credit", "credit-20:80 slow 50 48 0% 0% 9s 72ms", "credit-0:80", "and 22 more", "CALLERS OF credit", "risk slow",
	}
	s := newScreen(t, 80, 40, badInstance()).shows("→ Restart credit-20:80.", "w why").hides("Look at credit.")
	s.keys("w").shows(evidence...).keys("w", "enter").shows(evidence...)
	newScreen(t, 140, 50, badInstance()).shows(evidence...).keys("down").hides("INSTANCES OF")

	newScreen(t, 80, 24, badInstance()).shows("Why credit", "w shows the rest")

	var out strings.Builder
	if err := WriteReport(&out, badInstance()); err != nil {
		t.Fatal(err)
	}
	for _, want := range append(evidence, "Users of gateway: errors 0% (usually 0%), mean 400ms (usually 72ms)", "credit slow 30 50 48") {
		if !strings.Contains(squeeze(out.String()), want) {
			t.Errorf("%q is missing from:\n%s", want, &out)
		}
	}
}

func TestAFleetWithoutCallsShowsItsServices(t *testing.T) {
	s := newScreen(t, 80, 24, frontFails())
	s.shows("✗ web is failing", "→ Read its logs.", "web 40% of requests fail", "▌✗ web failing 50 48 40% 0%", "admin")
	s.keys("enter").shows("web fails 40% of its requests where no dependency has failed", "service_failing", "web:1 failing")
	s.keys("esc", "down", "enter").shows("admin 1 instance").hides("no dependency has failed")
}

func TestSelectingACauseWithoutARowGoesToItsService(t *testing.T) {
	r := frontFails()
	r.Dependencies = []diagnose.Dependency{healthy("web", "db")}
	newScreen(t, 80, 24, r).shows("Why web").keys("c").shows("[Services]", "▌✗ web")
}

func TestTheBannerNamesAnAlertsSubjectOnce(t *testing.T) {
	r := frontFails()
	r.Causes = nil
	newScreen(t, 80, 24, r).shows("✗ web: 40% of requests fail")
	r.Alerts[0].Message = "web is failing"
	newScreen(t, 80, 24, r).shows("Sources ✗ web is failing")
}
