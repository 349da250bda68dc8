package drill

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/load/lease"
)

const (
	// manyRetries is the number of attempts per call from which retries add real load.
	manyRetries = 1.2
	// leastTimeout outlasts a collector's pause or a lost packet.
	leastTimeout = 250 * time.Millisecond
)

// Advice is a change to one guard.
type Advice struct {
	diagnose.Edge
	Set map[string]string `json:"set"`
	// Why says what it does, and Command makes it on every instance of a resil guard.
	Why     string `json:"why"`
	Command string `json:"command,omitempty"`
}

// adviser works out what carried the fault of one drill, and what to change.
type adviser struct {
	*baseline
	t *trial
	d *Drill

	carriers []string
	advice   []Advice
}

func (a *adviser) blame(format string, args ...any) {
	a.carriers = append(a.carriers, fmt.Sprintf(format, args...))
}

// set takes settings and their values in turn.
func (a *adviser) set(g *guard, why string, settings ...string) {
	if !g.tunable {
		return
	}
	i := slices.IndexFunc(a.advice, func(one Advice) bool { return one.Edge == g.Edge })
	if i < 0 {
		i, a.advice = len(a.advice), append(a.advice, Advice{Edge: g.Edge, Set: map[string]string{}})
	}
	one := &a.advice[i]
	for pair := range slices.Chunk(settings, 2) {
		one.Set[pair[0]] = pair[1]
	}
	one.Why = strings.TrimPrefix(one.Why+"; "+why, "; ")
	words := []string{"resiltop tune"}
	for _, source := range g.sources {
		words = append(words, quoted(shortSource.ReplaceAllString(source, "$1")))
	}
	one.Command = strings.Join(append(words, quoted(g.Path()), lease.Settings(one.Set)), " ")
}

var (
	shortSource = regexp.MustCompile(`^http://([^/]+:\d+)/metrics$`)
	plainWord   = regexp.MustCompile(`^[\w./:@-]+$`)
)

