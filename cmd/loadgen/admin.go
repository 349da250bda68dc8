package main

import (
	"fmt"
	"os"

	"github.com/prometheus/common/config"
	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/internal/httpconfig"
	"github.com/resiltop/resiltop/tuning"
)

// adminFlags are for the commands that change a running service.
type adminFlags struct{ config tuning.ClientConfig }

func (f *adminFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.config.Operator, "operator", "", "your `NAME` for the service's log (default $"+tuning.OperatorVariable+", or user@host)")
	cmd.Flags().BoolVar(&f.config.AllowHTTP, "allow-http", false, "send the admin token over plain HTTP beyond loopback")
}

// client takes its TLS settings from the file of --scrape-config.
func (f *adminFlags) client(httpConfig string) (*tuning.Client, error) {
	settings, err := httpconfig.Read(httpConfig)
	if err == nil && settings != nil {
		f.config.TLS, err = config.NewTLSConfig(&settings.TLSConfig)
	}
	if err != nil {
		return nil, fmt.Errorf("--scrape-config: %w", err)
	}
	f.config.Token = os.Getenv(tuning.TokenVariable)
	return tuning.NewClient(f.config)
}
