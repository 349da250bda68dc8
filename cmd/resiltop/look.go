package main

import (
	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/tui"
)

// lookFlags are the flags of every command that draws the dashboard.
type lookFlags struct{ look tui.Look }

func (f *lookFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.look.ASCII, "ascii", false, "draw with ASCII only (the default in a locale that is not UTF-8)")
	cmd.Flags().BoolVar(&f.look.Light, "light", false, "use colours for a light background, if the terminal does not say that it has one")
}

func (f *lookFlags) terminal(cmd *cobra.Command) tui.Terminal {
	return tui.Terminal{Output: cmd.OutOrStdout(), Look: f.look}
}
