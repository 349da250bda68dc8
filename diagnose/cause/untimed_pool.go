package cause

import (
	"fmt"

	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/internal/show"
)

// heldLong is for a full connection pool that does not time its calls. By Little's
// Law, the connections in use over the rate of good answers is how long each answer
// holds one. A pool that is only too small cannot make that longer than whole
// requests used to take, slow kinds included. The evidence is "" unless it is far longer.
func (e *Edge) heldLong() (evidence string) {
	own := e.From.Own.Worst()
	if !e.poolKind().Untimed() || !own.Baseline.Known || !e.From.suffers() {
		return ""
	}
	from := measure.SecondsBefore(e.Now, max(health.Patience, 1.5*e.Latest.Seconds))
	requests := e.From.Own.After(from)
	var inUse, fullest float64
	for _, in := range e.Live {
		if share := in.ShareInUseAfter(from); in.Bulkhead != nil {
			inUse, fullest = inUse+share*in.Bulkhead.Size.Or(0), max(fullest, share)
		}
	}
	answers := requests.Ended - requests.Failed
	held := inUse * requests.Seconds / max(answers, 1)
	switch {
	case fullest < 0.6 || !e.isFullNow() && e.Pool.NearlyFull == 0 || requests.Offered < measure.EnoughCalls || held < max(3*own.Baseline.Mean, 1.5*own.BaselineQuantile(0.96)):
		return ""
	case answers < 1:
		return fmt.Sprintf("the connections of %s are all in use, and no request succeeds", e.Caller)
	}
	return fmt.Sprintf("the connections of %s are all in use, for about %s a request", e.Caller, show.Seconds(show.RoundDown(held, 2)))
}

// suffers reports a service that is slow or failing, by its own count or by a caller's.
func (s *Service) suffers() bool {
	for _, e := range s.In {
		if e.Health.Unhealthy() {
			return true
		}
	}
	return s.Own.Worst().Unhealthy()
}

// slowQueries finds the edge that times the queries which hold a pool's connections, as
// OpenTelemetry does under another name than the pool's. Its calls in flight match them.
func (e *Edge) slowQueries() *Edge {
	var inUse float64
	for _, in := range e.Live {
		inUse += in.MeanInUse()
	}
	for _, other := range e.From.Out {
		c := other.Health.After(other.Health.RecentFrom(other.Health.Since))
		if other.poolKind() == "" && other.To.Server == nil && other.Health.Slow && c.Spent >= 0.3*inUse*c.Seconds {
			return other
		}
	}
	return nil
}

// behindUntimedPool returns nil unless the pool's connections are held long.
func (b *Blame) behindUntimedPool(e *Edge) *Fault {
	evidence := e.heldLong()
	if evidence == "" {
		return nil
	}
	if queries := e.slowQueries(); queries != nil {
		if f := b.OfCalls(queries); f != nil {
			if f.Kind == Slow && f.Subject == queries.Target {
				f.Action = lockAction(queries)
			}
			return f
		}
	}
	return b.merge(slowDatabase(e, evidence))
}

func lockAction(e *Edge) string {
	return fmt.Sprintf("Look for locks and slow queries in %s, and for connections that %s does not give back. A bigger pool makes it worse.", e.Target, e.Caller)
}

// slowDatabase is the fault behind a pool whose connections are held long.
func slowDatabase(e *Edge, evidence string) *Fault {
	f := inGuard(e, Slow, evidence)
	if f.Subject, f.specificity = e.Target, 1; e.Pool.Full > 0 {
		f.Since = e.Pool.Since
	}
	if own := e.From.Own.Worst(); own.Unhealthy() {
		f.Since, f.FromStart = own.Since, own.FromStart
	}
	f.is(Slow)
	f.Action = lockAction(e)
	return f
}
