package diagnose_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil"
)

// These tests are about what the report says of everyday faults, through real guards.

// addShop adds web -> orders -> (db, stock), with three instances of orders, and reports -> db.
func (f *simFleet) addShop(webToOrders resil.Policy) {
	f.add("web", 1, answersIn(5*millisecond), simLink{to: "orders", policy: webToOrders})
	f.add("orders", 3, answersIn(10*millisecond), simLink{to: "db"}, simLink{to: "stock"})
	f.add("reports", 1, answersIn(millisecond), simLink{to: "db"})
	f.add("db", 1, answersIn(20*millisecond))
	f.add("stock", 0, answersIn(20*millisecond))
	f.drive("web", 60)
	f.drive("reports", 10)
	wantAlertsThroughout(f.t, f.watch(10))
}

func wantNear(t *testing.T, what string, got interface{ Or(float64) float64 }, want float64) {
	t.Helper()
	if v := got.Or(-1); v < 0.7*want || v > 1.3*want {
		t.Errorf("%s is %v, want about %v", what, v, want)
	}
}

func TestTheFrontServicesOwnErrorsAreCriticalAndUsersAreHurt(t *testing.T) {
	t.Parallel()
	simulate(t, 40, func(f *simFleet) {
		f.addShop(resil.Policy{})
		f.change("web", failing(0.4))
		r := f.after(6)
		wantAlerts(f.t, r, "service_failing web")
		wantCause(f.t, r, "web is failing (")
		if u := r.Users; !u.Failing || u.UsualErrorShare.Or(1) > 0.01 || !slices.Equal(u.Services, []string{"reports", "web"}) || r.Causes[0].Severity != diagnose.Critical {
			f.t.Errorf("users are %+v:\n%s", u, describeReport(r))
		}
		wantNear(f.t, "users' errors", r.Users.ErrorShare, 0.4*60/70)
		wantNear(f.t, "its own errors", r.Causes[0].Evidence.OwnErrorShare, 0.4)
	})
}

func TestEvidenceSplitsOwnTimeFromTimeBelow(t *testing.T) {
	t.Parallel()
	simulate(t, 41, func(f *simFleet) {
		f.addShop(resil.Policy{})
		f.change("orders", slowedTo(200*millisecond))
		r := f.after(8)
		wantCause(f.t, r, "orders is slow (mean ")
		ev := r.Causes[0].Evidence
		// A lognormal's mean is 8% over its median here.
		wantNear(f.t, "own time", ev.OwnSeconds, 0.216)
		wantNear(f.t, "usual own time", ev.UsualOwnSeconds, 0.0108)
		wantNear(f.t, "time below", ev.BelowSeconds, 0.043)
		if len(ev.ByInstance) != 3 || len(ev.ByDependency) != 2 || len(ev.ByCaller) != 1 || !ev.ByCaller[0].Slow || ev.ByDependency[0].Slow {
			f.t.Errorf("the evidence is %+v", ev)
		}
	})
}

func TestADeadInstanceIsNamedAndSoIsTheBreakerThatSpreadsIt(t *testing.T) {
	t.Parallel()
	simulate(t, 42, func(f *simFleet) {
		f.addShop(resil.Policy{Breaker: resil.Breaker{FailureRate: 0.2, OpenFor: 3 * time.Second}})
		f.change("orders", func(s *simService) { s.instances[1].down = true })
		r := f.after(20)
		wantCause(f.t, r, "orders is down on 1 of 3 instances: http://orders-1.test", "the breaker of web -> orders opens for all of them")
		if got := r.Causes[0].Instances; len(got) != 1 || !strings.Contains(r.Causes[0].Action, got[0]) {
			f.t.Errorf("the instances are %q, and the advice %q", got, r.Causes[0].Action)
		}
	})
}

func TestACallerWhoseCallsAllSlowIsTheCause(t *testing.T) {
	t.Parallel()
	simulate(t, 43, func(f *simFleet) {
		f.addShop(resil.Policy{})
		f.change("orders", func(s *simService) {
			for _, in := range s.instances {
				in.lag = 200 * millisecond
			}
		})
		wantCause(f.t, f.after(5), "orders is slow in its calls to db and stock at once")
	})
}

func TestALoweredTimeoutIsTheCauseAlsoWhenItIsPassedOn(t *testing.T) {
	t.Parallel()
	for _, c := range [][2]string{{"risk", "credit"}, {"orders", "risk"}} {
		simulate(t, 44, func(f *simFleet) {
			f.addChain(resil.Policy{}, resil.Policy{}, resil.Policy{})
			f.services["risk"].links[0].fallback = popularItems
			f.drive("gateway", 50)
			f.watch(6)
			f.tune(c[0], c[1], func(p *resil.Policy) { p.Timeout = 30 * millisecond })
			r := f.after(6)
			wantCause(f.t, r, c[0]+" -> "+c[1]+" has too short a timeout: 1.5s -> 30ms")
			wantText(f.t, r.Causes[0].Action, "Put timeout back to 1.5s")
		})
	}
}

