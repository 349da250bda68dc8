package cause

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

// Trouble is what some calls show, whoever is at fault.
type Trouble struct {
	// Kind is Slow or Failing.
	Kind, Evidence string
	// Severe means that half the calls fail, or that they take several times their usual.
	Severe bool
}

// Trouble describes the edge's calls.
func (e *Edge) Trouble() Trouble {
	t := troubleOf(e, e.symptom(time.Time{}))
	if outliers := e.Health.Outliers(); len(outliers) > 0 {
		t.Evidence, t.Severe = t.Evidence+measure.OnSome(len(outliers), len(e.Live)), false
	}
	return t
}

// Declining reports calls that are failing because they get a 4xx or the like.
func (e *Edge) Declining() bool { return e.Health.Failing && e.symptom(time.Time{}).refusals }

// Declining reports an entry service that has come to give nearly every request a 4xx or the like.
func (s *Service) Declining() bool {
	return s.Entry && s.Own.Worst().Failing && answersSymptom(&s.Own).refusals
}

// Trouble describes what the service answers.
func (s *Service) Trouble() Trouble {
	t := troubleOf(nil, answersSymptom(s.Verdict()))
	if outliers := s.Own.Outliers(); len(outliers) > 0 && !s.Own.Unhealthy() {
		t.Evidence, t.Severe = t.Evidence+measure.OnSome(len(outliers), len(s.Live)), false
	}
	// The errors of an entry service are those that users get.
	if v := &s.Own; s.Entry && v.Failing && v.After(v.RecentFrom(v.Since)).FailedShare() >= 0.05 || s.Declining() {
		t.Severe = true
	}
	return t
}

func troubleOf(e *Edge, s symptom) Trouble {
	if s.failing || !s.delayed && !s.verdict.Slow {
		s.delayed = false
		return Trouble{Failing, describe(e, s), s.Lost-s.Refused >= s.Offered/2 || s.FailedShare() >= 0.9}
	}
	s.delayed = true
	return Trouble{Slow, describe(e, s), s.FailedShare() >= 0.5 || delayEach(s.verdict, s.Counts) >= max(3*s.verdict.Baseline.Mean, 0.05)}
}

// describe takes a nil edge for the requests of a service.
func describe(e *Edge, s symptom) string {
	s = s.pastOnset()
	var parts []string
	if s.delayed || s.verdict.Slow && (e == nil || e.Window.Retries.Or(0) == 0) {
		parts = append(parts, describeDelay(e, s))
	}
	if !s.delayed || timingOut(s.Counts) || parts[0] == "" {
		parts = append(parts, describeErrors(e, s))
	}
	if text := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", "); text != "" {
		return text
	}
	return "mean " + show.Seconds(s.Mean())
}

func describeDelay(e *Edge, s symptom) string {
	baseline := s.verdict.Baseline
	var oldest float64
	if e != nil {
		oldest = e.Figures.OldestCallSeconds.Or(0)
	}
	stalled := (s.verdict.Stalled || s.Overdue > s.Spent) && s.TimedOut <= s.Ended/2
	switch {
	case stalled && e == nil:
		return "requests pile up unanswered"
	case stalled && (!baseline.Known || oldest < 2*baseline.P99):
		return fmt.Sprintf("%s in flight, the oldest for %s", show.Count(int(e.Figures.InFlight.Or(0)), "call"), show.Seconds(oldest))
	case stalled:
		return describeTail(s.verdict.Usual, oldest)
	case !baseline.Known || s.Ended == 0:
		return ""
	case e != nil && s.TimedOut > 0.01*s.Ended:
		// A call that is cut short shows how long we waited, not how long it would have taken.
		waited := s.Mean()
		if limit, _ := e.timeLimit(); s.Failed >= 0.9*s.TimedOut && e.Window.SlotTime.Quantile(0.999).Or(limit) >= 0.85*limit {
			waited = cmp.Or(limit, waited)
		}
		if waited >= 1.5*baseline.P99 {
			return describeTail(s.verdict.Usual, waited)
		}
	}
	switch usual, watched := s.verdict.Usual.Mean.Get(); {
	case s.Mean() < 1.2*cmp.Or(usual, baseline.Mean):
		return ""
	case watched:
		return fmt.Sprintf("mean %s -> %s", show.Seconds(usual), show.Seconds(s.Mean()))
	}
	return "mean " + show.Seconds(s.Mean()) + ", longer than before"
}

