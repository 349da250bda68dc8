package tuning_test

import (
	"testing"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/tuning"
)

func sizedRow(t *testing.T, r *tuning.Report, name string) tuning.Dependency {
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
		wantNote(f.t, sizedRow(f.t, r, "credit").Sizing, "as gateway -> orders turns calls away")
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
