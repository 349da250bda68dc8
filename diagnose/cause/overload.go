package cause

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

// findOverload makes a fault in a service an overload, if its traffic has risen or an adaptive limit has found one.
func (f *Fault) findOverload(service *Service, s symptom) bool {
	rise, rose := service.trafficRise(s.from)
	limit := service.loweredLimit()
	switch {
	case rose && limit != "":
		f.is("overloaded: " + rise.String() + ", and " + limit)
	case rose:
		f.is("overloaded: " + rise.String())
	case limit != "":
		f.is("overloaded: " + limit)
	default:
		return false
	}
	f.Kind, f.specificity, f.Action, f.Abrupt = Overloaded, f.specificity+2, rise.action(service.Name), false
	switch {
	case service.shedsLoad() && !service.Server.Lowered() && !service.Own.Slow:
		f.Action = fmt.Sprintf("Raise Limits.Concurrency if %s has room: it is at that ceiling, and as fast as ever. Otherwise give it more instances.", service.Name)
	case !rose:
		f.Action = capacityAction(service.Name)
	}
	if !service.shedsLoad() {
		f.suggestLimits("Meanwhile, turn on", service)
	}
	return true
}

// shedsLoad reports a service whose limit on concurrency refuses requests.
func (s *Service) shedsLoad() bool {
	return s.Server != nil && measure.ShareOfRequests(&s.Server.Window, s.Server.Window.Overloaded).Or(0) >= 0.005
}

// loweredLimit names a limit that holds a service's load down, if one does.
func (s *Service) loweredLimit() string {
	if s.shedsLoad() {
		return "its limit on concurrency is " + s.Server.LimitEvidence()
	}
	for _, e := range s.In {
		if limit := e.loweredLimit(); limit != "" {
			return limit
		}
	}
	return ""
}

// loweredLimit is "" where nothing is answered: the limit falls then too, and that is no overload.
func (e *Edge) loweredLimit() string {
	if !e.StaysLowered() || e.Breaker.Open == len(e.Live) || e.Window.Ended(scrape.Success, scrape.Ignored).Or(0) == 0 {
		return ""
	}
	return e.describeLimit()
}

func (e *Edge) describeLimit() string {
	return fmt.Sprintf("the adaptive limit of %s has come %s", e.Caller, e.LimitEvidence())
}

// underLimit calls a slow service overloaded, when it is why an adaptive limit further up has come down.
func (f *Fault) underLimit(above *Edge) {
	if limit := above.loweredLimit(); limit != "" && f.Kind == Slow && !f.Injected && len(f.Instances) == 0 && f.Subject == f.Service {
		f.Kind, f.specificity, f.Action, f.Abrupt = Overloaded, f.specificity+2, capacityAction(f.Subject), false
		f.is("overloaded: " + limit)
	}
}

func capacityAction(service string) string {
	return fmt.Sprintf("Find what has cost %s its capacity, give it more, or send it less. The limit rises again by itself, and a bigger pool changes nothing.", service)
}

// mayQueueThere reports timeouts that fewer calls might mend: the dependency
// works for callers that have left, passes probes and not the full load, or keeps a pool full with no breaker open.
func (e *Edge) mayQueueThere(s symptom) bool {
	flapping, _ := e.Breaker.Flapping(e.Now)
	server := e.To.Server
	abandoned := server != nil && measure.ShareOfRequests(&server.Window, server.Window.Abandoned).Or(0) >= 0.1
	fills := e.Pool.Full > e.Pool.Lowered && e.Breaker.Open == 0 && e.Window.Retries.Plus(e.Window.Calls[scrape.Success]).Or(0) > 0
	return s.delayed && (flapping > 0 || timingOut(s.Counts) && (abandoned || fills))
}

// suggestLimits adds the guards whose fixed pools let a queue build up in the service.
func (f *Fault) suggestLimits(lead string, service *Service) {
	var callers []string
	for _, e := range service.In {
		if e.CanAdapt() && e.Figures.Rate.Or(0) > 0 {
			f.Adapt, callers = append(f.Adapt, e.Edge), append(callers, e.Caller)
		}
	}
	if len(callers) > 0 {
		f.Action += fmt.Sprintf(" %s %s in %s, to send %s no more than it can serve.", lead, measure.AdaptiveSetting, list(callers), service.Name)
	}
}

// StaysOverloaded is for a fault that was an overload a moment ago. Once the surge has passed, only that
// history tells it from a slow service.
func (f *Fault) StaysOverloaded() {
	if f.Kind != Slow || f.retriedBy+f.limit == "" || len(f.Instances) > 0 {
		return
	}
	if f.Kind, f.Abrupt = Overloaded, false; f.limit != "" {
		f.is("overloaded: " + f.limit)
		f.Action = capacityAction(f.Subject)
		return
	}
	f.Is = "is still overloaded: the surge is over, and the retries of " + f.retriedBy + " keep its queue full"
	f.Was = "was overloaded by the retries of " + f.retriedBy
	if f.Action = "Stop the retries, or make the pool smaller, until the queue has drained."; len(f.Adapt) > 0 {
		f.Action = fmt.Sprintf("Turn on %s in %s, which lets the queue drain. Or stop the retries until it has.", measure.AdaptiveSetting, f.retriedBy)
	}
}

