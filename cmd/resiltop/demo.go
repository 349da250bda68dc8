package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/cmd/resiltop/demo"
	"github.com/resiltop/resiltop/fixtures"
	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tui"
	"github.com/resiltop/resiltop/tuning"
)

func demoCommand() *cobra.Command {
	var (
		look  lookFlags
		shop  fixtures.Config
		serve bool
		scene string
	)
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a shop, load it, break it, and watch",
		Long: `Start a shop of five HTTP services on loopback, drive load into it, and show
the dashboard on their metrics while faults come and go. The digits pick a
scene. Without a terminal, the story is told once as plain lines.

With --serve, only the shop runs, for loadgen and resiltop to be tried on.`,
		Example: `  resiltop demo
  resiltop demo --serve --port 9101 --scene small-pool`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if serve {
				return serveShop(cmd, shop, scene)
			}
			if cmd.Flags().Changed("scene") {
				return errors.New("--scene goes with --serve; in the dashboard, the digits pick a scene")
			}
			d, err := demo.Start(shop, scrape.Config{}, demo.UsualTraffic)
			if err != nil {
				return err
			}
			if !cli.IsTerminal(cmd.OutOrStdout()) {
				return errors.Join(demo.Tell(cmd.Context(), d, cmd.OutOrStdout()), d.Close())
			}
			story := demo.NewStory(d, demo.Pace{Scene: 12 * time.Second, Tuning: time.Minute})
			err = tui.Run(cmd.Context(), tui.Options{Feed: d.Feed, Client: d.Client, Story: story, Terminal: look.terminal(cmd)})
			return errors.Join(err, story.Err(), d.Close())
		},
	}
	look.add(cmd)
	cmd.Flags().BoolVar(&serve, "serve", false, "run only the shop, and print its URLs")
	cmd.Flags().IntVar(&shop.Port, "port", 0, "port of the gateway; the other services take the next ones (default: free ports)")
	cmd.Flags().StringVar(&scene, "scene", "healthy", "with --serve, one of "+strings.Join(demo.SceneNames(), ", "))
	_ = cmd.RegisterFlagCompletionFunc("scene", cobra.FixedCompletions(demo.SceneNames(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func serveShop(cmd *cobra.Command, config fixtures.Config, sceneName string) (err error) {
	scene, err := demo.FindScene(sceneName)
	if err != nil {
		return err
	}
	config.Replicated = scene.NeedsReplicas()
	config.Token = os.Getenv(tuning.TokenVariable)
	config.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	shop, err := fixtures.Start(config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, shop.Close()) }()
	if err := scene.Stage(shop); err != nil {
		return err
	}

	out := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	for _, s := range shop.Services() {
		fmt.Fprintf(out, "%s\t%s\t%s\n", s.Name(), s.URL(), s.MetricsURL())
	}
	fmt.Fprintf(out, "\n%s Try these in other terminals:\n\n", scene.Caption)
	if config.Token == "" {
		fmt.Fprintf(out, "  export %s=%s\n", tuning.TokenVariable, shop.Token())
	}
	fmt.Fprintf(out, "  loadgen run --rate 200 --duration 5m %s/browse\n", shop.Gateway.URL())
	fmt.Fprintf(out, "  loadgen run --rate 50 --duration 5m -X POST %s/checkout\n", shop.Gateway.URL())
	fmt.Fprintf(out, "  resiltop %s\n", strings.Join(shop.Sources(), " "))
	fmt.Fprintf(out, "  curl -X PUT '%s/fault?latency=30s'   # or hang=true, errors=0.5, drops=0.1; no query heals\n", shop.Credit.URL())
	if err := out.Flush(); err != nil {
		return err
	}
	<-cmd.Context().Done()
	return nil
}
