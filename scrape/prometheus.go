package scrape

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"
)

const (
	// chunk is how much of the past one query asks for.
	chunk = 2 * time.Minute
	// lateness is how long after its timestamp a scrape may still be stored.
	lateness = 15 * time.Second
)

// prometheusReader makes frames from what Prometheus has scraped. The samples of
// one scrape share a timestamp, so they can be put back together as its page.
type prometheusReader struct {
	cfg     Config
	querier *querier
	targets map[string]*target
	// searched holds what Prometheus scrapes and has shown no known metric, while there are no targets.
	searched map[string]bool
	// at is the time of the last frame, and loaded that of the last query.
	at, loaded time.Time
	end        time.Time // zero for a live feed
}

func newPrometheusReader(cfg Config) (frameSource, error) {
	q, err := newQuerier(cfg)
	if err != nil {
		return nil, err
	}
	p := &prometheusReader{cfg: cfg, querier: q, targets: map[string]*target{}, searched: map[string]bool{}}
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
			at = earlier(at, p.end)
		}
		if err := sleepUntil(ctx, at); err != nil {
			return nil, err
		}
		if at.After(p.loaded) {
			if err := p.load(ctx, earlier(at.Add(chunk), p.horizon())); ctx.Err() != nil {
				return nil, ctx.Err()
			} else if err != nil {
				p.at = p.horizon()
				p.loaded = p.at
				return p.failedFrame(p.querier.explain(err)), nil
			}
		}
		p.at = at
		if f := p.frame(); len(f.Sources) > 0 {
			return f, nil
		}
		// An empty past is passed over, and an empty present is explained.
		if at.Equal(p.end) || p.end.IsZero() && time.Since(at) < p.cfg.Interval {
			return p.failedFrame(fmt.Sprintf("Prometheus at %s has no known metric for {%s} at %s; resiltop reads %s, so check --selector and what is scraped",
				p.querier.name, p.querier.selector, at.Format(time.RFC3339), knownSystems)), nil
		}
	}
	return nil, io.EOF
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func (p *prometheusReader) frame() *frame {
	f := &frame{At: p.at}
	for _, name := range slices.Sorted(maps.Keys(p.targets)) {
		t := p.targets[name]
		readings := t.take(p.at)
		if t.present(p.at) {
			f.Sources = append(f.Sources, sourceNews{name, readings})
		} else if len(t.queue) == 0 {
			delete(p.targets, name)
		}
	}
	return f
}

// failedFrame keeps the targets on screen, with their last values.
func (p *prometheusReader) failedFrame(problem string) *frame {
	f := &frame{At: p.at, Sources: []sourceNews{{p.querier.name, []*reading{{At: p.at, Problem: problem}}}}}
	for _, name := range slices.Sorted(maps.Keys(p.targets)) {
		t := p.targets[name]
		t.queue, t.shown = nil, p.at
		lost := &reading{At: p.at, Problem: name + " cannot be seen until Prometheus answers"}
		f.Sources = append(f.Sources, sourceNews{name, []*reading{lost}})
	}
	return f
}

func (p *prometheusReader) close() error {
	p.querier.client.CloseIdleConnections()
	return nil
}
