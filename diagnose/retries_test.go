package diagnose_test

import (
	"slices"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil"
)

// 15% of the attempts time out, so calls take 1.17 attempts. Their retries
// come 3 s late, and so outlast the load.
func TestRetriesThatOutlastTheirTrafficAreNoAmplification(t *testing.T) {
	t.Parallel()
	for seed, remaining := range []float64{0, 5} {
		simulate(t, uint64(seed), func(f *simFleet) {
			retry := resil.Retry{Attempts: 3, Backoff: 2 * time.Second, NoJitter: true, Multiplier: 1, Budget: 1}
			f.addPair(1, simLink{policy: resil.Policy{Timeout: time.Second, Retry: retry}})
			f.change("stock", func(s *simService) { s.tail, s.tailTime = 0.15, 2*time.Second })
			stop := f.drive("shop", 100)
			if remaining > 0 {
				f.drive("shop", remaining)
			}
			f.watch(15)
			time.Sleep(400 * millisecond)
			stop()
			for _, r := range f.watch(12) {
				row := r.Dependencies[0]
				raised := slices.ContainsFunc(r.Alerts, func(a diagnose.Alert) bool { return a.Kind == diagnose.RetryAmplification })
				if raised || row.Rate.Or(0) >= 4 && row.Amplification.Or(0) > 1.5 && !row.AmplificationAtMost {
					f.t.Fatalf("amplification is %v:\n%s", row.Amplification.Or(0), describeReport(r))
				}
			}
		})
	}
}
