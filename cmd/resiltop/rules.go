package main

import (
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/diagnose/alert"
	"github.com/resiltop/resiltop/internal/cli"
)

func rulesCommand() *cobra.Command {
	var window time.Duration
	var by []string
	var kubernetes bool
	var labels map[string]string
	cmd := &cobra.Command{
		Use:   "rules",
		Short: "Print Prometheus alerting rules for the same alerts",
		Long: `Print a Prometheus rule file that raises resiltop's alerts when nobody is watching.
It reads the metrics of resil, and is tested with Prometheus 2.42.
With --kubernetes, print them as a PrometheusRule for the Prometheus Operator.`,
		Example: `  resiltop rules > resil.rules.yml
  resiltop rules --window 4m --by cluster,namespace > resil.rules.yml
  resiltop rules --kubernetes --label release=monitoring | kubectl apply -f -`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(labels) > 0 && !kubernetes {
				return errors.New("--label is for the PrometheusRule object; give --kubernetes too")
			}
			rules, err := alert.PrometheusRules(window, by)
			if err != nil {
				return err
			}
			if kubernetes {
				rules = alert.PrometheusRuleObject(rules, labels)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), rules)
			return err
		},
	}
	cmd.Flags().DurationVar(&window, "window", time.Minute, "time that rates are taken over; at least four scrape intervals")
	cmd.Flags().BoolVar(&kubernetes, "kubernetes", false, "print a PrometheusRule object")
	cmd.Flags().StringToStringVar(&labels, "label", nil, "give that object a label, as `NAME=VALUE`, for your Prometheus's ruleSelector")
	cmd.Flags().Lookup("label").DefValue = "" // or the help says "(default [])"
	addByFlag(cmd, &by)
	return cmd
}

func addByFlag(cmd *cobra.Command, by *[]string) {
	cmd.Flags().StringSliceVar(by, "by", nil, "`labels` that keep apart services of the same name, such as namespace")
}
