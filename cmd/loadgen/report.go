package main

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/load/drill"
	"github.com/resiltop/resiltop/load/report"
)

type reportFlags struct {
	baseline   baselineFlag
	thresholds []string
	json, html bool
}

// document is a summary, a comparison or the result of drills.
type document interface {
	printable
	WriteHTML(io.Writer) error
}

func reportCommand() *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "report [flags] FILE...",
		Short: "Turn run files into text, JSON or an HTML page",
		Long: `Report on a run from the files that loadgen run --out wrote, or from logs that
hold them. Several files are the shards of one run, and are merged without loss.
The file of loadgen drill --out gives its drills again.

The run's thresholds are checked again on the merged figures. A failed check, a
missing shard or a killed run gives exit status 1.`,
		Example: `  loadgen report run.jsonl
  loadgen report --html shard-*.jsonl > report.html
  loadgen report --baseline before.jsonl --threshold 'p50<1.5x' after.jsonl`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.json, "json", false, "print JSON")
	flags.BoolVar(&f.html, "html", false, "print one HTML page that works offline")
	f.baseline.add(cmd)
	flags.StringArrayVar(&f.thresholds, "threshold", nil, "a further `CONDITION` to meet; repeatable")
	cmd.MarkFlagsMutuallyExclusive("json", "html")
	return cmd
}

func (f *reportFlags) run(cmd *cobra.Command, paths []string) error {
	if len(paths) == 0 {
		return errors.New("give a run file; loadgen run --out FILE writes one")
	}
	run, err := report.Read(paths...)
	if err != nil {
		return err
	}
	if run.Drill != nil {
		return f.drill(cmd, run)
	}
	given, err := parseThresholds(f.thresholds)
	if err != nil {
		return err
	}
	for _, threshold := range given {
		if threshold.IsRelative() && len(f.baseline) == 0 {
			return errNoBaseline(threshold)
		}
		if err := threshold.Fits(&run.Result.Setup, run.Server != nil); err != nil {
			return err
		}
	}
	run.Thresholds = append(run.Thresholds, given...)
	baseline, err := f.baseline.read()
	if err == nil && baseline != nil {
		err = run.UseBaseline(baseline)
	}
	if err != nil {
		return err
	}
	summary := report.Summarize(run)
	if err := f.write(cmd.OutOrStdout(), compared(summary, baseline)); err != nil {
		return err
	}
	return verdict(cmd, summary, f.json || f.html)
}

func (f *reportFlags) drill(cmd *cobra.Command, run *report.Run) error {
	if len(f.baseline)+len(f.thresholds) > 0 {
		return errors.New("the file holds drills, which were judged as they ran; --baseline and --threshold are for plain runs")
	}
	result, err := drill.Read(run.Drill)
	if err != nil {
		return err
	}
	return exitStatus(f.write(cmd.OutOrStdout(), result), result.Passed)
}

func (f *reportFlags) write(w io.Writer, doc document) error {
	if f.html {
		return doc.WriteHTML(w)
	}
	return writeResult(w, doc, f.json)
}
