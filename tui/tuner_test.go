package tui

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/tuning"
	"github.com/resiltop/resiltop/tuning/sizing"
)

const testToken = "a-token-for-tests"

// service is a real guard behind a real admin endpoint.
type service struct {
	guard       *resil.Guard
	url         string
	requests    atomic.Int64
	loseAnswers atomic.Bool
}

func newService(t *testing.T, token string) *service {
	registry := resil.NewRegistry("orders")
	guard, err := registry.Guard("risk", resil.Policy{Bulkhead: resil.Bulkhead{Size: 60}})
	if err != nil {
		t.Fatal(err)
	}
	admin, err := registry.AdminHandler(token, resil.AdminLog(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	s := &service{guard: guard}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		if s.loseAnswers.Load() {
			admin.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		admin.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL + "/metrics"
	return s
}

func (s *service) hasSize(t *testing.T, want int) {
	t.Helper()
	if got := s.guard.Policy().Bulkhead.Size; got != want {
		t.Fatalf("the service's pool has %d slots, want %d", got, want)
	}
}

func reportOn(services ...*service) *diagnose.Report {
	d := healthy("orders", "risk")
	r, instance := reportOf(), d.PerInstance[0]
	d.PerInstance, d.Instances = nil, len(services)
	for _, s := range services {
		instance.Source = s.url
		d.PerInstance = append(d.PerInstance, instance)
		r.Sources = append(r.Sources, diagnose.Source{Source: s.url, URL: s.url, Up: true})
	}
	r.Dependencies = []diagnose.Dependency{d}
	return r
}

func tuningScreen(t *testing.T, r *diagnose.Report) *screen {
	client, err := tuning.NewClient(tuning.ClientConfig{Token: testToken})
	if err != nil {
		t.Fatal(err)
	}
	s := newScreen(t, 80, 24, r)
	s.tuner = &tuner{client: client, notify: s.notify, background: func(work func(context.Context) func()) { work(t.Context())() }}
	return s
}

func TestOneKeyOffersTheSuggestedSizeAndAsks(t *testing.T) {
	one, two := newService(t, testToken), newService(t, testToken)
	s := tuningScreen(t, reportOn(one, two)).hides("read-only")
	s.keys("a").shows("Change orders → risk?", "bulkhead.size from 60 to 106 on 2 instances", "ceil(500/s x 141 ms) = 71")
	s.keys("n").hides("Change orders")
	one.hasSize(t, 60)

	s.keys("a", "y").shows("Changed bulkhead.size of orders -> risk. Press u to undo.")
	one.hasSize(t, 106)
	two.hasSize(t, 106)

	s.keys("u").shows("from 106 to 60").keys("y").shows("Restored bulkhead.size")
	one.hasSize(t, 60)
	two.hasSize(t, 60)
	s.keys("u").shows("Nothing to undo")
}

func TestWithoutASuggestedSizeTheKeyOffersTheOneWithRoom(t *testing.T) {
	r := reportOn(newService(t, testToken))
	r.Dependencies[0].Sizing = &sizing.Sizes{Minimum: known(41), WithRoom: known(75)}
	tuningScreen(t, r).keys("a").shows("bulkhead.size from 60 to 75")
}

func TestQuittingDoesNotCutAChangeOrItsUndoingShort(t *testing.T) {
	one := newService(t, testToken)
	s := tuningScreen(t, reportOn(one)).keys("a")
	ended, quit := context.WithCancel(t.Context())
	quit()
	s.tuner.background = func(work func(context.Context) func()) { work(ended)() }
	s.keys("y")
	one.hasSize(t, 106)
	s.keys("u", "y")
	one.hasSize(t, 60)
}

func TestTheSameKeyTurnsOnAnAdaptiveLimitWhereThatIsAdvised(t *testing.T) {
	for _, hasPool := range []bool{true, false} {
		one, want := newService(t, testToken), resil.Bulkhead{Size: 60, Adaptive: true}
		r := reportOn(one)
		row := &r.Dependencies[0]
		row.Sizing.Baseline, row.Advice = true, []sizing.Advice{{Setting: diagnose.AdaptiveSetting, Message: "Turn it on."}}
		if !hasPool {
			row.Bulkhead, want.Size = nil, 106
		}
		s := tuningScreen(t, r).keys("a").shows("bulkhead.adaptive from false to true", "Turn it on.").keys("y")
		if got := one.guard.Policy().Bulkhead; got.Size != want.Size || !got.Adaptive {
			t.Errorf("the pool is %+v, want %+v", got, want)
		}
		if s.keys("u", "y"); one.guard.Policy().Bulkhead.Adaptive {
			t.Error("undo left it on")
		}
		one.hasSize(t, 60)
	}
}

func TestALimitIsShownAgainstItsCeiling(t *testing.T) {
	d := healthy("orders", "risk")
	d.Bulkhead.InUse, d.Bulkhead.Limit = known(6), known(7)
	r := reportOf(d)
	r.Services = []diagnose.Service{{Name: "orders", Instances: 1, Limit: known(12), Ceiling: known(200), Answers: diagnose.Answers{Rate: known(50)}}}
	s := newScreen(t, 120, 40, r).shows("6/7 of 60", "Limit 7 of 60")
	s.keys("tab", "tab", "tab", "tab").shows("LIMIT", "12 of 200").keys("enter").shows("Limit 12 of 200")
}

func TestEditWithATimeLimitThenReset(t *testing.T) {
	one := newService(t, testToken)
	s := tuningScreen(t, reportOn(one))
	s.keys("e").shows("Settings of orders → risk", "▌timeout 1.5s")
	s.keys("enter").typeText("soon").keys("enter").shows("want a duration with its unit")
	s.keys("esc", "enter").typeText(" 800ms ").keys("enter", "t").shows("from 1.5s to 800ms", "takes it back after 10 min").keys("y")
	if got := one.guard.Policy().Timeout.String(); got != "800ms" {
		t.Fatalf("the timeout is %s", got)
	}
	s.keys("e").shows("▌timeout 800ms ◆ configured 1.5s,", "min left").keys("r").shows("from 800ms to 1.5s").keys("y")
	if got := one.guard.Policy().Timeout.String(); got != "1.5s" {
		t.Fatalf("after the reset the timeout is %s", got)
	}
}

func TestAServiceNamedWithItsNamespaceIsTuned(t *testing.T) {
	for row, aliases := range map[string]map[string]string{"orders.eu": nil, "europe": {"orders.eu": "europe"}} {
		one := newService(t, testToken)
		r := reportOn(one)
		r.Dependencies[0].Caller = row
		s := tuningScreen(t, r)
		s.tuner.aliases = aliases
		s.keys("a", "y")
		one.hasSize(t, 106)
	}
}

func TestACallerWithADotInItsNameIsNotTakenForItsNeighbour(t *testing.T) {
	r := reportOn(newService(t, testToken))
	r.Dependencies = append(r.Dependencies, r.Dependencies[0])
	r.Dependencies[0].Caller = "orders.v2"
	tuningScreen(t, r).keys("/", "v", "2", "enter", "a").shows("Cannot tune", "not of orders.v2")
}

func TestAnAliasedServiceIsTunedAndAnotherCallersGuardIsNot(t *testing.T) {
	one := newService(t, testToken)
	r := reportOn(one)
	r.Dependencies[0].Caller = "shop"
	s := tuningScreen(t, r)
	s.keys("a").shows("Cannot tune shop -> risk", "of orders, not of shop").keys("y", "esc")
	one.hasSize(t, 60)

	s.tuner.aliases = map[string]string{"orders": "shop"}
	s.keys("a", "y")
	one.hasSize(t, 106)
	s.keys("u", "y")
	one.hasSize(t, 60)
}

func TestAnotherOperatorsChangeIsNotOverwritten(t *testing.T) {
	one, two := newService(t, testToken), newService(t, testToken)
	s := tuningScreen(t, reportOn(one, two)).keys("a")
	theirs := resiladmin.Change{Dependency: "risk", Set: map[string]string{"bulkhead.size": "7"}}
	if _, err := s.tuner.client.Apply(t.Context(), two.url, theirs); err != nil {
		t.Fatal(err)
	}
	s.keys("y").shows("on only 1 of 2 instances", two.url)
	s.keys("esc", "u", "y")
	one.hasSize(t, 60)
	two.hasSize(t, 7)
}

func TestAChangeWhoseAnswerWasLostCanBeUndone(t *testing.T) {
	one := newService(t, testToken)
	s := tuningScreen(t, reportOn(one)).keys("a")
	one.loseAnswers.Store(true)
	s.keys("y").shows("No instance confirms", "may have been made")
	one.hasSize(t, 106)
	one.loseAnswers.Store(false)
	s.keys("esc", "u", "y")
	one.hasSize(t, 60)
}

func TestAWrongTokenIsSaidAndNeverShown(t *testing.T) {
	one := newService(t, "another-token-altogether")
	tuningScreen(t, reportOn(one)).keys("a").shows("Cannot tune orders -> risk", "token").hides(testToken).keys("y")
	one.hasSize(t, 60)
}

func TestNoRequestIsMadeWhenTuningCannotBeRight(t *testing.T) {
	one := newService(t, testToken)
	for why, change := range map[string]func(*diagnose.Report){
		"risk has turned slow": func(r *diagnose.Report) {
			r.Dependencies[0].Sizing = &sizing.Sizes{Notes: []string{"risk has turned slow"}}
		},
		"No size to suggest":     func(r *diagnose.Report) { r.Dependencies[0].Sizing.Baseline = true },
		"does not read this":     func(r *diagnose.Report) { r.Sources[0].URL = "" },
		"only guards of the res": func(r *diagnose.Report) { r.Dependencies[0].PerInstance[0].Settings = nil },
		"the source is down":     func(r *diagnose.Report) { r.Dependencies[0].PerInstance[0].StaleSeconds = known(9) },
	} {
		r := reportOn(one)
		change(r)
		tuningScreen(t, r).keys("a").shows(why)
	}
	tuningScreen(t, reportOn(one)).keys("p", "a").shows("paused")
	newScreen(t, 80, 24, reportOn(one)).keys("a").shows("read-only", "set "+tuning.TokenVariable)
	if n := one.requests.Load(); n > 0 {
		t.Errorf("the service got %d requests", n)
	}
}

func TestDialogsAreUsableOnTheSmallestScreen(t *testing.T) {
	s := tuningScreen(t, reportOn(newService(t, testToken)))
	s.screen = area{width: 40, height: 10}
	s.keys("a").shows("from 60 to 106", "y apply n cancel")
	s.keys("n", "e", "end", "enter").typeText(strings.Repeat("x", 50)).keys("enter").shows("degrade", "want true or false", "esc cancel")
}
