package diagnose

import (
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose/alert"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/scrape"
)

const maxEvents = 1000

// timeline only ever appends, so reports can share its events.
type timeline struct {
	now    time.Time
	events []Event
}

func (t *timeline) add(kind EventKind, edge Edge, source, message string) {
	t.events = append(t.events, Event{At: t.now, Kind: kind, Edge: edge, Source: source, Message: message})
	t.events = t.events[max(0, len(t.events)-maxEvents):]
}

func (t *timeline) all() []Event {
	if t.events == nil {
		return []Event{}
	}
	return slices.Clip(t.events)
}

func (t *timeline) noteRestarts(s *scrape.Snapshot) {
	noted := map[string]bool{}
	for _, edge := range s.Edges {
		for i := range edge.Instances {
			if in := &edge.Instances[i]; in.Restarted && !noted[in.Source] {
				noted[in.Source] = true
				t.add(RestartEvent, Edge{Caller: edge.Caller}, in.Source, "its counters began again")
			}
		}
	}
	for _, source := range s.Sources {
		if source.Restarted && !noted[source.Source] {
			t.add(RestartEvent, Edge{}, source.Source, "its counters began again")
		}
	}
}

func (t *timeline) noteChanges(e *measure.Calls) {
	t.noteEach(e, BreakerEvent, (*measure.Instance).BreakerChanges)
	t.noteEach(e, TuningEvent, (*measure.Instance).SettingChanges)
}

// noteEach makes one event of the same change on many instances.
func (t *timeline) noteEach(e *measure.Calls, kind EventKind, changes func(*measure.Instance) []string) {
	var messages []string
	sources := map[string][]string{}
	for _, in := range e.Live {
		for _, message := range changes(in) {
			if sources[message] == nil {
				messages = append(messages, message)
			}
			sources[message] = append(sources[message], in.Source)
		}
	}
	for _, message := range messages {
		source := ""
		if len(sources[message]) == 1 {
			source = sources[message][0]
		}
		t.add(kind, e.Edge, source, message+measure.OnSome(len(sources[message]), len(e.Live)))
	}
}

func (t *timeline) noteAlerts(news []alert.Transition) {
	for _, n := range news {
		kind := ClearEvent
		if n.Raised {
			kind = AlertEvent
		}
		t.add(kind, n.Edge, n.Source, n.Message)
	}
}
