package cause

import (
	"cmp"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// Blame finds the fault behind whatever it is asked about. Faults with one
// subject are one [Fault]. Its methods return nil where they see none, or
// cannot yet tell.
type Blame struct {
	now        time.Time
	injections []*Injected
	neverRead  []string
	bySubject  map[string]*Fault
	byEdge     map[*Edge]*Fault
	// trail is the edges that have been followed down so far, each with the account of its target.
	trail []trailStep
	// visiting holds the services that are being looked into, so that a cycle ends.
	visiting map[*Service]bool
}

type trailStep struct {
	edge *Edge
	symptom
	account
}

// Find reads the graph, and changes nothing in it.
func Find(g *Graph) *Blame {
	return &Blame{now: g.Now, injections: g.Injections, neverRead: g.NeverRead, bySubject: map[string]*Fault{}, byEdge: map[*Edge]*Fault{}, visiting: map[*Service]bool{}}
}

// OfCalls is for an edge whose calls are slow or fail, or whose breaker has opened.
func (b *Blame) OfCalls(e *Edge) *Fault { return b.ofCalls(e, time.Time{}) }

// OfGuard is for an edge whose guard turns calls away: its pool, its rate limit or a switch.
func (b *Blame) OfGuard(e *Edge) *Fault { return b.ofGuard(e, time.Time{}) }

func (b *Blame) ofCalls(e *Edge, onset time.Time) *Fault {
	if f, done := b.byEdge[e]; done {
		return f
	}
	// In a cycle, the fault is with the service that those behind it explain least.
	if i := slices.IndexFunc(b.trail, func(t trailStep) bool { return t.edge.To == e.To }); i >= 0 {
		least := slices.MinFunc(b.trail[i:], func(x, y trailStep) int { return cmp.Compare(x.share(), y.share()) })
		return b.locate(least.edge, least.symptom, least.account)
	}
	f := b.trace(e, e.symptom(onset))
	b.byEdge[e] = f
	return f
}

func (b *Blame) trace(e *Edge, s symptom) *Fault {
	injected, s := b.injected(e, s)
	if f := cmp.Or(switchedOff(e), injected, badSetting(e, s), cutShortAbove(e, s), unseenTimeout(e, s)); f != nil {
		return b.merge(f)
	}
	if f, decided := b.poolOrDatabase(e); decided {
		return f
	}
	if !s.delayed && !s.failing || e.JustOpened() || timingOut(s.Counts) && e.timeLimitJustRaised() {
		return nil
	}
	a, s := e.To.explain(e, s)
	if a.passesOn(s.delayed) {
		b.trail = append(b.trail, trailStep{e, s, a})
		f := b.follow(a.worst, s.from)
		if f != nil {
			f.underLimit(e)
		}
		if b.trail = b.trail[:len(b.trail)-1]; f != nil || a.worst.undecided() {
			return f
		}
	}
	return b.locate(e, s, a)
}

// explain makes the account for a symptom. Where there are both delays and errors, it goes by the kind
// that is the service's own, if either is.
func (s *Service) explain(through *Edge, sy symptom) (account, symptom) {
	if !sy.failing {
		return s.accountFor(through, sy.from, true), sy
	}
	errors := s.accountFor(through, sy.from, false)
	if sy.delayed = sy.delayed || s.shedsLoad(); sy.delayed {
		delays := s.accountFor(through, sy.from, true)
		// A service whose queue is full of requests that wait for a dependency sheds the rest.
		sheds := delays.passesOn(true) && (delays.own() >= delays.fromBelow || s.shedsLoad())
		if passed := errors.passesOn(false); passed && sy.FailedShare() < 0.5 || !passed && sheds {
			sy.failing = false
			return delays, sy
		}
	}
	sy.delayed = false
	return errors, sy
}

// follow moves the blame down to an edge that explains the trouble above it.
func (b *Blame) follow(e *Edge, from time.Time) *Fault {
	if c := e.Health.After(from); e.Breaker.Open == 0 && (c.Refused > c.Failed || e.Pool.Full > 0 && c.Failed == 0 || c.Offered < 3) {
		if f := b.ofGuard(e, from); f != nil || e.Pool.Sudden {
			return f
		}
	}
	return b.ofCalls(e, from)
}

func (b *Blame) ofGuard(e *Edge, onset time.Time) *Fault {
	if f := switchedOff(e); f != nil {
		return b.merge(f)
	}
	if e.Pool.Lowered > 0 {
		return b.ofCalls(e, onset)
	}
	byLastCalls := !onset.IsZero() && !e.Any((*measure.Instance).Adaptive) && e.Window.Ended().Or(0) < 3 && e.RecentShare(scrape.RejectedFull) > 4*(e.RecentShare(scrape.Failure)+e.RecentShare(scrape.Timeout))
	if e.Pool.Full == 0 && e.Latest.Shed.Or(0) == 0 && !byLastCalls {
		return b.merge(overLimit(e))
	}
	if f, decided := b.poolOrDatabase(e); decided {
		return f
	}
	if holdsSlotsLonger(e) {
		return b.ofCalls(e, onset)
	}
	if f := b.injectedFillsPool(e); f != nil {
		return b.merge(f)
	}
	// This edge's baseline may be too small, or too new, to show a slowdown that other callers see.
	if v := e.To.Verdict(); v.Slow && !v.Easing && !b.visiting[e.To] && len(e.To.In) > 1 {
		b.visiting[e.To] = true
		defer delete(b.visiting, e.To)
		if f := b.OfService(e.To); f != nil && f.Kind != Link && !f.OwnSettings() {
			return f
		}
	}
	// A stall fills a pool before any call is late enough to show it. The next reads tell.
	if e.JustOpened() || turningSlow(e) || e.Pool.Sudden && e.Latest.Seconds < health.Patience {
		return nil
	}
	// Retries further up may have multiplied its load.
	if above := e.Path.Above; above != nil && above.Path.Retried > measure.EdgeAmplification && e.Health.After(e.StepBegan()).Failed > 0 {
		return b.ofCalls(e, onset)
	}
	return b.merge(smallPool(e, byLastCalls))
}

// holdsSlotsLonger tells a pool that a slow dependency has filled from one that is too small.
func holdsSlotsLonger(e *Edge) bool {
	v := e.Health.Worst()
	if v.Slow || v.Stalled || e.Breaker.Open > 0 {
		return true
	}
	c := v.After(v.RecentFrom(v.Since))
	if v.Failing && (timingOut(c) || e.Amplifies() || c.FailedShare() >= sizing.FailingShare) {
		return true
	}
	return v.Baseline.Known && c.Ended >= 50 && c.Mean() >= 2*v.Baseline.Mean
}

// undecided reports an edge on which a fault may be found at the next read.
func (e *Edge) undecided() bool { return e.JustOpened() || e.Pool.Full > 0 || e.timeLimitJustRaised() }

func turningSlow(e *Edge) bool {
	v := &e.Health
	return v.SlowEvidence > 0.1 && v.After(v.Since).Mean() >= 1.5*v.Baseline.Mean
}

// OfService is for a service whose answers are slow or fail.
func (b *Blame) OfService(s *Service) *Fault {
	v := s.Verdict()
	if v == &s.Seen && !s.shedsLoad() {
		return b.throughCaller(s, v.RecentFrom(v.Since), func(e *Edge, c health.Counts) float64 {
			if v.Failing {
				return c.Failed
			}
			return e.Health.Delay(c)
		})
	}
	sy := answersSymptom(&s.Own)
	if sy.failing = sy.failing || s.shedsLoad(); !sy.delayed && !sy.failing {
		return nil
	}
	if f := b.injectedBelow(s, sy); f != nil {
		return b.merge(f)
	}
	// A request whose caller has given up often ends in an error.
	var hungUp float64
	for _, e := range s.In {
		hungUp += e.gaveUp(e.Health.After(sy.from))
	}
	if sy.failing && !sy.refusals && hungUp >= explainedShare*sy.Failed {
		return b.throughCaller(s, sy.from, (*Edge).gaveUp)
	}
	if e := s.sameInstanceBelow(sy); e != nil {
		return b.follow(e, sy.from)
	}
	a, sy := s.explain(nil, sy)
	if a.passesOn(sy.delayed) {
		if f := b.follow(a.worst, sy.from); f != nil || a.worst.undecided() {
			// Refusals may have no verdict of their own to date them.
			if f != nil && f.refusals && !f.hasVerdict && v.Unhealthy() && v.Since.Before(f.Since) {
				f.Since, f.FromStart = v.Since, v.FromStart
			}
			return f
		}
	}
	// Its errors are those of a breaker that has just closed. The alert keeps the fault that it had.
	if sy.failing && a.passesOn(false) && a.worst.Breaker.Open == 0 && a.worst.Health.After(sy.from).Refused >= explainedShare*sy.Failed {
		return nil
	}
	if f := b.slowServiceBelow(s, sy); f != nil {
		return f
	}
	// Only its callers see the time that requests wait to be accepted, so their finding is preferred.
	for _, e := range s.In {
		if e.inTrouble() {
			if f := b.ofCalls(e, sy.from); f != nil && !f.Injected && (f.Subject == s.Name || sy.delayed && e.Health.Slow && f.Kind == Slow) {
				return f
			}
		}
	}
	return b.merge(b.considerQueueing(inService(s, nil, sy, a), s, nil, sy))
}

// slowServiceBelow is for a service that takes too little time itself to be at
// fault, while the baselines of its edges are too rough to show where the time goes.
func (b *Blame) slowServiceBelow(s *Service, sy symptom) *Fault {
	if !sy.delayed || b.visiting[s] || !s.spendsItBelow(nil, sy.from) {
		return nil
	}
	b.visiting[s] = true
	defer delete(b.visiting, s)
	for _, e := range s.Out {
		if e.To.Own.Worst().Slow && !b.visiting[e.To] {
			return b.OfService(e.To)
		}
	}
	return nil
}

// considerQueueing allows for a service that is slow, or sheds requests, only because its workers all wait
// for a slow dependency. It marks the fault as a possible effect of that.
func (b *Blame) considerQueueing(f *Fault, s *Service, through *Edge, sy symptom) *Fault {
	if f.Kind == Overloaded {
		if bottleneck := s.overloadedBelow(sy.from, map[*Service]bool{s: true}); bottleneck != nil {
			return f.behind(bottleneck.Name)
		}
	}
	a := s.accountFor(through, sy.from, true)
	if !a.holdsWorkers() || b.visiting[s] {
		return f
	}
	b.visiting[s] = true
	defer delete(b.visiting, s)
	if below := b.follow(a.worst, sy.from); below != nil && below.Subject != f.Subject && (below.hasVerdict || a.mayQueue()) {
		if b.justInjectedBelow(below, f) {
			return below
		}
		return f.behind(cmp.Or(below.Behind, below.Subject))
	}
	return f
}

// sameInstanceBelow finds an outgoing edge that explains the trouble of one outlier instance. The sums
// over all instances would hide it.
func (s *Service) sameInstanceBelow(sy symptom) *Edge {
	for _, e := range s.Out {
		v := e.Health.Worst()
		if s.Own.Unhealthy() || v == &e.Health || !slices.Equal(e.Health.Outliers(), s.Own.Outliers()) {
			continue
		}
		if c := v.After(sy.from); sy.failing && c.Lost >= explainedShare*sy.Failed || sy.delayed && v.Delay(c) >= explainedShare*sy.verdict.Delay(sy.Counts) {
			return e
		}
	}
	return nil
}

// throughCaller blames whatever lies behind the incoming edge with the highest amount.
func (b *Blame) throughCaller(s *Service, from time.Time, amount func(*Edge, health.Counts) float64) *Fault {
	if len(s.In) == 0 {
		return nil
	}
	return b.ofCalls(slices.MaxFunc(s.In, func(x, y *Edge) int {
		return cmp.Compare(amount(x, x.Health.After(from)), amount(y, y.Health.After(from)))
	}), from)
}

// merge combines a fault with an earlier one of the same subject. The more specific one gives the words,
// or else the one that does more harm.
func (b *Blame) merge(f *Fault) *Fault {
	if f == nil {
		return nil
	}
	if f.Since.IsZero() {
		f.Since = b.now
	}
	kept := b.bySubject[f.Subject]
	if kept == nil || kept == f {
		b.bySubject[f.Subject] = f
		return f
	}
	if cmp.Or(cmp.Compare(f.specificity, kept.specificity), cmp.Compare(f.Harm, kept.Harm)) > 0 {
		*kept, *f = *f, *kept
	}
	if kept.Harm = max(kept.Harm, f.Harm); f.hasVerdict && f.Since.Before(kept.Since) {
		kept.Since, kept.FromStart = f.Since, f.FromStart
	}
	return kept
}
