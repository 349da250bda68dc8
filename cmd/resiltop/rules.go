package main

import (
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/diagnose/alert"
	"github.com/resiltop/resiltop/internal/cli"
)

func rulesCommand() *cobra.Command {
	var window time.Duration
	var by []string
	cmd := &cobra.Command{
		Use:   "rules",
		Short: "Print Prometheus alerting rules for the same alerts",
		Long: `Print a Prometheus rule file that raises resiltop's alerts when nobody is watching.
It reads the metrics of resil, and is tested with Prometheus 2.42.`,
		Example: `  resiltop rules > resil.rules.yml
  resiltop rules --window 4m --by cluster,namespace > resil.rules.yml`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			rules, err := alert.PrometheusRules(window, by)
			if err != nil {
				return err
			}
			_, err = io.WriteString(cmd.OutOrStdout(), rules)
			return err
		},
	}
	cmd.Flags().DurationVar(&window, "window", time.Minute, "time that rates are taken over; at least four scrape intervals")
	cmd.Flags().StringSliceVar(&by, "by", nil, "`labels` that keep apart services of the same name, such as namespace")
	return cmd
}
