package sizing

import (
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/scrape"
)

const (
	// Calls stay pending for this many seconds and calls before they join the history. That gives trouble
	// time to be found, so that its first moments are never sized from.
	pendingSeconds    = 5
	pendingCalls      = 100
	maxPendingSeconds = 50
	pendingParts      = 5
	// maxSuspectParts is how many may wait for a verdict.
	maxSuspectParts = 40

	// minCalls is how many calls it takes to give a figure.
	minCalls = 200
	// lullSeconds is how long lighter traffic must last, once it is no longer pending, to be sized for.
	// Heavier traffic is sized for at once.
	lullSeconds = 25
	// A guard's slot times from an incident fade over minutes. Until then it
	// overstates what rejected calls would need.
	aftermathRatio, maxAftermath = 5, 5 * time.Minute
	// maxStragglers is how long calls from an incident are waited for.
	maxStragglers = 2 * time.Minute
	// quotedMemory is how long an incident can linger in a source's own P99.
	quotedMemory = 10 * time.Minute
)

// Sizer sizes the pool of one instance. Every step is pending at first, and joins the history if the
// dependency has stayed well. The zero value works.
type Sizer struct {
	pending []part // oldest first
	history history
	// lull holds lighter traffic than the history's, until it has lasted.
	lull history
	// last is the latest part that was accepted.
	last tally
	// p99 is that of the history.
	p99 float64

	trouble                   trouble
	troubleSince, troubleLast time.Time
	aftermathEnd              time.Time

	figures figures
	// untimed is used in place of all the above, where a pool does not time its calls.
	untimed occupancy
}

// part is a second or so of pending calls.
type part struct {
	stretch
	// excluded means that trouble reaches into it, and light that a lull does.
	excluded, light bool
	end             time.Time
}

// usable reports whether the part belongs with the history.
func (p *part) usable() bool { return !p.excluded && !p.light }

// Observe takes the instance from each snapshot.
func (s *Sizer) Observe(in *scrape.Instance, state State) {
	if isUntimed(in) {
		s.untimed.observe(in, state)
		s.figures.shown, s.figures.advice = s.untimed.shown, s.untimed.advice()
		return
	}
	if state.Rebaselined || state.FromStart && !s.trouble.found() {
		*s = Sizer{} // All that it holds is of another speed.
	}
	suspect := (state.Suspect || s.hasOverdueCalls(in)) && len(s.pending) < maxSuspectParts
	if in.Stale || in.Step.Seconds <= 0 {
		if s.figures.shown != nil && (state.Trouble == "" || s.trouble.found()) {
			return
		}
		if state.Trouble != "" {
			s.beginTrouble(in.At, trouble{why: state.Trouble})
		}
		s.publish(in)
		return
	}
	s.take(in)
	if found := s.findTrouble(state); found.found() {
		s.beginTrouble(in.At, found)
	} else {
		s.endTrouble(in)
	}
	if suspect && !s.trouble.found() && s.figures.shown != nil {
		return // The figures stand until the verdict is in.
	}
	s.followTraffic()
	s.acceptOldParts()
	s.publish(in)
}

// Sizes is never nil after Observe, and is never changed once returned.
func (s *Sizer) Sizes() *Sizes { return s.figures.shown }

// Advice names the settings that do not fit the traffic.
func (s *Sizer) Advice() []Advice { return s.figures.advice }

// take adds the instance's latest step to the pending parts.
func (s *Sizer) take(in *scrape.Instance) {
	step := newStretch(in)
	if len(s.pending) == 0 && step.offered+step.ended+step.busy == 0 {
		return // Traffic has not begun.
	}
	if demandIsStale(in) || in.At.Before(s.aftermathEnd) && step.rejected > 0.01*step.offered {
		step.demand = demand{}
	}
	if in.At.Sub(s.troubleLast) < quotedMemory && in.QuotedP99.Or(0) > slowRatio*s.p99 {
		step.quotedP99, step.quotedCalls = 0, 0
	}
	if last := len(s.pending) - 1; last >= 0 && !s.complete(s.pending[last].tally, step.offered) {
		s.pending[last].stretch, s.pending[last].end = s.pending[last].plus(step), in.At
		return
	}
	s.pending = append(s.pending, part{stretch: step, end: in.At})
}

