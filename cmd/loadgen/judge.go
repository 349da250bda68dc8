package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/internal/httpconfig"
	"github.com/resiltop/resiltop/load/report"
	"github.com/resiltop/resiltop/load/scenario"
	"github.com/resiltop/resiltop/scrape"
)

// judgeFlags say what to watch, and what a run must meet.
type judgeFlags struct {
	thresholds, sources []string
	httpConfig          string
	// interval is the time between reads, if not the usual one.
	interval time.Duration
}

func (f *judgeFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.thresholds, "threshold", nil, "a `CONDITION` to meet, such as 'p99<250ms', 'errors<1%' or 'alerts=0'; repeatable")
	flags.StringArrayVar(&f.sources, "scrape", nil, "watch this metrics `SOURCE` (a URL or host:port) during the run; repeat it, or use commas")
	flags.StringVar(&f.httpConfig, "scrape-config", "", "credentials and TLS settings for --scrape, in a Prometheus HTTP client `FILE`")
}

// open adds the flags' thresholds to the scenario's, and starts to watch the
// flags' sources, or else the scenario's. The caller calls stop.
func (f *judgeFlags) open(ctx context.Context, s *scenario.Scenario) (options report.Options, stop func(), err error) {
	options.Thresholds = s.Thresholds
	for _, text := range f.thresholds {
		threshold, err := report.ParseThreshold(text)
		if err != nil {
			return options, nil, err
		}
		options.Thresholds = append(options.Thresholds, threshold)
	}
	settings := scrape.Config{Sources: s.Scrape, Interval: f.interval}
	if len(f.sources) > 0 {
		settings.Sources = splitSources(f.sources)
	}
	if len(settings.Sources) == 0 {
		return options, func() {}, nil
	}
	if settings.HTTP, err = httpconfig.Read(f.httpConfig); err != nil {
		return options, nil, fmt.Errorf("reading --scrape-config: %w", err)
	}
	feed, err := scrape.Open(settings)
	if err != nil {
		return options, nil, fmt.Errorf("--scrape: %w", err)
	}
	stop = func() { _ = feed.Close() }
	if options.Watcher, err = report.Watch(ctx, feed); err != nil {
		stop()
	}
	return options, stop, err
}
