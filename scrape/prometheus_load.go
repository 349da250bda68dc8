package scrape

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/promapi"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

const (
	// One query names at most batchSize instances, with about batchSeries series. That bounds
	// its length, and the memory that its answer takes here and in Prometheus.
	batchSize   = 50
	batchSeries = 20_000
	// sumFrom is the number of request series from which the server adds them up.
	sumFrom = 40_000
	// promptness is how soon a scrape is stored by the Prometheus that made it.
	promptness = 15 * time.Second
)

// load queues every target's scrapes up to a time.
func (p *prometheusReader) load(ctx context.Context, to time.Time) (err error) {
	// A feed that ends gives one verdict, on all that it read.
	if p.end.IsZero() {
		p.querier.warnings = nil
	}
	from := p.loaded.Add(-lateness)
	if !p.cfg.At.IsZero() {
		from = p.loaded.Add(-promptness)
	}
	if err := p.scrapes.update(ctx, p.querier, from, to); err != nil {
		return err
	}
	if !to.Before(p.survey.due) {
		taken, err := takeSurvey(ctx, p.querier, from, to)
		if err != nil {
			return err
		}
		p.survey = taken
	}
	if p.sums == nil && seriesIn(p.survey.requests) >= cmp.Or(p.cfg.sumFrom, sumFrom) {
		p.sums = &summer{querier: p.querier, last: p.loaded, hurry: p.end.IsZero()}
		// They start again, without what is now summed.
		clear(p.targets)
	}
	if p.sums != nil {
		if err := p.loadSums(ctx, to); err != nil {
			return err
		}
	}
	if err := p.loadPages(ctx, from, to); err != nil {
		return err
	}
	p.adoptDown()
	p.nameTargets()
	if err := p.findLate(ctx, to); err != nil {
		return err
	}
	p.loaded, p.unread, p.notes = to, slices.Clone(p.querier.warnings), p.scrapes.unknownNote()
	return nil
}

func (p *prometheusReader) loadSums(ctx context.Context, to time.Time) error {
	for _, s := range p.survey.requests {
		for _, scrape := range p.scrapes[[2]string{s.job, s.instance}] {
			scrape.known = true
		}
	}
	readings, err := p.sums.load(ctx, &p.survey, to)
	t := cmp.Or(p.targets[targetKey{}], &target{name: p.querier.name})
	p.targets[targetKey{}] = t
	for _, r := range readings {
		t.enqueue(r)
	}
	t.gap = p.sums.step
	return err
}