// complete reports whether a part should end before a step with these calls.
func (s *Sizer) complete(part tally, next float64) bool {
	long := part.seconds >= 0.9*s.pendingFor()/pendingParts
	full := max(part.offered, next) >= pendingCalls/pendingParts
	return long && full || part.seconds >= maxPendingSeconds/pendingParts
}

// pendingFor is the seconds that a part stays pending. It is longer for slow calls, among which a stall
// takes longer to show.
func (s *Sizer) pendingFor() float64 {
	return min(max(pendingSeconds, 3*s.p99), maxPendingSeconds)
}

// hasOverdueCalls sees calls in flight that are too few for a verdict, but already hold more slots than usual.
func (s *Sizer) hasOverdueCalls(in *scrape.Instance) bool {
	longest := max(s.history.total.longest, sum(s.pending[:max(len(s.pending)-1, 0)]).longest)
	return in.OldestCall.Or(0) > 1.5*longest && in.Step.BusySeconds.Or(0) > 1.25*in.Step.SlotTime.Sum.Or(0)
}

// endTrouble ends trouble once the calls that began in it have ended. The part
// in which they do is excluded too.
func (s *Sizer) endTrouble(in *scrape.Instance) {
	if !s.trouble.found() {
		return
	}
	if len(s.pending) > 0 {
		s.pending[len(s.pending)-1].excluded = true
	}
	oldest, since := in.OldestCall.Or(0), in.At.Sub(s.troubleLast)
	straggler := s.history.total.ended > 0 && oldest > max(since.Seconds(), 2*s.history.total.longest) &&
		oldest < in.At.Sub(s.troubleSince).Seconds()+s.pendingFor()
	if !straggler || since > maxStragglers {
		s.trouble = trouble{}
	}
}

func (s *Sizer) beginTrouble(now time.Time, found trouble) {
	from := found.from
	if s.trouble.found() {
		from = max(from, len(s.pending)-1)
	} else {
		s.troubleSince = now
	}
	for i := max(from, 0); i < len(s.pending); i++ {
		s.pending[i].excluded = true
	}
	if end := now.Add(min(aftermathRatio*now.Sub(s.troubleSince), maxAftermath)); end.After(s.aftermathEnd) && !found.above {
		s.aftermathEnd = end
	}
	s.trouble, s.troubleLast = found, now
}

// acceptOldParts moves the parts that have been pending for long enough to the history, or drops them if
// they are excluded.
func (s *Sizer) acceptOldParts() {
	for len(s.pending) > 1 {
		first, after := s.pending[0], sum(s.pending[1:])
		if after.seconds < 0.98*s.pendingFor() || after.offered < pendingCalls && after.seconds < maxPendingSeconds {
			return
		}
		if !first.excluded {
			s.accept(first)
		}
		s.pending = slices.Delete(s.pending, 0, 1)
	}
}

func (s *Sizer) accept(p part) {
	if calls := p.offered + s.last.offered; s.last.seconds > 0 && calls > 0 {
		chance := calls / (p.seconds + s.last.seconds) * (1/p.seconds + 1/s.last.seconds)
		p.jitter, p.parts = math.Pow(p.rate()-s.last.rate(), 2)/chance, 1
	}
	s.last = p.tally
	if p.light {
		s.lull.add(p.stretch)
	} else {
		s.history.add(p.stretch)
		s.lull = history{}
	}
	if s.lull.total.seconds >= lullSeconds && s.lull.total.ended >= minCalls {
		s.history, s.lull = s.lull, history{}
		for i := range s.pending {
			s.pending[i].light = false
		}
	}
	s.p99 = s.history.total.p99().Or(0)
}

// evidence is the stretch to size from. While the history is short, it includes the pending parts. The
// newest of them is used only when the rest is too little, since a stall that has just begun looks like a
// burst.
func (s *Sizer) evidence() stretch {
	total := s.history.total
	if total.seconds >= 4*pendingSeconds && total.ended >= 5*minCalls {
		return total
	}
	for i, p := range s.pending {
		if p.usable() && (i < len(s.pending)-1 || total.ended < minCalls) {
			total = total.plus(p.stretch)
		}
	}
	return total
}

func sum(parts []part) tally {
	var total tally
	for i := range parts {
		total = total.plus(parts[i].tally)
	}
	return total
}
