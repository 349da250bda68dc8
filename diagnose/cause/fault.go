package cause

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

// The kinds of fault.
const (
	Slow        = "slow"
	Failing     = "failing"
	Overloaded  = "overloaded"
	Link        = "link"
	Setting     = "setting"
	Undersized  = "undersized"
	Limited     = "limited"
	SwitchedOff = "switched_off"
)

// Fault is something to mend. It keeps nothing of the graph that it was found in.
type Fault struct {
	// Subject is a service, or an edge.
	Subject, Kind string
	// Edge shows the fault best. It has no dependency when only the service itself shows it.
	Edge measure.Edge
	// Is and Was follow the subject in a sentence, and Evidence gives the figures.
	Is, Was, Evidence string
	// Effect says what makes the fault worse than it need be, if anything does.
	Effect string
	Action string
	// Instances names those at fault, when others are well.
	Instances []string
	// Candidates are other subjects that the evidence fits as well. Caveat says so in words.
	Candidates []string
	Caveat     string

	Since time.Time
	// FromStart means that it may have begun before Since. Abrupt means that Evidence describes a change
	// at one moment, so that its age reads "6 s ago" and not "for 6 s".
	FromStart, Abrupt bool
	// Service is where to look for more evidence, in the calls after From.
	Service string
	From    time.Time
	// Harm ranks faults: the seconds of waiting that it adds in a second, with an error as one.
	Harm float64

	// Injected means that an operator has put it there, as in a drill.
	Injected bool
	// Unseen means that it lies in instances that cannot be read.
	Unseen bool
	// CutsShort means that it is a time limit that is too short.
	CutsShort bool
	// Adapt lists the guards in which an adaptive limit would help.
	Adapt []measure.Edge
	// Behind is the subject of a fault further down, of which this one may be only an effect.
	Behind string

	// retriedBy is a caller whose retries may be all that keeps it slow.
	retriedBy string
	// limit describes an adaptive limit that has only just come down.
	limit string
	// specificity decides between two findings with one subject. The higher one says more exactly what is
	// wrong.
	specificity int
	// hasVerdict means that the calls that show it are slow or failing by their own verdict.
	hasVerdict bool
	// refusals means that its errors are answers such as a 401.
	refusals bool
}

// OwnSettings reports a fault that lies in the guard of its edge.
func (f *Fault) OwnSettings() bool {
	return f.Kind == Setting || f.Kind == Undersized || f.Kind == Limited || f.Kind == SwitchedOff
}

func (f *Fault) is(what string)  { f.Is, f.Was = "is "+what, "was "+what }
func (f *Fault) has(what string) { f.Is, f.Was = "has "+what, "had "+what }

func (f *Fault) behind(subject string) *Fault {
	if subject != f.Subject {
		f.Behind, f.Candidates, f.Caveat = subject, []string{subject}, "or its requests only queue because of "+subject
	}
	return f
}

// newFault fills in what a symptom shows: the kind, the evidence, the onset and the harm. The edge may be
// nil.
func newFault(subject string, service *Service, e *Edge, s symptom) *Fault {
	f := &Fault{Subject: subject, Kind: Failing, Edge: measure.Edge{Caller: service.Name}, Service: service.Name, From: s.pastOnset().from, specificity: 1, refusals: s.refusals}
	f.Evidence, f.Since, f.FromStart = describe(e, s), s.from, s.verdict.FromStart && s.verdict.Unhealthy()
	f.Harm = s.Failed / max(s.Seconds, 1)
	if s.delayed {
		f.Kind, f.Abrupt = Slow, !timingOut(s.Counts)
		f.Harm += s.verdict.Delay(s.Counts) / max(s.Seconds, 1)
	}
	if s.verdict.Unhealthy() {
		f.Since, f.hasVerdict = s.verdict.Since, true
	}
	if e == nil {
		f.specificity = 0
		return f
	}
	f.Edge = e.Edge
	// The step in which a breaker opened has healthy calls too, and few follow it.
	if probed := e.probedFrom(); e.Breaker.Open == len(e.Live) && e.Health.After(probed).Tried > 0 {
		f.From = probed
	}
	for _, began := range []time.Time{e.OnFallback, e.breakerSince()} {
		if !began.IsZero() && (began.Before(f.Since) || !s.verdict.Unhealthy()) {
			f.Since, f.Abrupt = began, false
		}
	}
	if began := e.Pool.LoweredSince; !began.IsZero() && began.Before(f.Since) {
		f.Since, f.Abrupt = began, false
	}
	f.FromStart = f.FromStart || f.Since.Sub(e.First).Abs() < time.Second/2
	if s.Idle() {
		f.specificity = 0
	}
	return f
}

func (e *Edge) probedFrom() time.Time { return e.Breaker.Since.Add(e.Now.Sub(e.StepBegan())) }

func (e *Edge) breakerSince() time.Time {
	if e.Breaker.Open == 0 {
		return time.Time{}
	}
	return e.Breaker.Since
}

