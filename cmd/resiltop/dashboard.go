package main

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/tui"
	"github.com/resiltop/resiltop/tuning"
)

func dashboardCommand() *cobra.Command {
	var (
		sources sourceFlags
		admin   adminFlags
		look    lookFlags
	)
	cmd := &cobra.Command{
		Use:   "resiltop [flags] SOURCE...",
		Short: "Show breakers, bulkheads and retries live, and tune them",
		Long: `Show breakers, bulkheads and retries live, name the likely cause of an
incident, and suggest pool sizes. Press ? for the keys, and q to quit.

A SOURCE is a metrics URL, a host:port, or a file holding one saved scrape.
With the services' admin token in RESILTOP_TOKEN, settings can be changed.
Without a terminal, one snapshot is printed instead.`,
		Example: `  resiltop demo
  resiltop localhost:9101 http://localhost:9102/metrics
  resiltop --record incident.rec localhost:9101`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if !sources.given(args) {
				return errors.New("name a source, as in: resiltop localhost:9101\nTo see it work, run: resiltop demo\nFor more, run: resiltop --help")
			}
			if len(args) > 0 && !canBeSource(args[0]) {
				return cli.UnknownCommand(cmd, args[0])
			}
			if !cli.IsTerminal(cmd.OutOrStdout()) {
				return printSnapshot(cmd, &sources, args, false)
			}
			o := tui.Options{Aliases: sources.config.Aliases, Terminal: look.terminal(cmd)}
			if os.Getenv(tuning.TokenVariable) != "" {
				if o.Client, err = admin.client(&sources); err != nil {
					return err
				}
			}
			if o.Feed, err = sources.open(args); err != nil {
				return err
			}
			// Closing ends the recording, and may fail.
			return errors.Join(tui.Run(cmd.Context(), o), o.Feed.Close())
		},
	}
	sources.add(cmd)
	admin.add(cmd)
	look.add(cmd)
	return cmd
}

// canBeSource is false for a plain word that names no file, which is meant as a command.
func canBeSource(arg string) bool {
	_, err := os.Stat(arg)
	return err == nil || strings.ContainsAny(arg, ":/.")
}
