package measure

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

const (
	// A breaker flaps when it trips this often, from closed, within flapSpan.
	FlapTrips = 3
	flapSpan  = 2 * time.Minute
	// TripShownFor is how long a trip that no scrape saw stays an alert.
	TripShownFor = 10 * time.Second
)

// Breakers follows the breakers of one edge.
type Breakers struct {
	// Open counts the instances that are open or half-open of their own accord.
	Open  int
	Since time.Time
	// Silent means that nobody sees errors, and Evidence says why, or why not.
	Silent   bool
	Evidence string
	// UnseenTrip is when one last opened and closed again between two scrapes.
	UnseenTrip time.Time
	// trips holds the latest trips of each instance. Twelve instances that
	// trip once each do not flap.
	trips map[string][]time.Time
}

// Flapping counts the instances that keep tripping, and says since when.
func (b *Breakers) Flapping(now time.Time) (instances int, since time.Time) {
	since = now
	for _, trips := range b.trips {
		if len(trips) < FlapTrips {
			continue
		}
		// It has stopped once it has stayed closed for twice its period. The longer gap may lie between two incidents.
		if period := min(trips[1].Sub(trips[0]), trips[2].Sub(trips[1])); now.Sub(trips[2]) > max(2*period, TripShownFor) {
			continue
		}
		if instances++; trips[0].Before(since) {
			since = trips[0]
		}
	}
	return instances, since
}

func (in *Instance) tripped() bool {
	return in.IsOpen() && !in.ForcedOpen()
}

func (b *Breakers) update(e *Calls) {
	var open []*Instance
	since := e.Now
	for _, in := range e.Live {
		b.countTrips(in, e.Now)
		if in.tripped() {
			open = append(open, in)
			if began := SecondsBefore(e.Now, in.Breaker.NotClosedSeconds.Or(0)); began.Before(since) {
				since = began
			}
		}
	}
	for source, trips := range b.trips {
		b.trips[source] = slices.DeleteFunc(trips, func(t time.Time) bool { return e.Now.Sub(t) > flapSpan })
		if len(b.trips[source]) == 0 {
			delete(b.trips, source)
		}
	}
	if b.Open == 0 {
		b.Since, b.Silent, b.Evidence = since, false, ""
	}
	if b.Open = len(open); b.Open > 0 {
		who := e.Caller
		if len(open) < len(e.Live) {
			who = "such an instance"
		}
		b.checkSilence(open, who)
	}
}

func (b *Breakers) countTrips(in *Instance, now time.Time) {
	if in.Breaker == nil || in.Restarted || in.ForcedOpen() {
		return
	}
	c, was := &in.Step, stateOf(in.before)
	if in.before == nil {
		c = &in.Window
	}
	// A failed probe counts as an opening too, so trips from closed are counted by the closings between
	// them.
	trips := c.Closes.Or(0)
	if in.tripped() {
		trips++
	}
	if was != scrape.Closed && was != "" || in.before == nil && in.tripped() {
		trips--
	}
	if trips = min(trips, c.Opens.Or(trips), FlapTrips); trips < 1 {
		return
	}
	if in.Breaker.State == scrape.Closed {
		b.UnseenTrip = now
	}
	if b.trips == nil {
		b.trips = map[string][]time.Time{}
	}
	all := append(b.trips[in.Source], slices.Repeat([]time.Time{now}, int(trips))...)
	b.trips[in.Source] = all[max(0, len(all)-FlapTrips):]
}

// checkSilence decides whether anyone sees the errors of the open breakers. It
// asks the window, then what it found before, then the counters since the start.
func (b *Breakers) checkSilence(open []*Instance, caller string) {
	var window, total visibility
	for _, in := range open {
		window.add(&in.Window)
		total.add(&in.Total)
		if in.server != nil {
			window.addServer(in.server.Window.Requests, in.server.Window.Errors)
			total.addServer(in.server.Total.Requests, in.server.Total.Errors)
		}
	}
	// The threshold is lower once it is silent, so that a share near it does not keep changing the alert's
	// kind.
	enough := 0.8
	if b.Silent {
		enough = 0.5
	}
	switch {
	case window.failed > 0:
		b.Silent, b.Evidence = window.silence(caller, enough)
	case b.Evidence != "":
	case window.requests > 0 && !window.fallbacks.IsKnown():
		b.Silent, b.Evidence = window.silence(caller, enough)
	default:
		b.Silent, b.Evidence = total.silence(caller, enough)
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

func (v *visibility) silence(caller string, enough float64) (silent bool, evidence string) {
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

// ClusterOut returns the cluster as the instance with most members out sees it. The
// total is 0 where it is not exported.
func (e *Calls) ClusterOut() (out, of float64) {
	for _, in := range e.Live {
		if n := in.MembersOut.Or(0); n > out {
			out, of = n, in.Members.Or(0)
		}
	}
	return out, of
}

// IsOpen reports whether the breaker is not passing normal traffic.
func (in *Instance) IsOpen() bool {
	state := stateOf(in.Instance)
	return state == scrape.Opened || state == scrape.HalfOpen || state == scrape.ForcedOpen
}

// Refuses reports whether the breaker or the degrade switch keeps calls from the dependency.
func (in *Instance) Refuses() bool { return in.IsOpen() || in.Degraded() }

func stateOf(in *scrape.Instance) scrape.BreakerState {
	if in == nil || in.Breaker == nil {
		return ""
	}
	return in.Breaker.State
}

// Degraded reports whether the degrade switch is on.
func (in *Instance) Degraded() bool {
	if in.Policy != nil {
		return in.Policy.Degrade
	}
	return in.latest.Calls[scrape.Degraded].Or(0) > 0
}

// ForcedOpen reports whether the breaker is held open by hand.
func (in *Instance) ForcedOpen() bool { return stateOf(in.Instance) == scrape.ForcedOpen }

// BreakerChanges goes by the counts of transitions as well as by the state,
// which may have changed and changed back since the last read.
func (in *Instance) BreakerChanges() []string {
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

// MembersEvidence writes "1 of 4 members out".
func (e *Calls) MembersEvidence() string {
	out, of := e.ClusterOut()
	if of == 0 {
		return show.Count(int(out), "member") + " out"
	}
	return fmt.Sprintf("%s of %s out", show.Number(out), show.Count(int(of), "member"))
}

// TrippedLately reports a trip in the last two minutes.
func (b *Breakers) TrippedLately() bool { return len(b.trips) > 0 }

// Probes tells a breaker, which tries calls, from a proxy that only says that its backend is down.
func (e *Calls) Probes() bool {
	return e.Any(func(in *Instance) bool {
		return in.Policy != nil || in.Breaker != nil && in.Breaker.FailureShare.IsKnown()
	})
}
