package sizing_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// creditAt is healthy traffic. At 100/s its minimum is 14, and its P99 141 ms.
func creditAt(rate float64) traffic { return traffic{independent(rate), lognormal(0.05, 0.5)} }

func patient(size int) resil.Policy {
	return resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: size}}
}

func wantMinimum(t *testing.T, s *sizing.Sizes, want float64) {
	t.Helper()
	if got := s.Minimum.Or(0); math.Abs(got-want) > max(2, 0.1*want) || s.Baseline {
		t.Errorf("minimum = %v, want %v: %q %q", got, want, s.Arithmetic, s.Notes)
	}
}

func wantNote(t *testing.T, s *sizing.Sizes, text string) {
	t.Helper()
	if !strings.Contains(strings.Join(s.Notes, "\n"), text) {
		t.Errorf("notes %q do not say %q", s.Notes, text)
	}
}

func wantNoFigures(t *testing.T, s *sizing.Sizes, why string) {
	t.Helper()
	if s.LittleP99.IsKnown() || s.Minimum.IsKnown() || s.Suggested.IsKnown() {
		t.Errorf("there are figures: %q", s.Arithmetic)
	}
	wantNote(t, s, why)
}

func TestFiveSecondsOfHealthyTrafficGiveAllThreeFigures(t *testing.T) {
	for seed, pool := range []int{0, 3, 20, 100} {
		withRig(t, uint64(seed), patient(pool), func(t *testing.T, r *sizingRig) {
			r.drive(creditAt(300))
			time.Sleep(time.Second)
			s := r.after(5)
			wantMinimum(t, s, 28)
			if little, suggested := s.LittleP99.Or(0), s.Suggested.Or(0); math.Abs(little-43) > 10 || math.Abs(suggested-1.5*little) > 1.5 {
				t.Errorf("from a pool of %d: %q, want about 43 and 64", pool, s.Arithmetic)
			}
		})
	}
}

func TestThinDataGivesNoFigureAndThenARoughOne(t *testing.T) {
	withRig(t, 1, patient(0), func(t *testing.T, r *sizingRig) {
		r.interval = 5 * time.Second
		r.drive(traffic{independent(10), lognormal(0.05, 1)})
		wantNoFigures(t, r.after(15), "Too few calls")
		if s := r.after(15); !s.Rough || !s.Suggested.IsKnown() {
			t.Errorf("after 300 calls: %+v", s)
		}
		if s := r.after(150); s.Rough || !s.Suggested.IsKnown() {
			t.Errorf("after 1,800 calls: %+v", s)
		}
	})
}

func TestFiguresAreSteady(t *testing.T) {
	withRig(t, 1, patient(8), func(t *testing.T, r *sizingRig) {
		r.drive(creditAt(100))
		last, changes := r.after(20), 0
		r.watch(80, func(d diagnose.Dependency) {
			wantMinimum(t, d.Sizing, 14)
			if d.Sizing.Minimum != last.Minimum || d.Sizing.Suggested != last.Suggested {
				changes++
			}
			last = d.Sizing
		})
		if changes > 3 {
			t.Errorf("the figures changed %d times in 80 scrapes", changes)
		}
	})
}

func TestAChangeOfTrafficIsFollowedNotAveraged(t *testing.T) {
	withRig(t, 1, patient(14), func(t *testing.T, r *sizingRig) {
		r.drive(creditAt(50))
		wantMinimum(t, r.after(40), 9)
		r.drive(creditAt(300))
		s := r.after(8)
		wantMinimum(t, s, 28)
		if math.Abs(s.Rate.Or(0)-300) > 30 || s.Burstiness.Or(0) != 1 {
			t.Errorf("8 s after a rise to 300/s: %q", s.Arithmetic)
		}
		r.drive(creditAt(50))
		s = r.after(15)
		wantMinimum(t, s, 28)
		wantNote(t, s, "Traffic has been lighter")
		wantMinimum(t, r.after(20), 9)
	})
}

func TestFiguresOutlastAPauseAndARestart(t *testing.T) {
	withRig(t, 1, patient(20), func(t *testing.T, r *sizingRig) {
		r.drive(creditAt(100))
		r.after(15)
		r.stop()
		r.after(1)
		r.start(patient(20))
		r.watch(40, func(d diagnose.Dependency) { wantMinimum(t, d.Sizing, 14) })
		r.drive(creditAt(100))
		r.watch(15, func(d diagnose.Dependency) { wantMinimum(t, d.Sizing, 14) })
		if rate := r.after(1).Rate.Or(0); math.Abs(rate-100) > 10 {
			t.Errorf("the pause was averaged into the rate: %v", rate)
		}
	})
}

