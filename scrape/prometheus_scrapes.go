package scrape

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape/internal/promapi"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// scrapeTarget is one thing that Prometheus scrapes, as its up series shows it.
type scrapeTarget struct {
	labels text.Labels
	ups    []promapi.Point // of the last load
	newest time.Time
	// selected means that the user's selector matches it.
	selected bool
	// known means that it has shown a metric that we read.
	known bool
}

func (s *scrapeTarget) isDown() bool {
	return slices.ContainsFunc(s.ups, func(p promapi.Point) bool { return p.Value == 0 })
}

// scrapeTargets holds them by job and instance. Several share those where one
// server answers for several clusters.
type scrapeTargets map[[2]string][]*scrapeTarget

func jobAndInstance(l text.Labels) [2]string { return [2]string{l.Get("job"), l.Get("instance")} }

func (all scrapeTargets) each(yield func(*scrapeTarget) bool) {
	for _, same := range all {
		for _, s := range same {
			if !yield(s) {
				return
			}
		}
	}
}

func (all scrapeTargets) exactly(labels text.Labels) *scrapeTarget {
	for _, s := range all[jobAndInstance(labels)] {
		if s.labels == labels {
			return s
		}
	}
	return nil
}

// update reads up. It has no selector, since one such as caller="orders" does not match it.
func (all scrapeTargets) update(ctx context.Context, q *querier, from, to time.Time) error {
	ups, err := q.instant(ctx, over("up", to.Sub(from)), to)
	if err != nil {
		return err
	}
	for key, same := range all {
		for _, s := range same {
			s.ups = nil
		}
		if all[key] = slices.DeleteFunc(same, func(s *scrapeTarget) bool { return from.Sub(s.newest) > 5*time.Minute }); len(all[key]) == 0 {
			delete(all, key)
		}
	}
	fresh := false
	for _, up := range ups {
		s := all.exactly(up.Labels)
		if s == nil {
			s, fresh = &scrapeTarget{labels: up.Labels, selected: q.selector == ""}, true
			all[jobAndInstance(up.Labels)] = append(all[jobAndInstance(up.Labels)], s)
		}
		if s.ups = up.Points; len(up.Points) > 0 {
			s.newest = time.UnixMilli(up.Points[len(up.Points)-1].At)
		}
	}
	if !fresh || q.selector == "" {
		return nil
	}
	ups, err = q.instant(ctx, over(q.selection([]string{"up"}), to.Sub(from)), to)
	for _, up := range ups {
		if s := all.exactly(up.Labels); s != nil {
			s.selected = true
		}
	}
	return err
}

// of returns the scrape that a series came from, or nil for one that was pushed.
func (all scrapeTargets) of(series text.Labels) (best *scrapeTarget) {
	same := all[jobAndInstance(series)]
	if len(same) == 1 {
		return same[0]
	}
	for _, s := range same {
		differing := s.labels.Where(func(name, value string) bool { return series.Get(name) != value })
		if differing == "" && (best == nil || len(s.labels) > len(best.labels)) {
			best = s
		}
	}
	return best
}

// process is the same for two scrapes of one process: by two jobs, or by two replicas of Prometheus.
func (all scrapeTargets) process(s *scrapeTarget) string {
	same := all[jobAndInstance(s.labels)]
	return redact(s.labels.Get("instance")) + " " + string(s.labels.Where(func(name, value string) bool {
		differs := slices.ContainsFunc(same, func(other *scrapeTarget) bool { return other.labels.Get(name) != value })
		return name == "cluster" || differs && !strings.Contains(name, "replica")
	}))
}

// unknownNote counts the targets that are up and have nothing that we read.
func (all scrapeTargets) unknownNote() []string {
	count, jobs := 0, map[string]bool{}
	for s := range all.each {
		if s.selected && !s.known && len(s.ups) > 0 {
			count, jobs[s.labels.Get("job")] = count+1, true
		}
	}
	if count == 0 {
		return nil
	}
	names := show.List(slices.Sorted(maps.Keys(jobs)), 5)
	return []string{fmt.Sprintf("no known metric on %s of Prometheus, in %s: %.300s", show.Count(count, "target"), show.Count(len(jobs), "job"), names)}
}
