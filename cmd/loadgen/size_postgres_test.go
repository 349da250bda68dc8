package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/internal/testdb"
	"github.com/resiltop/resiltop/internal/testdb/stock"
	"github.com/resiltop/resiltop/internal/teststall"
	"github.com/resiltop/resiltop/littlelaw"
	"github.com/resiltop/resiltop/load/proof"
	"github.com/resiltop/resiltop/resil"
)

// others is the most connections that the exporter itself has.
const others = 3

func sizeOnPostgres(t testing.TB, pool resil.Bulkhead, mean time.Duration, flags string) (result proof.Result) {
	postgres := testdb.Postgres(t, "max_connections=200")
	service := stock.Start(t, postgres, adminToken, pool, mean)
	var out, errs bytes.Buffer
	root := rootCommand()
	root.SetOut(&out)
	root.SetErr(&errs)
	root.SetArgs(strings.Fields(fmt.Sprintf("size --json --scrape %s --scrape %s %s %s", service.URL+"/metrics", testdb.Exporter(t, postgres), flags, service.URL)))
	cli.Run(t.Context(), root)
	if err := json.Unmarshal(out.Bytes(), &result); err != nil {
		t.Fatal(err, &errs)
	}
	var text strings.Builder
	_ = result.WriteText(&text)
	t.Log("\n" + text.String())

	for _, trial := range result.Trials {
		open, size := trial.Connections.Or(math.Inf(1)), float64(trial.Size)
		if open > size+others || foundFull(trial) > 0.01 && open < size {
			t.Errorf("with a pool of %d, the server had %v connections", trial.Size, trial.Connections)
		}
	}
	if got := service.Guard.Policy().Bulkhead.Size; got != pool.Size {
		t.Errorf("the pool was left at %d", got)
	}
	return result
}

func foundFull(trial proof.Trial) float64 { return max(trial.Rejections.Or(0), trial.Waits.Or(0)) }

func TestSizeOnPostgres(t *testing.T) {
	if *prove == 0 {
		teststall.Run(t, quickProofOnPostgres)
		return
	}
	for name, pool := range map[string]resil.Bulkhead{"without a queue": {Size: 40}, "with a queue": {Size: 40, Queue: 50}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := sizeOnPostgres(t, pool, 40*time.Millisecond, fmt.Sprintf("--rate 300 --measure %s --step %s %s", *prove, *prove/3, *proveFlags))
			minimum := result.Sizing.Minimum.Or(0)
			// A size that over 0.1% of the calls find full shows that the best one is larger.
			nearBest := slices.ContainsFunc(result.Trials, func(trial proof.Trial) bool {
				best := float64(trial.Size + 1)
				return foundFull(trial) > 0.001 && minimum <= max(1.15*best, best+2)
			})
			if result.Verdict != proof.Held || !nearBest {
				t.Errorf("the verdict is %s; the minimum is within 15%% or 2 connections of the best size: %v", result.Verdict, nearBest)
			}
		})
	}
}

// The queries are long, so that a busy machine hardly changes them.
func quickProofOnPostgres(t testing.TB) {
	result := sizeOnPostgres(t, resil.Bulkhead{Size: 60, Queue: 20}, 400*time.Millisecond, "--rate 60 --warmup 3s --measure 7s --step 2s --timeout 30s --sizes 12,70")
	if len(result.Trials) != 2 {
		t.Fatal("not both sizes were tried")
	}
	// 400 calls give the rate only within 10%, and on a busy machine they come in bursts and take longer.
	best := float64(littlelaw.Traffic{Rate: 60, Mean: max(0.4, result.Sizing.MeanSeconds.Or(0)), Burstiness: result.Sizing.Burstiness.Or(1)}.Minimum(0.001))
	if minimum := result.Sizing.Minimum.Or(0); math.Abs(minimum-best) > 0.25*best {
		t.Errorf("minimum is %v, and the best size %v", minimum, best)
	}
	// Half the load fits in 12 connections, and waits for them. The rest finds the queue full.
	large, small := result.Trials[0], result.Trials[1]
	if large.Rejected > 0 || math.Abs(small.Rejections.Or(0)-0.5) > 0.25 || math.Abs(small.Waits.Or(0)-small.PredictedWaits.Or(0)) > 0.25 {
		t.Errorf("the trials are %+v", result.Trials)
	}
}
