package main

import (
	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/diagnose/grafana"
	"github.com/resiltop/resiltop/internal/cli"
)

func grafanaCommand() *cobra.Command {
	var by []string
	cmd := &cobra.Command{
		Use:   "grafana",
		Short: "Print a Grafana dashboard for the metrics of resil",
		Long: `Print the JSON of a Grafana dashboard: who is hurt, open breakers, fallbacks,
saturation, amplification, and each pool against Little's Law. Import it, or
provision it as a file. It needs a Prometheus data source, and no recording rules.`,
		Example: `  resiltop grafana > resil.json
  resiltop grafana --by cluster,namespace > resil.json`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dashboard, err := grafana.Dashboard(by)
			if err != nil {
				return err
			}
			return cli.WriteJSON(cmd.OutOrStdout(), dashboard)
		},
	}
	addByFlag(cmd, &by)
	return cmd
}
