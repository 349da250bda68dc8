package diagnose_test

import (
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/tuning/sizing"
)

func sizedRow(t *testing.T, r *diagnose.Report, name string) diagnose.Dependency {
	t.Helper()
	found, err := r.Find(name)
	if err != nil {
		t.Fatal(err)
	}
	return found[0]
}

func TestBelowAPoolThatRejectsThereIsNoSizeUntilItIsMended(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(f *simFleet) {
		f.addChain(patient(3), patient(0), patient(0))
		f.drive("gateway", 100)
		for _, r := range f.watch(12) {
			wantNoFigures(f.t, sizedRow(f.t, r, "risk").Sizing, "")
			wantNoFigures(f.t, sizedRow(f.t, r, "credit").Sizing, "")
		}
		r := f.after(1)
		wantNoFigures(f.t, sizedRow(f.t, r, "credit").Sizing, "as gateway -> orders turns calls away")
		wantMinimum(f.t, sizedRow(f.t, r, "orders").Sizing, 15)

		f.tune("gateway", "orders", func(p *resil.Policy) { p.Bulkhead.Size = 40 })
		wantMinimum(f.t, sizedRow(f.t, f.after(12), "credit").Sizing, 14)
	})
}

func TestBelowAnOpenBreakerTheSizeDoesNotShrink(t *testing.T) {
	t.Parallel()
	for caller, dependency := range map[string]string{"orders": "risk", "gateway": "orders"} {
		simulate(t, 1, func(f *simFleet) {
			f.addChain(patient(40), patient(40), patient(40))
			f.add("reports", 1, answersIn(millisecond), simLink{to: "risk", policy: patient(40)})
			f.drive("gateway", 90)
			f.drive("reports", 10)
			f.after(12)
			f.tune(caller, dependency, func(p *resil.Policy) { p.Degrade = true })
			credit := sizedRow(f.t, f.after(50), "credit")
			if s := credit.Sizing; !s.Baseline || s.Minimum.Or(0) < 13 || len(credit.Advice) > 0 {
				f.t.Errorf("cut off at %s: got %q %q, with advice %v", caller, s.Arithmetic, s.Notes, credit.Advice)
			}
		})
	}
}

func TestCallsOverARateLimitDoNotPassForTrafficThatArrives(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(f *simFleet) {
		limited := patient(2)
		limited.RateLimit.Rate = 50
		f.addChain(limited, patient(0), patient(0))
		f.drive("gateway", 400)
		credit := sizedRow(f.t, f.after(12), "credit")
		wantNoFigures(f.t, credit.Sizing, "as gateway -> orders turns calls away")
	})
}

func TestASmallCallersRejectionsHideNoSize(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(f *simFleet) {
		f.addChain(patient(40), patient(40), patient(40))
		f.add("reports", 1, answersIn(millisecond), simLink{to: "risk", policy: resil.Policy{Degrade: true}})
		f.drive("gateway", 100)
		f.drive("reports", 4)
		wantMinimum(f.t, sizedRow(f.t, f.after(10), "credit").Sizing, 14)
	})
}

func patient(size int) resil.Policy {
	return resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: size}}
}

func wantMinimum(t *testing.T, s *sizing.Sizes, want float64) {
	t.Helper()
	if got := s.Minimum.Or(0); got < want-2 || got > want+2 || s.Baseline {
		t.Errorf("minimum = %v, want %v: %q %q", got, want, s.Arithmetic, s.Notes)
	}
}

func wantNoFigures(t *testing.T, s *sizing.Sizes, why string) {
	t.Helper()
	if s.Minimum.IsKnown() || s.Suggested.IsKnown() {
		t.Errorf("there are figures: %q", s.Arithmetic)
	}
	wantText(t, strings.Join(s.Notes, " "), why)
}
