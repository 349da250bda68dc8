package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/scrape"
)

// measure reads the sources for one window, and plans each dependency asked for.
func (f *sizeFlags) measure(cmd *cobra.Command, args []string) ([]sizePlan, error) {
	if cli.IsTerminal(cmd.ErrOrStderr()) {
		cmd.PrintErrf("Measuring for %s.\n", f.sources.config.Window)
	}
	var last *scrape.Snapshot
	var report *diagnose.Report
	analyzer := diagnose.NewAnalyzer()
	err := f.sources.observe(cmd.Context(), args, func(s *scrape.Snapshot) { last, report = s, analyzer.Observe(s) })
	if err != nil {
		return nil, err
	}
	for _, source := range report.Sources {
		if !source.Up {
			cmd.PrintErrln("Left out:", source.Problem)
		}
	}
	for _, what := range report.Unread {
		cmd.PrintErrln("Not read:", what)
	}
	chosen, err := report.Find(f.dependency)
	if err != nil {
		return nil, err
	}
	if len(chosen) > 1 && (f.json || f.goal.Rate > 0) {
		return nil, fmt.Errorf("--json and --rate are for one dependency; pick one with --dependency: %s", diagnose.NameAll(chosen))
	}
	plans := make([]sizePlan, len(chosen))
	for i := range chosen {
		plans[i] = f.planLive(cmd, &chosen[i])
	}
	return plans, f.addUpPools(plans, last)
}

func (f *sizeFlags) planLive(cmd *cobra.Command, d *diagnose.Dependency) sizePlan {
	sizes := d.Plan(f.goal)
	pool := sizes.Pool()
	if cmd.Flags().Changed("queue") {
		pool.Queue = f.queue
	}
	pool.Wait = cmp.Or(f.wait.Seconds(), pool.Wait)
	plan := newSizePlan(sizes, pool)
	plan.Caller, plan.Dependency, plan.target = d.Caller, d.Dependency, d.Target
	plan.todayRate, plan.todayInstances = d.SizedRate()
	plan.Instances = cmp.Or(f.goal.Instances, plan.todayInstances)
	if d.Sizing != nil && plan.Rate == d.Sizing.Rate {
		plan.Advice = d.Advice
	}
	return plan
}
