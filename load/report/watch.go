package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

// Watcher reads the server's side for one run after another. It keeps its
// baselines between them.
type Watcher struct {
	// Sources are as they were when the watch began.
	Sources []scrape.SourceStatus
	// OnRead, if set, is told of each later read.
	OnRead func(*scrape.Snapshot, *diagnose.Report)

	feed     scrape.Feed
	analyzer *diagnose.Analyzer
	// reported holds the events that earlier readings had.
	reported map[diagnose.Event]bool
}

// Watch waits until every source has been read once, and fails if one cannot
// be. The feed stays the caller's to close.
func Watch(ctx context.Context, feed scrape.Feed) (*Watcher, error) {
	w := &Watcher{feed: feed, analyzer: diagnose.NewAnalyzer()}
	for {
		snapshot, _, err := w.next(ctx, time.Time{})
		if err != nil {
			return nil, fmt.Errorf("reading the sources to scrape: %w", err)
		}
		if slices.ContainsFunc(snapshot.Sources, func(s scrape.SourceStatus) bool { return s.Pending }) {
			continue
		}
		w.Sources = snapshot.Sources
		for _, s := range snapshot.Sources {
			if !s.Up {
				err = errors.Join(err, fmt.Errorf("cannot scrape %s: %s", s.Source, s.Problem))
			} else if s.Saved {
				err = errors.Join(err, fmt.Errorf("cannot scrape %s: a saved page shows nothing of this run; give a URL or a HOST:PORT", s.Source))
			}
		}
		return w, err
	}
}

// follow gives each reading since start to each. Once ended has a time, it
// stops at the first reading that covers that time.
func (w *Watcher) follow(ctx context.Context, start time.Time, ended <-chan time.Time, each func(*reading)) {
	var end time.Time
	for {
		snapshot, r, err := w.next(ctx, start)
		if err != nil {
			return
		}
		if r.At >= 0 {
			each(r)
		}
		select {
		case end = <-ended:
		default:
		}
		if !end.IsZero() && readSince(snapshot, end) {
			return
		}
	}
}

func readSince(snapshot *scrape.Snapshot, t time.Time) bool {
	behind := func(s scrape.SourceStatus) bool { return s.Up && s.LastRead.Before(t) }
	return !slices.ContainsFunc(snapshot.Sources, behind)
}

func (w *Watcher) next(ctx context.Context, start time.Time) (*scrape.Snapshot, *reading, error) {
	snapshot, err := w.feed.Next(ctx)
	if err != nil {
		return nil, nil, err
	}
	seen := w.analyzer.Observe(snapshot)
	if w.OnRead != nil {
		w.OnRead(snapshot, seen)
	}
	r := readingOf(snapshot, seen)
	r.At, r.Events = snapshot.At.Sub(start), w.newEvents(seen.Events, start)
	return snapshot, r, nil
}

func (w *Watcher) newEvents(all []diagnose.Event, start time.Time) (fresh []Event) {
	reported := make(map[diagnose.Event]bool, len(all))
	for _, e := range all {
		reported[e] = true
		if !w.reported[e] {
			fresh = append(fresh, Event{max(e.At.Sub(start), 0).Seconds(), string(e.Kind), subjectOf(e.Edge, e.Source), e.Message})
		}
	}
	w.reported = reported
	return fresh
}

func subjectOf(edge diagnose.Edge, source string) string {
	if edge.Dependency == "" {
		return cmp.Or(edge.Caller, source)
	}
	return edge.String()
}
