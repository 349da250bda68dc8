package drill

import (
	"fmt"
	"slices"
	"time"
)

// Harm is what one request of the mix suffered.
type Harm struct {
	Name string `json:"name"`
	// Spread means that it suffered without needing the dependency.
	Spread bool `json:"spread"`
	// Needing is the share of it that does need the dependency, as quick errors showed.
	Needing float64 `json:"needing_share"`
	// After means that it suffered only after the fault, and the figures are from then.
	After bool `json:"after_fault,omitempty"`
	// Missed lists the thresholds that it missed.
	Missed   []string `json:"missed"`
	Requests int      `json:"requests"`
	Failed   float64  `json:"failed_share"`
	// Late is the share that did not fail, but took longer than a threshold allows.
	Late            float64 `json:"late_share"`
	P99Seconds      float64 `json:"p99_seconds"`
	UsualP99Seconds float64 `json:"usual_p99_seconds"`

	// within is the strictest limit on latency that it is held to.
	within time.Duration
}

// harms lists the requests that suffered during the fault, or else on the way
// back from it. A doubt is a reason not to trust that none spread.
func (b *baseline) harms(t *trial, slowToRecover bool) (harms []Harm, doubt string) {
	during, evidence, room := t.during(), t.need, b.timeoutRoom(t)
	if t.fault == Failing && evidence == nil {
		evidence = b.needOf(t)
	}
	// together is set for a name that is too rare to show harm by itself.
	add := func(s stretch, name int, rules, missed []rule, together [][]rule) {
		h := b.harm(s, name, rules, missed)
		h.After = s.from > t.began
		if known := b.findSpread(&h, s, name, missed, together, evidence); !known {
			doubt = fmt.Sprintf("nothing shows whether %q needs the dependency; that takes enough of it under quick errors, before any breaker further up opens", h.Name)
		}
		if evidence == nil && t.byCommand {
			doubt = fmt.Sprintf("nothing shows whether %q needs the dependency; give it a failing command, or needed_by", h.Name)
		}
		harms = append(harms, h)
	}
	rest := make([][]rule, len(b.names))
	for name := range b.names {
		rules, seen := b.eased(name, room), during
		missed := missedIn(seen, name, rules)
		if len(missed) == 0 && slowToRecover {
			// Not only up to the last bad request: a window cut to fit a run of bad luck would convict it.
			seen = t.seen.between(t.healing, t.seen.to)
			missed = missedIn(seen, name, rules)
		}
		if len(missed) == 0 && evidence != nil && b.needs(name, evidence) {
			seen, missed = during, missedByRefusal(t, name, rules)
		}
		if len(missed) > 0 {
			add(seen, name, rules, missed, nil)
		} else {
			rest[name] = slices.DeleteFunc(rules, func(r rule) bool { return r.Allowed > strictShare+1e-9 })
		}
	}
	// Requests that are each too rare to show harm may show it together.
	harmedTogether := during.pooled(rest, (*rule).breaks).exceeds(b.usual.pooled(rest, (*rule).breaks), strictShare)
	for name, rules := range rest {
		worse := slices.DeleteFunc(slices.Clone(rules), func(r rule) bool { return during.share(name, r.breaks).value() <= max(r.Allowed, 2*r.usual.value()) })
		if len(worse) == 0 {
			continue
		}
		if sh := during.share(name, worse[0].breaks); harmedTogether {
			add(during, name, rules, worse, rest)
		} else if sh.bad >= 2 && sh.value() > 0.5 {
			doubt = fmt.Sprintf("most requests %q suffered, but too few were sent to tell; raise the rate or the step", b.names[name])
		}
	}
	return harms, doubt
}

// spreadTo lists the names that a fault has spread to so far.
func (b *baseline) spreadTo(t *trial) (names []int) {
	harms, _ := b.harms(t, false)
	for _, h := range harms {
		if h.Spread {
			names = append(names, slices.Index(b.names, h.Name))
		}
	}
	return names
}

func missedIn(s stretch, name int, rules []rule) []rule {
	return slices.DeleteFunc(slices.Clone(rules), func(r rule) bool { return !r.missedIn(s, name) })
}

// missedByRefusal lists the rules on failures that a request broke too narrowly to rule out
// chance. That need not be ruled out where the guard refused the calls, and no fallback answered.
func missedByRefusal(t *trial, name int, rules []rule) []rule {
	during := t.during()
	c := during.guard(t.guard.Edge)
	return slices.DeleteFunc(slices.Clone(rules), func(r rule) bool {
		broken := during.share(name, r.breaks)
		return r.Within > 0 || broken.value() <= max(r.Allowed, 2*r.usual.value()) || c.refused-c.fallbacks.Or(0) < max(broken.bad/2, 2)
	})
}

// pooled counts the requests of the names that have rules, and those that are bad by any.
func (s stretch) pooled(rules [][]rule, bad func(*rule, request) bool) (sh share) {
	for _, req := range s.requests {
		if len(rules[req.name]) == 0 {
			continue
		}
		if sh.all++; slices.ContainsFunc(rules[req.name], func(r rule) bool { return bad(&r, req) }) {
			sh.bad++
		}
	}
	return sh
}

