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
	scrape *scraped
	place  text.Labels
}

// target is one instance that Prometheus has samples of.
type target struct {
	name          string
	labels        text.Labels // that name it
	job, instance string      // as Prometheus has them
	scrape        *scraped    // nil for what is pushed
	pushedAs      text.Labels // of one of its series, if it is pushed
	process       string
	pages         dialect.Source
	series        int // in the newest page

	queue  []*measure.Reading // loaded, and not yet in a frame
	newest time.Time          // of all that were ever queued
	gap    time.Duration
	// short is the time of a page that had fewer series than the last, and was left for the next load.
	short time.Time
	// missed is the time of a scrape that went well and had nothing of it.
	missed time.Time
	shown  time.Time // of the last that went into a frame
	// wasLate means that a sample has arrived late, and left that no more will come.
	wasLate, left, onScreen bool
	// ownTimes means that its page gives timestamps, so that its samples lag its up.
	ownTimes bool
}

func newTarget(key targetKey, series text.Labels, all scrapes) *target {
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

// mayHaveNews is false when its up shows that there has been no new scrape.
func (t *target) mayHaveNews() bool { return t.scrape == nil || t.scrape.newest.After(t.newest) }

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
			// The page has one time, and a repeat of its values is no sign that they are new.
			if !f.IsTally() {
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
		if i == len(pages)-1 && p.Len() < t.series && time.Since(at) < lateness && !at.Equal(t.short) {
			t.short = at
			break
		}
		if r, known := t.pages.Read(&p.Page, at); known {
			t.wasLate = t.wasLate || !t.newest.IsZero() && loaded.Sub(at) > promptness
			t.series = p.Len()
			t.ownTimes = t.scrape != nil && !slices.ContainsFunc(t.scrape.ups, func(up promapi.Point) bool { return up.At == p.to })
			t.identify(r)
			t.enqueue(r)
		}
	}
}

// newPages gives an empty page for each new scrape, in order.
func (t *target) newPages(streams []stream) (pages []*scrapePage) {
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
		t.gap = min(gap, 2*cmp.Or(t.gap, gap))
	}
	t.queue, t.newest, t.missed = append(t.queue, r), r.At, time.Time{}
}

// noteMissed finds an instance that has left a page that is still scraped.
func (t *target) noteMissed() {
	for i, up := range t.scrape.ups {
		at := time.UnixMilli(up.At)
		// Remote write may yet bring the rest of the newest scrape.
		settled := i < len(t.scrape.ups)-1 || time.Since(at) > promptness/3
		if t.missed.IsZero() && !t.ownTimes && settled && at.After(t.newest) && !at.Equal(t.short) {
			t.missed = at
		}
	}
}

// take removes the readings up to a time from the queue.
func (t *target) take(until time.Time) []*measure.Reading {
	n := 0
	for ; n < len(t.queue) && !t.queue[n].At.After(until); n++ {
		r := t.queue[n]
		if t.shown = r.At; r.Problem != "" {
			r.Problem = t.name + " " + r.Problem
		}
	}
	taken := slices.Clone(t.queue[:n])
	t.queue = slices.Delete(t.queue, 0, n)
	return taken
}

// patience is the time of two scrapes: Prometheus goes on recording a target that is merely down.
func (t *target) patience() time.Duration {
	return max(2*cmp.Or(t.gap, time.Minute)+time.Second, promptness)
}

func (t *target) overdue(at time.Time) bool { return at.Sub(t.newest) > t.patience() }

func (t *target) mayBeLate() bool { return time.Since(t.newest) <= t.patience()/2+lateness }

// present is false before a target's first scrape, and once it has missed two,
// unless those may yet arrive. One that has left its page goes at once.
func (t *target) present(at time.Time) bool {
	t.onScreen = !t.shown.IsZero() && (t.missed.IsZero() || at.Before(t.missed)) && (at.Sub(t.shown) <= t.patience() || len(t.queue) == 0 && t.mayBeLate() && !t.left)
	return t.onScreen
}
