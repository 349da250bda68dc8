package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/capacity"
	"github.com/resiltop/resiltop/load/report"
)

type capacityFlags struct {
	plan        planFlags
	judge       judgeFlags
	search      capacity.Search
	json, quiet bool
}

func capacityCommand() *cobra.Command {
	var f capacityFlags
	cmd := &cobra.Command{
		Use:   "capacity [flags] URL | SCENARIO.yaml | TARGETS",
		Short: "Find the highest rate that meets the thresholds",
		Long: `Double the rate until a step fails, then close in on the highest that passes.
This overloads the target on purpose. After a failed step it sends the first rate
until the target is well again. A scenario's stages are not used.

Without a threshold on latency it uses 'p99<1s', and without one on errors
'errors<1%'. With --scrape and none on alerts or fallbacks it uses
'alerts=0'.
The exit status is 1 if no rate passed, if the target did not recover, or if
loadgen gave way before the target did.`,
		Example: `  loadgen capacity --threshold 'p99<250ms' http://localhost:8080/
  loadgen capacity --from 100 --to 5000 --step 30s --scrape localhost:9101 shop.yaml`,
		Args: oneTarget,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.Float64Var(&f.search.From, "from", 10, "the first `RATE`, which the target surely takes")
	flags.Float64Var(&f.search.To, "to", load.MaxRate, "the highest `RATE` to try")
	flags.DurationVar(&f.search.Step, "step", 10*time.Second, "how long each rate is held")
	flags.Float64Var(&f.search.Precision, "precision", 0.05, "stop when the answer is known within this `SHARE`")
	flags.DurationVar(&f.search.Recovery, "recovery", 2*time.Minute, "how long to wait for the target after a failed step")
	f.judge.add(cmd)
	f.plan.addUnpaced(cmd)
	flags.BoolVar(&f.json, "json", false, "print the result as JSON, with every step")
	flags.BoolVar(&f.quiet, "quiet", false, "show no progress")
	return cmd
}

func (f *capacityFlags) run(cmd *cobra.Command, args []string) error {
	if f.search.To > load.MaxRate {
		return fmt.Errorf("--to is over the limit of %s", show.Rate(load.MaxRate))
	}
	s, err := f.plan.scenario(cmd, args[0])
	if err != nil {
		return err
	}
	options, stop, err := f.judge.open(cmd.Context(), s)
	if err != nil {
		return err
	}
	defer stop()
	options.Thresholds = capacity.Thresholds(options.Thresholds, options.Watcher != nil)
	// Without this a step could end before the later steps of its flows come due, and never put the whole load on the target.
	think := s.Plan.LongestThink()
	f.search.Progress = func(line string) {
		if !f.quiet {
			cmd.PrintErrln(line)
		}
	}
	f.search.Progress(show.Text(fmt.Sprintf("Each step lasts %s and must meet %s, and errors<1%% unless those say otherwise", f.search.Step+think, options.Thresholds)))

	plan := s.Plan
	plan.ClosedLoop, plan.History = false, &load.History{}
	f.search.Try = func(ctx context.Context, rate float64, d time.Duration) (*report.Summary, error) {
		d += think
		plan.Stages = []load.Stage{load.Hold(rate, d)}
		run, err := report.Measure(ctx, plan, options)
		if err != nil {
			return nil, err
		}
		// A repeated sequence number or row could be answered from a cache.
		plan.Skip += uint32(rate*(plan.Warmup+d).Seconds()) + 1
		return report.Summarize(run), nil
	}
	result, err := f.search.Run(cmd.Context())
	if err != nil {
		return err
	}
	return exitStatus(writeResult(cmd.OutOrStdout(), result, f.json), result.Found())
}
