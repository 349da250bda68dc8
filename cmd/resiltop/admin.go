package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/tuning"
)

// adminFlags are the flags of every command that changes settings.
type adminFlags struct {
	operator  string
	allowHTTP bool
}

func (f *adminFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.operator, "operator", "", "your `name` for the service's log (default $"+tuning.OperatorVariable+", or user@host)")
	cmd.Flags().BoolVar(&f.allowHTTP, "allow-http", false, "send the admin token over plain HTTP beyond loopback")
}

// client takes only the TLS settings from the sources' HTTP settings: their
// credentials are for the metrics.
func (f *adminFlags) client(sources *sourceFlags) (*tuning.Client, error) {
	tls, err := sources.tlsConfig()
	if err != nil {
		return nil, err
	}
	return tuning.NewClient(tuning.ClientConfig{Token: os.Getenv(tuning.TokenVariable), Operator: f.operator, AllowHTTP: f.allowHTTP, TLS: tls})
}
