package scrape

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/scrape/internal/dialect"
)

const (
	// One query names at most batchSize instances, with about batchSeries series. That bounds
	// its length, and the memory that its answer takes here and in Prometheus.
	batchSize   = 50
	batchSeries = 20_000
	// sumFrom is the number of request series from which the server adds them up.
	sumFrom = 40_000
	// usualStorageDelay is how soon a scrape is stored by the Prometheus that made it.
	usualStorageDelay = 15 * time.Second
)

// load queues every target's scrapes up to a time.
func (p *prometheusReader) load(ctx context.Context, to time.Time) (err error) {
	// A feed that ends keeps every warning, as its verdict is on all that it read.
	if p.end.IsZero() {
		p.querier.warnings = nil
	}
	from := p.loaded.Add(-maxStorageDelay)
	if !p.cfg.At.IsZero() {
		from = p.loaded.Add(-usualStorageDelay)
	}
	if err := p.roster.update(ctx, p.querier, from, to); err != nil {
		return err
	}
	if !to.Before(p.survey.due) {
		taken, err := takeSurvey(ctx, p.querier, from, to)
		if err != nil {
			return err
		}
		p.survey = taken
	}
	if p.aggregator == nil && seriesIn(p.survey.requests) >= cmp.Or(p.cfg.sumFrom, sumFrom) {
		p.aggregator = &aggregator{querier: p.querier, last: p.loaded, skipNewSeries: p.end.IsZero()}
		// The targets start again, without the series that are now summed.
		clear(p.roster.targets)
	}
	if p.aggregator != nil {
		if err := p.loadSums(ctx, to); err != nil {
			return err
		}
	}
	if err := p.loadPages(ctx, from, to); err != nil {
		return err
	}
	p.roster.addDown(p.querier.selector != "", p.loaded)
	p.roster.nameTargets()
	if err := p.roster.findLeft(ctx, p.querier, to, to.Add(p.cfg.Interval)); err != nil {
		return err
	}
	p.loaded, p.unread, p.notes = to, slices.Clone(p.querier.warnings), p.roster.scrapes.unknownNote()
	return nil
}

func (p *prometheusReader) loadSums(ctx context.Context, to time.Time) error {
	for _, s := range p.survey.requests {
		for _, scrape := range p.roster.scrapes[[2]string{s.job, s.instance}] {
			scrape.known = true
		}
	}
	readings, err := p.aggregator.load(ctx, &p.survey, to)
	t := cmp.Or(p.roster.targets[targetKey{}], &target{name: p.querier.name})
	p.roster.targets[targetKey{}] = t
	for _, r := range readings {
		t.enqueue(r)
	}
	t.interval = p.aggregator.step
	return err
}

func (p *prometheusReader) loadPages(ctx context.Context, from, to time.Time) error {
	patterns := p.survey.patterns(func(f *dialect.Family) bool { return p.aggregator == nil || !f.CanBeSummed() })
	var mu sync.Mutex // guards the targets
	queries, ctx := errgroup.WithContext(ctx)
	// Prometheus works on one answer while the one before is decoded.
	queries.SetLimit(2)
	for _, b := range p.batches(from) {
		queries.Go(func() error {
			all, err := p.querier.instant(ctx, over(p.querier.selection(patterns, oneOf("instance", b.instances)), to.Sub(b.from)), to)
			mu.Lock()
			defer mu.Unlock()
			p.roster.queue(all, p.survey.families, p.loaded)
			return err
		})
	}
	return queries.Wait()
}

type batch struct {
	instances []string
	series    int
	from      time.Time
}

// batches cover only the instances that may have new samples. Each series that a query
// selects costs Prometheus time, with or without a sample.
func (p *prometheusReader) batches(limit time.Time) (batches []batch) {
	wanted := p.survey.others
	if p.aggregator == nil {
		wanted = slices.Concat(wanted, p.survey.requests)
	}
	series := map[string]int{}
	for _, s := range wanted {
		series[s.instance] += s.series
	}
	// A large fleet's first screen does not wait for more history than was asked for.
	first := limit
	if len(p.roster.targets) <= 1 && seriesIn(wanted) > sumFrom {
		first = p.loaded.Add(-usualStorageDelay)
	}
	from, taken := map[string]time.Time{}, map[[2]string]bool{}
	for _, t := range p.roster.targets {
		if taken[[2]string{t.job, t.instance}] = true; t.mayHaveNewSamples() && t.name != p.querier.name {
			from[t.instance] = timecalc.Earlier(cmp.Or(from[t.instance], t.newest), t.newest)
		}
	}
	for _, s := range wanted {
		if !taken[[2]string{s.job, s.instance}] {
			from[s.instance] = first
		}
	}
	for _, instance := range slices.Sorted(maps.Keys(from)) {
		if series[instance] == 0 {
			continue
		}
		since := timecalc.Later(from[instance], limit)
		if n := len(batches); n == 0 || len(batches[n-1].instances) == batchSize || batches[n-1].series+series[instance] > batchSeries {
			batches = append(batches, batch{from: since})
		}
		b := &batches[len(batches)-1]
		b.instances, b.series, b.from = append(b.instances, instance), b.series+series[instance], timecalc.Earlier(b.from, since)
	}
	return batches
}