func (p *prometheusReader) loadPages(ctx context.Context, from, to time.Time) error {
	patterns := p.survey.patterns(func(f *dialect.Family) bool { return p.sums == nil || !f.CanBeSummed() })
	var mu sync.Mutex // guards the targets
	queries, ctx := errgroup.WithContext(ctx)
	// Prometheus works on one answer while the one before is decoded.
	queries.SetLimit(2)
	for _, b := range p.batches(from) {
		queries.Go(func() error {
			all, err := p.querier.instant(ctx, over(p.querier.selection(patterns, oneOf("instance", b.instances)), to.Sub(b.from)), to)
			mu.Lock()
			defer mu.Unlock()
			p.queue(all)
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

// batches cover the instances that may have something new. Prometheus works for
// each series that is selected, with or without a sample.
func (p *prometheusReader) batches(limit time.Time) (batches []batch) {
	wanted := p.survey.others
	if p.sums == nil {
		wanted = slices.Concat(wanted, p.survey.requests)
	}
	series := map[string]int{}
	for _, s := range wanted {
		series[s.instance] += s.series
	}
	// A large fleet's first screen does not wait for more history than was asked for.
	first := limit
	if len(p.targets) <= 1 && seriesIn(wanted) > sumFrom {
		first = p.loaded.Add(-promptness)
	}
	from, taken := map[string]time.Time{}, map[[2]string]bool{}
	for _, t := range p.targets {
		if taken[[2]string{t.job, t.instance}] = true; t.mayHaveNews() && t.name != p.querier.name {
			from[t.instance] = earlier(cmp.Or(from[t.instance], t.newest), t.newest)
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
		since := later(from[instance], limit)
		if n := len(batches); n == 0 || len(batches[n-1].instances) == batchSize || batches[n-1].series+series[instance] > batchSeries {
			batches = append(batches, batch{from: since})
		}
		b := &batches[len(batches)-1]
		b.instances, b.series, b.from = append(b.instances, instance), b.series+series[instance], earlier(b.from, since)
	}
	return batches
}

// queue gives series to their targets.
func (p *prometheusReader) queue(all []promapi.Series) {
	type placed struct {
		key    targetKey
		labels text.Labels
	}
	byTarget, places := map[targetKey][]stream{}, map[text.Labels]placed{}
	for i := range all {
		s := &all[i]
		f := p.survey.families[s.Name]
		if f == nil {
			continue
		}
		at, found := places[s.Labels]
		if !found {
			at.key, at.labels = p.place(f, s.Labels)
			places[s.Labels] = at
		}
		byTarget[at.key] = append(byTarget[at.key], stream{s, f, at.labels})
	}
	for key, streams := range byTarget {
		if p.targets[key] == nil && slices.ContainsFunc(streams, func(s stream) bool { return s.family.IsOfASystem() }) {
			p.targets[key] = newTarget(key, streams[0].Labels, p.scrapes)
		}
		if t := p.targets[key]; t != nil {
			t.add(streams, p.loaded)
		}
	}
}

// place returns a series' target, and its labels as its page had them.
func (p *prometheusReader) place(f *dialect.Family, labels text.Labels) (targetKey, text.Labels) {
	scrape := p.scrapes.of(labels)
	if scrape == nil {
		return targetKey{place: cmp.Or(f.Place(labels), `job="unknown",`)}, labels
	}
	own := labels.Where(func(name, value string) bool { return scrape.labels.Get(name) != value })
	if own.Get("exported_job", "exported_instance") != "" {
		return targetKey{scrape, f.Place(labels)}, own
	}
	return targetKey{scrape: scrape}, own
}

// adoptDown finds targets that have nothing but their up: those that are down
// and were selected, or that share a job with ours.
func (p *prometheusReader) adoptDown() {
	jobs, taken := map[string]bool{}, map[*scraped]bool{}
	for key := range p.targets {
		taken[key.scrape] = true
	}
	for s := range p.scrapes.each {
		if s.known {
			jobs[s.labels.Get("job")] = true
		}
	}
	for s := range p.scrapes.each {
		if !taken[s] && s.isDown() && s.selected && (p.querier.selector != "" || jobs[s.labels.Get("job")]) {
			s.known, p.targets[targetKey{scrape: s}] = true, newTarget(targetKey{scrape: s}, s.labels, p.scrapes)
		}
	}
	for _, t := range p.targets {
		t.add(nil, p.loaded)
	}
}

// nameTargets names the new ones. The others keep their names.
func (p *prometheusReader) nameTargets() {
	var all []*target
	taken, unnamed := map[string]bool{}, false
	for _, t := range p.targets {
		all, taken[t.name], unnamed = append(all, t), true, unnamed || t.name == ""
	}
	if !unnamed {
		return
	}
	slices.SortFunc(all, func(a, b *target) int { return cmp.Compare(a.labels, b.labels) })
	labels := make([]text.Labels, len(all))
	for i, t := range all {
		labels[i] = t.labels
	}
	for i, name := range dialect.NameInstances(labels) {
		if t := all[i]; t.name == "" {
			t.name = name
			for n := 2; taken[t.name]; n++ {
				t.name = fmt.Sprintf("%s (%d)", name, n)
			}
			taken[t.name] = true
		}
	}
}

// findLate tells the targets whose samples are late from those that have left.
// Prometheus marks up as stale when a target leaves. What is pushed has no up,
// and has left if it used to be prompt and the rest of its job still is.
func (p *prometheusReader) findLate(ctx context.Context, now time.Time) error {
	newest, ask := map[string]time.Time{}, false
	for _, t := range p.targets {
		newest[t.job] = later(newest[t.job], t.newest)
		ask = ask || t.scrape != nil && t.overdue(now.Add(p.cfg.Interval)) && t.mayBeLate()
	}
	current := map[text.Labels]bool{}
	if ask {
		ups, err := p.querier.instant(ctx, "up", now)
		if err != nil {
			return err
		}
		for _, up := range ups {
			current[up.Labels] = true
		}
	}
	for _, t := range p.targets {
		if t.scrape == nil {
			t.left = !t.wasLate && t.overdue(newest[t.job])
		} else {
			t.left = ask && !current[t.scrape.labels]
			t.noteMissed()
		}
	}
	return nil
}
