package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/resiltop/resiltop/internal/show"
)

const (
	// shortHold is how long an alert outlasts its condition. One that comes back
	// within longHold of clearing is held for that long the next time.
	shortHold, longHold = 2500 * time.Millisecond, 15 * time.Second
)

type alertKey struct {
	Edge
	source, kind string
	order        int // of the rule in its table
}

// heldAlert is an alert from when it is raised until a while after it clears.
type heldAlert struct {
	Alert
	key    alertKey
	covers []string
	hold   time.Duration
	// The last times that it was:
	postedAt time.Time // in the window
	seenAt   time.Time // in progress
	provenAt time.Time // enough to be raised
	severeAt time.Time // at its severity or worse
	foldedAt time.Time // folded into another
	// foldedInto names what stands for this alert now.
	foldedInto string
	cleared    bool
	// shownAs is the kind under which the last report had it.
	shownAs string
}

// weight ranks what is wrong now over what is easing. An alert that is known
// to come and go keeps the place of a warning, so that its row stays still.
func (h *heldAlert) weight() int {
	switch {
	case !h.Easing:
		return 2 + h.Severity.Rank()
	case h.hold == longHold:
		return 2 + min(h.Severity.Rank(), Warning.Rank())
	}
	return 1
}

// alertBoard keeps alerts steady while their conditions come and go.
type alertBoard map[alertKey]*heldAlert

func (b alertBoard) post(key alertKey, s *sign, now time.Time) {
	h := b[key]
	if h == nil || h.cleared {
		if !s.proven || s.past {
			return
		}
		hold := shortHold
		if h != nil {
			hold = longHold
		}
		h = &heldAlert{key: key, hold: hold, Alert: Alert{Edge: key.Edge, Source: key.source, Since: now}}
		if !s.since.IsZero() {
			h.Since = s.since
		}
		b[key] = h
	}
	h.postedAt = now
	if s.past {
		return
	}
	h.Kind, h.Message, h.Action, h.covers, h.seenAt = cmp.Or(s.kind, key.kind), s.message, s.action, s.covers, now
	if s.proven {
		h.provenAt = now
	}
	// Severity rises at once and falls late.
	if s.severity != "" && (s.severity.Rank() >= h.Severity.Rank() || now.Sub(h.severeAt) > h.hold) {
		h.Severity, h.severeAt = s.severity, now
	}
}

// settle returns the alerts that stand, and those that clear at this moment, in a fixed order.
func (b alertBoard) settle(now time.Time) []*heldAlert {
	var held []*heldAlert
	for key, h := range b {
		quiet := now.Sub(h.seenAt)
		if !h.cleared {
			h.Easing, h.cleared = quiet > 0, quiet > h.hold && !h.postedAt.Equal(now)
			h.foldedInto, h.Cause = "", ""
			held = append(held, h)
		} else if quiet > h.hold+longHold {
			delete(b, key)
		}
	}
	slices.SortFunc(held, func(a, b *heldAlert) int {
		return cmp.Or(a.Compare(b.Edge), cmp.Compare(a.key.order, b.key.order), cmp.Compare(a.Source, b.Source))
	})
	return held
}

// standing leaves out the alerts that have just cleared.
func standing(held []*heldAlert) []*heldAlert {
	return slices.DeleteFunc(slices.Clone(held), func(h *heldAlert) bool { return h.cleared })
}

// publishAlerts returns the alerts to show, grouped by cause within each
// severity, and notes on the timeline what has changed.
func publishAlerts(held []*heldAlert, causes []Cause, t *timeline) []Alert {
	var shown []*heldAlert
	for _, h := range held {
		if h.foldedInto != "" {
			h.foldedAt = t.now
		}
		// When a fault ends, its alerts clear in any order. One that was folded
		// comes out only if it goes on by itself.
		hidden := h.cleared || !h.foldedAt.IsZero() && h.provenAt.Sub(h.foldedAt) < shortHold
		switch {
		case hidden && h.shownAs != "" && h.foldedInto != "":
			t.add(ClearEvent, h.Edge, h.Source, fmt.Sprintf("%s is now part of %s", h.shownAs, h.foldedInto))
		case hidden && h.shownAs != "":
			t.add(ClearEvent, h.Edge, h.Source, fmt.Sprintf("%s, after %s", h.shownAs, show.Lasted(h.seenAt.Sub(h.Since))))
		case !hidden && h.shownAs != h.Kind:
			t.add(AlertEvent, h.Edge, h.Source, h.Kind+": "+h.Message)
		}
		h.shownAs = ""
		if !hidden {
			h.shownAs, shown = h.Kind, append(shown, h)
		}
	}
	sortAlerts(shown, causes)
	alerts := make([]Alert, len(shown))
	for i, h := range shown {
		alerts[i] = h.Alert
		if h.Easing {
			alerts[i].Message = fmt.Sprintf("last seen %s ago: %s", show.Age(t.now.Sub(h.seenAt).Round(time.Second)), h.Message)
		}
	}
	return alerts
}

func sortAlerts(alerts []*heldAlert, causes []Cause) {
	places := make(map[string]int, len(causes))
	for i, cause := range causes {
		places[cause.Subject] = len(causes) - i
	}
	// The alert on a cause's own edge leads its group.
	place := func(h *heldAlert) int {
		n := places[h.Cause]
		if n > 0 && causes[len(causes)-n].Edge == h.Edge {
			return 2*n + 1
		}
		return 2 * n
	}
	slices.SortStableFunc(alerts, func(a, b *heldAlert) int {
		return cmp.Or(cmp.Compare(b.weight(), a.weight()), cmp.Compare(place(b), place(a)))
	})
}
