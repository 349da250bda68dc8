package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/littlelaw"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/connections"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// Limits on the numbers given, which keep every size within littlelaw.MaxSlots.
const (
	maxSizeRate     = 1e9
	maxSizeSlots    = 1e7
	maxSizeMultiple = 1e4
)

type sizeFlags struct {
	sources    sourceFlags
	dependency string
	goal       sizing.Goal
	rejections string
	mean, p99  time.Duration
	burstiness float64
	queue      int
	wait       time.Duration
	limits     connections.Limits
	json       bool
}

func sizeCommand() *cobra.Command { return new(sizeFlags).command() }

func (f *sizeFlags) command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "size [SOURCE...]",
		Short: "Work out a pool size, from numbers or from live traffic",
		Long: `Work out the pool size of one instance, from numbers or from live traffic.

It prints four figures with their arithmetic, a table of sizes against expected
rejections, and YAML to paste into a policy file.

  little_p99  Little's Law: rate x P99 of the time that a call holds a slot
  minimum     the smallest pool that meets --rejections; needs the mean
  with_room   minimum for --headroom times the rate, and a caller that pauses
  suggested   the size to set: little_p99 with --headroom, and never under with_room`,
		Example: `  resiltop size --rate 500 --p99 141ms --mean 50ms
  resiltop size --dependency recommendations --times 5 --instances 4 127.0.0.1:9101`,
		RunE: f.run,
	}
	f.sources.add(cmd)
	f.limits = addLimitsFlag(cmd)
	flags := cmd.Flags()
	// A size needs more calls than a row on the screen does.
	f.sources.config.Window = 10 * time.Second
	flags.Lookup("window").DefValue = f.sources.config.Window.String()
	flags.Lookup("window").Usage = "time to measure a live source for; up to 5m gives better figures"
	flags.StringVar(&f.dependency, "dependency", "", "the dependency to size, as `NAME` or CALLER/NAME")
	flags.Float64Var(&f.goal.Rate, "rate", 0, "calls a second over all instances (default with a source: today's)")
	flags.Float64Var(&f.goal.Times, "times", 1, "plan for this multiple of the rate")
	flags.IntVar(&f.goal.Instances, "instances", 0, "instances that share the rate (default 1, or those read)")
	flags.Float64Var(&f.goal.Headroom, "headroom", sizing.DefaultHeadroom, "multiple of the rate that the suggested size holds")
	flags.StringVar(&f.rejections, "rejections", "0.1%", "`share` of calls that the minimum may reject")
	flags.DurationVar(&f.p99, "p99", 0, "P99 of the time that a call holds a slot, retries included")
	flags.DurationVar(&f.mean, "mean", 0, "mean of that time")
	flags.Float64Var(&f.burstiness, "burstiness", 1, "about how many calls arrive together")
	flags.IntVar(&f.queue, "queue", 0, "queue length to assume in the table (default none, or the source's)")
	flags.DurationVar(&f.wait, "wait", 0, "longest wait in that queue (default no limit, or the source's)")
	flags.BoolVar(&f.json, "json", false, "print JSON")
	return cmd
}

func (f *sizeFlags) run(cmd *cobra.Command, args []string) (err error) {
	live := f.sources.given(args)
	if err := cmp.Or(f.checkRanges(cmd), f.checkInputs(cmd, live)); err != nil {
		return err
	}
	var plans []sizePlan
	if live {
		plans, err = f.measure(cmd, args)
	} else {
		plans = []sizePlan{f.calculate(cmd)}
		err = f.addUpPools(plans, new(scrape.Snapshot))
	}
	if err != nil {
		return err
	}
	if slices.ContainsFunc(plans, func(p sizePlan) bool { return p.size() > maxSizeSlots }) {
		return errors.New("that comes to over ten million slots an instance; check the units of the rate and the times")
	}
	if f.json {
		err = cli.WriteJSON(cmd.OutOrStdout(), plans[0])
	} else {
		err = writeSizePlans(cmd.OutOrStdout(), plans)
	}
	if err == nil && !slices.ContainsFunc(plans, func(p sizePlan) bool { return p.size() > 0 }) {
		return errors.New("no size can be given, as the notes say; it takes healthy traffic, which loadgen run can send while this measures")
	}
	return err
}

