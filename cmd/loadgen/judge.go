package main

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/load/report"
	"github.com/resiltop/resiltop/load/scenario"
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
	given, err := parseThresholds(f.thresholds)
	if err != nil {
		return options, nil, err
	}
	options.Thresholds = slices.Concat(s.Thresholds, given)
	sources := s.Scrape
	if len(f.sources) > 0 {
		sources = splitSources(f.sources)
	}
	if len(sources) == 0 {
		return options, func() {}, nil
	}
	feed, err := openSources(sources, f.httpConfig, f.interval)
	if err != nil {
		return options, nil, err
	}
	stop = func() { _ = feed.Close() }
	if options.Watcher, err = report.Watch(ctx, feed); err != nil {
		stop()
	}
	return options, stop, err
}

func parseThresholds(texts []string) ([]report.Threshold, error) {
	thresholds := make([]report.Threshold, len(texts))
	for i, text := range texts {
		var err error
		if thresholds[i], err = report.ParseThreshold(text); err != nil {
			return nil, err
		}
	}
	return thresholds, nil
}
