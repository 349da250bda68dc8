package diagnose

import (
	"slices"
	"time"

	"github.com/resiltop/resiltop/scrape"
)

const (
	// noiseShare is a share of failures that healthy traffic may have.
	noiseShare = 0.05
	// failingShare is too many failures, however usual they have become. A
	// streak ends below streakShare.
	failingShare, streakShare = 0.1, 0.075
	// idleSeconds without an attempt end a streak.
	idleSeconds = 10
)

// streak gathers failures for as long as they keep coming. It proves what one
// window cannot: a modest share that the baseline has too, or an outage in thin traffic.
type streak struct {
	failures
	since  time.Time
	proven bool
	// foretold weighs the failures from before the edge was first seen.
	foretold float64
	// lull is the latest steps, while they fail far less than the streak.
	lull failures
	idle float64 // seconds since the last attempt ended
	grew bool    // in the latest step
}

func (s *streak) follow(e *edgeWatch) {
	if slices.ContainsFunc(e.live, (*instanceWatch).refuses) {
		*s = streak{}
		return
	}
	if e.now.Equal(e.first) {
		s.foretold = e.failedBefore()
	}
	step := e.usual.failuresIn(&e.step)
	if s.idle += e.step.Seconds; step.answered > 0 {
		s.idle = 0
	}
	s.lull, s.grew = s.lull.plus(step), step.failed > 0
	// A lull that goes on failing is the streak at a lower share.
	goesOn := s.lull.failed >= 10 && s.lull.answered >= 100 && s.lull.share() >= streakShare
	if goesOn || s.lull.share() >= max(s.expected()/2, streakShare) {
		s.extend(e)
	} else if s.over() {
		*s = streak{}
	}
}

// all adds the lull.
func (s *streak) all() failures { return s.plus(s.lull) }

func (s *streak) extend(e *edgeWatch) {
	switch {
	case s.foretold > 0:
		s.since = e.first
	case s.since.IsZero():
		s.since = e.stepBegan()
	}
	s.failures, s.lull = s.all(), failures{}
	if s.answered > 1000 { // The share is to be that of the present.
		s.failures = failures{s.failed / 2, s.answered / 2, s.timedOut / 2, s.long / 2}
	}
	lasted := s.foretold > 0 || e.now.Sub(s.since).Seconds() >= e.patience
	s.proven = s.proven || lasted && s.failed >= 2 && s.excess()+s.foretold >= proof
}

// expected is the share to come. A short streak owes part of its own to bad luck.
func (s *streak) expected() float64 { return s.failed / (s.answered + 5) }

func (s *streak) over() bool {
	all := s.all()
	// One that was foretold gets a fair number of attempts to show itself.
	faded := all.share() < streakShare && (s.foretold == 0 || all.answered >= 200)
	stopped := (s.proven || s.failed >= 5) && surprise(s.lull.failed, s.lull.answered, s.expected()) >= proof
	return faded || stopped || s.idle > idleSeconds
}

// excess is the surprise of too many failures, and 0 if they are not too many.
func (f failures) excess() float64 {
	if f.share() < failingShare {
		return 0
	}
	return surprise(f.failed, f.answered, noiseShare)
}

// failedBefore weighs the failures from before an edge was first seen: all of
// them, or those of its last calls. They may be long over, so they are never proof enough.
func (e *edgeWatch) failedBefore() float64 {
	var total failures
	for _, in := range e.live {
		total = total.plus(e.usual.failuresIn(&in.Total))
	}
	calls := float64(recentCalls * len(e.live))
	recent := failures{failed: calls * (e.recentShare(scrape.Failure) + e.recentShare(scrape.Timeout)), answered: calls}
	return min(max(total.excess(), recent.excess()), proof-2)
}
