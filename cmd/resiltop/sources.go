package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/common/config"
	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/internal/httpconfig"
	"github.com/resiltop/resiltop/scrape"
)

// sourceFlags are the flags of every command that reads sources.
type sourceFlags struct {
	config                 scrape.Config
	at, httpConfig, record string
}

func (f *sourceFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.DurationVar(&f.config.Window, "window", 5*time.Second, "time that rates and percentiles are taken over")
	flags.DurationVar(&f.config.Interval, "interval", 0, "time between reads (default 1s, 5s for Prometheus)")
	flags.DurationVar(&f.config.Timeout, "timeout", 0, "limit on one read of one source (default 2.5s, 30s for Prometheus)")
	flags.StringArrayVar(&f.config.Lists, "sources", nil, "`file` that lists sources, one a line or as Prometheus file_sd")
	flags.StringToStringVar(&f.config.Aliases, "alias", nil, "call a service by another name, as `OLD=NEW`")
	flags.Lookup("alias").DefValue = "" // or the help says "(default [])"
	flags.StringVar(&f.httpConfig, "http-config", "", "`file` with bearer, basic and TLS settings, as in a Prometheus scrape job")
	flags.StringVar(&f.config.Prometheus, "prometheus", "", "ask the Prometheus at this `URL` instead of reading sources")
	flags.StringVar(&f.config.Selector, "selector", "", "label `matchers` for --prometheus, such as 'job=\"shop\"'")
	flags.StringVar(&f.at, "at", "", "show a past `moment` from --prometheus: 30m (ago), '2026-03-01 03:12' or RFC 3339")
	flags.DurationVar(&f.config.History, "history", 0, "time before that moment to take baselines from (default 10m with --at, else 2m)")
	flags.StringVar(&f.record, "record", "", "record to a new `file`, for resiltop replay")
}

// given reports whether the command line names anything to read.
func (f *sourceFlags) given(args []string) bool {
	return len(args)+len(f.config.Lists) > 0 || f.config.Prometheus != ""
}

func (f *sourceFlags) open(args []string) (scrape.Feed, error) {
	// Most of the heap is a fleet's history, and by default it would grow to twice that.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(60)
	}
	cfg := f.config
	cfg.Sources = args
	var err error
	if cfg.At, err = parseMoment(f.at, time.Now()); err != nil {
		return nil, err
	}
	if cfg.HTTP, err = httpconfig.Read(f.httpConfig); err != nil {
		return nil, fmt.Errorf("reading --http-config: %w", err)
	}
	if f.record == "" {
		return scrape.Open(cfg)
	}
	// An existing file is never replaced: it may be the only record of an earlier incident.
	file, err := os.OpenFile(f.record, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, fmt.Errorf("starting the recording: %w; name a new file in a directory that you can write to", err)
	}
	cfg.Record = file
	feed, err := scrape.Open(cfg)
	if err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(f.record))
	}
	return recordedFeed{feed, sync.OnceValue(file.Close)}, nil
}

type recordedFeed struct {
	scrape.Feed
	closeFile func() error
}

func (r recordedFeed) Close() error { return errors.Join(r.Feed.Close(), r.closeFile()) }

// tlsConfig gives the TLS part of --http-config alone, or nil.
func (f *sourceFlags) tlsConfig() (*tls.Config, error) {
	settings, err := httpconfig.Read(f.httpConfig)
	if settings == nil {
		return nil, err
	}
	return config.NewTLSConfig(&settings.TLSConfig)
}

func parseMoment(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if ago, err := model.ParseDuration(strings.TrimSuffix(strings.TrimPrefix(text, "-"), " ago")); err == nil {
		return now.Add(-time.Duration(ago)), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if at, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("--at %q is not a moment: want a time ago such as 30m, a local time such as '2026-03-01 03:12', or RFC 3339", text)
}

// observe feeds snapshots to each until a full window is covered. It fails if
// no source could be read.
func (f *sourceFlags) observe(ctx context.Context, args []string, each func(*scrape.Snapshot)) (err error) {
	once := *f
	once.config.Once = true
	feed, err := once.open(args)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, feed.Close()) }()
	defer time.AfterFunc(f.config.Window+10*time.Second, func() {
		if f.config.Prometheus == "" {
			fmt.Fprintln(os.Stderr, "resiltop: waiting for a first rate; a collector's or a federated page may change only once a minute")
		}
	}).Stop()
	last := new(scrape.Snapshot)
	for {
		snap, err := feed.Next(ctx)
		if errors.Is(err, io.EOF) {
			return noneRead(last.Sources)
		}
		if err != nil {
			return err
		}
		each(snap)
		last = snap
	}
}

func noneRead(sources []scrape.SourceStatus) error {
	if slices.ContainsFunc(sources, func(s scrape.SourceStatus) bool { return !s.LastRead.IsZero() }) {
		return nil
	}
	if len(sources) == 1 {
		return errors.New(sources[0].Problem)
	}
	const shown = 10
	lines := []string{"no source could be read:"}
	for _, s := range sources[:min(len(sources), shown)] {
		lines = append(lines, "  "+s.Problem)
	}
	if len(sources) > shown {
		lines = append(lines, fmt.Sprintf("  and %d more", len(sources)-shown))
	}
	return errors.New(strings.Join(lines, "\n"))
}
