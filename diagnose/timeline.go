package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/internal/show"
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

func (t *timeline) noteChanges(e *edgeWatch) {
	t.noteEach(e, BreakerEvent, (*instanceWatch).breakerChanges)
	t.noteEach(e, TuningEvent, (*instanceWatch).settingChanges)
}

// noteEach makes one event of the same change on many instances.
func (t *timeline) noteEach(e *edgeWatch, kind EventKind, changes func(*instanceWatch) []string) {
	var messages []string
	sources := map[string][]string{}
	for _, in := range e.live {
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
		t.add(kind, e.Edge, source, message+onSome(len(sources[message]), len(e.live)))
	}
}

// breakerChanges goes by the counts of transitions as well as by the state,
// which may have changed and changed back since the last read.
func (in *instanceWatch) breakerChanges() []string {
	was, is, c := stateOf(in.before), stateOf(in.Instance), &in.Step
	if in.before == nil {
		was, c = is, &in.Window
	}
	if was == "" || is == "" {
		return nil
	}
	name := func(state scrape.BreakerState) string { return strings.ReplaceAll(string(state), "_", "-") }
	opens, closes := c.Opens.Or(0), c.Closes.Or(0)
	switch {
	case in.Restarted && was != is:
		return []string{fmt.Sprintf("%s -> %s, after a restart", name(was), name(is))}
	case is == scrape.ForcedOpen && was != is:
		return []string{fmt.Sprintf("%s -> forced open", name(was))}
	case opens > 1 || opens > 0 && closes > 0 && is != scrape.Closed:
		return []string{fmt.Sprintf("opened %s and closed %s between two scrapes, and is %s",
			show.Count(int(opens), "time"), show.Count(int(closes), "time"), name(is))}
	case opens > 0 && is == scrape.Closed:
		return []string{"opened and closed again between two scrapes"}
	case opens > 0 && in.before == nil:
		return []string{"opened"}
	case opens > 0 && was == scrape.Opened && is == scrape.Opened:
		return []string{"open -> half-open -> open: its probes failed"}
	case opens > 0 && is == scrape.HalfOpen:
		return []string{fmt.Sprintf("%s -> open -> half-open", name(was))}
	case was == scrape.Opened && is == scrape.Closed && c.HalfOpens.Or(0) > 0:
		return []string{"open -> half-open -> closed"}
	case was != is:
		return []string{fmt.Sprintf("%s -> %s", name(was), name(is))}
	}
	return nil
}
