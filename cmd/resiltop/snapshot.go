package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tui"
)

func snapshotCommand() *cobra.Command {
	return reportCommand(&cobra.Command{
		Use:   "snapshot [flags] SOURCE...",
		Short: "Print what the dashboard would show, once",
		Long: `Read the sources for one window, and print what the dashboard would show.
The exit status is 0 whatever that is, as long as one source could be read.`,
		Example: `  resiltop snapshot localhost:9101
  resiltop snapshot --json --window 30s localhost:9101 localhost:9102`,
	}, func(*diagnose.Report) error { return nil })
}

func checkCommand() *cobra.Command {
	return reportCommand(&cobra.Command{
		Use:   "check [flags] SOURCE...",
		Short: "Print a snapshot, and exit 1 if it has an alert",
		Long: `Read the sources for one window, and print a snapshot. The exit status is 0
without an alert, 1 with one, and 2 when no source could be read.`,
		Example: `  resiltop check localhost:9101 || echo "not ready to ship"`,
	}, func(r *diagnose.Report) error {
		if len(r.Alerts) > 0 {
			return cli.ErrFinding
		}
		return nil
	})
}

// reportCommand completes a command that prints one report and then judges it.
func reportCommand(cmd *cobra.Command, judge func(*diagnose.Report) error) *cobra.Command {
	var sources sourceFlags
	sources.add(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !sources.given(args) {
			return errors.New("name a source, as in: " + cmd.CommandPath() + " localhost:9101")
		}
		report, err := readReport(cmd.Context(), &sources, args)
		if err != nil {
			return err
		}
		if *asJSON {
			err = cli.WriteJSON(cmd.OutOrStdout(), report)
		} else {
			err = tui.WriteReport(cmd.OutOrStdout(), report)
		}
		if err != nil {
			return err
		}
		return judge(report)
	}
	return cmd
}

// printSnapshot stands in for the dashboard when there is no terminal.
func printSnapshot(cmd *cobra.Command, sources *sourceFlags, args []string) error {
	report, err := readReport(cmd.Context(), sources, args)
	if err != nil {
		return err
	}
	return tui.WriteReport(cmd.OutOrStdout(), report)
}

func readReport(ctx context.Context, sources *sourceFlags, args []string) (report *diagnose.Report, err error) {
	analyzer := diagnose.NewAnalyzer()
	err = sources.observe(ctx, args, func(s *scrape.Snapshot) { report = analyzer.Observe(s) })
	return report, err
}