// describeOutlier gives the times of a slow instance, which the mean over all would understate.
func (s *Service) describeOutlier() string {
	for i := range s.Own.Parts {
		if p := &s.Own.Parts[i]; p.Outlier && p.Slow && !p.Stalled {
			return describeDelay(nil, symptomOf(&p.Verdict, time.Time{}, false).pastOnset())
		}
	}
	return ""
}

func describeTail(usual health.Usual, atLeast float64) string {
	if p99, watched := usual.P99.Get(); watched && p99 < atLeast {
		return fmt.Sprintf("P99 %s -> %s", roughSeconds(p99, usual.P99Rough), show.AtLeast(atLeast))
	}
	return "P99 " + show.AtLeast(atLeast)
}

func roughSeconds(seconds float64, rough bool) string {
	if rough {
		return "about " + show.Seconds(show.RoundDown(seconds, 2))
	}
	return show.Seconds(seconds)
}

// describeUsual says how long calls take when they are well.
func describeUsual(v *health.Verdict) string {
	if p99, watched := v.Usual.P99.Get(); watched {
		return fmt.Sprintf("usually take %s, and up to %s", roughSeconds(v.Usual.P50.Or(0), v.Usual.P99Rough), roughSeconds(p99, v.Usual.P99Rough))
	}
	return "have had a median of " + show.Seconds(show.RoundDown(v.Baseline.P50, 2)) + " since the start"
}

func describeErrors(e *Edge, s symptom) string {
	noun, do, n := "attempt", "fail", s.Failed
	if timingOut(s.Counts) {
		do, n = "time out", max(s.Failed, min(s.TimedOut, s.Tried))
	}
	switch {
	case e == nil && s.refusals:
		return roughly(s.declinedShare()) + " of requests get a 4xx or the like"
	case e == nil:
		noun = "request"
	case e.noMember():
		return e.MembersEvidence()
	case s.refusals && e.OnFallback.IsZero():
		return roughly(s.declinedShare()) + " get a 4xx or the like"
	case n == 0 || !s.verdict.Failing && !e.OnFallback.IsZero() && e.Breaker.Open == 0:
		return describeIndirect(e)
	case e.Breaker.Open == len(e.Live) && e.Probes():
		// The step in which it opened has healthy calls too, so its share means nothing.
		probes := e.Health.After(e.probedFrom())
		if probes.Failed == 0 && do == "fail" {
			return "its breaker opened on errors"
		}
		if probes.Failed == 0 {
			return "its breaker opened on timeouts"
		}
		noun, n, s.Tried = "probe", probes.Failed, probes.Tried
	}
	text := fmt.Sprintf("%.0f of %.0f %ss %s", n, max(n, s.Tried), noun, do)
	if s.Tried >= measure.EnoughCalls {
		text = fmt.Sprintf("%s of %ss %s", roughly(n/s.Tried), noun, do)
	}
	// The instances that see most of the trouble make next to no attempts.
	if e != nil && e.Breaker.Open > 0 && e.Breaker.Open < len(e.Live) {
		text += ", and its breaker is open" + measure.OnSome(e.Breaker.Open, len(e.Live))
	}
	return text
}

// describeIndirect is for an edge whose trouble no failed attempt shows.
func describeIndirect(e *Edge) string {
	out, _ := e.ClusterOut()
	failed, timedOut := e.RecentShare(scrape.Failure), e.RecentShare(scrape.Timeout)
	switch {
	case !e.OnFallback.IsZero() && e.Breaker.Open == 0:
		return FallbackEvidence(e)
	case timedOut >= 0.25 && timedOut > failed:
		return roughly(timedOut) + " of its last calls timed out"
	case failed+timedOut >= 0.25:
		return roughly(failed+timedOut) + " of its last calls failed"
	case out > 0:
		return e.MembersEvidence()
	case e.Breaker.Open > 0 || e.Breaker.TrippedLately():
		return "its breaker opened"
	}
	return ""
}

// FallbackEvidence writes "98% of calls get their fallback".
func FallbackEvidence(e *Edge) string {
	share, known := e.FallbackShare().Get()
	if !known {
		return "its last calls got their fallback"
	}
	return roughly(share) + " of calls get their fallback"
}

// roughly leaves out the digits of a share that change at every scrape.
func roughly(share float64) string {
	if share > 0.02 && share < 0.99 {
		share = math.Round(100*share) / 100
	}
	return show.Percent(min(share, 1))
}

func list(names []string) string { return show.List(names, 3) }
