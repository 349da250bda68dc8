package proof

import (
	"testing"

	"github.com/resiltop/resiltop/scrape"
)

func TestATrialCountsTheCallsThatMetThePoolOfTheWorstInstance(t *testing.T) {
	instance := func(admitted, full, overRate float64) *scrape.Counts {
		c := &scrape.Counts{Arrivals: scrape.Known(admitted + full + overRate)}
		c.SlotTime.Count = scrape.Known(admitted)
		c.Calls[scrape.RejectedFull], c.Calls[scrape.RejectedRate] = scrape.Known(full), scrape.Known(overRate)
		return c
	}
	var trial Trial
	for _, c := range []*scrape.Counts{instance(4995, 5, 0), instance(4980, 20, 45000), instance(4990, 10, 0), instance(0, 0, 100)} {
		trial.keepWorst(c)
	}
	if trial.Calls != 5000 || trial.Rejected != 20 || trial.Rejections != scrape.Known(0.004) {
		t.Errorf("got %+v, want 20 of 5,000", trial)
	}
}

func TestLoweredAdaptiveLimitSpoilsATrial(t *testing.T) {
	for limit, want := range map[scrape.Value]bool{{}: false, scrape.Known(20): false, scrape.Known(8): true} {
		if why := whyNotValid(scrape.Instance{Bulkhead: &scrape.Bulkhead{Size: scrape.Known(20), Limit: limit}}, 20); (why != "") != want {
			t.Errorf("a limit of %v: %q", limit, why)
		}
	}
}
