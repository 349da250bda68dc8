package cause

import (
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/scrape"
)

const (
	// A service's dependencies explain its trouble if they account for explainedShare of it.
	explainedShare = 0.5
	// inexactShare is enough where the sums are rough and a dependency is plainly in trouble.
	inexactShare = 0.15
	// A service is at fault as well as its dependencies from ownShare of the trouble.
	ownShare = 0.25
)

// account splits a service's trouble, in seconds of delay or in errors. total is what its callers get, and
// fromBelow what its dependencies give it. The rest is its own.
type account struct {
	total, fromBelow float64
	// worst is the dependency that gives it most.
	worst *Edge
	// requests is how many the service was sent, and usual the seconds that one usually takes.
	requests, usual float64
	seconds         float64
	inexact         bool
	// spentBelow means that the service itself takes too little time to be at fault.
	spentBelow bool
}

func (a account) own() float64 { return max(0, a.total-a.fromBelow) }

// share is how much of the trouble the dependencies account for.
func (a account) share() float64 {
	if a.worst == nil {
		return 0
	}
	return min(a.fromBelow/max(a.total, 1e-9), 1)
}

// accountFor makes the account of delays, or else of errors, for the calls after a time. through is the
// edge that shows the trouble, or nil when the service itself does.
func (s *Service) accountFor(through *Edge, from time.Time, delays bool) account {
	var a account
	var sent, usual float64
	for _, e := range s.In {
		c := e.Health.After(from)
		sent, usual = sent+max(c.Tried, c.Offered-c.Refused), usual+c.Ended*e.Health.Baseline.Mean
		switch {
		case !delays && (e == through || e.Health.Worst().Failing):
			a.total += max(0, c.Failed-c.TimedOut)
		case delays && (e == through || somewhatSlow(&e.Health, c)):
			a.total += e.Health.Delay(c)
		default:
			continue
		}
		a.inexact = a.inexact || e.inexact(c)
	}
	a.requests, a.usual = sent, usual/max(sent, 1)

	// Some instances may not be among the sources, and some callers too.
	own, covered := s.Own.After(from), 1.0
	if own.Offered > 0 && own.Offered < 0.8*sent && len(s.Down) == 0 && !a.inexact {
		covered = own.Offered / sent
	}
	if through == nil || own.Offered > 1.2*sent {
		a.requests, a.usual, a.inexact = max(own.Offered, 1), s.Own.Baseline.Mean, a.inexact || unfinished(&s.Own, own)
		switch {
		case !delays && (through == nil || s.Own.Failing):
			a.total = own.Failed
		case delays && (through == nil || somewhatSlow(&s.Own, own)):
			a.total = s.Own.Delay(own)
		}
		covered = 1
	}

	a.spentBelow = delays && s.spendsItBelow(through, from)

	var most float64
	for _, e := range s.Out {
		if len(e.Live) == 0 || e.To == s {
			continue
		}
		c := e.Health.After(from)
		passedUp := e.errorsPassedUp(c, a.total)
		if delays {
			passedUp = e.delayPassedUp(c, a.total)
		}
		if a.fromBelow += passedUp / covered; passedUp > most {
			a.worst, most = e, passedUp
		}
	}
	if a.worst != nil {
		a.seconds = a.worst.Health.After(from).Seconds
		a.inexact = a.inexact || a.worst.inexact(a.worst.Health.After(from)) || delays && s.backsUp(from, map[*Service]bool{})
	}
	// Unlike delays, errors are counted as they happen. With enough of them the sums are exact, even
	// behind a breaker.
	if !delays && a.total >= 30 && a.worst != nil && a.worst.Health.After(from).Lost > 0 && !slices.ContainsFunc(s.In, func(e *Edge) bool { return timingOut(e.Health.After(from)) }) {
		a.inexact = false
	}
	return a
}

// spendsItBelow is for a delay that began before the first look, so that its size is
// only an estimate. It reports that the service's own time, which is measured, is too
// short to hold that delay. The edge is nil for the service's own view.
func (s *Service) spendsItBelow(through *Edge, from time.Time) bool {
	v := &s.Own
	if through != nil {
		v = &through.Health
	}
	requests, served := v.After(from), s.Own.After(from).Ended
	if !v.Slow || !v.FromStart || v.Stalled || min(requests.Ended, served) < measure.EnoughCalls {
		return false
	}
	// Calls may be made in parallel, so only the longest is sure to be part of a request.
	var below float64
	for _, e := range s.Out {
		c := e.Health.After(from)
		below = max(below, c.Mean()*min(1, c.Ended/served))
	}
	return below <= requests.Mean() && requests.Mean()-below < explainedShare*(requests.Mean()-v.Baseline.Mean)
}

// backsUp reports requests that pile up or are turned away, here or above: then some queue is full.
func (s *Service) backsUp(from time.Time, seen map[*Service]bool) bool {
	if seen[s] {
		return false
	}
	seen[s] = true
	return s.Own.Slow && (s.Own.Failing || unfinished(&s.Own, s.Own.After(from))) || slices.ContainsFunc(s.In, func(e *Edge) bool {
		return e.Health.Slow && (e.inexact(e.Health.After(from)) || e.From.backsUp(from, seen))
	})
}