// pooledToEnd is pooled for the time of a fault. It leaves out the requests that ended
// well after that: they may have missed the fault, or been freed by its end.
func (s stretch) pooledToEnd(rules [][]rule, bad func(*rule, request) bool) share {
	all, last := s.pooled(rules, bad), s.endedSince(s.to).pooled(rules, bad)
	return share{all.bad, all.all - (last.all - last.bad)}
}

// within is the latency past which a request is late. A limit that many usually pass, as one on the median, is not it.
func (b *baseline) within(rules []rule) time.Duration {
	within := b.timeout
	for _, r := range rules {
		if r.Within > 0 && r.usual.value() <= background {
			within = min(within, r.Within)
		}
	}
	return within
}

func (b *baseline) harm(s stretch, name int, rules, missed []rule) Harm {
	h := Harm{Name: b.names[name], within: b.within(rules), P99Seconds: s.p99(name).Seconds(), UsualP99Seconds: b.p99[name].Seconds()}
	for _, r := range missed {
		h.Missed = append(h.Missed, r.Text)
	}
	late := func(r request) bool { return !r.failed && r.latency > h.within }
	all := s.share(name, failed).all
	h.Requests, h.Failed, h.Late = int(all), s.share(name, failed).bad/all, s.share(name, late).bad/all
	return h
}

// findSpread sets h.Spread if more requests suffered than need the dependency. One URL may
// hold both kinds, so it compares shares: of the name, or of the rare names together.
func (b *baseline) findSpread(h *Harm, s stretch, name int, missed []rule, together [][]rule, evidence *need) (known bool) {
	if evidence == nil {
		return false
	}
	if evidence.names != nil {
		h.Spread = !slices.Contains(evidence.names, h.Name)
		return true
	}
	// One that fails under quick errors needs the dependency, whichever rule it breaks now.
	// But some requests are meant to fail, as for a missing page.
	harmed := func(r *rule, req request) bool { return r.breaks(req) || req.failed && !b.meantToFail[req.name] }
	for _, r := range missed {
		rules := together
		if together == nil {
			rules = make([][]rule, len(b.names))
			rules[name] = []rule{r}
		}
		usual, now := b.usual.pooled(rules, harmed), s.pooledToEnd(rules, harmed)
		needing, early := evidence.whole.pooledToEnd(rules, harmed), evidence.early.pooled(rules, harmed)
		// One that was well at first does not need the dependency: the quick errors spread to it.
		switch {
		case early.all >= fewRequests && early.chance(usual, r.Allowed) > 0.05 && needing.exceeds(early, r.Allowed):
			needing = early
		case early.bad == 0 && evidence.surplus:
			needing = usual
		case early.bad == 0 && evidence.refusedAbove && needing.exceeds(usual, r.Allowed):
			return false
		}
		if needing.all < fewRequests {
			return false
		}
		if h.Needing = 0; needing.exceeds(usual, r.Allowed) {
			h.Needing = needing.value() - usual.value()
		}
		if together != nil {
			h.Needing = evidence.whole.share(name, failed).value()
		}
		if h.Spread = beyondNeed(usual, needing, now, r.Allowed) && (together == nil || h.Needing < 0.5); h.Spread {
			break
		}
	}
	return true
}

// beyondNeed takes how many suffer usually, under quick errors and now. Besides those that
// need the dependency, as many again must suffer, or else a fifth of the others.
func beyondNeed(usual, needing, now share, allowed float64) bool {
	needed, more := needing.value()-usual.value(), now.value()-needing.value()
	if needed < 0.5 && more > needed {
		return now.chance(needing, allowed) < spreadChance
	}
	// Past nine in ten, the others may be no more than those that just missed the quick errors.
	return needed < 0.9 && more > (1-needing.value())/5 && now.tail(needing) < spreadChance
}

// timeoutRoom eases the built-in limit on latency when late requests were only
// waiting in the guard, as its settings intend. By Little's Law they can then
// have lost no more time than the guard was busy. Any more was spent in a queue elsewhere.
func (b *baseline) timeoutRoom(t *trial) time.Duration {
	during := t.during()
	var lost time.Duration
	for _, r := range during.requests {
		if r.latency > max(usualLate, 2*b.p99[r.name]) {
			lost += r.latency - b.p99[r.name]
		}
	}
	all, usual := t.seen.guard(t.guard.Edge), b.usual.guard(t.guard.Edge)
	outside := all.seconds - during.guard(t.guard.Edge).seconds
	busy, known := all.busy.Minus(usual.busy.Times(outside / usual.seconds)).Get()
	if known && lost.Seconds() > 1.5*busy {
		return 0
	}
	return timeoutRoom
}

func (b *baseline) eased(name int, room time.Duration) []rule {
	rules := slices.Clone(b.rules[name])
	for i, r := range rules {
		if r.builtIn && r.Within > 0 {
			rules[i] = b.measured(name, lateRule(r.Within+room))
		}
	}
	return rules
}
