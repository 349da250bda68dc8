package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
)

// Event is one entry on the run's timeline.
type Event struct {
	Seconds float64 `json:"at_seconds"`
	Kind    string  `json:"kind"`
	Subject string  `json:"subject"`
	Message string  `json:"message"`
}

// timeline is the events, with any alert that was firing before the run began.
func (s *Server) timeline() []Event {
	if s == nil {
		return nil
	}
	events := slices.Clone(s.Events)
	for _, a := range s.Alerts {
		subject := subjectOf(a.Edge, a.Source)
		if !slices.ContainsFunc(s.Events, func(e Event) bool { return e.Kind == string(diagnose.AlertEvent) && e.Subject == subject }) {
			events = append(events, Event{a.Seconds, string(diagnose.AlertEvent), subject, a.Message})
		}
	}
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.Seconds, b.Seconds) })
	return events
}

func (e Event) String() string {
	return show.Text(fmt.Sprintf("%4.0f s  %-7s  %s: %s", e.Seconds, e.Kind, e.Subject, e.Message))
}
