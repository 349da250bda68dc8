package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/proof"
	"github.com/resiltop/resiltop/tuning"
)

const (
	maxTrialSizes                  = 50
	minProofLength, maxProofLength = time.Second, time.Hour
)

type sizeFlags struct {
	plan       planFlags
	proof      proof.Proof
	sources    []string
	httpConfig string
	admin      adminFlags
	json       bool
}

func sizeCommand() *cobra.Command {
	var f sizeFlags
	cmd := &cobra.Command{
		Use:   "size [flags] URL | SCENARIO.yaml | TARGETS",
		Short: "Prove a pool size under load",
		Long: `Send a steady load, work out the pool size from the service's metrics, then set
one size after another and measure each beside its prediction. The smallest sizes
reject calls on purpose. A scenario's stages are not used.

The admin token comes from $` + tuning.TokenVariable + `. The pool is put back on every exit,
and by the service itself if loadgen is killed. The exit status is 0 only if the
minimum, or the next size up that was tried, rejected at most 0.2% of its calls.`,
		Example: `  loadgen size --rate 500 --scrape localhost:9101 --dependency recommendations http://localhost:9101/browse
  loadgen size --rate 200 --dependency recommendations --sizes 15,20,30 examples/scenarios/shop.yaml`,
		Args: oneTarget,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.Float64Var(&f.proof.Rate, "rate", 0, "requests a second (required, unless a scenario has one steady rate)")
	flags.StringArrayVar(&f.sources, "scrape", nil, "the metrics `SOURCE` of an instance that has the guard; repeat it, or use commas")
	flags.StringVar(&f.proof.Dependency, "dependency", "", "the dependency to size, as `NAME` or CALLER/NAME")
	flags.DurationVar(&f.proof.Measure, "measure", time.Minute, "how long to measure before sizing")
	flags.DurationVar(&f.proof.Step, "step", 30*time.Second, "how long to measure each size")
	flags.IntSliceVar(&f.proof.Sizes, "sizes", nil, "the `SIZES` to try (default: little_p99, minimum, suggested, today's, and one that rejects 1%)")
	flags.StringVar(&f.httpConfig, "scrape-config", "", "credentials and TLS settings for --scrape, in a Prometheus HTTP client `FILE`")
	f.admin.add(cmd)
	f.plan.addUnpaced(cmd)
	flags.BoolVar(&f.json, "json", false, "print the result as JSON")
	return cmd
}

func (f *sizeFlags) run(cmd *cobra.Command, args []string) error {
	s, err := f.plan.unpaced(cmd, args[0])
	if err != nil {
		return err
	}
	f.proof.Plan = s.Plan
	if f.sources = splitSources(f.sources); len(f.sources) == 0 {
		f.sources = s.Scrape
	}
	if stages := s.Plan.Stages; !cmd.Flags().Changed("rate") && len(stages) == 1 && stages[0].From == stages[0].To {
		f.proof.Rate = stages[0].To
	}
	if err := f.check(); err != nil {
		return err
	}
	if err := f.connect(); err != nil {
		return err
	}
	defer f.proof.Feed.Close()
	f.proof.Progress = func(line string) { cmd.PrintErrln(line) }

	result, err := f.proof.Run(cmd.Context())
	if err != nil && result == nil && cmd.Flags().Changed("scrape") && len(s.Scrape) > 0 {
		err = fmt.Errorf("%w (--scrape has replaced the scenario's sources)", err)
	}
	if result == nil {
		return err
	}
	return exitStatus(errors.Join(err, writeResult(cmd.OutOrStdout(), result, f.json)), result.Verdict == proof.Held)
}

func (f *sizeFlags) check() error {
	p := &f.proof
	switch {
	case !(p.Rate > 0 && p.Rate <= load.MaxRate):
		return fmt.Errorf("give the traffic to size for with --rate, over 0 and up to %d requests a second", load.MaxRate)
	case len(f.sources) == 0:
		return errors.New("give the metrics of the service that has the pool, as in --scrape localhost:9101")
	case min(p.Measure, p.Step) < minProofLength || max(p.Measure, p.Step) > maxProofLength:
		return fmt.Errorf("--measure is %s and --step is %s; each must be from 1s to 1h", p.Measure, p.Step)
	case len(p.Sizes) > maxTrialSizes || len(p.Sizes) > 0 && slices.Min(p.Sizes) < 1:
		return fmt.Errorf("--sizes takes up to %d sizes of 1 or more, as in --sizes 30,40,60", maxTrialSizes)
	}
	return nil
}

func (f *sizeFlags) connect() (err error) {
	if f.proof.Client, err = f.admin.client(f.httpConfig); err != nil {
		return err
	}
	// Short steps need more reads than one a second to be cut cleanly.
	f.proof.Feed, err = openSources(f.sources, f.httpConfig, min(time.Second, f.proof.Step/5))
	return err
}
