package scrape

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"
)

// batchSize is how many instances one query names. It bounds the memory that
// an answer takes, here and in Prometheus, however large the fleet.
const batchSize = 20

// load queues every target's scrapes up to a time.
func (p *prometheusReader) load(ctx context.Context, to time.Time) error {
	from := p.loadFrom()
	// It has no selector, since one such as caller="orders" does not match up.
	ups, err := p.querier.samples(ctx, "up", from, to)
	if err != nil {
		return err
	}
	var mu sync.Mutex // guards the targets and others
	var others model.Matrix
	queries, ctx := errgroup.WithContext(ctx)
	// Prometheus works on one answer while the one before is decoded.
	queries.SetLimit(2)
	for _, batch := range p.batches(ups) {
		queries.Go(func() error {
			selected, err := p.querier.known(ctx, batch, from, to)
			mu.Lock()
			defer mu.Unlock()
			others = append(others, p.queue(selected, ups)...)
			return err
		})
	}
	if err := queries.Wait(); err != nil {
		return err
	}
	p.adoptDown(others)
	for name, t := range p.targets {
		t.add(name, ups[name])
	}
	p.noteSearched(ups)
	p.loaded = to
	return nil
}

// noteSearched keeps a selector that matches nothing from costing a query for
// every few instances at every refresh. One query watches them all from now on.
func (p *prometheusReader) noteSearched(ups map[string]model.Matrix) {
	if len(p.targets) > 0 {
		clear(p.searched)
		return
	}
	for name := range ups {
		p.searched[name] = true
	}
}

// queue gives series to their targets, and returns those that have none.
func (p *prometheusReader) queue(selected, ups map[string]model.Matrix) (others model.Matrix) {
	for name, streams := range selected {
		if i := slices.IndexFunc(streams, isOfASystem); i >= 0 {
			p.adopt(streams[i].Metric)
		}
		if t := p.targets[name]; t != nil {
			t.add(name, append(streams, ups[name]...))
		} else {
			others = append(others, streams...)
		}
	}
	return others
}

// loadFrom goes back to the oldest last scrape, for those that were stored late.
func (p *prometheusReader) loadFrom() time.Time {
	from, limit := p.loaded, p.loaded.Add(-lateness)
	for _, t := range p.targets {
		from = earlier(from, t.newest)
	}
	if from.Before(limit) || len(p.targets) == 0 {
		return limit
	}
	return from
}

// batches gives label matchers that together select all that may be new.
// Prometheus works for each series that is selected, with or without a sample,
// so targets that it has not scraped again are left out.
func (p *prometheusReader) batches(ups map[string]model.Matrix) []string {
	hasNews := map[string]bool{} // by instance
	for name, t := range p.targets {
		hasNews[t.instance] = hasNews[t.instance] || t.mayHaveNews(ups[name])
	}
	for name, streams := range ups {
		// At the start any instance may be ours, and later another job on one of ours.
		instance := string(streams[0].Metric[model.InstanceLabel])
		if _, ours := hasNews[instance]; p.targets[name] == nil && (ours || len(p.targets) == 0 && !p.searched[name]) {
			hasNews[instance] = true
		}
	}
	named := slices.Sorted(maps.Keys(hasNews))
	if len(named) == 0 {
		return []string{""}
	}
	batches := []string{instanceMatcher("!~", named)}
	wanted := slices.DeleteFunc(named, func(instance string) bool { return !hasNews[instance] })
	for batch := range slices.Chunk(wanted, batchSize) {
		batches = append(batches, instanceMatcher("=~", batch))
	}
	return batches
}

func instanceMatcher(operator string, instances []string) string {
	var quoted []string
	for _, instance := range instances {
		quoted = append(quoted, regexp.QuoteMeta(instance))
	}
	return fmt.Sprintf("instance%s%q,", operator, strings.Join(quoted, "|"))
}

// isOfASystem leaves out the metrics that any process may have.
func isOfASystem(s *model.SampleStream) bool {
	f := families[string(s.Metric[model.MetricNameLabel])]
	return f != nil && f.dialect.name != ""
}

// adoptDown finds targets that have been down throughout, and so have nothing
// but their up: those that were selected, or that share a job with ours.
func (p *prometheusReader) adoptDown(streams model.Matrix) {
	jobs := map[model.LabelValue]bool{}
	for _, t := range p.targets {
		jobs[t.job] = true
	}
	for _, s := range streams {
		if isDown(s) && (p.querier.selector != "" || jobs[s.Metric[model.JobLabel]]) {
			p.adopt(s.Metric)
		}
	}
}

func (p *prometheusReader) adopt(labels model.Metric) {
	if name := targetName(labels); p.targets[name] == nil {
		p.targets[name] = &target{job: labels[model.JobLabel], instance: string(labels[model.InstanceLabel]), caller: callerFrom(labels)}
	}
}
