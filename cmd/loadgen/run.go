package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load/report"
)

type runFlags struct {
	plan        planFlags
	judge       judgeFlags
	shard       shardFlags
	baseline    baselineFlag
	out         string
	json, quiet bool
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] URL | SCENARIO.yaml | TARGETS",
		Short: "Send load, and report what became of it",
		Long: `Send load to a URL, or as a YAML scenario or a vegeta target file describes it.

Latency runs from the moment a request was due, and service time from the moment
it was written. A URL, a header or a body may hold {{uuid}}, {{seq}},
{{data.COLUMN}} and {{env.NAME}}. A scenario can also log in, check answers, and
carry values through the steps of a flow; the rate then counts flows.

The run fails, with exit status 1, if it misses a threshold or does not deliver
its load. 'errors<1%' applies unless a threshold on errors says otherwise. With
--scrape it also fails on a critical alert, or when fallbacks hide a dependency,
unless a threshold on alerts or fallbacks allows some.`,
		Example: `  loadgen run --rate 500 --duration 30s http://localhost:8080/
  loadgen run -T application/json -d '{"n": {{seq}}}' -H 'Idempotency-Key: {{uuid}}' http://localhost:8080/orders
  loadgen run --scrape localhost:9101 --threshold 'p99<250ms' --out run.jsonl shop.yaml
  loadgen run --baseline before.jsonl --threshold 'p50<baseline+20%' shop.yaml`,
		Args: oneTarget,
		RunE: f.run,
	}
	f.plan.add(cmd)
	f.judge.add(cmd)
	f.baseline.add(cmd)
	f.shard.add(cmd)
	cmd.Flags().StringVar(&f.out, "out", "", "write a run `FILE` for loadgen report as the run goes; - is stdout")
	cmd.Flags().BoolVar(&f.json, "json", false, "print the report as JSON")
	cmd.Flags().BoolVar(&f.quiet, "quiet", false, "show no progress")
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command, args []string) error {
	if f.json && f.out == "-" {
		return errors.New("--json and --out - both write to stdout; give one")
	}
	if f.baseline.includes(f.out) {
		return errors.New("--out would overwrite the baseline, even with a run that fails; give it another file")
	}
	s, err := f.plan.scenario(cmd, args[0])
	if err != nil {
		return err
	}
	if err := f.shard.apply(cmd, &s.Plan); err != nil {
		return err
	}
	options, stop, err := f.judge.open(cmd.Context(), s)
	if err != nil {
		return err
	}
	defer stop()
	if options.Baseline, err = f.baseline.read(); err != nil {
		return err
	}
	// With --out the run goes ahead, since it may be the one that records the first baseline.
	if i := slices.IndexFunc(options.Thresholds, report.Threshold.IsRelative); i >= 0 && options.Baseline == nil && f.out == "" {
		return errNoBaseline(options.Thresholds[i])
	}

	file := runFile{path: f.out}
	results := cmd.OutOrStdout()
	switch {
	case f.out == "-":
		options.OpenFile = func() (io.Writer, error) { return cmd.OutOrStdout(), nil }
		results = cmd.ErrOrStderr()
	case f.out != "":
		options.OpenFile = file.create
	}
	view := newProgress(cmd.ErrOrStderr())
	// A container's log mixes the two streams, which could break up the run's lines.
	if !f.quiet && f.out != "-" {
		s.Plan.OnStart, s.Plan.OnInterval, options.OnEvent = view.start, view.interval, view.event
		if s.Plan.Login != nil {
			s.Plan.Login.OnBegin = view.logIn
		}
	}
	run, err := report.Measure(cmd.Context(), s.Plan, options)
	view.clear()
	if err = errors.Join(err, file.close()); run == nil {
		return err
	}
	summary := report.Summarize(run)
	if err := errors.Join(err, writeResult(results, compared(summary, options.Baseline), f.json)); err != nil {
		return err
	}
	return verdict(cmd, summary, f.json)
}

// verdict gives the exit status. If the report is not for reading in a log, it
// also names the failures there.
func verdict(cmd *cobra.Command, summary *report.Summary, nameFailures bool) error {
	if summary.Passed {
		return nil
	}
	if nameFailures {
		for _, c := range summary.Failures() {
			fmt.Fprintln(cmd.ErrOrStderr(), "FAILED ", show.Text(c.String()))
		}
	}
	return cli.ErrFinding
}
