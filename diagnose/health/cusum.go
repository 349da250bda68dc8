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
	// Levels of evidence: from pendingLevel, calls are kept out of the baseline. From suspectLevel, a
	// slowdown is suspected. Below easingLevel, a verdict is about to end.
	pendingLevel, suspectLevel, easingLevel = 0.04, 0.3, 0.25
)

// threshold is the evidence, in nats, that makes a verdict at that many calls a second.
func threshold(rate float64) float64 { return min(max(math.Log(rate*quietSeconds), 5), 14) }

// stepTiming is when a step began, how long it was, and what a verdict takes at its rate of calls.
type stepTiming struct {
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
	// steps counts the steps from the onset to the verdict, and adding those among them that added
	// evidence.
	steps, adding float64
	lasted        float64 // seconds since then
}

// add takes a step's evidence, in nats. Calls that are close in time go wrong
// together, so that however many there are, a verdict takes patience seconds.
func (c *cusum) add(nats float64, p stepTiming, patience float64) {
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

// hypotheses are the two shares of bad calls that a test decides between.
type hypotheses struct {
	usual, faulty float64
	// sampleSize is the number of calls behind the usual share, or 0 if that share is taken as exact.
	sampleSize float64
}

// add takes a step in which bad of all calls were bad.
func (t *shareTest) add(bad, all float64, o hypotheses, p stepTiming, patience float64) {
	usual, faulty := o.usual, o.faulty
	if all <= 0 {
		if t.level > 0 {
			t.lasted += p.seconds
		}
		return
	}
	bad = min(bad, all)
	// Testing for the share that is seen, where that is higher, finds a hard fault sooner, and its end
	// too.
	share := max(faulty, 0.8*(t.bad+bad)/(t.all+all+0.5))
	if t.raised {
		// A lower bar keeps a modest fault from flickering.
		share = max(0.6*max(faulty, t.bad/(t.all+0.5)), min(1.5*usual, (1+usual)/2))
	}
	nats := bad*math.Log(share/usual) + (all-bad)*math.Log((1-share)/(1-usual))
	if !t.raised && o.sampleSize > 0 && nats > 0 {
		// A small baseline gives only a rough usual share, so the evidence is capped at what a comparison
		// of the two samples gives.
		nats = min(nats, max(0, o.evidenceAgainst(t.bad+bad, t.all+all)-o.evidenceAgainst(t.bad, t.all)))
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

// evidenceAgainst is the evidence that bad of all calls is a higher share than the baseline's.
func (o hypotheses) evidenceAgainst(bad, all float64) float64 {
	if bad <= all*o.usual {
		return 0
	}
	pooled := (bad + o.usual*o.sampleSize) / (all + o.sampleSize)
	return surprise(bad, all, pooled) + surprise(o.usual*o.sampleSize, o.sampleSize, pooled)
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

// Observe takes a step in which some of all calls had the property.
func (m *Majority) Observe(some, all, seconds float64, info StepInfo) {
	if seconds > 0 {
		p := info.timing(seconds, all/seconds)
		p.threshold = threshold(0)
		m.test.add(some, all, hypotheses{usual: 0.3, faulty: 0.7}, p, p.patience)
	}
	if all == 0 && m.test.level > 0 {
		m.test.cusum.add(-seconds/holdSeconds, stepTiming{seconds: seconds, threshold: 1}, Patience)
	}
}

// Holds reports whether it is so, and since when.
func (m *Majority) Holds() (since time.Time, holds bool) {
	return m.test.since, m.test.raised && m.test.level > easingLevel
}
