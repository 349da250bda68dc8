// Package summary writes up an incident from its reports.
package summary

import (
	"cmp"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

// maxSummaryLines bounds each list of a summary. It keeps the first lines,
// because how an incident began matters most.
const maxSummaryLines = 500

// Summary collects the reports of an incident, and writes it up. The zero
// value is empty. Its memory does not grow with the number of reports.
type Summary struct {
	first, last    time.Time
	sources        int
	causes, alerts episodes
	worst          map[diagnose.Edge]*worstFigures
	events         []diagnose.Event
	eventsLeftOut  int
}

// episode is an alert or a cause, from its onset to its end.
type episode struct {
	kind, where, message string
	severity             diagnose.Severity
	from, until          time.Time
}

type episodes struct {
	list    []*episode
	open    map[[2]string]*episode
	leftOut int
	// last is the time of the last report.
	last time.Time
}

type worstFigures struct {
	errors, p99, amplification, saturation     scrape.Value
	p99AtLeast, p99Rough, amplificationAtLeast bool
}

// Add takes the next report.
func (s *Summary) Add(r *diagnose.Report) {
	for _, event := range r.Events {
		switch {
		case !event.At.After(s.last):
		case len(s.events) < maxSummaryLines:
			s.events = append(s.events, event)
		default:
			s.eventsLeftOut++
		}
	}
	if s.first.IsZero() {
		s.first, s.worst = r.At, map[diagnose.Edge]*worstFigures{}
	}
	s.last, s.sources = r.At, max(s.sources, len(r.Sources))

	until := func(easing bool) time.Time {
		if easing {
			return time.Time{}
		}
		return r.At
	}
	var causes, alerts []episode
	for _, c := range r.Causes {
		causes = append(causes, episode{"", c.Subject, cmp.Or(c.Timeless, c.Message), c.Severity, c.Since, until(c.Easing)})
	}
	for _, a := range r.Alerts {
		alerts = append(alerts, episode{a.Kind, cmp.Or(a.Source, a.String()), a.Message, a.Severity, a.Since, until(a.Easing)})
	}
	s.causes.follow(causes, r.At)
	s.alerts.follow(alerts, r.At)
	for i := range r.Dependencies {
		s.noteWorst(&r.Dependencies[i])
	}
}

// follow takes what stands now. An episode with no end is easing: it is kept open, unchanged.
func (all *episodes) follow(current []episode, at time.Time) {
	open := map[[2]string]*episode{}
	for _, now := range current {
		key := [2]string{now.kind, now.where}
		e := all.open[key]
		if e == nil && !now.until.IsZero() {
			e = all.latest(key)
		}
		// Trouble that began after the last episode of its subject had ended is one of its own.
		if e != nil && all.last.After(e.until) && !now.until.IsZero() && now.from.After(e.until) {
			e = nil
		}
		switch {
		case e == nil && now.until.IsZero():
		case e == nil && len(all.list) == maxSummaryLines:
			e = &now
			all.leftOut++
		case e == nil:
			e = &now
			all.list = append(all.list, e)
		case !now.until.IsZero():
			e.until = now.until
			// The evidence is clearest once a window has filled, and before recovery thins it.
			const filled = 7 * time.Second
			if now.severity.Rank() > e.severity.Rank() || now.severity == e.severity && e.until.Sub(e.from) <= filled {
				e.severity, e.message = now.severity, now.message
			}
		}
		open[key] = e
	}
	all.open, all.last = open, at
}

// latest returns the last episode of a kind and a place, or nil.
func (all *episodes) latest(key [2]string) *episode {
	for _, e := range slices.Backward(all.list) {
		if key == [2]string{e.kind, e.where} {
			return e
		}
	}
	return nil
}

func (s *Summary) noteWorst(row *diagnose.Dependency) {
	w := s.worst[row.Edge]
	if w == nil {
		if row.Severity == "" || len(s.worst) == maxSummaryLines {
			return
		}
		w = &worstFigures{}
		s.worst[row.Edge] = w
	}
	w.errors = w.errors.Max(row.ErrorShare)
	if row.P99Seconds.Or(0) > w.p99.Or(0) {
		w.p99, w.p99AtLeast, w.p99Rough = row.P99Seconds, row.P99AtLeast, row.P99Rough
	}
	if row.Amplification.Or(0) > w.amplification.Or(0) {
		w.amplification, w.amplificationAtLeast = row.Amplification, row.AmplificationAtLeast
	}
	if row.Bulkhead != nil {
		w.saturation = w.saturation.Max(row.Bulkhead.Saturation)
	}
}