// delayPassedUp is the seconds that the edge adds to its caller's requests. Where its calls queue or none
// come, that cannot be measured, and it is taken to explain the total.
func (e *Edge) delayPassedUp(c health.Counts, total float64) (seconds float64) {
	if somewhatSlow(&e.Health, c) {
		seconds = e.Health.Delay(c)
	}
	queued := e.Pool.Full > 0 && (e.Window.Waits.Or(0) > 0 || e.Figures.Bulkhead != nil && e.Figures.Bulkhead.Queued.Or(0) > 0)
	getsNoCalls := c.Ended < 3 && (e.Health.Slow || e.RecentShare(scrape.Timeout) >= 0.25)
	if queued || getsNoCalls || e.heldLong() != "" {
		return max(seconds, explainedShare*total, 1e-6)
	}
	return seconds
}

// errorsPassedUp counts the errors that no retry or fallback kept from the caller.
func (e *Edge) errorsPassedUp(c health.Counts, total float64) float64 {
	errors := c.Lost + e.unusualRefusals(c)
	byLastCalls := e.RecentShare(scrape.Failure)+e.RecentShare(scrape.Timeout)+e.RecentShare(scrape.RejectedFull) >= 0.25
	if getsNoCalls := c.Offered < 3 && (e.Health.Failing || byLastCalls || e.Breaker.Open > 0); getsNoCalls && !e.HasFallback() && (e.Breaker.Open == 0 || !e.Breaker.Silent) {
		return max(errors, explainedShare*total, 1e-6)
	}
	return errors
}

// unusualRefusals counts answers such as a 401 beyond their usual share. Only those are errors.
func (e *Edge) unusualRefusals(c health.Counts) float64 {
	usual := min(e.Health.Baseline.Declined, 1)
	if extra := c.Declined - usual*c.Offered; extra > 2*math.Sqrt(c.Offered*usual*(1-usual)) {
		return extra
	}
	return 0
}

// inTrouble reports an edge with trouble of its own: a verdict, a stall, an open breaker or a full pool.
func (e *Edge) inTrouble() bool {
	return e.Health.Worst().Unhealthy() || e.Health.Stalled || e.Breaker.Open > 0 || e.Pool.Full > 0
}

// passesOn reports whether the service only passes on trouble from below.
func (a account) passesOn(delays bool) bool {
	switch {
	case a.worst == nil:
		return false
	case a.spentBelow && a.worst.inTrouble():
		return true
	case delays && a.worst.Health.Slow && a.worst.Health.FromStart && a.own() < 1.5*a.usual*a.requests:
		return a.share() >= ownShare // Baselines from the counters are too rough to show a modest second fault.
	case !a.inexact:
		return a.share() >= explainedShare && !a.alsoOwn(delays)
	case delays && a.mayQueue():
		return true
	case a.worst.inTrouble():
		return a.share() >= inexactShare
	}
	return a.share() >= explainedShare
}

// mayQueue reports dependencies that hold the service's workers so much longer
// that its own time may be only the wait for one.
func (a account) mayQueue() bool {
	return a.holdsWorkers() && a.fromBelow >= 0.5*a.usual*a.requests
}

// holdsWorkers reports delays below that keep a few workers busy, on average.
func (a account) holdsWorkers() bool { return a.worst != nil && a.fromBelow >= 3*a.seconds }

// alsoOwn reports a second fault, in the service itself.
func (a account) alsoOwn(delays bool) bool {
	if a.own() < ownShare*a.total || a.requests < measure.EnoughCalls || !a.worst.inTrouble() {
		return false
	}
	if delays {
		return a.own() >= a.requests*max(0.02, a.usual)
	}
	return a.own() >= max(10, 0.04*a.requests)
}

// Split is where a request's time goes, in seconds, now and usually.
type Split struct {
	Own, UsualOwn, Below, UsualBelow scrape.Value
	// OwnErrors is the share of requests that fail although no dependency failed them.
	OwnErrors scrape.Value
}

// Split covers the requests after a time. Calls made in parallel can add up to
// more than their request, whose own time is then unknown.
func (s *Service) Split(from time.Time) Split {
	in, usual := s.Own.After(from), s.Own.Usual.Mean
	if in.Spent == 0 {
		if callers, expected := sumCalls(s.In, from); callers.Tried > 0 || callers.Spent > 0 {
			in, usual = callers, expected.Over(scrape.Known(callers.Ended))
		}
	}
	out, usualBelow := sumCalls(s.Out, from)
	split := Split{OwnErrors: scrape.Known(max(0, in.Failed-in.TimedOut-out.Lost) / in.Tried)}
	// The time in a pool that does not time its calls cannot be told from the service's own.
	untimed := slices.ContainsFunc(s.Out, func(e *Edge) bool { return e.poolKind().Untimed() }) && !slices.ContainsFunc(s.Out, (*Edge).UsesResil)
	if in.Spent == 0 || in.Ended == 0 || untimed {
		return split
	}
	part := func(whole, below float64) (own, rest scrape.Value) {
		if below > whole {
			return scrape.Value{}, scrape.Known(whole)
		}
		return scrape.Known(whole - below), scrape.Known(below)
	}
	split.Own, split.Below = part(in.Mean(), out.Spent/in.Ended)
	if usual.IsKnown() && usualBelow.IsKnown() {
		split.UsualOwn, split.UsualBelow = part(usual.Float(), usualBelow.Float()/in.Ended)
	}
	return split
}

// sumCalls adds up the calls on some edges, and the seconds that so many usually take.
func sumCalls(edges []*Edge, from time.Time) (sum health.Counts, usual scrape.Value) {
	var seconds float64
	for _, e := range edges {
		if c := e.Health.After(from); !c.Idle() || c.Lost > 0 {
			// Seconds that are not known make the sum NaN, and so unknown too.
			sum, seconds = sum.Plus(c), seconds+c.Ended*e.Health.Usual.Mean.Or(math.NaN())
		}
	}
	return sum, scrape.Known(seconds)
}
