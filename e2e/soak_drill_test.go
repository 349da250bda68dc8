//go:build soak && linux

package e2e

import (
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/resiltop/resiltop/cmd/resiltop/demo"
	"github.com/resiltop/resiltop/fixtures"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/drill"
	"github.com/resiltop/resiltop/load/report"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning"
)

// runDrills takes one dependency through every fault, as loadgen drill does, beside
// the soak's own load. The shop is sound, so they must pass. It returns what they sent.
func runDrills(t *testing.T, shop *fixtures.Shop, client *tuning.Client, dependency string) *load.Tally {
	runner := drill.Runner{
		Plan: drill.Plan{Step: 8 * time.Second, Dependencies: []string{dependency}},
		Load: demo.Traffic{Browse: 1, Checkout: 1}.Plan(shop, time.Second), Rate: 50,
		Client: client,
	}
	runner.Load.Timeout = load.DefaultTimeout
	feed, err := scrape.Open(scrape.Config{Sources: shop.Sources(), Interval: runner.Interval()})
	check(t, err)
	defer feed.Close()
	runner.Options.Watcher, err = report.Watch(t.Context(), feed)
	check(t, err)
	file, err := os.Create(filepath.Join(t.TempDir(), "drill.jsonl"))
	check(t, err)
	defer file.Close()
	runner.Options.OpenFile = func() (io.Writer, error) { return file, nil }

	result, err := runner.Run(t.Context())
	check(t, err)
	for _, d := range result.Drills {
		t.Logf("drill of %s, %s: %s", d.Edge, d.Fault, d.Verdict)
	}
	if !result.Passed || len(result.Drills) != 3 {
		t.Errorf("the drills of %s did not pass", dependency)
		check(t, result.WriteText(t.Output()))
	}
	run, err := report.Read(file.Name())
	check(t, err)
	return &run.Result.Tally
}