func (f *sizeFlags) checkRanges(cmd *cobra.Command) error {
	number, percent := strings.CutSuffix(strings.TrimSpace(f.rejections), "%")
	// Text that is no number gives 0, which is out of range.
	f.goal.Rejections, _ = strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		f.goal.Rejections /= 100
	}
	for _, check := range []struct {
		flag string
		ok   bool
		want string
	}{
		{"rate", f.goal.Rate > 0 && f.goal.Rate <= maxSizeRate, "calls a second, over 0 and up to a billion"},
		{"times", f.goal.Times > 0 && f.goal.Times <= maxSizeMultiple, "a multiple over 0 and up to 10,000"},
		{"instances", f.goal.Instances >= 1, "1 or more"},
		{"headroom", f.goal.Headroom >= 1 && f.goal.Headroom <= 100, "a multiple from 1 to 100, such as 1.5"},
		{"rejections", f.goal.Rejections >= 1e-9 && f.goal.Rejections <= 0.5, "a share such as 0.1% or 0.001, over 0 and up to 50%"},
		{"p99", f.p99 > 0, "a time over 0, such as 141ms"},
		{"mean", f.mean > 0, "a time over 0, such as 50ms"},
		{"burstiness", f.burstiness >= 1 && f.burstiness <= maxSizeMultiple, "from 1 to 10,000"},
		{"queue", f.queue >= 0 && f.queue <= littlelaw.MaxQueue, "from 0 to 100,000"},
		{"wait", f.wait > 0, "a time over 0, such as 100ms"},
	} {
		if flag := cmd.Flags().Lookup(check.flag); flag.Changed && !check.ok {
			return fmt.Errorf("--%s is %s; want %s", check.flag, flag.Value, check.want)
		}
	}
	return nil
}

func (f *sizeFlags) checkInputs(cmd *cobra.Command, live bool) error {
	given := cmd.Flags().Changed
	switch {
	case live && (given("p99") || given("mean") || given("burstiness")):
		return errors.New("--p99, --mean and --burstiness are measured from a source; give either them or the source")
	case live:
		return nil
	case !given("rate") || !given("p99") && !given("mean"):
		return errors.New("give a source, or --rate with --p99, --mean or both, as in: resiltop size --rate 500 --p99 141ms --mean 50ms")
	case f.mean > 0 && f.p99/100 > f.mean:
		return fmt.Errorf("a P99 of %s cannot go with a mean of %s, as its slowest 1%% alone would make the mean higher; check the units", f.p99, f.mean)
	case given("wait") && f.queue == 0:
		return errors.New("--wait limits the time in a queue; give --queue too")
	}
	return nil
}

func (f *sizeFlags) calculate(cmd *cobra.Command) sizePlan {
	var estimate sizing.Estimate
	if f.mean > 0 {
		estimate.MeanSeconds = scrape.Known(f.mean.Seconds())
	}
	if f.p99 > 0 {
		estimate.P99Seconds = scrape.Known(f.p99.Seconds())
	}
	if cmd.Flags().Changed("burstiness") {
		estimate.Burstiness = scrape.Known(f.burstiness)
	}
	plan := newSizePlan(estimate.Plan(f.goal), littlelaw.Pool{Queue: f.queue, Wait: f.wait.Seconds()})
	plan.Instances = max(f.goal.Instances, 1)
	plan.Dependency = f.dependency
	if caller, name, ok := strings.Cut(f.dependency, "/"); ok {
		plan.Caller, plan.Dependency = caller, name
	}
	plan.target = cmp.Or(plan.Dependency, "the database")
	return plan
}