// rise is traffic that has grown.
type rise struct {
	// caller is empty for requests from outside, and origin where a surge enters, if further up.
	caller, origin string
	was, is        float64
	// watched is false when the earlier rate, was, is only the mean since the process started.
	watched bool
}

func riseOf(v *health.Verdict, from time.Time) (r rise, significant bool) {
	c := v.After(from)
	r = rise{was: v.Baseline.Rate, is: c.Rate(), watched: v.Baseline.RateWatched}
	factor := 1.5
	if v.Baseline.RateRough {
		factor = 2.5
	}
	expected := r.was * c.Seconds
	return r, r.was > 0 && v.Baseline.Tried >= 50 && c.Seconds >= health.Patience && r.is >= max(factor*r.was, 1.25*v.Baseline.LatestRate) && c.Offered-expected >= 4*math.Sqrt(expected)+5
}

// trafficRise finds whether a service gets far more requests than when it was
// last well, and from whom. Retries are an effect of trouble, and do not count.
func (s *Service) trafficRise(from time.Time) (rise, bool) {
	var top rise
	var topEdge *Edge
	var was, is, sent float64
	for _, e := range s.In {
		r, _ := riseOf(&e.Health, from)
		if above := e.Path.Above; above != nil {
			r.is /= above.Path.Retried
		}
		was, is, sent = was+r.was, is+r.is, sent+e.Health.After(from).Tried
		if topEdge == nil || r.is-r.was > top.is-top.was {
			top, topEdge = r, e
		}
	}
	whole := &s.Own
	switch {
	case s.Server != nil && s.Own.After(from).Offered > 2*sent && is < s.Own.After(from).Rate()/2:
		return riseOf(whole, from) // Most requests come from callers that we do not see.
	case topEdge == nil:
		return rise{}, false
	case len(s.In) == 1:
		whole = &topEdge.Health
	default:
		whole = &s.Seen
	}
	// A caller that floods squeezes the others out, so that the total may rise less than its part.
	_, floods := riseOf(&topEdge.Health, from)
	floods = floods && top.is-top.was >= was/3
	if _, significant := riseOf(whole, from); !floods && (!significant || is < 1.3*was) {
		return rise{}, false
	}
	callers := []string{topEdge.Caller}
	extra := top.is - top.was
	for _, e := range s.In {
		if r, significant := riseOf(&e.Health, from); significant && e != topEdge && !e.Outside && r.is-r.was >= extra/2 {
			callers, top.was, top.is = append(callers, e.Caller), top.was+r.was, top.is+r.is
		}
	}
	if !topEdge.Outside {
		origin := surgeOrigin(topEdge.From, from)
		// A guard further up that has turned calls away has kept the average down.
		if !top.watched && slices.ContainsFunc(cmp.Or(origin, topEdge.From).In, (*Edge).OftenFailedFast) {
			return rise{}, false
		}
		if top.caller = list(callers); origin != nil {
			top.origin = origin.Name
		}
	}
	return top, true
}

// mainCaller is the one that sends most, where there are several.
func (s *Service) mainCaller(from time.Time) (name string, share float64) {
	var most, all float64
	for _, e := range s.In {
		sent := e.Health.After(from).Offered
		if all += sent; sent > most {
			name, most = e.Caller, sent
		}
	}
	if most == all {
		return "", 0
	}
	return name, most / all
}

// overloadedBelow finds the deepest service that a surge has made slow.
func (s *Service) overloadedBelow(from time.Time, seen map[*Service]bool) *Service {
	for _, e := range s.Out {
		if seen[e.To] {
			continue
		}
		seen[e.To] = true
		if deeper := e.To.overloadedBelow(from, seen); deeper != nil {
			return deeper
		}
		if _, rose := e.To.trafficRise(from); rose && !otherViewsOf(e, e.symptom(from)).seeItWell() && (e.Health.Slow || e.To.Verdict().Slow) {
			return e.To
		}
	}
	return nil
}

// surgeOrigin follows a rise up to the service where it enters, if the caller only passes it on.
func surgeOrigin(s *Service, from time.Time) (origin *Service) {
	for seen := map[*Service]bool{}; !seen[s]; {
		seen[s] = true
		if _, significant := riseOf(&s.Own, from); significant {
			origin = s
		}
		for _, e := range s.In {
			if _, significant := riseOf(&e.Health, from); significant && !e.Outside {
				s, origin = e.From, e.From
				break
			}
		}
	}
	return origin
}

func (r rise) String() string {
	who, was := "its requests", show.Rate(show.RoundDown(r.was, 2))
	if r.caller != "" {
		who = "calls from " + r.caller
	}
	if !r.watched {
		was = "an average of " + was
	}
	text := fmt.Sprintf("%s rose from %s to %s", who, was, show.Rate(show.RoundDown(r.is, 2)))
	if r.origin != "" && r.origin != r.caller {
		text += ", in a surge that enters at " + r.origin
	}
	return text
}

func (r rise) action(service string) string {
	switch {
	case r.caller == "":
		return fmt.Sprintf("Give %s more capacity, or shed load in front of it.", service)
	case r.origin != "" && r.origin != r.caller:
		return fmt.Sprintf("Give %s more capacity, or shed load at %s. A bigger pool would only add to its load.", service, r.origin)
	}
	return fmt.Sprintf("Find why more comes from %s, and hold it back with a rate limit or a smaller pool, or give %s more capacity. A bigger pool would only add to its load.", r.caller, service)
}
