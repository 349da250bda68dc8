package health

import (
	"math"
	"time"
)

const (
	// Patience is the seconds that trouble must last, so that a pause for
	// garbage collection wakes nobody: three scrapes, a second apart.
	Patience = 2.5
	// quietSeconds is the least time between two verdicts that chance alone
	// would give. It sets the threshold: busy traffic has more chances.
	quietSeconds = 2 * 3600
	// Evidence keeps calls out of the baseline from holdLevel, and is worth a
	// second look from doubtLevel. A verdict eases below easingLevel.
	holdLevel, doubtLevel, easingLevel = 0.04, 0.3, 0.25
)

// threshold is the evidence, in nats, that makes a verdict at that many calls a second.
func threshold(rate float64) float64 { return min(max(math.Log(rate*quietSeconds), 5), 14) }

// pace is the step that evidence comes from.
type pace struct {
	from      time.Time
	seconds   float64
	threshold float64
	// patience is less than [Patience] for a short window, which is all that a one-shot command sees.
	patience float64
}

// cusum sums evidence, on a scale from none, 0, to a verdict, 1.
type cusum struct {
	level  float64
	raised bool
	// rising means that only patience held the level back in the latest step.
	rising bool
	since  time.Time // when the level left 0
	// Of the steps until the verdict, so many added evidence.
	steps, adding float64
	lasted        float64 // seconds since then
}

// add takes a step's evidence, in nats. Calls that are close in time go wrong
// together, so that however many there are, a verdict takes patience seconds.
func (c *cusum) add(nats float64, p pace, patience float64) {
	if c.lasted == 0 {
		c.since = p.from
	}
	// Trouble that comes in bursts must be able to build up between them, and
	// its verdict to last from one to the next.
	fall := p.seconds / (8 * Patience)
	if c.raised {
		fall = p.seconds / max(Patience*ratio(c.steps, c.adding), Patience, patience/4)
	} else if c.steps++; nats > 0 {
		c.adding++
	}
	gain := nats / p.threshold
	if gain > 0.5 {
		gain = max(0.5, gain/3) // One step by itself must be overwhelming.
	}
	c.rising = gain > 0 && gain >= p.seconds/patience
	c.level = min(c.level+min(max(gain, -fall), p.seconds/patience), 1)
	c.lasted += p.seconds
	if c.level <= 0 || math.IsNaN(c.level) {
		*c = cusum{}
	}
	c.raised = c.raised || c.level == 1 && c.lasted >= p.patience
}

// shareTest asks whether too many calls are bad.
type shareTest struct {
	cusum
	bad, all float64 // since the level left 0
}

// odds are the two shares of bad calls that a test tells apart.
type odds struct {
	usual, alarming float64
	// basis is the number of calls that the usual share rests on, or 0 if it is beyond doubt.
	basis float64
}

// add weighs bad calls of all: is their share the usual one, or at least alarming?
func (t *shareTest) add(bad, all float64, o odds, p pace, patience float64) {
	usual, alarming := o.usual, o.alarming
	if all <= 0 {
		if t.level > 0 {
			t.lasted += p.seconds
		}
		return
	}
	bad = min(bad, all)
	// Testing for the share that is seen makes a hard fault quick to find, and its end too.
	share := max(alarming, 0.8*(t.bad+bad)/(t.all+all+0.5))
	if t.raised {
		// A lower bar keeps a modest fault from flickering.
		share = max(0.6*max(alarming, t.bad/(t.all+0.5)), min(1.5*usual, (1+usual)/2))
	}
	nats := bad*math.Log(share/usual) + (all-bad)*math.Log((1-share)/(1-usual))
	if !t.raised && o.basis > 0 && nats > 0 {
		// If all is well, the latest calls tell the usual share as much as the
		// baseline does. So a small baseline can prove only so much.
		nats = min(nats, max(0, o.apart(t.bad+bad, t.all+all)-o.apart(t.bad, t.all)))
	}
	if nats > 0 || !t.raised {
		const memory = 300 // calls
		keep := min(1, ratio(memory, t.all))
		t.bad, t.all = keep*t.bad+bad, keep*t.all+all
	}
	if t.cusum.add(nats, p, patience); t.level == 0 {
		t.bad, t.all = 0, 0
	}
}

// apart is the evidence that bad calls of all are of another share than the baseline's.
func (o odds) apart(bad, all float64) float64 {
	if bad <= all*o.usual {
		return 0
	}
	pooled := (bad + o.usual*o.basis) / (all + o.basis)
	return surprise(bad, all, pooled) + surprise(o.usual*o.basis, o.basis, pooled)
}

// surprise says how unlikely k of n is, if the true share is usual. By the
// Chernoff bound, a share that far off has a chance of e^-surprise at most.
func surprise(k, n, usual float64) float64 {
	term := func(seen, expected float64) float64 {
		if seen <= 0 {
			return 0
		}
		return seen * math.Log(seen/expected)
	}
	k = min(k, n)
	return term(k, n*usual) + term(n-k, n*(1-usual))
}

// Majority follows whether most calls have some property, however usual that is.
// The zero value works.
type Majority struct{ test shareTest }

// Observe takes the step that ends at now, in which some of all calls had it.
func (m *Majority) Observe(some, all, seconds float64, look Look) {
	if seconds > 0 {
		p := look.pace(seconds, all/seconds)
		p.threshold = threshold(0)
		m.test.add(some, all, odds{usual: 0.3, alarming: 0.7}, p, p.patience)
	}
	if all == 0 && m.test.level > 0 {
		m.test.cusum.add(-seconds/holdSeconds, pace{seconds: seconds, threshold: 1}, Patience)
	}
}

// Holds reports whether it is so, and since when.
func (m *Majority) Holds() (since time.Time, holds bool) {
	return m.test.since, m.test.raised && m.test.level > easingLevel
}
