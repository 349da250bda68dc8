package tui_test

import (
	"os"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tui"
)

func ExampleWriteReport() {
	row := diagnose.Dependency{Edge: diagnose.Edge{Caller: "orders", Dependency: "risk"}, Instances: 1}
	row.Rate, row.P99Seconds = scrape.Known(500), scrape.Known(0.141)
	report := &diagnose.Report{Sources: []diagnose.Source{{Source: "orders:9101", Up: true}}, Dependencies: []diagnose.Dependency{row}}
	if err := tui.WriteReport(os.Stdout, report); err != nil {
		panic(err)
	}
	// Output:
	// 0 breakers open, 0 alerts, 1 of 1 source up
	//
	// CALLER -> DEPENDENCY  BREAKER     RATE   ERR  FALLBACK   MEAN    P99  POOL   SLOTS  REJECTED  SUGG   AMP
	// orders -> risk        -            500     -         -      -  141ms     -       -         -     -     -
}
