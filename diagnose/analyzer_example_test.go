package diagnose_test

import (
	"fmt"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

// Snapshots usually come from a [scrape.Feed].
func ExampleAnalyzer() {
	window := scrape.Counts{Seconds: 5, FallbackSuccesses: scrape.Known(200)}
	window.Calls[scrape.RejectedOpen] = scrape.Known(200)
	snapshot := &scrape.Snapshot{At: time.Now(), Edges: []scrape.Edge{{
		Caller: "gateway", Dependency: "recommendations",
		Instances: []scrape.Instance{{Breaker: &scrape.Breaker{State: scrape.Opened}, Window: window}},
	}}}

	for _, alert := range diagnose.NewAnalyzer().Observe(snapshot).Alerts {
		fmt.Println(alert.Kind, "on", alert.Edge)
		fmt.Println(alert.Message)
	}
	// Output:
	// silent_open_breaker on gateway -> recommendations
	// the breaker is open and refuses 40/s; fallbacks answer 100% of the failed calls
}
