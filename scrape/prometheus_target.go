package scrape

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

// target is one thing that Prometheus scrapes.
type target struct {
	job              model.LabelValue
	instance, caller string

	queue  []*reading // loaded, and not yet in a frame
	newest time.Time  // of all that were ever queued
	gap    time.Duration
	hasUp  bool      // what is pushed to Prometheus has none
	series int       // in the newest page
	shown  time.Time // of the last that went into a frame
}

func targetName(labels model.Metric) string {
	instance := string(labels[model.InstanceLabel])
	// This runs for every series, and few instances are URLs.
	if strings.ContainsAny(instance, "@?") {
		instance = redact(instance)
	}
	return string(labels[model.JobLabel]) + "/" + instance
}

func isUp(s *model.SampleStream) bool { return s.Metric[model.MetricNameLabel] == "up" }

func isDown(s *model.SampleStream) bool {
	return isUp(s) && slices.ContainsFunc(s.Values, func(v model.SamplePair) bool { return v.Value == 0 })
}

// mayHaveNews is false when its up shows that there has been no new scrape.
func (t *target) mayHaveNews(up model.Matrix) bool {
	return !t.hasUp || slices.ContainsFunc(up, func(s *model.SampleStream) bool {
		return slices.ContainsFunc(s.Values, t.isNew)
	})
}

func (t *target) isNew(v model.SamplePair) bool { return v.Timestamp.Time().After(t.newest) }

// add queues the scrapes in these series that are new.
func (t *target) add(name string, streams model.Matrix) {
	pages, problems := map[model.Time]*page{}, map[model.Time]string{}
	for _, s := range streams {
		f, labels := families[string(s.Metric[model.MetricNameLabel])], labelText(s.Metric)
		t.hasUp = t.hasUp || isUp(s)
		for _, v := range s.Values {
			if !t.isNew(v) || f == nil && (!isUp(s) || v.Value != 0) {
				continue
			}
			if pages[v.Timestamp] == nil {
				pages[v.Timestamp] = newPage(cmp.Or(t.caller, name))
			}
			if f == nil {
				problems[v.Timestamp] = name + " is down for Prometheus; its targets page gives the cause"
			} else if err := pages[v.Timestamp].add(f, sample{labels: labels, value: float64(v.Value)}); errors.Is(err, errTooManyNames) {
				problems[v.Timestamp] = name + " " + err.Error()
			}
		}
	}
	stamps := slices.Sorted(maps.Keys(pages))
	for i, stamp := range stamps {
		p, r := pages[stamp], &reading{At: stamp.Time(), Problem: problems[stamp]}
		if r.Problem == "" {
			// Remote write stores a scrape in parts. Half a page would pass for a restart.
			if i == len(stamps)-1 && p.count < t.series && time.Since(r.At) < lateness/2 {
				break
			}
			if !p.read(r) {
				continue
			}
			t.series, r.Process = p.count, t.identify(r)
		}
		if gap := r.At.Sub(t.newest); !t.newest.IsZero() {
			// An outage must not pass for the scrape interval.
			t.gap = min(gap, 2*cmp.Or(t.gap, gap))
		}
		t.queue, t.newest = append(t.queue, r), r.At
	}
}

// identify lets an instance that two jobs scrape count once.
func (t *target) identify(r *reading) string {
	if id := r.fingerprint(); id != "" || len(r.Edges) == 0 || t.instance == "" {
		return id
	}
	return fmt.Sprint(redact(t.instance), " ", r.Edges[0].Dialect, " ", r.Edges[0].Dependency, " ", r.Started.Or(0))
}

// take removes the readings up to a time from the queue.
func (t *target) take(until time.Time) []*reading {
	n := 0
	for n < len(t.queue) && !t.queue[n].At.After(until) {
		t.shown = t.queue[n].At
		n++
	}
	taken := slices.Clone(t.queue[:n])
	t.queue = slices.Delete(t.queue, 0, n)
	return taken
}

// present is false before a target's first scrape, and once it has missed two:
// Prometheus goes on recording a target that is merely down.
func (t *target) present(at time.Time) bool {
	return !t.shown.IsZero() && at.Sub(t.shown) <= max(2*cmp.Or(t.gap, time.Minute)+time.Second, lateness)
}
