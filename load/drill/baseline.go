package drill

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load/report"
	"github.com/resiltop/resiltop/scrape"
)

const (
	// usualLate is when a request is late, if no threshold says and it is usually quick.
	usualLate = time.Second
	// timeoutRoom is how much later it may be for waiting out the guard's own timeout.
	timeoutRoom = 2 * time.Second
	// strictShare is the share that the built-in rules allow.
	strictShare = 0.01
	// background is the share of errors that a system may have, unasked, and be well enough to drill.
	background = 0.05
	// unwellCalls is the same for a guard's calls, which a fallback may answer.
	unwellCalls = 0.2
)

// baseline is the system while it is well: what every drill is compared with.
type baseline struct {
	users
	guards graph
	usual  stretch
	// These are by name.
	meantToFail []bool
	p99         []time.Duration
	rules       [][]rule
}

// rule is a threshold as a test of single requests.
type rule struct {
	report.Rule
	// builtIn means that the user did not ask for it.
	builtIn bool
	usual   share
}

func (r *rule) breaks(req request) bool {
	if r.Within > 0 {
		return req.latency > r.Within
	}
	return !req.pending && r.Breaks(req.status, req.failed)
}

func (r *rule) missedIn(s stretch, name int) bool {
	return s.share(name, r.breaks).exceeds(r.usual, r.Allowed)
}

func lateRule(within time.Duration) rule {
	within = within.Round(100 * time.Millisecond)
	return rule{Rule: report.Rule{Text: fmt.Sprint("p99<", within), Within: within, Allowed: strictShare}, builtIn: true}
}

func newBaseline(u users, guards graph, usual stretch, thresholds []report.Threshold) *baseline {
	b := &baseline{users: u, guards: guards, usual: usual}
	for name := range b.names {
		b.meantToFail = append(b.meantToFail, usual.share(name, failed).value() > 0.5)
		b.p99 = append(b.p99, usual.p99(name))
		b.rules = append(b.rules, b.rulesOf(name, thresholds))
	}
	return b
}

// rulesOf holds a name to its own thresholds, to those for all requests where
// it has none of their kind, and to the built-in ones where there are neither.
func (b *baseline) rulesOf(name int, thresholds []report.Threshold) (rules []rule) {
	var hasLatency, hasErrors bool
	for _, scope := range []string{b.names[name], ""} {
		ownLatency, ownErrors := hasLatency, hasErrors
		for _, t := range thresholds {
			given, applies := t.Rule()
			if !applies || given.Request != scope || given.Within > 0 && ownLatency || given.Within == 0 && ownErrors {
				continue
			}
			r := b.measured(name, rule{Rule: given})
			// A rare request may always be slower than the limit that the whole mix keeps.
			if scope == "" && r.Within > 0 && r.usual.value() > max(r.Allowed, 0.5) {
				continue
			}
			rules = append(rules, r)
			hasLatency, hasErrors = hasLatency || r.Within > 0, hasErrors || t.BoundsFailures(scope)
		}
	}
	if !hasErrors {
		usual, _ := report.DefaultErrors.Rule()
		rules = append(rules, b.measured(name, rule{Rule: usual, builtIn: true}))
	}
	if !hasLatency {
		rules = append(rules, b.measured(name, lateRule(max(usualLate, 2*b.p99[name]))))
	}
	return rules
}

func (b *baseline) measured(name int, r rule) rule {
	r.usual = b.usual.share(name, r.breaks)
	return r
}

// check says why no verdict could be trusted on the system as it is.
func (b *baseline) check(thresholds []report.Threshold) error {
	var problems []error
	for _, t := range thresholds {
		given, applies := t.Rule()
		var all share
		for name := range b.names {
			// A name's own threshold on errors replaces the one for all.
			has := slices.ContainsFunc(b.rules[name], func(r rule) bool { return r.Text == given.Text })
			if applies && (has || given.Within > 0 && given.Request == "") {
				one := b.measured(name, rule{Rule: given}).usual
				all = share{all.bad + one.bad, all.all + one.all}
			}
		}
		if all.over(given.Allowed) {
			problems = append(problems, fmt.Errorf("%s of the requests miss %s", show.Percent(all.value()), t))
		}
	}
	for name, rules := range b.rules {
		for _, r := range rules {
			if r.builtIn && r.Within == 0 && r.usual.over(background) {
				problems = append(problems, fmt.Errorf("%s of the requests %q fail", show.Percent(r.usual.value()), b.names[name]))
			}
		}
	}
	if !slices.ContainsFunc(b.usual.requests, func(r request) bool { return !r.pending }) {
		problems = append(problems, errors.New("no request ended"))
	}
	for _, g := range b.guards {
		switch c := b.usual.guard(g.Edge); {
		case g.tunable && c.seconds < (b.usual.to-b.usual.from).Seconds()/4:
			problems = append(problems, fmt.Errorf("the metrics of %s could not be read for most of the time", g.Edge))
		case c.breaker == scrape.ForcedOpen: // somebody chose that
		case c.breaker == scrape.Opened:
			problems = append(problems, fmt.Errorf("the breaker of %s is open", g.Edge))
		case c.badShare().over(unwellCalls):
			problems = append(problems, fmt.Errorf("%s of the calls on %s fail or are refused", show.Percent(c.badShare().value()), g.Edge))
		}
	}
	return errors.Join(problems...)
}

// over reports whether the share is above a limit by more than chance.
func (s share) over(limit float64) bool {
	const certain = 1e6 // requests, in a sample that stands for the limit itself
	return s.bad > 0 && s.chance(share{limit * certain, certain}, limit) < 0.01
}
