package scrape

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/promapi"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// roster follows the instances that Prometheus has samples of, as they come and go.
type roster struct {
	scrapes scrapeTargets
	targets map[targetKey]*target
}

// update reads up, for the targets that Prometheus has scraped in a stretch of time.
func (r *roster) update(ctx context.Context, q *querier, from, to time.Time) error {
	if err := r.scrapes.update(ctx, q, from, to); err != nil {
		return err
	}
	// Series that were stored before their first up were taken for pushed ones, and would now count twice.
	maps.DeleteFunc(r.targets, func(_ targetKey, t *target) bool { return t.pushedAs != "" && r.scrapes.of(t.pushedAs) != nil })
	return nil
}

// take gives the readings up to a time of every target that is present, and forgets those long gone.
func (r *roster) take(at time.Time) (sources []sourceReadings) {
	for key, t := range r.targets {
		readings := t.take(at)
		if t.present(at) {
			sources = append(sources, sourceReadings{t.name, readings})
		} else if len(t.queue) == 0 && at.Sub(t.newest) > 2*maxStorageDelay {
			// Until then its last samples can still be in an answer, and must not pass for new.
			delete(r.targets, key)
		}
	}
	sortSources(sources)
	return sources
}

// queue gives series to their targets.
func (r *roster) queue(all []promapi.Series, families map[string]*dialect.Family, loaded time.Time) {
	type placed struct {
		key    targetKey
		labels text.Labels
	}
	byTarget, places := map[targetKey][]stream{}, map[text.Labels]placed{}
	for i := range all {
		s := &all[i]
		f := families[s.Name]
		if f == nil {
			continue
		}
		at, found := places[s.Labels]
		if !found {
			at.key, at.labels = r.place(f, s.Labels)
			places[s.Labels] = at
		}
		byTarget[at.key] = append(byTarget[at.key], stream{s, f, at.labels})
	}
	for key, streams := range byTarget {
		if r.targets[key] == nil && slices.ContainsFunc(streams, func(s stream) bool { return s.family.BelongsToSystem() }) {
			r.targets[key] = newTarget(key, streams[0].Labels, r.scrapes)
		}
		if t := r.targets[key]; t != nil {
			t.add(streams, loaded)
		}
	}
}

// place returns a series' target, and its labels as its page had them.
func (r *roster) place(f *dialect.Family, labels text.Labels) (targetKey, text.Labels) {
	scrape := r.scrapes.of(labels)
	if scrape == nil {
		return targetKey{place: cmp.Or(f.Place(labels), `job="unknown",`)}, labels
	}
	own := labels.Where(func(name, value string) bool { return scrape.labels.Get(name) != value })
	if own.Get("exported_job", "exported_instance") != "" {
		return targetKey{scrape, f.Place(labels)}, own
	}
	return targetKey{scrape: scrape}, own
}

// addDown adds the targets that are down, and so have no series but up. It takes those that
// the selector matches or, without one, those in a job that has metrics that we read.
func (r *roster) addDown(hasSelector bool, loaded time.Time) {
	jobs, taken := map[string]bool{}, map[*scrapeTarget]bool{}
	for key := range r.targets {
		taken[key.scrape] = true
	}
	for s := range r.scrapes.each {
		if s.known {
			jobs[s.labels.Get("job")] = true
		}
	}
	for s := range r.scrapes.each {
		if !taken[s] && s.isDown() && s.selected && (hasSelector || jobs[s.labels.Get("job")]) {
			s.known, r.targets[targetKey{scrape: s}] = true, newTarget(targetKey{scrape: s}, s.labels, r.scrapes)
		}
	}
	for _, t := range r.targets {
		t.add(nil, loaded)
	}
}

// nameTargets names the new ones. The others keep their names.
func (r *roster) nameTargets() {
	var all []*target
	taken, unnamed := map[string]bool{}, false
	for _, t := range r.targets {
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

// findLeft tells the targets that have left from those whose samples are only late, before the
// frame at next drops either. A scraped target has left when its up is stale. A pushed one has
// no up, and has left if it was never late before and the rest of its job is on time.
func (r *roster) findLeft(ctx context.Context, q *querier, now, next time.Time) error {
	newest, ask := map[string]time.Time{}, false
	for _, t := range r.targets {
		newest[t.job] = timecalc.Later(newest[t.job], t.newest)
		ask = ask || t.scrape != nil && t.overdue(next) && t.mayBeLate()
	}
	current := map[text.Labels]bool{}
	if ask {
		ups, err := q.instant(ctx, "up", now)
		if err != nil {
			return err
		}
		for _, up := range ups {
			current[up.Labels] = true
		}
	}
	for _, t := range r.targets {
		if t.scrape == nil {
			t.left = !t.wasLate && t.overdue(newest[t.job])
		} else {
			t.left = ask && !current[t.scrape.labels]
			t.noteMissed()
		}
	}
	return nil
}
