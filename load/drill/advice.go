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

// counsel gathers what carried a fault, and what to change.
type counsel struct {
	carriers []string
	advice   []Advice
}

func (c *counsel) blame(format string, args ...any) {
	c.carriers = append(c.carriers, fmt.Sprintf(format, args...))
}

// set takes settings and their values in turn.
func (c *counsel) set(g *guard, why string, settings ...string) {
	if !g.tunable {
		return
	}
	i := slices.IndexFunc(c.advice, func(a Advice) bool { return a.Edge == g.Edge })
	if i < 0 {
		i, c.advice = len(c.advice), append(c.advice, Advice{Edge: g.Edge, Set: map[string]string{}})
	}
	a := &c.advice[i]
	for pair := range slices.Chunk(settings, 2) {
		a.Set[pair[0]] = pair[1]
	}
	a.Why = strings.TrimPrefix(a.Why+"; "+why, "; ")
	words := []string{"resiltop tune"}
	for _, source := range g.sources {
		words = append(words, quoted(shortSource.ReplaceAllString(source, "$1")))
	}
	a.Command = strings.Join(append(words, quoted(g.Edge.Path()), lease.Settings(a.Set)), " ")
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
	var c counsel
	switch d.Verdict {
	case Spread:
		b.adviseOnSpread(&c, t, d)
	case Stuck:
		b.adviseOnStuck(&c, t, d, back)
	default:
		return
	}
	if len(c.carriers) == 0 {
		c.blame("something that the metrics do not show, such as workers, connections or locks that requests share")
	}
	if len(c.advice) == 0 && !t.guard.tunable {
		b.adviseWithoutResil(&c, t, d)
	}
	slices.Reverse(c.carriers) // the one nearest to the users first
	d.Carrier, d.Advice = strings.Join(c.carriers, "; and "), c.advice
}

func (b *baseline) adviseOnSpread(c *counsel, t *trial, d *Drill) {
	if t.fault != Failing {
		b.shortenWait(c, t, d)
	}
	b.boundPileUp(c, t, d)
	during := t.during()
	for _, up := range b.guards.above(t.guard) {
		if t.seen.guard(up.Edge).open == 0 {
			continue
		}
		c.blame("the breaker of %s, which opened for every request that goes that way", up.Edge)
		// Where a fallback answers quick errors, a shorter wait keeps the breaker closed.
		if during.guard(t.guard.Edge).fallbacks.Or(0) == 0 && len(d.Requests) > len(d.victims()) || len(c.advice) == 0 {
			settings := []string{"breaker.failure_rate", "1", "breaker.window", strconv.Itoa(max(up.window, 100))}
			if up.opensOnARun {
				settings = append(settings, "breaker.consecutive", "0")
			}
			c.set(up, fmt.Sprintf("it then opens only when all calls fail; better still, give %s a fallback, or its requests a guard of their own", t.guard.Dependency), settings...)
		}
	}
	if len(c.advice) == 0 {
		b.curbRetries(c, during)
	}
	if len(c.advice) == 0 && t.guard.tunable && t.fault != Failing {
		g := t.guard
		c.blame("the time that calls to %s take to give up, %s", g.Dependency, seconds(g.deadline))
		c.set(g, "calls give up sooner", "deadline", rounded(max(min(g.timeout/2, b.saneTimeout(g)), g.p99*3/2)).String())
	}
}

// adviseWithoutResil knows no settings. It goes by the requests that need the
// dependency, whose latency is at least that of their calls.
func (b *baseline) adviseWithoutResil(c *counsel, t *trial, d *Drill) {
	var p99 time.Duration
	var busy float64
	for _, h := range d.Requests {
		if name := slices.Index(b.names, h.Name); !h.Spread || len(d.victims()) == len(d.Requests) {
			p99 = max(p99, b.p99[name])
			busy += b.usual.share(name, failed).all / (b.usual.to - b.usual.from).Seconds() * b.p99[name].Seconds()
		}
	}
	if p99 > 0 {
		c.advice = []Advice{{
			Edge: t.guard.Edge, Set: map[string]string{"timeout": rounded(max(3*p99, leastTimeout)).String(), "bulkhead.size": strconv.Itoa(slotsFor(busy))},
			Why: "it has no resil guard, so give its client that timeout, and that limit on calls at once over all instances",
		}}
	}
}

// shortenWait makes the guard give up before anyone who waits for it does.
func (b *baseline) shortenWait(c *counsel, t *trial, d *Drill) {
	g := t.guard
	patience, whose := b.timeout, "users wait"
	for _, h := range d.Requests {
		room := h.within - timecalc.FromSeconds(h.UsualP99Seconds)
		if h.Spread && h.within < b.timeout && room < patience {
			patience, whose = room, "the thresholds leave"
		}
	}
	for _, up := range b.guards.above(g) {
		if up.tunable && up.timeout < patience {
			patience, whose = up.timeout, fmt.Sprintf("%s waits for %s", up.Caller, up.Dependency)
		}
	}
	if !g.tunable || g.deadline < patience*9/10 {
		return
	}
	c.blame("the wait for %s, which may last %s, longer than the %s that %s", g.Dependency, seconds(g.deadline), seconds(patience), whose)
	timeout := rounded(max(min(b.saneTimeout(g), g.timeout, patience*2/3), g.p99*3/2))
	why := fmt.Sprintf("calls, whose P99 is %s, give up in time", seconds(g.p99))
	settings := []string{"timeout", timeout.String()}
	if g.deadline > g.timeout {
		settings = append(settings, "deadline", timeout.String())
	}
	c.set(g, why, settings...)
}