// inService is a fault in a service, or in some of its instances.
func inService(service *Service, e *Edge, s symptom, a account) *Fault {
	f := newFault(service.Name, service, e, s)
	f.is(f.Kind)
	f.Action = fmt.Sprintf("Look at the logs and the latest deploy of %s.", service.Name)
	repeated, was, is := service.repeatsCalls(s.from)
	switch seen := service.Server != nil || len(service.Out) > 0; {
	case e != nil && e.noMember():
		f.has("no server up")
		f.Action = fmt.Sprintf("Look at the servers of %s, and at any that were put in maintenance.", service.Name)
	case e != nil && e.declined(s):
		f.Is, f.Was = "refuses the calls of "+e.Caller, "refused the calls of "+e.Caller
		f.Action = declinedAction(e)
	case s.refusals:
		f.Is, f.Was = "refuses its users", "refused its users"
		f.Action = fmt.Sprintf("Look at which 4xx %s answers, and then at its sessions, its keys and its latest deploy. A flood of bad requests looks the same.", service.Name)
	case s.delayed && repeated != nil && !repeated.inTrouble():
		f.Effect = fmt.Sprintf("it calls %s %s times for each request, up from an average of %s", repeated.Target, show.Number(math.Round(10*is)/10), show.Number(math.Round(10*was)/10))
		f.Action = fmt.Sprintf("Look at the latest deploy of %s, and at what its requests ask for: it makes more calls, and %s answers each as fast as ever.", service.Name, repeated.Target)
	case !s.delayed && s.verdict.Slow && seen:
		f.Action = fmt.Sprintf("Look at the logs and the latest deploy of %s, and at what it calls that is not among the sources.", service.Name)
	case s.delayed && seen:
		f.Action = fmt.Sprintf("Look at the CPU, the locks and the latest deploy of %s, and at what it calls that is not among the sources.", service.Name)
	case s.delayed:
		f.Action = fmt.Sprintf("Look at %s, or ask whoever runs it.", service.Name)
	case !seen:
		f.Action = fmt.Sprintf("Check that %s is up and can be reached. Then look at its logs and its latest deploy, or ask whoever runs it.", service.Name)
	}
	if s.delayed && len(service.In) > 0 {
		f.Action += " A tighter timeout and a breaker keep its callers from waiting; a bigger pool makes it worse."
	}
	if a.worst != nil && a.share() >= inexactShare && a.worst.inTrouble() {
		f.Harm *= 1 - a.share()
		f.Evidence += fmt.Sprintf("; %s of that is its own, and the rest comes from %s", show.Percent(math.Round(20*(1-a.share()))/20), a.worst.Target)
	}
	if outliers, of := service.outlierInstances(e, s); len(outliers) > 0 {
		f.onInstances(outliers, of, service)
		if s.delayed && !timingOut(s.Counts) {
			f.Evidence = cmp.Or(service.describeOutlier(), f.Evidence)
		}
		f.Action = fmt.Sprintf("Take %s out of the load balancer, or restart it. The other instances of %s are well.", list(outliers), service.Name)
		if 2*len(outliers) > of && len(service.Down) == 0 {
			f.Action = fmt.Sprintf("Compare %s with the other instances of %s, and check how the load is balanced. To take so many out could overload the rest.", list(outliers), service.Name)
		}
		if e != nil && slices.ContainsFunc(e.Members, func(m scrape.Member) bool { return m.Out }) {
			f.Action = fmt.Sprintf("Mend or restart %s, which %s has taken out. The other instances of %s carry the load.", list(outliers), e.Caller, service.Name)
		}
		f.Effect = breakerEffect(service)
	} else if f.findOverload(service, s) {
		return f
	} else if e != nil && s.verdict != &e.Health && !e.CalleeOnly {
		// The figures are those of one instance of the caller, and would pass for all.
		f.Evidence += measure.OnSome(len(e.Health.Outliers()), len(e.Live)) + " of " + e.Caller
	} else if caller, share := service.mainCaller(s.from); f.FromStart && s.delayed && share >= 0.7 {
		// The traffic from before is not known, so a flood can only be hinted at.
		f.Effect = fmt.Sprintf("%s sends %s of its calls", caller, roughly(share))
	} else if idle := service.idleBelow(); len(idle) > 0 && s.Tried == 0 {
		f.Candidates, f.Caveat = idle, "or it is "+list(idle)+" behind it, which gets no calls to judge by"
	}
	if e != nil && e.Pool.Lowered > 0 && e.Window.Calls[scrape.Success].Or(0) > 0 {
		f.limit = e.describeLimit()
	}
	if e != nil && (len(f.Instances) == 0 || 2*len(f.Instances) > len(service.Live)) && e.mayQueueThere(s) {
		if e.Window.Retries.Or(0) > 0 {
			f.retriedBy = e.Caller
		}
		f.suggestLimits("If it is overloaded, turn on", service)
	}
	return f
}

