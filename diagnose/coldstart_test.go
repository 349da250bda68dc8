package diagnose_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape"
)

// These tests open resiltop on services whose counters already hold an incident.

// addTickets adds web -> seats -> db, with two instances of seats. A fifth of web's requests call nothing.
func (f *simFleet) addTickets(webToSeats resil.Policy) {
	f.add("web", 1, answersIn(millisecond), simLink{to: "seats", policy: webToSeats, share: 0.8})
	f.add("seats", 2, answersIn(millisecond), simLink{to: "db"})
	f.add("db", 0, answersIn(25*millisecond))
}

func TestAnInstanceThatCannotBeReadIsNamedWhenTheFailedCallsNeverArrive(t *testing.T) {
	t.Parallel()
	breaker := resil.Breaker{FailureRate: 0.3, OpenFor: 2 * time.Second}
	for name, policy := range map[string]resil.Policy{"no breaker": {Timeout: time.Second}, "a breaker": {Timeout: time.Second, Breaker: breaker}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 24, func(f *simFleet) {
				f.addTickets(policy)
				f.drive("web", 50)
				time.Sleep(10 * time.Second)
				f.change("seats", func(s *simService) { s.instances[1].frozen = true })
				time.Sleep(2 * time.Second)
				frozen := "http://" + simHost("seats", 1) + "/metrics"
				r := f.after(8)
				wantCause(f.t, r, "seats is probably down on 1 of 2 instances: "+frozen)
				if i := slices.IndexFunc(r.Alerts, func(a diagnose.Alert) bool { return a.Kind == diagnose.SourceDown }); i < 0 || r.Alerts[i].Cause != "seats" {
					f.t.Errorf("the source is not listed under the cause:\n%s", describeReport(r))
				}

				// The timeouts are still in the window when it is back.
				f.change("seats", func(s *simService) { s.instances[1].frozen = false })
				for _, r := range f.watch(8) {
					if len(r.Causes) > 0 && !slices.Equal(r.Causes[0].Instances, []string{frozen}) {
						f.t.Fatalf("once it is back:\n%s", describeReport(r))
					}
				}
			})
		})
	}
}

func TestAnInstanceThatWasDeadBeforeTheLookIsNamed(t *testing.T) {
	t.Parallel()
	simulate(t, 30, func(f *simFleet) {
		f.addShop(resil.Policy{})
		f.change("orders", func(s *simService) { s.instances[2].down = true })
		time.Sleep(2 * time.Second)
		wantCause(f.t, f.check(), "orders is probably down on 1 of 3 instances: http://"+simHost("orders", 2))
	})
}

func TestASourceThatCannotBeReadIsNotBlamedForErrorsThatTheOthersAnswer(t *testing.T) {
	t.Parallel()
	simulate(t, 26, func(f *simFleet) {
		f.addTickets(resil.Policy{})
		f.add("mailer", 1, answersIn(millisecond))
		f.change("mailer", func(s *simService) { s.instances[0].down = true })
		f.change("seats", failing(0.5))
		f.drive("web", 50)
		wantCause(f.t, f.check(), "seats is failing (")
	})
}

func TestUsualFiguresComeOnlyFromCallsThatWereWatchedAndWell(t *testing.T) {
	t.Parallel()
	simulate(t, 25, func(f *simFleet) {
		f.addPair(1, simLink{policy: resil.Policy{Timeout: time.Second}})
		f.drive("shop", 40)
		time.Sleep(5 * time.Second)
		f.change("stock", slowedTo(500*millisecond))
		time.Sleep(10 * time.Second)
		r := f.check()
		wantCause(f.t, r, "stock is slow (")
		for _, a := range []diagnose.Answers{r.Users.Answers, r.Causes[0].Evidence.ByCaller[0].Answers} {
			if usual := []scrape.Value{a.UsualRate, a.UsualErrorShare, a.UsualMeanSeconds, a.UsualP99Seconds, r.Causes[0].Evidence.UsualOwnSeconds}; slices.ContainsFunc(usual, scrape.Value.IsKnown) {
				f.t.Errorf("in mid-incident, the usual figures are %v", usual)
			}
		}
		if message := r.Causes[0].Message; strings.Contains(message, " -> ") {
			f.t.Errorf("%q gives a figure from before", message)
		}

		f.change("stock", slowedTo(50*millisecond))
		time.Sleep(2 * time.Second)
		u := f.after(15).Users
		wantNear(f.t, "the usual rate", u.UsualRate, 40)
		wantNear(f.t, "the usual mean", u.UsualMeanSeconds, 0.055)
		wantNear(f.t, "the usual P99", u.UsualP99Seconds, 0.127)
	})
}

