package cause

import (
	"fmt"
	"math"
	"slices"

	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/internal/timecalc"
)

// locate is for trouble that the target's own dependencies do not explain. Who else sees the trouble
// decides between the target, one of its instances, the caller and the link.
func (b *Blame) locate(e *Edge, s symptom, a account) *Fault {
	outliers, _ := e.To.outlierInstances(e, s)
	if _, rose := e.To.trafficRise(s.from); len(outliers) > 0 || len(e.To.Down) > 0 || e.CalleeOnly || e.Outside || e.To.shedsLoad() || rose && len(e.To.In) > 1 && s.Failed == 0 && e.Breaker.Open == 0 {
		return b.merge(b.considerQueueing(inService(e.To, e, s, a), e.To, e, s))
	}
	w := otherViewsOf(e, s)
	if !w.seeTrouble && (e.Pool.Lowered == 0 || len(w.wellCallers) > 0) {
		if f := callerAtFault(e, s, w); f != nil {
			return b.merge(f)
		}
		if outliers := e.Health.Outliers(); len(outliers) > 0 || len(w.wellCallers) > 0 {
			return b.merge(onLink(e, s, w, outliers))
		}
	}
	f := inService(e.To, e, s, a)
	if len(b.neverRead) == 1 && len(f.Instances) == 0 && e.To.missesCalls(s) {
		return b.merge(onUnreadInstance(b.neverRead[0], e, s))
	}
	if w.servesWell && !w.seeTrouble && f.Kind != Overloaded {
		f.Candidates, f.Caveat = []string{e.String()}, "its own handlers see none of it, so it may be the way there"
		f.Action = fmt.Sprintf("%s's own handlers see none of this. Look at the network between it and %s, at any proxy, and at requests that wait to be accepted.", e.To.Name, e.Caller)
		if unread := b.neverRead; len(unread) > 0 {
			f.Caveat = "the instances that can be read see none of it, so it may be one that cannot"
			f.Action = fmt.Sprintf("Look first at %s, which cannot be read and may be an instance of %s. Then look at the network between %[2]s and %s.", list(unread), e.To.Name, e.Caller)
		}
	}
	return b.merge(b.considerQueueing(f, e.To, e, s))
}

// missesCalls reports a service whose readable instances answer well, and never get the calls that fail.
func (s *Service) missesCalls(sy symptom) bool {
	from := sy.from
	var sent, failed float64
	for _, e := range s.In {
		from = timecalc.Earlier(from, measure.SecondsBefore(e.Now, e.Window.Seconds))
	}
	for _, e := range s.In {
		c := e.Health.After(from)
		sent, failed = sent+c.Tried, failed+c.Failed
	}
	own := s.Own.After(from)
	switch {
	case s.Server == nil || s.Own.Worst().Unhealthy() || own.Failed > failed/4:
		return false
	case failed >= 3 && own.Ended >= 3:
		return sent-own.Ended >= failed/2
	}
	// An open breaker lets too few calls through to count. The counters since the start
	// must show that some instance is not being read, and nothing below may be at fault.
	var sentEver float64
	for _, e := range s.In {
		sentEver += measure.SourceOf(e.Calls).Total().Tried
	}
	open := slices.ContainsFunc(s.In, func(e *Edge) bool { return e.Breaker.Open > 0 })
	troubleBelow := slices.ContainsFunc(s.Out, func(e *Edge) bool { return e.inTrouble() || e.wasInTrouble(e.Health.After(from)) })
	return open && !troubleBelow && s.Server.InFlight.Or(0) < 2 && own.Mean() <= 2*s.Own.Baseline.Mean && s.Server.Total().Requests.Or(sentEver) < 0.9*sentEver
}

// onUnreadInstance takes the one source that has never been read for the instance that gets the missing calls.
func onUnreadInstance(source string, e *Edge, s symptom) *Fault {
	f := newFault(e.To.Name, e.To, e, s)
	f.Instances, f.Unseen, f.specificity = []string{source}, true, f.specificity+2
	f.is(fmt.Sprintf("probably down on 1 of %d instances: %s", len(e.To.Live)+1, source))
	f.Candidates, f.Caveat = []string{e.String()}, "that source cannot be read, and the calls that fail never reach the instances that can"
	f.Effect = breakerEffect(e.To)
	f.Action = fmt.Sprintf("If %s is an instance of %s, take it out of the load balancer, or restart it. If not, look at the network between %s and %[2]s.", source, e.To.Name, e.Caller)
	return f
}

// otherViews is what others see of the service that an edge has trouble with.
type otherViews struct {
	// seeTrouble means that the service itself or another caller sees the trouble too.
	seeTrouble  bool
	servesWell  bool
	wellCallers []string
}

func (w otherViews) seeItWell() bool {
	return !w.seeTrouble && (w.servesWell || len(w.wellCallers) > 0)
}