func (e *Edge) noMember() bool {
	out, of := e.ClusterOut()
	return of > 0 && out >= of
}

// declined reports calls that get an answer such as a 401. That is no failure, but is of no use to the
// caller.
func (e *Edge) declined(s symptom) bool {
	ignored, failed := e.Window.Calls[scrape.Ignored].Or(0), e.Window.Ended(scrape.Failure, scrape.Timeout, scrape.RejectedOpen).Or(0)
	return s.refusals || !e.OnFallback.IsZero() && !e.Health.Unhealthy() && e.Breaker.Open == 0 && ignored > 0 && ignored >= failed
}

func declinedAction(e *Edge) string {
	return fmt.Sprintf("Look at the credentials, the quota and the requests that %s uses with %s: a refusal such as a 401 or a 429 opens no breaker.", e.Caller, e.Target)
}

func (f *Fault) onInstances(names []string, of int, service *Service) {
	f.Instances, f.specificity = names, f.specificity+2
	state := f.Kind
	if slices.Equal(names, service.Down) {
		state, f.Unseen = "down", true
	}
	f.is(fmt.Sprintf("%s on %d of %d instances: %s", state, len(names), of, list(names)))
}

// breakerEffect points out a breaker that cuts off the good instances with the bad.
func breakerEffect(service *Service) string {
	for _, e := range service.In {
		if refuses := e.Breaker.Open > 0 || e.Window.Calls[scrape.RejectedOpen].Or(0) > 0; refuses && len(e.Members) == 0 {
			return fmt.Sprintf("the breaker of %s opens for all of them, so that %s of its calls fail", e.Edge, roughly(e.Figures.ErrorShare.Or(1)))
		}
	}
	return ""
}

// idleBelow names what a service calls, when none of it has traffic to be judged by.
func (s *Service) idleBelow() (names []string) {
	for _, e := range s.Out {
		if e.Figures.Rate.Or(0) > 0 || len(e.Live) == 0 {
			return nil
		}
		names = append(names, e.Target)
	}
	return names
}

// inCaller is a caller that is short of CPU, or whose network is bad.
func inCaller(e *Edge, s symptom, suffering []string, seenWell bool) *Fault {
	f := newFault(e.Caller, e.From, e, s)
	f.specificity, f.Harm = f.specificity+4, f.Harm*float64(len(suffering))
	f.Evidence = "calls to " + e.Target + ": " + f.Evidence
	where := e.Caller
	f.is(f.Kind)
	if outliers := e.Health.Outliers(); len(outliers) > 0 {
		f.onInstances(outliers, len(e.All), e.From)
		where = list(outliers)
	}
	why, look := "short of CPU, or its network is slow", "the CPU, the throttling, the garbage collection and the network"
	if s.failing || timingOut(s.Counts) && s.FailedShare() > 0.9 {
		why, look = "cut off, or short of CPU", "the network, the DNS, the credentials and the CPU"
	}
	slices.Sort(suffering)
	more := fmt.Sprintf(" in its calls to %s at once: it may be %s", list(suffering), why)
	if len(suffering) == 1 {
		more = fmt.Sprintf(" in its own work and in its calls to %s: it may be %s", e.Target, why)
	}
	if len(f.Instances) > 0 {
		more = "," + more
	}
	f.Is, f.Was = f.Is+more, f.Was+more
	f.Action = fmt.Sprintf("Look at %s of %s.", look, where)
	if seenWell {
		f.Action += " The services that it calls are well."
	} else {
		f.Candidates, f.Caveat = suffering, "or they share a fault that the sources do not show"
	}
	return f
}

// onLink is a fault between two services that are both well.
func onLink(e *Edge, s symptom, w otherViews, outliers []string) *Fault {
	f := newFault(e.String(), e.To, e, s)
	state := f.Kind
	f.Kind = Link
	if len(outliers) > 0 {
		f.Instances = outliers
		f.is(fmt.Sprintf("%s on %d of %d instances of %s: %s", state, len(outliers), len(e.All), e.Caller, list(outliers)))
		f.Action = fmt.Sprintf("Most instances of %s reach %s well. Compare the settings, the CPU and the network of %s with theirs.", e.Caller, e.Target, list(outliers))
		return f
	}
	f.is(fmt.Sprintf("%s, while %s answers %s well", state, e.Target, list(w.wellCallers)))
	f.Action = fmt.Sprintf("Look at the way from %s to %s: the network, a proxy, the address and the credentials. Then look at what only %[1]s asks of it.", e.Caller, e.Target)
	switch others := fmt.Sprintf(", while %s answers %s well", e.Target, list(w.wellCallers)); {
	case e.declined(s):
		f.is("refused" + others)
		f.Action = declinedAction(e)
	case s.delayed && (s.Ended == 0 || s.FailedShare() >= 0.95):
		f.Is, f.Was = "gets no answers"+others, "got no answers"+others
	}
	if !w.servesWell {
		f.Candidates = []string{e.Target}
	}
	return f
}
