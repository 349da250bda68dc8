package drill

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

// longestOpen is the most time that a breaker may add to the time allowed.
const longestOpen = 2 * time.Minute

// recovery is how far a system has come since its fault ended.
type recovery struct {
	// recovered means that it has been well for long enough to believe it.
	recovered bool
	// took runs from the fault's end to the last sign of trouble, and trouble says what that was.
	took    time.Duration
	trouble string
	// settled means that the next drill can start too: every breaker has
	// closed, and every request of this one has ended.
	settled bool
	// allowed is the time that it may take. If the user allows little, the drill
	// still waits for longestWait, so that the other drills can follow.
	allowed, longestWait time.Duration
	// hold is how long it must be well.
	hold time.Duration
}

func (r recovery) stuck() bool { return !r.recovered || r.took > r.allowed }

func (r recovery) why() string {
	if r.recovered {
		return fmt.Sprintf("%s until %s after the fault ended, and %s are allowed", r.trouble, show.Lasted(r.took), show.Lasted(r.allowed))
	}
	return fmt.Sprintf("%s after the fault ended, %s", show.Lasted(max(r.took, r.allowed)), r.trouble)
}

// recovery looks at the guards as well as the requests: an open breaker behind
// a fallback, or an overload behind one, is not a recovery.
func (b *baseline) recovery(t *trial, plan *Plan) recovery {
	after := t.after()
	r := recovery{hold: plan.hold(), longestWait: plan.usualRecovery() + b.openTime(t), trouble: "too many requests or calls still failed"}
	r.allowed, r.longestWait = cmp.Or(plan.Recovery, r.longestWait), max(plan.Recovery, r.longestWait)
	last, known := t.healed, after.to
	note := func(at time.Duration, trouble string) {
		if at > last {
			last, r.trouble = at, trouble
		}
	}
	for name, rules := range b.rules {
		for _, rule := range rules {
			note(lastMiss(after, name, rule), fmt.Sprintf("%q still missed %s", b.names[name], rule.Text))
		}
	}
	// What a young request will come to is not known yet.
	if i := slices.IndexFunc(after.requests, b.undecided); i >= 0 {
		known = after.requests[i].due
	}
	r.settled = !slices.ContainsFunc(t.seen.between(t.began, t.healed).requests, func(req request) bool { return req.pending })
	for _, g := range b.guards {
		note(b.lastTrouble(after, g))
		r.settled = r.settled && after.guard(g.Edge).breaker != scrape.HalfOpen
	}
	r.took = last - t.healed
	r.recovered = known-last >= r.hold && b.wellIn(after.between(last+1, known))
	r.settled = r.settled && r.recovered
	return r
}

// openTime adds up the pauses of the breakers that opened. Along a chain, each
// may open once more while the one below it is still open.
func (b *baseline) openTime(t *trial) (sum time.Duration) {
	for _, g := range b.guards {
		// Other libraries do not export the setting, and Resilience4j's default is a minute.
		if pause := cmp.Or(g.openFor, time.Minute); t.seen.guard(g.Edge).openedAt > 0 && pause <= longestOpen {
			sum += pause
		}
	}
	return sum
}

func (b *baseline) undecided(req request) bool {
	return req.pending && !slices.ContainsFunc(b.rules[req.name], func(r rule) bool { return r.breaks(req) })
}

// lastMiss is when the last request of a run of bad ones was due. A CUSUM tells
// such a run from the odd bad request that a well system has.
func lastMiss(s stretch, name int, r rule) (last time.Duration) {
	const alarm = 9 // a likelihood ratio of 8,000
	well := min(max(r.Allowed, 2*r.usual.value(), 0.005), 0.9)
	unwell := min(max(0.25, 2*well), (1+well)/2)
	evidence := float64(alarm) // the fault has only just ended
	for _, req := range s.requests {
		switch {
		case req.name != name:
		case r.breaks(req):
			if evidence = min(evidence+math.Log(unwell/well), 2*alarm); evidence >= alarm {
				last = req.due
			}
		case !req.pending:
			evidence = max(evidence+math.Log((1-unwell)/(1-well)), 0)
		}
	}
	return last
}

func (b *baseline) lastTrouble(s stretch, g *guard) (last time.Duration, trouble string) {
	usual := b.usual.guard(g.Edge)
	for _, r := range s.readings {
		switch c := r.guards[g.Edge]; {
		case c.breaker == scrape.Opened || c.open > 0 && usual.open == 0:
			last, trouble = r.to, fmt.Sprintf("the breaker of %s was still open", g.Edge)
		case c.badShare().exceeds(usual.badShare(), background):
			last, trouble = r.to, fmt.Sprintf("calls on %s still failed", g.Edge)
		}
	}
	return last, trouble
}

// wellIn catches trouble that is too thin to show in any one moment.
func (b *baseline) wellIn(s stretch) bool {
	for name, rules := range b.rules {
		if len(missedIn(s, name, rules)) > 0 {
			return false
		}
	}
	return !slices.ContainsFunc(b.guards, func(g *guard) bool {
		return s.guard(g.Edge).badShare().exceeds(b.usual.guard(g.Edge).badShare(), background)
	})
}