func TestAFloodersPoolIsNotToBeEnlarged(t *testing.T) {
	t.Parallel()
	simulate(t, 45, func(f *simFleet) {
		f.addShop(resil.Policy{})
		f.tune("reports", "db", func(p *resil.Policy) { p.Bulkhead.Size = 20 })
		f.drive("reports", 150)
		f.change("db", slowedTo(250*millisecond))
		r := f.after(8)
		wantCause(f.t, r, "db is overloaded: calls from reports rose from ")
		wantText(f.t, r.Causes[0].Action, "hold it back")
		row := sizedRow(f.t, r, "reports/db")
		wantText(f.t, strings.Join(row.Sizing.Notes, " "), "db is overloaded", "a bigger pool is not the cure")
		for _, a := range r.Alerts {
			if strings.Contains(a.Action, "Raise") || len(row.Advice) != 1 || row.Advice[0].Setting != "bulkhead.adaptive" {
				f.t.Errorf("%s advises %q, and sizing %v", a.Kind, a.Action, row.Advice)
			}
		}
	})
}

func TestAPoolOfTheMinimumOrTheSuggestedSizeRaisesNoAlert(t *testing.T) {
	t.Parallel()
	simulate(t, 46, func(f *simFleet) {
		f.addPair(1, simLink{})
		f.drive("shop", 100)
		sizes := f.after(20).Dependencies[0].Sizing
		for _, size := range []float64{sizes.Minimum.Or(1), sizes.Suggested.Or(1)} {
			f.tune("shop", "stock", func(p *resil.Policy) { p.Bulkhead.Size = int(size) })
			wantAlertsThroughout(f.t, f.watch(60))
		}
	})
}

func TestTimeoutsFromTooShortADeadlineAboveAreNoErrorsOfAHealthyDatabase(t *testing.T) {
	t.Parallel()
	simulate(t, 47, func(f *simFleet) {
		f.addTickets(resil.Policy{Timeout: time.Second})
		f.drive("web", 50)
		f.watch(6)
		f.tune("web", "seats", func(p *resil.Policy) { p.Timeout = 15 * millisecond })
		r := f.after(7)
		wantCause(f.t, r, "web -> seats has too short a timeout")
		if row := sizedRow(f.t, r, "seats/db"); row.ErrorShare.Or(1) > 0.01 || row.CutShortShare.Or(0) < 0.8 {
			f.t.Errorf("%v of the calls to db are errors, and %v are cut short", row.ErrorShare, row.CutShortShare)
		}
		if row := sizedRow(f.t, r, "web/seats"); row.ErrorShare.Or(0) < 0.8 {
			f.t.Errorf("%v of the calls to seats are errors", row.ErrorShare)
		}
	})
}

func TestFiguresOfAFaultLeaveOutTheStepInWhichItBegan(t *testing.T) {
	t.Parallel()
	simulate(t, 48, func(f *simFleet) {
		f.addPair(1, simLink{})
		f.drive("shop", 200)
		f.watch(6)
		time.Sleep(700 * millisecond)
		f.change("stock", failing(1))
		wantCause(f.t, f.after(3), "stock is failing (100% of attempts fail")
	})
}

func TestATimeoutThatIsPutBackLeavesNoBlameOnItsDependency(t *testing.T) {
	t.Parallel()
	simulate(t, 49, func(f *simFleet) {
		f.addTickets(resil.Policy{Timeout: time.Second})
		f.drive("web", 50)
		f.watch(6)
		f.tune("web", "seats", func(p *resil.Policy) { p.Timeout = 15 * millisecond })
		f.watch(5)
		time.Sleep(700 * millisecond)
		f.tune("web", "seats", func(p *resil.Policy) { p.Timeout = time.Second })
		for _, r := range f.watch(10) {
			if slices.ContainsFunc(r.Causes, func(c diagnose.Cause) bool { return c.Kind != "setting" }) {
				f.t.Fatal(describeReport(r))
			}
		}
	})
}

func TestASlowInstanceIsGivenWithItsOwnTimes(t *testing.T) {
	t.Parallel()
	simulate(t, 50, func(f *simFleet) {
		f.addTickets(resil.Policy{})
		f.drive("web", 80)
		f.watch(8)
		f.change("seats", func(s *simService) { s.instances[1].extraWork = 320 * millisecond })
		wantCause(f.t, f.after(8), "seats is slow on 1 of 2 instances", " ms -> 3")
	})
}

func TestUsersAreSlowedByOneSlowInstanceThoughTheEntryServiceHasNoVerdict(t *testing.T) {
	t.Parallel()
	simulate(t, 51, func(f *simFleet) {
		f.add("web", 1, simBehaviour{median: 40 * millisecond, spread: 0.7}, simLink{to: "seats"})
		f.add("seats", 3, answersIn(10*millisecond))
		f.drive("web", 60)
		usual := f.after(12).Users.UsualMeanSeconds.Float()
		f.change("seats", func(s *simService) { s.instances[1].extraWork = 130 * millisecond })
		r := f.after(25)
		wantCause(f.t, r, "seats is slow on 1 of 3 instances")
		if u := r.Users; !u.Slow || u.UsualMeanSeconds.Or(1) > 1.25*usual {
			f.t.Errorf("users usually waited %v, and are now %+v", usual, u)
		}
	})
}
