package scrape

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/measure"
)

const (
	// chunk is how much of the past one load asks for.
	chunk = 2 * time.Minute
	// maxStorageDelay is how long after its timestamp a sample may still be stored.
	maxStorageDelay = 90 * time.Second
)

// prometheusReader makes frames from what Prometheus has scraped. The samples of
// one scrape share a timestamp, so they can be put back together as its page.
// The request telemetry of a large fleet is added up by the server instead.
type prometheusReader struct {
	cfg        Config
	querier    *querier
	survey     survey
	roster     roster
	aggregator *aggregator // nil while the fleet is small
	// unread and notes are those of the last load.
	unread, notes []string
	// at is the time of the last frame, and loaded that of the last load.
	at, loaded time.Time
	end        time.Time // zero for a live feed
}

func newPrometheusReader(cfg Config) (frameSource, error) {
	q, err := newQuerier(cfg)
	if err != nil {
		return nil, err
	}
	p := &prometheusReader{cfg: cfg, querier: q, roster: roster{scrapeTargets{}, map[targetKey]*target{}}}
	if !cfg.At.IsZero() || cfg.Once {
		p.end = cmp.Or(cfg.At, time.Now()).Round(0).Local()
	}
	p.at = p.horizon().Add(-cfg.History)
	p.loaded = p.at
	return p, nil
}

func (p *prometheusReader) horizon() time.Time { return cmp.Or(p.end, wallClock()) }

func (p *prometheusReader) next(ctx context.Context) (*frame, error) {
	for !p.at.Equal(p.end) {
		at := p.at.Add(p.cfg.Interval)
		if !p.end.IsZero() {
			at = timecalc.Earlier(at, p.end)
		}
		if err := sleepUntil(ctx, at); err != nil {
			return nil, err
		}
		if at.After(p.loaded) {
			if err := p.load(ctx, timecalc.Earlier(at.Add(chunk), p.horizon())); ctx.Err() != nil {
				return nil, ctx.Err()
			} else if err != nil {
				p.at = p.horizon()
				p.loaded = p.at
				return p.failedFrame(p.querier.explain(err)), nil
			}
		}
		p.at = at
		if sources := p.roster.take(at); len(sources) > 0 {
			return &frame{At: at, Sources: sources, Unread: p.unread, Notes: p.notes}, nil
		}
		// A moment without targets is skipped while catching up, and explained when it is the latest.
		if at.Equal(p.end) || p.end.IsZero() && time.Since(at) < p.cfg.Interval {
			return p.failedFrame(strings.Join(append(slices.Clone(p.unread), fmt.Sprintf(
				"Prometheus at %s has no known metric for {%s} at %s; resiltop reads %s, so check --selector and what is scraped",
				p.querier.name, p.querier.selector, at.Format(time.RFC3339), dialect.Systems)), ". ")), nil
		}
	}
	return nil, io.EOF
}

func sortSources(all []sourceReadings) {
	slices.SortFunc(all, func(a, b sourceReadings) int { return strings.Compare(a.Name, b.Name) })
}

// failedFrame keeps the targets on screen, with their last values.
func (p *prometheusReader) failedFrame(problem string) *frame {
	f := &frame{At: p.at, Unread: []string{problem}, Notes: p.notes}
	f.Sources = []sourceReadings{{p.querier.name, []*measure.Reading{{At: p.at, Problem: problem}}}}
	for _, t := range p.roster.targets {
		if t.queue = nil; !t.onScreen {
			continue
		}
		if t.shownAt = p.at; t.name != p.querier.name {
			lost := &measure.Reading{At: p.at, Problem: t.name + " cannot be seen until Prometheus answers"}
			f.Sources = append(f.Sources, sourceReadings{t.name, []*measure.Reading{lost}})
		}
	}
	sortSources(f.Sources[1:])
	return f
}

func (p *prometheusReader) close() error {
	p.querier.api.HTTP.CloseIdleConnections()
	return nil
}