func TestABacklogThatDrainsOnceIsNotSizedForButOneThatKeepsComingIs(t *testing.T) {
	withRig(t, 1, patient(20), func(t *testing.T, r *sizingRig) {
		drain := func() {
			for range 100 {
				r.running.Go(func() { r.call(50 * time.Millisecond) })
			}
		}
		r.drive(creditAt(100))
		r.after(10)
		drain()
		row := r.watch(12, func(d diagnose.Dependency) { wantMinimum(t, d.Sizing, 14) })
		wantNote(t, row.Sizing, "one-off spike")
		for range 4 {
			drain()
			r.after(4)
		}
		if s := r.after(8); s.Minimum.Or(0) < 100 || s.Minimum.Or(0) > 140 {
			t.Errorf("after five bursts of 100: %q", s.Arithmetic)
		}
	})
}

// slowdowns are ways in which credit turns slow.
var slowdowns = []struct {
	name   string
	policy resil.Policy
	takes  func(*rand.Rand) float64
}{
	{"30 s, no bulkhead", patient(0), always(30)},
	{"30 s, a pool", patient(20), always(30)},
	{"30 s, a small pool", patient(2), always(30)},
	{"30 s, a timeout", resil.Policy{Timeout: 500 * time.Millisecond, Bulkhead: resil.Bulkhead{Size: 20, Queue: 10}}, always(30)},
	{"30 s, a breaker", resil.Policy{Timeout: 500 * time.Millisecond, Retry: resil.Retry{Attempts: 2}, Breaker: resil.Breaker{OpenFor: 3 * time.Second}}, always(30)},
	{"four times", patient(0), lognormal(0.2, 0.5)},
	{"a tenth of the calls", patient(0), rarely(0.1, 3, lognormal(0.05, 0.5))},
	{"twice", patient(10), lognormal(0.1, 0.5)},
}

func TestNoBiggerPoolIsEverAdvisedForADependencyThatHasTurnedSlow(t *testing.T) {
	for seed, slow := range slowdowns {
		t.Run(slow.name, func(t *testing.T) {
			withRig(t, uint64(seed), slow.policy, func(t *testing.T, r *sizingRig) {
				r.drive(creditAt(100))
				last := r.after(12)
				wantMinimum(t, last, 14)
				noBigger := func(d diagnose.Dependency) {
					// The healthy figures are 14 and 22, and are still being refined.
					s := d.Sizing
					if s.Minimum.Or(0) > 16 || s.Suggested.Or(0) > 26 || s.Baseline && s.Suggested.Or(0) > last.Suggested.Or(0) {
						t.Fatalf("%q, and a second before %q", s.Arithmetic, last.Arithmetic)
					}
					last = s
				}
				time.Sleep(inSeconds(r.random.Float64()))
				r.drive(traffic{independent(100), slow.takes})
				row := r.watch(35, noBigger)
				if !row.Sizing.Baseline || !row.Sizing.Suggested.IsKnown() || len(row.Advice) > 0 {
					t.Errorf("in the incident: %+v, with advice %v", row.Sizing, row.Advice)
				}
				wantNote(t, row.Sizing, "not the cure")
				r.drive(creditAt(100))
				wantMinimum(t, r.watch(45, noBigger).Sizing, 14)
			})
		})
	}
}

func TestOpenedInTheMiddleOfAnIncidentThereIsNoFigure(t *testing.T) {
	for seed, slow := range slowdowns[:len(slowdowns)-1] {
		t.Run(slow.name, func(t *testing.T) {
			withRig(t, uint64(seed), slow.policy, func(t *testing.T, r *sizingRig) {
				r.drive(creditAt(600))
				time.Sleep(15 * time.Second)
				r.drive(traffic{independent(50), slow.takes})
				for _, wait := range []time.Duration{time.Second, 25 * time.Second} {
					time.Sleep(wait)
					row := r.watch(8, func(d diagnose.Dependency) { wantNoFigures(t, d.Sizing, "") })
					wantNote(t, row.Sizing, "no healthy baseline")
					r.closeResiltop()
				}
			})
		})
	}
}

func TestOpenedAfterASpellOfQuickFallbacksBelowThereIsAFigure(t *testing.T) {
	withRig(t, 1, patient(100), func(t *testing.T, r *sizingRig) {
		for _, phase := range []traffic{creditAt(100), {independent(100), lognormal(0.003, 0.3)}, creditAt(100)} {
			r.drive(phase)
			time.Sleep(15 * time.Second)
		}
		wantMinimum(t, r.watch(10, func(diagnose.Dependency) {}).Sizing, 14)
	})
}

