package scrape

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/promapi"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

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
		newest[t.job] = timecalc.Later(newest[t.job], t.newest)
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
