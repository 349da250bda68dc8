package sizing_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// rejectedWithPauses plays 200,000 calls of one slot time through a pool. The
// caller stops for pause once a second, and then makes all the calls that it owes.
func rejectedWithPauses(size int, rate, seconds, pause float64) float64 {
	const calls = 200_000
	random, ends := rand.New(rand.NewPCG(1, 2)), []float64{}
	var due, rejected float64
	for range calls {
		due += random.ExpFloat64() / rate
		now := max(due, float64(int(due))+pause)
		if ends = slices.DeleteFunc(ends, func(end float64) bool { return end <= now }); len(ends) < size {
			ends = append(ends, now+seconds)
		} else {
			rejected++
		}
	}
	return rejected / calls
}

func TestSuggestedHoldsHalfAsMuchAgainAndACallersPauses(t *testing.T) {
	for _, c := range []struct{ rate, seconds float64 }{
		{50, 0.0002}, {200, 0.0002}, {3000, 0.0002}, {500, 0.002}, {2, 0.05}, {20, 0.05}, {500, 0.05}, {5, 2},
	} {
		steady := scrape.Known(c.seconds)
		s := sizing.Estimate{MeanSeconds: steady, P99Seconds: steady}.Plan(sizing.Goal{Rate: c.rate})
		size := int(s.Suggested.Or(0))
		if got := rejectedWithPauses(size, 1.5*c.rate, c.seconds, 0.01); got > 0.001 {
			t.Errorf("%v: a pool of %d rejects %.2f%% at 1.5 times the rate", c, size, 100*got)
		}
		if got := rejectedWithPauses(size/2, 1.5*c.rate, c.seconds, 0.02); got < 0.001 {
			t.Errorf("%v: half of the %d suggested would do, even with longer pauses", c, size)
		}
		if len(s.Notes) > 0 {
			t.Errorf("%v has no slow tail: %q", c, s.Notes)
		}
	}
}

func TestSuggestedHoldsBurstsThatGrowWithTheTraffic(t *testing.T) {
	today := sizing.Estimate{MeanSeconds: scrape.Known(0.02), P99Seconds: scrape.Known(0.03), Burstiness: scrape.Known(20)}.Plan(sizing.Goal{Rate: 500})
	grown := today.Plan(sizing.Goal{Times: 1.5}, 500, 1)
	if today.Suggested != grown.Minimum || !strings.Contains(strings.Join(today.Arithmetic, "\n"), "burstiness 29.5") {
		t.Errorf("at 1.5 times the rate minimum is %v, and today:\n%q", grown.Minimum.Or(0), today.Arithmetic)
	}
}
