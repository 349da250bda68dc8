package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

const (
	// A breaker flaps when it trips this often, from closed, within flapSpan.
	flapTrips = 3
	flapSpan  = 2 * time.Minute
	// tripShown is how long a trip that no scrape saw stays an alert.
	tripShown = 10 * time.Second
)

// breakerWatch follows the breakers of one edge.
type breakerWatch struct {
	open     int // instances that are open or half-open of their own accord
	since    time.Time
	silent   bool
	evidence string // of silent, or of its opposite
	// trips holds the latest trips of each instance. Twelve instances that
	// trip once each do not flap.
	trips      map[string][]time.Time
	unseenTrip time.Time
}

func (in *instanceWatch) tripped() bool {
	return in.isOpen() && !in.forcedOpen()
}

func (b *breakerWatch) update(e *edgeWatch) {
	var open []*instanceWatch
	since := e.now
	for _, in := range e.live {
		b.countTrips(in, e.now)
		if in.tripped() {
			open = append(open, in)
			if began := secondsBefore(e.now, in.Breaker.NotClosedSeconds.Or(0)); began.Before(since) {
				since = began
			}
		}
	}
	for source, trips := range b.trips {
		b.trips[source] = slices.DeleteFunc(trips, func(t time.Time) bool { return e.now.Sub(t) > flapSpan })
		if len(b.trips[source]) == 0 {
			delete(b.trips, source)
		}
	}
	if b.open == 0 {
		b.since, b.silent, b.evidence = since, false, ""
	}
	if b.open = len(open); b.open > 0 {
		b.judgeSilence(open, e.Caller)
	}
}

func (b *breakerWatch) countTrips(in *instanceWatch, now time.Time) {
	if in.Breaker == nil || in.Restarted || in.forcedOpen() {
		return
	}
	c, was := &in.Step, stateOf(in.before)
	if in.before == nil {
		c = &in.Window
	}
	// Openings also count failed probes, so trips are counted by the closings between them.
	trips := c.Closes.Or(0)
	if in.tripped() {
		trips++
	}
	if was != scrape.Closed && was != "" || in.before == nil && in.tripped() {
		trips--
	}
	if trips = min(trips, c.Opens.Or(trips), flapTrips); trips < 1 {
		return
	}
	if in.Breaker.State == scrape.Closed {
		b.unseenTrip = now
	}
	if b.trips == nil {
		b.trips = map[string][]time.Time{}
	}
	all := append(b.trips[in.Source], slices.Repeat([]time.Time{now}, int(trips))...)
	b.trips[in.Source] = all[max(0, len(all)-flapTrips):]
}

// judgeSilence decides whether anyone sees the errors of the open breakers. It
// asks the window, then what it found before, then the counters since the start.
func (b *breakerWatch) judgeSilence(open []*instanceWatch, caller string) {
	var window, total visibility
	for _, in := range open {
		window.add(&in.Window)
		total.add(&in.Total)
		if in.server != nil {
			window.addServer(in.server.Window.Requests, in.server.Window.Errors)
			total.addServer(in.server.Total.Requests, in.server.Total.Errors)
		}
	}
	// The gap keeps a share near the line from changing the alert's kind.
	enough := 0.8
	if b.silent {
		enough = 0.5
	}
	switch {
	case window.failed > 0:
		b.silent, b.evidence = window.judge(caller, enough)
	case b.evidence != "":
	case window.requests > 0 && !window.fallbacks.IsKnown():
		b.silent, b.evidence = window.judge(caller, enough)
	default:
		b.silent, b.evidence = total.judge(caller, enough)
	}
}

// visibility sets a caller's failed calls beside what became of them.
type visibility struct {
	failed           float64
	fallbacks        scrape.Value
	requests, errors float64
}

func (v *visibility) add(c *scrape.Counts) {
	v.failed += unserved(c)
	v.fallbacks = v.fallbacks.Plus(c.FallbackSuccesses)
}

func (v *visibility) addServer(requests, errors scrape.Value) {
	if errors.IsKnown() {
		v.requests, v.errors = v.requests+requests.Or(0), v.errors+errors.Or(0)
	}
}

func (v *visibility) judge(caller string, enough float64) (silent bool, evidence string) {
	answered := min(v.fallbacks.Or(0)/max(v.failed, 1), 1)
	switch {
	case answered >= enough:
		return true, fmt.Sprintf("fallbacks answer %s of the failed calls", show.Percent(answered))
	case v.requests > 0 && v.errors == 0:
		return true, caller + " shows no errors of its own"
	case v.requests > 0 && v.errors < (1-enough)*min(v.failed, v.requests):
		return true, fmt.Sprintf("only %s of %s's own answers are errors", show.Percent(v.errors/v.requests), caller)
	case answered > 0:
		return false, fmt.Sprintf("%s of the failed calls get no answer from a fallback", show.Percent(1-answered))
	case v.requests > 0:
		return false, fmt.Sprintf("%s of %s's own answers are errors", show.Percent(min(v.errors/v.requests, 1)), caller)
	case v.fallbacks.IsKnown():
		return false, "callers get errors"
	}
	return false, "callers get errors, unless a fallback answers them"
}

// membersOut returns the cluster as the instance with most members out sees it. The
// total is 0 where it is not exported.
func (e *edgeWatch) membersOut() (out, of float64) {
	for _, in := range e.live {
		if n := in.MembersOut.Or(0); n > out {
			out, of = n, in.Members.Or(0)
		}
	}
	return out, of
}

// isOpen reports whether the breaker is not passing normal traffic.
func (in *instanceWatch) isOpen() bool {
	state := stateOf(in.Instance)
	return state == scrape.Opened || state == scrape.HalfOpen || state == scrape.ForcedOpen
}

// refuses reports whether the breaker or the degrade switch keeps calls from the dependency.
func (in *instanceWatch) refuses() bool { return in.isOpen() || in.degraded() }

func stateOf(in *scrape.Instance) scrape.BreakerState {
	if in == nil || in.Breaker == nil {
		return ""
	}
	return in.Breaker.State
}

func (in *instanceWatch) degraded() bool {
	if in.Policy != nil {
		return in.Policy.Degrade
	}
	return in.latest.Calls[scrape.Degraded].Or(0) > 0
}

func (in *instanceWatch) forcedOpen() bool { return stateOf(in.Instance) == scrape.ForcedOpen }
