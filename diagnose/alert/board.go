package alert

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

const (
	// shortHold is how long an alert outlasts its condition. One that comes back
	// within longHold of clearing is held for that long the next time.
	shortHold, longHold = 2500 * time.Millisecond, 15 * time.Second
)

type key struct {
	measure.Edge
	source, kind string
	order        int // of the rule in its table
}

// tracked is an alert from when it is raised until a while after it clears.
type tracked struct {
	Alert
	key key
	// target is the service that its edge leads to, and fault the last that was found behind it.
	target  string
	fault   *cause.Fault
	implies []string
	hold    time.Duration
	// The last times that it was:
	recordedAt time.Time // in the window
	seenAt     time.Time // in progress
	raisedAt   time.Time // enough to be raised
	severeAt   time.Time // at its severity or worse
	foldedAt   time.Time // folded into another
	blamedAt   time.Time // traced to a fault
	// advice replaces the rule's own action, where the fault calls for a different one.
	advice string
	// foldedInto names the alert that is shown in place of this one.
	foldedInto           string
	cleared, unconfirmed bool
	// shownAs is the kind under which the last report had it.
	shownAs string
}

// weight ranks what is wrong now over what is easing. An alert that is known
// to come and go keeps the place of a warning, so that its row stays still.
func (h *tracked) weight() int {
	switch {
	case !h.Easing:
		return 2 + h.Severity.Rank()
	case h.hold == longHold:
		return 2 + min(h.Severity.Rank(), Warning.Rank())
	}
	return 1
}

// Board keeps alerts steady while their conditions come and go. The zero value has none.
type Board struct {
	now     time.Time
	tracked map[key]*tracked
	// firstSubject is the subject of the group that came first in the last update.
	firstSubject string
	// overloaded holds the subjects of its groups that were overloaded.
	overloaded map[string]bool
	// shownOn is the edge on which each group was shown, by its subject.
	shownOn map[string]measure.Edge
}

// Status is what a board shows at one moment.
type Status struct {
	Alerts []Alert // worst first
	Groups []Group // most likely first
	// Marks has the edges and, without a dependency, the services that have alerts, folded ones included.
	Marks map[measure.Edge]Mark
	// Transitions is what has changed since the last update.
	Transitions []Transition
}

// Transition is an alert that was raised, or else one that has cleared.
type Transition struct {
	Raised bool
	measure.Edge
	Source, Message string
}

// Update checks every rule, and groups the alerts by the fault behind them.
func (b *Board) Update(g *cause.Graph, sources []scrape.SourceStatus) Status {
	if b.now = g.Now; b.tracked == nil {
		b.tracked = map[key]*tracked{}
	}
	blame := cause.Find(g)
	for _, e := range g.Edges {
		b.checkEdge(e, blame)
	}
	for _, s := range g.Services {
		b.checkService(s, blame)
	}
	b.checkSources(sources, g)

	recorded := b.expire()
	active := slices.DeleteFunc(slices.Clone(recorded), func(h *tracked) bool { return h.cleared })
	var s Status
	s.Groups = b.group(active, g)
	s.Alerts, s.Transitions = b.publish(recorded, s.Groups)
	s.Marks = mark(active, s.Groups)
	return s
}

func (b *Board) record(key key, s *condition, target string) {
	h, now := b.tracked[key], b.now
	if h == nil || h.cleared {
		if !s.raises || s.ended {
			return
		}
		hold := shortHold
		if s.noHold {
			hold = 0
		} else if h != nil {
			hold = longHold
		}
		h = &tracked{key: key, hold: hold, Alert: Alert{Edge: key.Edge, Source: key.source, Since: now}}
		if !s.since.IsZero() {
			h.Since = s.since
		}
		b.tracked[key] = h
	}
	h.recordedAt = now
	if s.ended {
		return
	}
	if h.seenAt, h.unconfirmed = now, s.unconfirmed; s.unconfirmed {
		return
	}
	h.Kind, h.Message, h.Action, h.implies = cmp.Or(s.kind, key.kind), s.message, s.action, s.implies
	if h.target = target; s.fault != nil {
		h.fault, h.blamedAt = s.fault, now
	}
	if s.raises {
		h.raisedAt = now
	}
	// Severity rises at once and falls late.
	if s.severity != "" && (s.severity.Rank() >= h.Severity.Rank() || now.Sub(h.severeAt) > h.hold) {
		h.Severity, h.severeAt = s.severity, now
	}
}

// expire clears the alerts whose hold has run out. It returns those and all that are still up, in a fixed
// order.
func (b *Board) expire() (all []*tracked) {
	now := b.now
	for key, h := range b.tracked {
		quiet := now.Sub(h.seenAt)
		if !h.cleared {
			h.Easing, h.cleared = quiet > 0, quiet > h.hold && !h.recordedAt.Equal(now)
			h.foldedInto, h.Cause, h.advice, h.Injected = "", "", "", false
			all = append(all, h)
		} else if quiet > h.hold+longHold {
			delete(b.tracked, key)
		}
	}
	slices.SortFunc(all, func(a, b *tracked) int {
		return cmp.Or(a.Compare(b.Edge), cmp.Compare(a.key.order, b.key.order), cmp.Compare(a.Source, b.Source))
	})
	return all
}

// publish returns the alerts to show, grouped by cause within each
// severity, and what has changed.
func (b *Board) publish(all []*tracked, groups []Group) (alerts []Alert, transitions []Transition) {
	var shown []*tracked
	for _, h := range all {
		if h.foldedInto != "" {
			h.foldedAt = b.now
		}
		// When a fault ends, its alerts clear in any order. One that was folded
		// comes out only if it goes on by itself.
		hidden := h.cleared || !h.foldedAt.IsZero() && h.raisedAt.Sub(h.foldedAt) < shortHold
		switch {
		case hidden && h.shownAs != "" && h.foldedInto != "":
			transitions = append(transitions, Transition{false, h.Edge, h.Source, fmt.Sprintf("%s is now part of %s", h.shownAs, h.foldedInto)})
		case hidden && h.shownAs != "":
			transitions = append(transitions, Transition{false, h.Edge, h.Source, fmt.Sprintf("%s, after %s", h.shownAs, show.Lasted(h.seenAt.Sub(h.Since)))})
		case !hidden && h.shownAs != h.Kind:
			transitions = append(transitions, Transition{true, h.Edge, h.Source, h.Label() + ": " + h.Message})
		}
		h.shownAs = ""
		if !hidden {
			h.shownAs, shown = h.Kind, append(shown, h)
		}
	}
	sortAlerts(shown, groups)
	alerts = make([]Alert, len(shown))
	for i, h := range shown {
		alerts[i] = h.Alert
		alerts[i].Action = cmp.Or(h.advice, h.Action)
		if h.Easing {
			alerts[i].Message = fmt.Sprintf("last seen %s ago: %s", show.Age(b.now.Sub(h.seenAt).Round(time.Second)), h.Message)
		}
	}
	return alerts, transitions
}

func sortAlerts(alerts []*tracked, groups []Group) {
	places := make(map[string]int, len(groups))
	for i, group := range groups {
		places[group.Subject] = len(groups) - i
	}
	// The alert on a cause's own edge leads its group.
	place := func(h *tracked) int {
		n := places[h.Cause]
		if n > 0 && groups[len(groups)-n].Edge == h.Edge {
			return 2*n + 1
		}
		return 2 * n
	}
	slices.SortStableFunc(alerts, func(a, b *tracked) int {
		return cmp.Or(cmp.Compare(b.weight(), a.weight()), cmp.Compare(place(b), place(a)))
	})
}
