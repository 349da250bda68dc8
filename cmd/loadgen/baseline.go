package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/load/report"
)

// baselineFlag names the files of an earlier run.
type baselineFlag []string

func (f *baselineFlag) add(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar((*[]string)(f), "baseline", nil, "compare with the run in this `FILE`, as thresholds such as 'p50<1.5x' do; repeat it for shards")
}

// read returns nil if the flag was not given.
func (f baselineFlag) read() (*report.Summary, error) {
	if len(f) == 0 {
		return nil, nil
	}
	baseline, err := report.ReadBaseline(f...)
	if err != nil {
		return nil, fmt.Errorf("--baseline: %w", err)
	}
	return baseline, nil
}

// includes reports whether a file is among the baseline's, under any name.
func (f baselineFlag) includes(path string) bool {
	file, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(f, func(own string) bool {
		other, err := os.Stat(own)
		return err == nil && os.SameFile(file, other)
	})
}

func errNoBaseline(t report.Threshold) error {
	return fmt.Errorf("threshold %q refers to a baseline; give one with --baseline FILE, or record one with loadgen run --out FILE", t)
}

// compared is the run's report, with the baseline beside it if there is one.
func compared(summary, baseline *report.Summary) document {
	if baseline == nil {
		return summary
	}
	return report.Compare(baseline, summary)
}
