package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

// maxEvents bounds a run's timeline of events. The earliest are kept.
const maxEvents = 1000

// maxCauses bounds a run's likely causes in the same way.
const maxCauses = 10

// Server is what the services' own metrics showed during a run. Only its
// events and charts include the warm-up.
type Server struct {
	Dependencies []*Dependency `json:"dependencies"`
	// Alerts holds each alert once, as it first appeared at its highest severity.
	Alerts []Alert `json:"alerts"`
	// Causes holds each likely cause once, as it was first named, or first narrowed to some instances.
	Causes []Cause `json:"causes"`
	Events []Event `json:"events"`

	warmup time.Duration
	// countsFrom is the time of the last reading in the warm-up, from which calls are counted.
	countsFrom time.Duration
	// read means that some source answered after the warm-up.
	read bool
	// down is a source that the latest reading lacks, and last is that reading's time.
	down string
	last time.Duration
	// unread is the first thing that a reading after the warm-up lacked.
	unread string
}

// Alert is an alert, at the time into the run at which it was first seen.
type Alert struct {
	Seconds float64 `json:"at_seconds"`
	diagnose.Alert
}

// Cause is a likely cause, at the time into the run at which it was first named.
type Cause struct {
	Seconds float64 `json:"at_seconds"`
	Message string  `json:"message"`

	key            string
	namesInstances bool
}

func newServer(warmup time.Duration) *Server {
	return &Server{warmup: warmup, Dependencies: []*Dependency{}, Alerts: []Alert{}, Causes: []Cause{}, Events: []Event{}}
}

func (s *Server) add(r *reading) {
	for _, e := range r.Events {
		s.addEvent(e)
	}
	measured := r.At > s.warmup
	for i := range r.Samples {
		now := &r.Samples[i]
		d := s.dependency(now.Edge)
		d.history = append(d.history, moment{r.At, now.Breaker, now.Saturation, now.Amplification})
		if measured {
			s.addAdvice(d, now, r.At)
			d.add(now)
		}
	}
	// An empty moment breaks the charts' lines where a source was down.
	for _, d := range s.Dependencies {
		if d.history[len(d.history)-1].at != r.At {
			d.history = append(d.history, moment{at: r.At})
		}
	}
	s.down, s.last = r.Down, r.At
	if !measured {
		s.countsFrom = r.At
		return
	}
	s.read, s.unread = s.read || r.Up, cmp.Or(s.unread, r.Unread)
	s.addCause(r.keyedCause, r.At)
	for _, cause := range r.OtherCauses {
		s.addCause(cause, r.At)
	}
	for _, alert := range r.Alerts {
		s.addAlert(alert, r.At)
	}
}

func (s *Server) addAlert(alert diagnose.Alert, at time.Duration) {
	seen := func(a Alert) bool { return a.Kind == alert.Kind && a.Edge == alert.Edge && a.Source == alert.Source }
	if i := slices.IndexFunc(s.Alerts, seen); i < 0 {
		s.Alerts = append(s.Alerts, Alert{at.Seconds(), alert})
	} else if alert.Severity.Rank() > s.Alerts[i].Severity.Rank() {
		s.Alerts[i].Alert = alert
	}
}

func (s *Server) addCause(cause keyedCause, at time.Duration) {
	now := Cause{at.Seconds(), cause.Message, cause.Key, cause.NamesInstances}
	switch i := slices.IndexFunc(s.Causes, func(c Cause) bool { return c.key == cause.Key }); {
	case i < 0 && cause.Message != "" && len(s.Causes) < maxCauses:
		s.Causes = append(s.Causes, now)
	case i >= 0 && now.namesInstances && !s.Causes[i].namesInstances:
		s.Causes[i] = now
	}
}

func (s *Server) addEvent(e Event) {
	if len(s.Events) < maxEvents {
		s.Events = append(s.Events, e)
	}
}

// addAdvice marks the moment at which a pool is first found to be too small.
func (s *Server) addAdvice(d *Dependency, now *sample, at time.Duration) {
	was := d.tooSmall
	if now.Minimum.IsKnown() {
		d.tooSmall = tooSmall(now.PoolSize, now.Minimum) && !now.QueueCopes
	}
	if d.tooSmall && !was {
		s.addEvent(Event{at.Seconds(), "advice", d.String(), fmt.Sprintf("the pool has %s slots, this load needs %s, and %s are suggested",
			now.PoolSize.Show(show.Number), now.Minimum.Show(show.Number), now.Suggested.Show(show.Number))})
	}
}