func TestWhenThePastCannotBeToldFromASlowdownTheNoteSaysSo(t *testing.T) {
	withRig(t, 1, patient(100), func(t *testing.T, r *sizingRig) {
		for _, takes := range []float64{0.003, 0.3} {
			r.drive(traffic{independent(100), lognormal(takes, 0.3)})
			time.Sleep(15 * time.Second)
		}
		wantNoFigures(t, r.after(10), "If this is their usual speed")
	})
}

func TestACreepingSlowdownIsNotFollowed(t *testing.T) {
	withRig(t, 1, patient(0), func(t *testing.T, r *sizingRig) {
		r.interval = 5 * time.Second
		start := time.Now()
		r.drive(traffic{independent(20), func(*rand.Rand) float64 { return 0.25 * math.Exp2(max(0, time.Since(start).Minutes()-1)/3) }})
		// By the end it is four times slower, which would take 36 slots.
		r.watch(420, func(d diagnose.Dependency) {
			if d.Sizing.Minimum.Or(0) > 19 {
				t.Fatalf("after %s: %q", time.Since(start), d.Sizing.Arithmetic)
			}
		})
	})
}

func TestAP99ThatIsOnlyTheTimeoutGivesNoFigure(t *testing.T) {
	withRig(t, 1, resil.Policy{Timeout: 1500 * time.Millisecond}, func(t *testing.T, r *sizingRig) {
		r.drive(traffic{independent(200), rarely(0.03, 30, always(0.01))})
		time.Sleep(5 * time.Second)
		r.watch(15, func(d diagnose.Dependency) { wantNoFigures(t, d.Sizing, "") })
		wantNote(t, r.after(1), "only the timeout")
	})
}

func TestATimeoutIsNotCalledTightWhenAFaultFurtherDownExplainsIt(t *testing.T) {
	for _, deeper := range []bool{false, true} {
		var s sizing.Sizer
		in := scrape.Instance{Policy: &resil.Policy{Timeout: time.Second}, Step: scrape.Counts{Seconds: 1, Arrivals: scrape.Known(100)}}
		in.Step.Calls[scrape.Success], in.Step.Calls[scrape.Timeout] = scrape.Known(80), scrape.Known(20)
		in.Step.SlotTime.Count = scrape.Known(100)
		for second := range int64(5) {
			in.At = time.Unix(second, 0)
			s.Observe(&in, sizing.State{TimeoutsExplained: deeper})
		}
		if advised := len(s.Advice()) > 0; advised == deeper {
			t.Errorf("with a fault further down %v, the advice is %v", deeper, s.Advice())
		}
	}
}

func TestAdviceNamesTheSettingsThatDoNotFit(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		policy        resil.Policy
		setting, want string
	}{
		{resil.Policy{Timeout: time.Second, Bulkhead: resil.Bulkhead{Size: 25, Queue: 20, Wait: 100 * ms}}, "", ""},
		{resil.Policy{Timeout: time.Second}, "", ""},
		{resil.Policy{Timeout: time.Second, Bulkhead: resil.Bulkhead{Size: 5}}, "bulkhead.size", "Raise it to 2"},
		{resil.Policy{Timeout: time.Second, Bulkhead: resil.Bulkhead{Size: 500}}, "bulkhead.size", "lower it to 2"},
		{resil.Policy{Timeout: time.Second, Bulkhead: resil.Bulkhead{Size: 20, Queue: 1000, Wait: 100 * ms}}, "bulkhead.queue", "the wait of 100 ms"},
		{resil.Policy{Timeout: time.Second, Deadline: time.Second, Bulkhead: resil.Bulkhead{Size: 20, Queue: 1000, Wait: time.Second}}, "bulkhead.queue", "the deadline of 1 s"},
		{resil.Policy{Timeout: 30 * time.Second}, "timeout", "far over"},
		{resil.Policy{Timeout: 170 * ms}, "timeout", "close to the P99"},
		{resil.Policy{Timeout: 100 * ms}, "timeout", "cuts off"},
	} {
		withRig(t, 1, c.policy, func(t *testing.T, r *sizingRig) {
			r.interval = 5 * time.Second
			r.drive(creditAt(100))
			advice := r.watch(25, nil).Advice
			if c.want == "" && len(advice) == 0 {
				return
			}
			if len(advice) != 1 || advice[0].Setting != c.setting || !strings.Contains(advice[0].Message, c.want) {
				t.Errorf("%s: advice %q, want %q", c.policy, advice, c.want)
			}
		})
	}
}
