package measure

import (
	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/scrape"
)

// These turn what a source counts into what a detector takes.

// longSeconds is more than a prompt answer takes.
const longSeconds = 0.25

// Sources gives the edge's calls as a whole, and by the caller's instance.
func (e *Calls) Sources(reuse []health.Source) (whole health.Source, instances []health.Source) {
	whole, instances = SourceOf(e), reuse[:0]
	for i, in := range e.Live {
		if len(e.Live) > 1 && !in.Summed {
			one := e.Live[i : i+1]
			instances = append(instances, health.Source{Name: in.Source, Step: sampleOf(&in.Step, one), Total: func() health.Sample { return totalOf(one) }})
		}
	}
	return whole, instances
}

// SourceOf gives the calls of some edges as one stream.
func SourceOf(edges ...*Calls) health.Source {
	step, live := &edges[0].Step, edges[0].Live
	if len(edges) > 1 {
		live, step = nil, &scrape.Counts{}
		for _, e := range edges {
			live, *step = append(live, e.Live...), step.Beside(e.Step)
		}
	}
	return health.Source{Step: sampleOf(step, live), Total: func() health.Sample { return totalOf(live) }}
}

func totalOf(instances []*Instance) health.Sample {
	var total scrape.Counts
	for _, in := range instances {
		if !in.Saved {
			total = total.Beside(in.Total)
		}
	}
	return sampleOf(&total, instances)
}

func sampleOf(c *scrape.Counts, instances []*Instance) health.Sample {
	s := health.Sample{Times: c.SlotTime}
	for _, in := range instances {
		// Where no call is seen to begin or end, any in flight would look stuck.
		if offered(c).IsKnown() || c.SlotTime.Count.IsKnown() {
			s.Waiting += in.InFlight.Or(0) - in.streams
		}
		s.Oldest = s.Oldest.Max(in.OldestCall)
	}
	failed, attempts := failedAttempts(c)
	lost, fallbacks, cut := unserved(c), c.FallbackSuccesses.Or(0), outOfTime(c)
	s.Counts = health.Counts{
		Seconds: c.Seconds, Offered: offered(c).Or(0), Refused: rejected(c).Plus(c.Calls[scrape.Degraded]).Or(0),
		Ended: c.SlotTime.Count.Or(0), Spent: c.SlotTime.Sum.Or(0),
		Failed: failed, TimedOut: max(c.TimedOutAttempts.Or(0), cut), Lost: max(0, lost-fallbacks),
		Declined: max(0, c.Calls[scrape.Ignored].Or(0)-max(0, fallbacks-lost)),
	}
	// Calls that run out of their caller's time count as failures only when most do, and they were given a
	// fair time.
	if cut >= s.Ended/2 && s.Mean() >= longSeconds {
		s.Failed = max(failed, cut)
	}
	if attempts > 0 || s.Failed > 0 || c.AttemptTime.Count.Or(0) > 0 {
		s.Tried = max(s.Failed, c.AttemptTime.Count.Or(attempts))
	}
	return s
}

// Fallbacks counts the latest step's calls that got a fallback, of all that ended.
func (e *Calls) Fallbacks() (some, all float64) {
	return e.Step.FallbackSuccesses.Plus(e.Step.FallbackFailures).Or(0), e.Step.Ended().Or(0)
}

// Sources gives the service's requests as a whole, and by instance.
func (s *Service) Sources(reuse []health.Source) (whole health.Source, instances []health.Source) {
	var step scrape.Served
	instances = reuse[:0]
	for _, in := range s.Live {
		step = step.Beside(in.Step)
		if len(s.Live) > 1 && !in.Summed {
			instances = append(instances, servedSource(in.Source, &in.Step, &in.Total, in.InFlight))
		}
	}
	whole = health.Source{Step: servedSample(&step, s.InFlight), Total: func() health.Sample { return servedSample(new(s.Total()), s.InFlight) }}
	return whole, instances
}

// MemberSources gives the edge's attempts as a whole, and by the callee's instance.
func (e *Calls) MemberSources(reuse []health.Source) (whole health.Source, members []health.Source) {
	var step, total scrape.Served
	members = reuse[:0]
	for i := range e.Members {
		m := &e.Members[i]
		step, total = step.Beside(m.Step), total.Beside(m.Total)
		members = append(members, servedSource(m.Name, &m.Step, &m.Total, scrape.Value{}))
	}
	return servedSource("", &step, &total, scrape.Value{}), members
}

func servedSource(name string, step, total *scrape.Served, inFlight scrape.Value) health.Source {
	return health.Source{Name: name, Step: servedSample(step, inFlight), Total: func() health.Sample { return servedSample(total, inFlight) }}
}

func servedSample(c *scrape.Served, inFlight scrape.Value) health.Sample {
	s := health.Sample{Times: c.Duration, Waiting: inFlight.Or(0), Counts: health.Counts{
		Seconds: c.Seconds, Offered: c.Requests.Or(0), Refused: c.Expired.Plus(c.RateLimited).Plus(c.Overloaded).Or(0),
		Ended: c.Duration.Count.Or(0), Spent: c.Duration.Sum.Or(0), Failed: c.Errors.Or(0), Lost: c.Errors.Or(0), Declined: c.ClientErrors.Or(0),
	}}
	if c.Errors.IsKnown() {
		s.Tried = max(s.Failed, c.Duration.Count.Or(s.Offered)+c.Overloaded.Or(0))
	}
	return s
}

// countStreams finds the calls that stay in flight after their answer has begun. They are no stall.
func (in *Instance) countStreams() {
	// A stream's attempt ends when it opens, and its call much later.
	if t := &in.Total; in.before == nil {
		in.streams = t.AttemptTime.Count.Or(0) - t.Retries.Or(0) - t.Hedges.Or(0) - t.SlotTime.Count.Or(0)
	} else {
		in.streams += streamsOpened(&in.Step)
	}
	in.streams = min(max(in.streams, 0), in.InFlight.Or(0))
}

// streamsOpened counts the attempts that went well, however slowly, less the
// calls that ended. It is 0 where a source does not time attempts.
func streamsOpened(c *scrape.Counts) float64 {
	answered, ok := c.AttemptTime.Count.Get()
	if !ok {
		return 0
	}
	failed := c.FailedAttempts.Max(c.Ended(scrape.Failure, scrape.Timeout))
	return answered - failed.Plus(c.Hedges).Plus(c.Ended(scrape.Success, scrape.Ignored)).Or(0)
}