// saneTimeout is three times the P99, and leaves the guards below time to give up first.
func (b *baseline) saneTimeout(g *guard) time.Duration {
	below := b.guards.below(g)
	timeout := max(3*g.p99, leastTimeout) * time.Duration(2+min(len(below), 4)) / 2
	for _, down := range below {
		if down.deadline < g.timeout {
			timeout = max(timeout, down.deadline+g.p99)
		}
	}
	return timeout
}

// boundPileUp gives a pool to calls that held far more than they need.
func (b *baseline) boundPileUp(c *counsel, t *trial, d *Drill) {
	g, during := t.guard, t.during()
	peak, held := int(during.guard(g.Edge).inFlight), b.whatWasHeld(t)
	least, roomy := b.poolFor(g)
	size := min(max(peak/2, least), roomy)
	switch {
	case t.seen.guard(g.Edge).unread != "" && t.fault != Failing:
		c.blame("the workers of %s, which stopped answering even for its metrics", g.Caller)
	case size >= peak || held == "" && (len(d.AlsoOpened) > 0 || len(c.carriers) > 0 && len(d.Requests) == 1):
		// The pool is small already, or nothing shows it, and a breaker or the wait for a fallback explains the harm.
		return
	default:
		c.blame("%s, held by up to %s waiting for %s", cmp.Or(held, "whatever requests share in "+g.Caller), show.Count(peak, "call"), g.Dependency)
	}
	why := fmt.Sprintf("at most %d calls wait, which is enough for this load", size)
	if g.queue > 0 {
		c.set(g, why, "bulkhead.size", strconv.Itoa(size), "bulkhead.wait", rounded(g.p99/2).String())
	} else {
		c.set(g, why, "bulkhead.size", strconv.Itoa(size))
	}
}

// whatWasHeld names a pool further up that filled, or the services in which requests queued.
func (b *baseline) whatWasHeld(t *trial) string {
	during := t.during()
	var held, services []string
	for _, g := range append(b.guards.above(t.guard), t.guard) {
		if g != t.guard && during.guard(g.Edge).full > 2*b.usual.guard(g.Edge).full {
			held = append(held, fmt.Sprintf("the pool of %s", g.Edge))
		}
		if during.waiting(g.Caller) > 2*b.usual.waiting(g.Caller)+5 && !slices.Contains(services, g.Caller) {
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
func (b *baseline) poolFor(g *guard) (least, roomy int) {
	usual := b.usual.guard(g.Edge)
	busy := usual.busy.Or(0) / max(usual.seconds, 1e-9) / float64(max(len(g.sources), 1))
	return slotsFor(busy), max(cmp.Or(g.suggested, slotsFor(1.5*busy)), slotsFor(busy))
}

// slotsFor is three standard deviations over a mean number of calls in flight.
func slotsFor(busy float64) int { return int(math.Ceil(busy + 3*math.Sqrt(busy) + 2)) }

func (b *baseline) adviseOnStuck(c *counsel, t *trial, d *Drill, back recovery) {
	late := t.lateRecovery(back)
	for _, g := range b.guards {
		if now := late.guard(g.Edge); now.open > 0 && g.openFor >= back.allowed/2 {
			c.blame("the breaker of %s, which stays open for %s", g.Edge, show.Age(g.openFor))
			c.set(g, "it tries the dependency again sooner", "breaker.open_for", rounded(min(back.allowed/4, 10*time.Second)).String())
		}
	}
	b.curbRetries(c, late)
	for _, g := range b.guards {
		now := late.guard(g.Edge)
		overloaded := func(g *guard) bool {
			return share{late.guard(g.Edge).timeouts, late.guard(g.Edge).attempts}.over(background)
		}
		if !overloaded(g) || g.adaptive || slices.ContainsFunc(b.guards.below(g), overloaded) {
			continue
		}
		c.blame("a backlog in %s, so long that %s of the attempts from %s time out", g.Dependency, show.Percent(min(now.timeouts/now.attempts, 1)), g.Caller)
		_, roomy := b.poolFor(g)
		c.set(g, "the pool shrinks until the backlog drains", "bulkhead.adaptive", "on", "bulkhead.size", strconv.Itoa(cmp.Or(g.poolSize, roomy)))
	}
	if len(c.advice) == 0 || len(d.victims()) > 0 {
		b.adviseOnSpread(c, t, d)
	}
}

func (b *baseline) curbRetries(c *counsel, s stretch) {
	for _, g := range b.guards {
		now := s.guard(g.Edge)
		if times := now.amplification().Or(1); times > manyRetries && now.first >= fewCalls {
			c.blame("the retries of %s, at %s attempts a call", g.Edge, show.Number(times))
			switch {
			case g.retryBudget > 0.2:
				c.set(g, "retries add a tenth to the load, and 10 a second, at most", "retry.budget", "0.1")
			case g.retryBudget > 0:
				c.set(g, "at this rate, even the least budget adds too much load", "retry", "off")
			default:
				c.set(g, "they are hedges, which only add to an overload", "hedge", "off")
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
