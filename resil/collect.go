package resil

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/resil/internal/breaker"
	"github.com/resiltop/resiltop/resil/internal/demand"
)

// guardReading is a copy of a guard's state at one moment.
type guardReading struct {
	guardCounts
	now              time.Duration
	policy           *Policy
	inFlight, queued int
	limit            int // of an adaptive bulkhead
	faultEnded       time.Duration
	oldest           time.Duration
	partitions       map[string]partitionCounts
	demand           demand.Reading
	breaker          breaker.History
	cluster          *clusterReading // nil without one
}

func (g *Guard) read() *guardReading {
	r := &guardReading{partitions: map[string]partitionCounts{}}
	r.now = g.lock()
	defer g.unlock()
	r.guardCounts, r.policy, r.breaker = g.counts, g.policy.Load(), *g.circuit.history(r.now)
	r.demand = g.demand.Read(r.now)
	if members := g.circuit.members; members != nil {
		r.cluster = members.read(r.now)
	}
	b := &g.bulkhead
	r.inFlight, r.queued = b.inUse, b.queue.Len()
	if r.faultEnded = g.faultEnded; b.adaptive != nil {
		r.limit = b.adaptive.at(r.now)
	}
	for s := b.oldest; s != nil; s = s.newer {
		r.busy += float64(r.now - s.start)
		r.oldest = max(r.oldest, r.now-s.start)
	}
	for label, counts := range b.partitions.labels {
		r.partitions[label] = *counts
	}
	return r
}

// collect exports the guard's series, and returns the state of its breaker.
func (g *Guard) collect(p page, faultsAllowed bool) breaker.State {
	r := g.read()
	r.collectCalls(p)
	r.collectSlots(p)
	r.collectBreaker(p)
	if r.cluster != nil {
		r.cluster.collect(p)
	}
	p.add(startTimeFamily, float64(g.started.UnixMicro())/1e6)
	p.add(uptimeFamily, r.now.Seconds())
	p.add(policyFamily, 1, r.policy.String())
	if faultsAllowed {
		p.add(injectedFamily, float64(r.injected))
	}
	if r.faultEnded > 0 && !r.policy.Fault.On() {
		p.add(faultEndedFamily, (r.now - r.faultEnded).Seconds())
	}
	collectOverrides(p, g.overrides.list())
	return r.breaker.State
}

// overrideSeries is what a guard's other series leave of 200.
const overrideSeries = 7

// collectOverrides gives each override a series. If there are too many, those
// that last longest share one, with lists in its labels.
func collectOverrides(p page, overrides []override) {
	now := time.Now()
	rank := func(o override) float64 {
		// Alerting rules select the switches by name, and a target may contain spaces.
		if o.setting == "breaker.force" || o.setting == "degrade" || o.setting == "target" {
			return -1
		}
		return o.secondsLeft(now)
	}
	sorted := slices.SortedStableFunc(slices.Values(overrides), func(a, b override) int { return cmp.Compare(rank(a), rank(b)) })
	var settings, configured []string
	for i, o := range sorted {
		settings, configured = append(settings, o.setting), append(configured, o.configured)
		if i < overrideSeries-1 || i == len(sorted)-1 {
			p.add(overrideFamily, o.secondsLeft(now), strings.Join(settings, " "), strings.Join(configured, " "))
			settings, configured = nil, nil
		}
	}
}

func (r *guardReading) collectCalls(p page) {
	addEach(p, callsFamily, outcomeNames[:], r.calls[:])
	addEach(p, attemptsFamily, attemptKindNames[:], r.attempts[:])
	addEach(p, fallbacksFamily, outcomeNames[:], r.fallbacks[:])
	addEach(p, timeoutsFamily, phases[:], r.timeouts[:])
	addEach(p, retriesRefusedFamily, retryRefusalNames[:], r.retriesRefused[:])
	var recent [len(outcomeNames)]float64
	for _, o := range r.recent {
		recent[o]++
	}
	for _, o := range []outcome{failure, timedOut, rejectedFull} {
		p.add(recentErrorsFamily, recent[o], outcomeNames[o])
	}
	p.add(arrivalsFamily, float64(r.arrivals))
	p.add(inheritedFamily, float64(r.inherited))
	p.add(failuresFamily, float64(r.failures))
	p.add(overrunsFamily, float64(r.overruns))
	p.add(hedgesSkippedFamily, float64(r.hedgesSkipped))
	p.add(fallbackLoopsFamily, float64(r.fallbackLoops))

	count, upTo := r.slotTime.cumulative(1)
	p.addHistogram(slotTimeFamily, count, r.slotTime.sum/1e9, upTo)
	// Coarser, to stay within 200 series a guard.
	count, upTo = r.attemptTime.cumulative(4)
	p.addHistogram(attemptTimeFamily, count, r.attemptTime.sum/1e9, upTo)
}

func (r *guardReading) collectSlots(p page) {
	p.add(inFlightFamily, float64(r.inFlight))
	p.add(busyFamily, r.busy/1e9)
	p.add(oldestFamily, r.oldest.Seconds())
	p.addHistogram(demandFamily, r.demand.Count, r.demand.Sum, r.demand.Buckets())
	p.add(demandPeakFamily, r.demand.Peak)
	p.add(waitsFamily, float64(r.waits))
	p.add(shedFamily, float64(r.shed))
	if size := r.policy.Bulkhead.Size; size > 0 {
		p.add(sizeFamily, float64(size))
		p.add(queuedFamily, float64(r.queued))
	}
	if r.policy.Bulkhead.Adaptive {
		p.add(limitFamily, float64(r.limit))
		p.add(limitedFamily, float64(r.limited))
	}
	for label, counts := range r.partitions {
		p.add(partitionFamily, float64(counts.inUse), label)
		p.add(partitionRejectedFamily, float64(counts.rejected), label)
	}
}

func (r *guardReading) collectBreaker(p page) {
	b := &r.breaker
	// Also without a breaker: one can be turned on, and trip, between two scrapes.
	addEach(p, transitionsFamily, breakerStates[:], b.Entered[:])
	if r.policy.Breaker == (Breaker{}) {
		return
	}
	var current [len(breakerStates)]uint64
	current[b.State] = 1
	addEach(p, stateFamily, breakerStates[:], current[:])
	p.add(stateSecondsFamily, (r.now - b.Since).Seconds())
	var notClosed time.Duration
	if b.State.Refusing() {
		notClosed = r.now - b.RefusingSince
	}
	p.add(notClosedFamily, notClosed.Seconds())
}
