package scrape

import (
	"cmp"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape/internal/measure"
)

// history is what is remembered of one source.
type history struct {
	status SourceStatus
	// processes are those on its last good page.
	processes []*process
	// down are the instances that its page says cannot be scraped.
	down []SourceStatus
}

func (h *history) add(r *measure.Reading, length time.Duration) {
	h.status.Pending, h.status.Up, h.status.Problem = false, r.Problem == "", show.Text(r.Problem)
	if !h.status.Up {
		h.status.DownSince = cmp.Or(h.status.DownSince, r.At)
		return
	}
	h.status.URL, h.status.LastRead, h.status.DownSince = show.Text(r.URL), r.At, time.Time{}
	h.status.Saved, h.status.Notes = r.Saved, nil

	before := make(map[string]*process, len(h.processes))
	for _, p := range h.processes {
		before[p.last.Name] = p
	}
	h.processes = h.processes[:0]
	for _, read := range r.Processes {
		p := before[read.Name]
		delete(before, read.Name)
		switch {
		case read.Unchanged && p == nil:
			continue
		case read.Unchanged:
			p.expired = r.At.Sub(p.seen) > max(3*p.gap, maxSampleAge)
		case p == nil:
			p = &process{source: h, seen: r.At}
			fallthrough
		default:
			p.add(read, r.At, length)
		}
		h.processes = append(h.processes, p)
		if read.Name == "" {
			h.status.Restarted = p.mixed == 0 && (h.status.Restarted || p.restarted)
		}
		if p.mixed > 0 {
			h.status.Notes = []string{mixedNote}
		}
	}
	h.status.Notes = append(h.status.Notes, printable(r.Notes)...)
	h.setDown(r)
}

func (h *history) setDown(r *measure.Reading) {
	since := map[string]time.Time{}
	for _, s := range h.down {
		since[s.Source] = s.DownSince
	}
	h.down = nil
	for _, name := range printable(r.Down) {
		name += " on " + h.status.Source
		h.down = append(h.down, SourceStatus{
			Source: name, DownSince: cmp.Or(since[name], r.At), Problem: name + " is down for that Prometheus; its targets page gives the cause",
		})
	}
}

func printable(texts []string) (safe []string) {
	for _, text := range texts {
		safe = append(safe, show.Text(text))
	}
	return safe
}
