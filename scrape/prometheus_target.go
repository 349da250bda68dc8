package scrape

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/promapi"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// sameScrape is how far apart the timestamps of one push can be: an SDK takes one for each instrument.
const sameScrape = 50 // milliseconds

// targetKey is a scrape, or the place of an instance that was pushed, or both
// for one whose series a collector passes on.
type targetKey struct {
	scrape *scrapeTarget
	place  text.Labels
}

// target is one instance that Prometheus has samples of.
type target struct {
	name          string
	labels        text.Labels   // that name it
	job, instance string        // as Prometheus has them
	scrape        *scrapeTarget // nil for what is pushed
	pushedAs      text.Labels   // of one of its series, if it is pushed
	process       string        // the same for two scrapes of one process
	pages         dialect.Source

	queue    []*measure.Reading // loaded, and not yet in a frame
	newest   time.Time          // of all that were ever queued
	interval time.Duration      // between its scrapes
	series   int                // in the newest page
	// partialAt is the time of a scrape that had fewer series than the one before. It was left
	// for the next load, in case the rest was still being stored.
	partialAt time.Time
	// ownTimes means that its page gives timestamps, so that its samples are older than its up.
	ownTimes bool

	// missedAt is the time of a scrape that succeeded without its series: it has left that page.
	missedAt time.Time
	shownAt  time.Time // of the last reading that went into a frame
	wasLate  bool      // a sample of it has been stored late
	left     bool      // no more samples will come
	onScreen bool      // it was in the last frame
}

func newTarget(key targetKey, series text.Labels, all scrapeTargets) *target {
	t := &target{labels: key.place, job: series.Get("job"), instance: series.Get("instance"), scrape: key.scrape}
	t.pages.Relayed = key.scrape == nil || series.Get("exported_job") != ""
	if key.scrape == nil {
		t.pages.Name, t.pushedAs = dialect.ServiceOf(series), series
		return t
	}
	t.labels, t.pages.Target, t.pages.Name = cmp.Or(key.place, key.scrape.labels), key.scrape.labels, dialect.ServiceOf(key.scrape.labels)
	if t.pages.Name.Service = cmp.Or(t.pages.Name.Service, show.Text(redact(t.instance))); t.instance != "" {
		t.process = all.process(key.scrape) + series.Get("exported_job") + " " + redact(series.Get("exported_instance"))
	}
	return t
}

// mayHaveNewSamples is false when its up shows that there has been no new scrape.
func (t *target) mayHaveNewSamples() bool { return t.scrape == nil || t.scrape.newest.After(t.newest) }

// scrapePage collects the samples of one scrape.
type scrapePage struct {
	from, to int64 // in Unix milliseconds
	dialect.Page
	problem string
}

// add queues the scrapes in these series that are new, and those that failed.
func (t *target) add(streams []stream, loaded time.Time) {
	pages := t.newPages(streams)
	if len(pages) == 0 {
		return
	}
	classic := map[string]bool{}
	for _, s := range streams {
		classic[s.Name] = true
	}
	for _, s := range streams {
		// A histogram may be stored in both forms.
		for f, sample := range s.samples(!classic[s.Name+"_count"]) {
			at := sample.At.UnixMilli()
			i, _ := slices.BinarySearchFunc(pages, at, func(p *scrapePage, at int64) int { return cmp.Compare(p.to, at) })
			if i == len(pages) || at < pages[i].from {
				continue
			}
			// The reading has the scrape's time. Without times of their own, samples that repeat are a step of 0.
			if !f.IsPerSecond() {
				sample.At = time.Time{}
			}
			if err := pages[i].AddTo(f, sample); errors.Is(err, text.ErrOverLimit) {
				pages[i].problem = err.Error()
			}
		}
	}
	for i, p := range pages {
		at := time.UnixMilli(p.to)
		if p.problem != "" {
			t.enqueue(&measure.Reading{At: at, Problem: p.problem})
			continue
		}
		// Remote write stores a scrape in parts.
		if i == len(pages)-1 && p.Len() < t.series && time.Since(at) < maxStorageDelay && !at.Equal(t.partialAt) {
			t.partialAt = at
			break
		}
		if r, known := t.pages.Read(&p.Page, at); known {
			t.wasLate = t.wasLate || !t.newest.IsZero() && loaded.Sub(at) > usualStorageDelay
			t.series = p.Len()
			t.ownTimes = t.scrape != nil && !slices.ContainsFunc(t.scrape.ups, func(up promapi.Point) bool { return up.At == p.to })
			t.identify(r)
			t.enqueue(r)
		}
	}
}