func TestAServiceThatTakesNoTimeItselfIsNotSlowWhenMoreOfItsRequestsMakeACall(t *testing.T) {
	t.Parallel()
	simulate(t, 27, func(f *simFleet) {
		f.addTickets(resil.Policy{})
		f.drive("web", 50)
		// An earlier incident leaves the counters with a mean far over today's.
		f.change("web", slowedTo(2*time.Second))
		time.Sleep(2 * time.Second)
		f.change("web", slowedTo(millisecond))
		f.change("web", func(s *simService) { s.links = []simLink{{to: "seats", share: 0.3}} })
		time.Sleep(20 * time.Second)
		f.change("web", func(s *simService) { s.links = []simLink{{to: "seats"}} })
		f.drive("web", 100)
		time.Sleep(time.Second)
		wantAlerts(f.t, f.check())
	})
}

func TestASurgeThatFillsAPoolIsNamed(t *testing.T) {
	t.Parallel()
	simulate(t, 28, func(f *simFleet) {
		f.add("shop", 1, answersIn(millisecond), simLink{to: "stock", policy: resil.Policy{Bulkhead: resil.Bulkhead{Size: 8, Queue: 100}}})
		f.add("stock", 0, answersIn(50*millisecond))
		f.drive("shop", 30)
		f.watch(40)
		f.drive("shop", 105)
		wantCause(f.t, f.after(8), "has too small a pool", "calls from shop rose from ")
		wantCause(f.t, f.check(), "has too small a pool", " calls a second, against an average of ")
	})
}

func TestCheckAfterAnIncidentDoesNotTakeItsFallbacksForTheUsualSpeed(t *testing.T) {
	t.Parallel()
	simulate(t, 29, func(f *simFleet) {
		f.addChain(resil.Policy{}, resil.Policy{}, resil.Policy{Timeout: 500 * millisecond, Breaker: resil.Breaker{OpenFor: 3 * time.Second}})
		f.services["risk"].links[0].fallback = popularItems
		f.change("orders", slowedTo(8*millisecond))
		f.drive("gateway", 30)
		time.Sleep(20 * time.Second)
		f.change("credit", slowedTo(30*time.Second))
		time.Sleep(15 * time.Second)
		f.change("credit", slowedTo(50*millisecond))
		time.Sleep(10 * time.Second)
		wantAlerts(f.t, f.check())
	})
}

func TestAFrozenInstanceBehindAnOpenBreakerIsNoOverload(t *testing.T) {
	t.Parallel()
	simulate(t, 31, func(f *simFleet) {
		f.addTickets(resil.Policy{Timeout: time.Second, Breaker: resil.Breaker{FailureRate: 0.2, OpenFor: time.Minute}})
		time.Sleep(15 * time.Second) // Idle time keeps the average rate low.
		f.drive("web", 40)
		time.Sleep(15 * time.Second)
		f.change("seats", func(s *simService) { s.instances[1].frozen = true })
		time.Sleep(6 * time.Second)
		wantCause(f.t, f.check(), "seats is probably down on 1 of 2 instances")
	})
}

func TestAnIncidentInTheCountersDoesNotHideOrBackdateTheNext(t *testing.T) {
	t.Parallel()
	for name, earlier := range map[string]func(*simService){"slow": slowedTo(300 * millisecond), "failing": failing(1)} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 32, func(f *simFleet) {
				f.addPair(1, simLink{})
				f.drive("shop", 25)
				time.Sleep(40 * time.Second)
				f.change("stock", earlier)
				time.Sleep(15 * time.Second)
				f.change("stock", func(s *simService) { s.simBehaviour = answersIn(50 * millisecond) })
				time.Sleep(5 * time.Second)
				wantAlertsThroughout(f.t, f.watch(17))
				began := time.Now()
				f.change("stock", slowedTo(400*millisecond))
				r := f.after(6)
				wantCause(f.t, r, "stock is slow (mean 5")
				if off := r.Causes[0].Since.Sub(began).Abs(); off > 2*time.Second {
					f.t.Errorf("its onset is off by %s", off)
				}
			})
		})
	}
}

func TestABreakerThatHasJustClosedLeavesNoBlameOnItsCaller(t *testing.T) {
	t.Parallel()
	simulate(t, 33, func(f *simFleet) {
		f.addTickets(resil.Policy{Timeout: time.Second, Breaker: resil.Breaker{FailureRate: 0.3, OpenFor: 15 * time.Second}})
		f.drive("web", 30)
		time.Sleep(10 * time.Second)
		f.change("db", slowedTo(time.Hour))
		time.Sleep(4 * time.Second)
		f.change("db", slowedTo(25*millisecond))
		for _, r := range f.watch(22) {
			if slices.ContainsFunc(r.Causes, func(c diagnose.Cause) bool { return c.Subject == "web" }) {
				f.t.Fatal(describeReport(r))
			}
		}
	})
}