func otherViewsOf(e *Edge, s symptom) (w otherViews) {
	if timingOut(s.Counts) {
		s.from = measure.SecondsBefore(s.from, min(s.Mean(), 5)) // when those calls were sent
	}
	for _, other := range e.To.In {
		if other.Caller == e.Caller || !other.countsAsEvidence() {
			continue
		}
		c := other.Health.After(s.from)
		switch {
		case other.Health.Failing || s.sharedBy(other, c) && (s.failing || other.inTrouble() || other.Health.Suspect() || delayEach(&other.Health, c) >= 0.4*delayEach(s.verdict, s.Counts)):
			w.seeTrouble = true
		case c.Tried*s.badShare() >= 3:
			w.wellCallers = append(w.wellCallers, other.Caller)
		}
	}
	if e.To.Server == nil {
		return w
	}
	own, v := e.To.Own.After(s.from), &e.To.Own
	if s.failing {
		shows := own.Failed > 0 && own.Failed >= 0.4*s.Failed && (v.Failing || own.FailedShare() > 2*v.Baseline.Failed || v.Baseline.Failed > 0.02)
		w.seeTrouble, w.servesWell = w.seeTrouble || shows || own.Refused > 0.4*s.Declined && own.Refused > 0, own.Tried > 0 && s.Failed > 0
		return w
	}
	// The delay must be more than the random variation of the service's other requests.
	noise := v.Baseline.Mean * (0.1*own.Ended + 2*math.Sqrt(own.Ended))
	w.seeTrouble = w.seeTrouble || v.Delay(own) >= 0.4*s.verdict.Delay(s.Counts) && v.Delay(own) > noise || v.Slow && delayEach(v, own) >= 0.1*delayEach(s.verdict, s.Counts)
	w.servesWell = own.Ended > 0 && v.Baseline.Known
	return w
}

// badShare is the share of calls that show the trouble, as far as that is known.
func (s symptom) badShare() float64 {
	if s.Failed > 0 && (s.failing || s.FailedShare() >= 0.1) {
		return s.FailedShare()
	}
	return 0.75
}

// sharedBy reports whether another edge has trouble of the same kind and of a like size.
func (s symptom) sharedBy(e *Edge, c health.Counts) bool {
	if e.Breaker.Open > 0 || !e.OnFallback.IsZero() {
		return true
	}
	if s.failing {
		return e.Health.Worst().Failing || s.refusals && e.unusualRefusals(c) > 0 || c.Failed >= 2 && c.FailedShare() >= 0.25*s.badShare()
	}
	return somewhatSlow(&e.Health, c) && (e.Health.Stalled || delayEach(&e.Health, c) >= 0.1*delayEach(s.verdict, s.Counts))
}

// callerAtFault finds a caller whose outgoing calls suffer together, while the
// services that they go to are well.
func callerAtFault(e *Edge, s symptom, w otherViews) *Fault {
	caller, each := e.From, delayEach(s.verdict, s.Counts)
	suffering, well, seenWell := []string{e.Target}, 0, w.seeItWell()
	for _, other := range caller.Out {
		c := other.Health.After(s.from)
		if other.To == e.To || !other.countsAsEvidence() || c.Idle() && other.Breaker.Open == 0 {
			continue
		}
		if !s.sharedBy(other, c) && !shareOutlier(e, other) {
			// A delay may be lost among calls that are usually longer.
			if s.failing || other.Health.Baseline.Mean < each {
				well++
			}
			continue
		}
		if theirs := other.symptom(s.from); s.delayed && !theirs.delayed || s.failing && !theirs.failing {
			continue
		}
		its := symptom{other.Health.Worst(), s.from, other.Health.Worst().After(s.from), s.delayed, s.failing, s.refusals}
		if w := otherViewsOf(other, its); !w.seeTrouble && len(other.To.Down) == 0 && !other.To.accountFor(other, s.from, s.delayed).passesOn(s.delayed) {
			suffering, seenWell = append(suffering, other.Target), seenWell || w.seeItWell()
		}
	}
	// One edge is enough if the caller's own work has slowed as much.
	var ownToo bool
	if s.delayed && well == 0 {
		var through *Edge
		if len(caller.In) > 0 {
			through = caller.In[0]
		}
		a := caller.accountFor(through, s.from, true)
		ownToo = !a.inexact && a.own() >= 0.15*a.total && a.own() >= 0.25*each*a.requests && a.total > 0 && (w.seeItWell() || !a.mayQueue())
	}
	// For errors, someone must see one of the dependencies answer well: two of them may fail for a shared
	// reason that we cannot see.
	if !ownToo && (len(suffering) < 2 || len(suffering) <= well || s.failing && !seenWell) {
		return nil
	}
	return inCaller(e, s, suffering, seenWell)
}

// shareOutlier reports two edges that suffer on the same instance of their caller.
func shareOutlier(e, other *Edge) bool {
	outliers := other.Health.Outliers()
	return slices.ContainsFunc(e.Health.Outliers(), func(name string) bool { return slices.Contains(outliers, name) })
}

// outlierInstances names the instances of a service that are at fault while others are well.
func (s *Service) outlierInstances(through *Edge, sy symptom) (names []string, of int) {
	if names = s.Own.Outliers(); len(names) > 0 {
		return names, len(s.Live) + len(s.Down)
	}
	for _, e := range s.In {
		if names = e.Health.Outliers(); e.CalleeOnly && len(names) > 0 {
			return names, len(e.All)
		}
		names = e.ByMember.Outliers()
		for _, m := range e.Members {
			if m.Out && e == through && !slices.Contains(names, m.Name) {
				names = append(names, m.Name)
			}
		}
		if len(names) > 0 && len(names) < len(e.Members) {
			return names, len(e.Members)
		}
	}
	// A breaker lets too few calls through to compare, so the counters from before must do.
	if names = s.Own.OutliersInBaseline(); len(names) > 0 && sy.failing && through != nil && (through.Breaker.Open > 0 || through.Breaker.TrippedLately()) {
		return names, len(s.Live) + len(s.Down)
	}
	// The instances that can still be read must be well.
	gone, all := s.Down, len(s.Live)+len(s.Down)
	if len(gone) == 0 && (sy.failing || timingOut(sy.Counts)) && through != nil {
		gone = s.WasDown
	}
	if own := s.Own.After(sy.from); len(gone) > 0 && len(gone) < all && !s.Own.Slow && own.FailedShare() <= sy.badShare()/2 {
		return gone, all
	}
	return nil, 0
}
