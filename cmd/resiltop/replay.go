package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/diagnose/summary"
	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tui"
)

func replayCommand() *cobra.Command {
	var (
		summary bool
		look    lookFlags
	)
	cmd := &cobra.Command{
		Use:   "replay [flags] FILE",
		Short: "Play a recording, or sum it up as Markdown",
		Long: `Play a file made with --record in the dashboard, with pause, seek and speed.
The alerts are worked out again from what was read, so they are those of the
live run. Without a terminal, the timeline is printed instead.`,
		Example: `  resiltop replay incident.rec
  resiltop replay incident.rec | grep breaker
  resiltop replay --summary incident.rec > incident.md`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one recording, as in: resiltop replay incident.rec")
			}
			ctx, out, path := cmd.Context(), cmd.OutOrStdout(), args[0]
			switch {
			case summary:
				return printSummary(ctx, out, path)
			case !cli.IsTerminal(out):
				return printTimeline(ctx, out, path)
			}
			return tui.Replay(ctx, func() (scrape.Feed, error) { return scrape.OpenRecording(path) }, look.terminal(cmd))
		},
	}
	cmd.Flags().BoolVar(&summary, "summary", false, "print an incident summary as Markdown")
	look.add(cmd)
	return cmd
}

// printSummary sums up as much as can be read, and then reports any damage.
func printSummary(ctx context.Context, out io.Writer, path string) error {
	var incident summary.Summary
	reports := 0
	err := analyzeRecording(ctx, path, func(r *diagnose.Report) error {
		incident.Add(r)
		reports++
		return nil
	})
	if reports == 0 && err != nil {
		return err
	}
	return errors.Join(incident.WriteMarkdown(out), err)
}

// printTimeline prints events as they come, since a report keeps only the latest.
func printTimeline(ctx context.Context, out io.Writer, path string) error {
	var printed time.Time
	return analyzeRecording(ctx, path, func(r *diagnose.Report) error {
		fresh := slices.IndexFunc(r.Events, func(e diagnose.Event) bool { return e.At.After(printed) })
		if printed = r.At; fresh < 0 {
			return nil
		}
		return tui.WriteEvents(out, r.Events[fresh:])
	})
}

func analyzeRecording(ctx context.Context, path string, each func(*diagnose.Report) error) error {
	feed, err := scrape.OpenRecording(path)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// One snapshot of a large fleet can take many seconds. A signal does not wait
	// for it: the command ends, and this goroutine with it.
	reports, ended := make(chan *diagnose.Report), make(chan error, 1)
	go func() { ended <- errors.Join(analyze(ctx, feed, reports), feed.Close()) }()
	for {
		select {
		case report := <-reports:
			if err := each(report); err != nil {
				return err
			}
		case err := <-ended:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func analyze(ctx context.Context, feed scrape.Feed, reports chan<- *diagnose.Report) error {
	for analyzer := diagnose.NewAnalyzer(); ; {
		snapshot, err := feed.Next(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		select {
		case reports <- analyzer.Observe(snapshot):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