func tooSmall(size, minimum scrape.Value) bool { return size.IsKnown() && size.Or(0) < minimum.Or(0) }

func (s *Server) dependency(edge diagnose.Edge) *Dependency {
	i, found := slices.BinarySearchFunc(s.Dependencies, edge, func(d *Dependency, e diagnose.Edge) int {
		return slices.Compare([]string{d.Caller, d.Dependency}, []string{e.Caller, e.Dependency})
	})
	if !found {
		s.Dependencies = slices.Insert(s.Dependencies, i, &Dependency{Edge: edge, peakIsThin: true})
	}
	return s.Dependencies[i]
}

// peak is the highest over the dependencies. If one of theirs may be higher
// than it shows, so may the peak.
func (s *Server) peak(of func(*Dependency) figure) (peak figure) {
	if s == nil {
		return peak
	}
	peak.atLeast = s.outage()
	for _, d := range s.Dependencies {
		f := of(d)
		peak = figure{peak.Max(f.Value), cmp.Or(peak.atLeast, f.atLeast)}
	}
	return peak
}

// outage says what was missed in part of the run. A missed scrape or two
// lose nothing, since the next has their counts, unless the run ends first.
func (s *Server) outage() string {
	source := s.down
	if i := slices.IndexFunc(s.Alerts, func(a Alert) bool { return a.Kind == diagnose.SourceDown }); i >= 0 {
		source = s.Alerts[i].Source
	}
	if source == "" {
		return s.unread
	}
	return source + " could not be read for part of the run"
}

// alertCount is unknown when no source was read: silence is not health.
func (s *Server) alertCount() figure {
	if s == nil || !s.read {
		return figure{}
	}
	var n float64
	for _, a := range s.Alerts {
		if a.Severity != diagnose.Info {
			n++
		}
	}
	return s.asFarAsRead(n)
}

// asFarAsRead makes a count a lower bound if a source was missed.
func (s *Server) asFarAsRead(n float64) figure { return figure{scrape.Known(n), s.outage()} }

// hiddenBreakers goes by the counts too, which see a trip that healed between
// two readings.
func (s *Server) hiddenBreakers() (messages []string) {
	if s == nil {
		return nil
	}
	for _, d := range s.Dependencies {
		switch {
		case d.Hidden > 0:
			messages = append(messages, fmt.Sprintf("%s: fallbacks answered %s that its open breaker refused", d.Edge, show.Count(int(d.Hidden), "call")))
		case s.alerted(diagnose.SilentOpenBreaker, d):
			messages = append(messages, fmt.Sprintf("%s: its breaker was open, and fallbacks answered the calls", d.Edge))
		}
	}
	return messages
}

// hiddenFallbacks names the dependencies that fallbacks stood in for with no
// breaker open. The counts catch that in a run too short for the alert. They
// leave out the degrade switch, which somebody chose to turn on.
func (s *Server) hiddenFallbacks() (messages []string) {
	if s == nil {
		return nil
	}
	for _, d := range s.Dependencies {
		fallbacks, calls := d.Fallbacks.Or(0)-d.degraded, d.calls-d.degraded
		switch {
		case d.Hidden > 0 || s.alerted(diagnose.SilentOpenBreaker, d):
		case calls >= fewCalls && fallbacks >= calls/2:
			messages = append(messages, fmt.Sprintf("%s: fallbacks answered %s of %s", d.Edge, show.Number(min(fallbacks, calls)), show.Count(int(calls), "call")))
		case s.alerted(diagnose.OnFallback, d):
			messages = append(messages, fmt.Sprintf("%s: for part of the run, fallbacks answered most calls", d.Edge))
		}
	}
	return messages
}

// criticalAlerts leaves out those that hiddenBreakers and hiddenFallbacks tell of.
func (s *Server) criticalAlerts() (messages []string) {
	if s == nil {
		return nil
	}
	for _, a := range s.Alerts {
		if a.Severity == diagnose.Critical && a.Kind != diagnose.SilentOpenBreaker && a.Kind != diagnose.OnFallback {
			messages = append(messages, subjectOf(a.Edge, a.Source)+": "+a.Message)
		}
	}
	return messages
}

func (s *Server) alerted(kind string, d *Dependency) bool {
	return slices.ContainsFunc(s.Alerts, func(a Alert) bool { return a.Kind == kind && a.Edge == d.Edge })
}