func quoted(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// advise explains a drill that spread or stuck.
func (b *baseline) advise(t *trial, d *Drill, back recovery) {
	a := &adviser{baseline: b, t: t, d: d}
	switch d.Verdict {
	case Spread:
		a.explainSpread()
	case Stuck:
		a.explainStuck(back)
	default:
		return
	}
	if len(a.carriers) == 0 {
		a.blame("something that the metrics do not show, such as workers, connections or locks that requests share")
	}
	if len(a.advice) == 0 && !t.guard.tunable {
		a.adviseWithoutResil()
	}
	slices.Reverse(a.carriers) // the one nearest to the users first
	d.Carrier, d.Advice = strings.Join(a.carriers, "; and "), a.advice
}

func (a *adviser) explainSpread() {
	if a.t.fault != Failing {
		a.shortenWait()
	}
	a.boundPileUp()
	during := a.t.during()
	for _, up := range a.guards.above(a.t.guard) {
		if a.t.seen.guard(up.Edge).open == 0 {
			continue
		}
		a.blame("the breaker of %s, which opened for every request that goes that way", up.Edge)
		// Where a fallback answers quick errors, a shorter wait keeps the breaker closed.
		if during.guard(a.t.guard.Edge).fallbacks.Or(0) == 0 && len(a.d.Requests) > len(a.d.victims()) || len(a.advice) == 0 {
			settings := []string{"breaker.failure_rate", "1", "breaker.window", strconv.Itoa(max(up.window, 100))}
			if up.opensOnARun {
				settings = append(settings, "breaker.consecutive", "0")
			}
			a.set(up, fmt.Sprintf("it then opens only when all calls fail; better still, give %s a fallback, or its requests a guard of their own", a.t.guard.Dependency), settings...)
		}
	}
	if len(a.advice) == 0 {
		a.curbRetries(during)
	}
	if len(a.advice) == 0 && a.t.guard.tunable && a.t.fault != Failing {
		g := a.t.guard
		a.blame("the time that calls to %s take to give up, %s", g.Dependency, seconds(g.deadline))
		a.set(g, "calls give up sooner", "deadline", rounded(max(min(g.timeout/2, a.soundTimeout(g)), g.p99*3/2)).String())
	}
}

// adviseWithoutResil knows no settings. It goes by the requests that need the
// dependency, whose latency is at least that of their calls.
func (a *adviser) adviseWithoutResil() {
	var p99 time.Duration
	var busy float64
	for _, h := range a.d.Requests {
		if name := slices.Index(a.names, h.Name); !h.Spread || len(a.d.victims()) == len(a.d.Requests) {
			p99 = max(p99, a.p99[name])
			busy += a.usual.share(name, failed).all / (a.usual.to - a.usual.from).Seconds() * a.p99[name].Seconds()
		}
	}
	if p99 > 0 {
		a.advice = []Advice{{
			Edge: a.t.guard.Edge, Set: map[string]string{"timeout": rounded(max(3*p99, leastTimeout)).String(), "bulkhead.size": strconv.Itoa(slotsFor(busy))},
			Why: "it has no resil guard, so give its client that timeout, and that limit on calls at once over all instances",
		}}
	}
}

// shortenWait makes the guard give up before anyone who waits for it does.
func (a *adviser) shortenWait() {
	g := a.t.guard
	limit, whose := a.timeout, "users wait"
	for _, h := range a.d.Requests {
		room := h.within - timecalc.FromSeconds(h.UsualP99Seconds)
		if h.Spread && h.within < a.timeout && room < limit {
			limit, whose = room, "the thresholds leave"
		}
	}
	for _, up := range a.guards.above(g) {
		if up.tunable && up.timeout < limit {
			limit, whose = up.timeout, fmt.Sprintf("%s waits for %s", up.Caller, up.Dependency)
		}
	}
	if !g.tunable || g.deadline < limit*9/10 {
		return
	}
	a.blame("the wait for %s, which may last %s, longer than the %s that %s", g.Dependency, seconds(g.deadline), seconds(limit), whose)
	timeout := rounded(max(min(a.soundTimeout(g), g.timeout, limit*2/3), g.p99*3/2))
	why := fmt.Sprintf("calls, whose P99 is %s, give up in time", seconds(g.p99))
	settings := []string{"timeout", timeout.String()}
	if g.deadline > g.timeout {
		settings = append(settings, "deadline", timeout.String())
	}
	a.set(g, why, settings...)
}

// soundTimeout is three times the P99, and leaves the guards below time to give up first.
func (a *adviser) soundTimeout(g *guard) time.Duration {
	below := a.guards.below(g)
	timeout := max(3*g.p99, leastTimeout) * time.Duration(2+min(len(below), 4)) / 2
	for _, down := range below {
		if down.deadline < g.timeout {
			timeout = max(timeout, down.deadline+g.p99)
		}
	}
	return timeout
}

// boundPileUp gives a pool to calls that held far more than they need.
func (a *adviser) boundPileUp() {
	g, during := a.t.guard, a.t.during()
	peak, held := int(during.guard(g.Edge).inFlight), a.whatWasHeld()
	least, roomy := a.poolFor(g)
	size := min(max(peak/2, least), roomy)
	switch {
	case a.t.seen.guard(g.Edge).unread != "" && a.t.fault != Failing:
		a.blame("the workers of %s, which stopped answering even for its metrics", g.Caller)
	case size >= peak || held == "" && (len(a.d.AlsoOpened) > 0 || len(a.carriers) > 0 && len(a.d.Requests) == 1):
		// The pool is small already, or nothing shows it, and a breaker or the wait for a fallback explains the harm.
		return
	default:
		a.blame("%s, held by up to %s waiting for %s", cmp.Or(held, "whatever requests share in "+g.Caller), show.Count(peak, "call"), g.Dependency)
	}
	why := fmt.Sprintf("at most %d calls wait, which is enough for this load", size)
	if g.queue > 0 {
		a.set(g, why, "bulkhead.size", strconv.Itoa(size), "bulkhead.wait", rounded(g.p99/2).String())
	} else {
		a.set(g, why, "bulkhead.size", strconv.Itoa(size))
	}
}

// whatWasHeld names a pool further up that filled, or the services in which requests queued.
func (a *adviser) whatWasHeld() string {
	during := a.t.during()
	var held, services []string
	for _, g := range append(a.guards.above(a.t.guard), a.t.guard) {
		if g != a.t.guard && during.guard(g.Edge).full > 2*a.usual.guard(g.Edge).full {
			held = append(held, fmt.Sprintf("the pool of %s", g.Edge))
		}
		if during.waiting(g.Caller) > 2*a.usual.waiting(g.Caller)+5 && !slices.Contains(services, g.Caller) {
			services = append(services, g.Caller)
		}
	}
	if len(services) > 0 {
		held = append(held, "the workers of "+list(services))
	}
	return list(held)
}

func (s stretch) waiting(service string) (peak float64) {
	for _, r := range s.readings {
		peak = max(peak, r.waiting[service])
	}
	return peak
}

// poolFor gives the least pool for an instance's healthy load, and one with room.
func (a *adviser) poolFor(g *guard) (least, roomy int) {
	usual := a.usual.guard(g.Edge)
	busy := usual.busy.Or(0) / max(usual.seconds, 1e-9) / float64(max(len(g.sources), 1))
	return slotsFor(busy), max(cmp.Or(g.suggested, slotsFor(1.5*busy)), slotsFor(busy))
}

// slotsFor is three standard deviations over a mean number of calls in flight.
func slotsFor(busy float64) int { return int(math.Ceil(busy + 3*math.Sqrt(busy) + 2)) }

func (a *adviser) explainStuck(back recovery) {
	late := a.t.lateRecovery(back)
	for _, g := range a.guards {
		if now := late.guard(g.Edge); now.open > 0 && g.openFor >= back.allowed/2 {
			a.blame("the breaker of %s, which stays open for %s", g.Edge, show.Age(g.openFor))
			a.set(g, "it tries the dependency again sooner", "breaker.open_for", rounded(min(back.allowed/4, 10*time.Second)).String())
		}
	}
	a.curbRetries(late)
	for _, g := range a.guards {
		now := late.guard(g.Edge)
		overloaded := func(g *guard) bool {
			return share{late.guard(g.Edge).timeouts, late.guard(g.Edge).attempts}.over(background)
		}
		if !overloaded(g) || g.adaptive || slices.ContainsFunc(a.guards.below(g), overloaded) {
			continue
		}
		a.blame("a backlog in %s, so long that %s of the attempts from %s time out", g.Dependency, show.Percent(min(now.timeouts/now.attempts, 1)), g.Caller)
		_, roomy := a.poolFor(g)
		a.set(g, "the pool shrinks until the backlog drains", "bulkhead.adaptive", "on", "bulkhead.size", strconv.Itoa(cmp.Or(g.poolSize, roomy)))
	}
	if len(a.advice) == 0 || len(a.d.victims()) > 0 {
		a.explainSpread()
	}
}

func (a *adviser) curbRetries(s stretch) {
	for _, g := range a.guards {
		now := s.guard(g.Edge)
		if times := now.amplification().Or(1); times > manyRetries && now.first >= fewCalls {
			a.blame("the retries of %s, at %s attempts a call", g.Edge, show.Number(times))
			switch {
			case g.retryBudget > 0.2:
				a.set(g, "retries add a tenth to the load, and 10 a second, at most", "retry.budget", "0.1")
			case g.retryBudget > 0:
				a.set(g, "at this rate, even the least budget adds too much load", "retry", "off")
			default:
				a.set(g, "they are hedges, which only add to an overload", "hedge", "off")
			}
		}
	}
}

// rounded keeps two digits, so that a value reads as one that a person would set.
func rounded(d time.Duration) time.Duration {
	unit := time.Millisecond
	for d >= 100*unit {
		unit *= 10
	}
	return max(d.Round(unit), time.Millisecond)
}

func seconds(d time.Duration) string { return show.Seconds(d.Seconds()) }