// newPages gives an empty page for each new scrape, in order.
func (t *target) newPages(streams []stream) (pages []*scrapePage) {
	// failed has the time of each new scrape, and says whether it failed.
	failed, newest := map[int64]bool{}, t.newest.UnixMilli()
	for _, s := range streams {
		for _, p := range s.Points {
			// VictoriaMetrics gives the mark of a series that has gone as NaN.
			if p.At > newest && !math.IsNaN(p.Value) {
				failed[p.At] = false
			}
		}
		for _, h := range s.Histograms {
			if h.At > newest {
				failed[h.At] = false
			}
		}
	}
	if t.scrape != nil {
		for _, up := range t.scrape.ups {
			if up.At > newest && up.Value == 0 {
				failed[up.At] = true
			}
		}
	}
	for _, at := range slices.Sorted(maps.Keys(failed)) {
		if len(pages) == 0 || at-pages[len(pages)-1].from > sameScrape {
			pages = append(pages, &scrapePage{from: at})
		}
		if pages[len(pages)-1].to = at; failed[at] {
			pages[len(pages)-1].problem = "is down for Prometheus; its targets page gives the cause"
		}
	}
	return pages
}

// identify lets an instance that is scraped twice count once.
func (t *target) identify(r *measure.Reading) {
	if t.scrape != nil {
		t.scrape.known = true
	}
	for _, p := range r.Processes {
		p.Address = cmp.Or(p.Address, show.Text(redact(t.instance)))
		if p.ID = p.Fingerprint(); p.ID != "" || t.process == "" {
			continue
		}
		// One address may serve a page for each of several programs.
		switch {
		case len(p.Edges) > 0:
			p.ID = fmt.Sprint(t.process, p.Name, " ", p.Edges[0].System, " ", p.Edges[0].Dependency, " ", p.Started.Or(0))
		case len(p.Servers) > 0:
			p.ID = fmt.Sprint(t.process, p.Name, " ", p.Servers[0].System, " ", p.Started.Or(0))
		}
	}
}

func (t *target) enqueue(r *measure.Reading) {
	if gap := r.At.Sub(t.newest); !t.newest.IsZero() {
		// An outage must not pass for the scrape interval.
		t.interval = min(gap, 2*cmp.Or(t.interval, gap))
	}
	t.queue, t.newest, t.missedAt = append(t.queue, r), r.At, time.Time{}
}

// noteMissed finds an instance that has left a page that is still scraped.
func (t *target) noteMissed() {
	for i, up := range t.scrape.ups {
		at := time.UnixMilli(up.At)
		// Remote write may yet bring the rest of the newest scrape.
		settled := i < len(t.scrape.ups)-1 || time.Since(at) > usualStorageDelay/3
		if t.missedAt.IsZero() && !t.ownTimes && settled && at.After(t.newest) && !at.Equal(t.partialAt) {
			t.missedAt = at
		}
	}
}

// take removes the readings up to a time from the queue.
func (t *target) take(until time.Time) []*measure.Reading {
	n := 0
	for ; n < len(t.queue) && !t.queue[n].At.After(until); n++ {
		r := t.queue[n]
		if t.shownAt = r.At; r.Problem != "" {
			r.Problem = t.name + " " + r.Problem
		}
	}
	taken := slices.Clone(t.queue[:n])
	t.queue = slices.Delete(t.queue, 0, n)
	return taken
}

// maxSilence is the time of two scrapes. A target without samples for longer has left,
// since Prometheus goes on recording up for one that is merely down.
func (t *target) maxSilence() time.Duration {
	return max(2*cmp.Or(t.interval, time.Minute)+time.Second, usualStorageDelay)
}

func (t *target) overdue(at time.Time) bool { return at.Sub(t.newest) > t.maxSilence() }

func (t *target) mayBeLate() bool { return time.Since(t.newest) <= t.maxSilence()/2+maxStorageDelay }

// present is false before a target's first scrape, and once it has missed two,
// unless those may yet arrive. One that has left its page goes at once.
func (t *target) present(at time.Time) bool {
	t.onScreen = !t.shownAt.IsZero() && (t.missedAt.IsZero() || at.Before(t.missedAt)) && (at.Sub(t.shownAt) <= t.maxSilence() || len(t.queue) == 0 && t.mayBeLate() && !t.left)
	return t.onScreen
}
