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
	}, printSnapshot)
}

// reportCommand completes a command that reads the sources for one window.
func reportCommand(cmd *cobra.Command, run func(cmd *cobra.Command, sources *sourceFlags, args []string, asJSON bool) error) *cobra.Command {
	var sources sourceFlags
	sources.add(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !sources.given(args) {
			return errors.New("name a source, as in: " + cmd.CommandPath() + " localhost:9101")
		}
		return run(cmd, &sources, args, *asJSON)
	}
	return cmd
}

func printSnapshot(cmd *cobra.Command, sources *sourceFlags, args []string, asJSON bool) error {
	report, err := readReport(cmd.Context(), sources, args)
	if err != nil {
		return err
	}
	if asJSON {
		return cli.WriteJSON(cmd.OutOrStdout(), report)
	}
	return tui.WriteReport(cmd.OutOrStdout(), report)
}

func readReport(ctx context.Context, sources *sourceFlags, args []string) (report *diagnose.Report, err error) {
	analyzer := diagnose.NewAnalyzer()
	err = sources.observe(ctx, args, func(s *scrape.Snapshot) { report = analyzer.Observe(s) })
	return report, err
}
