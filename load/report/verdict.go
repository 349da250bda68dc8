package report

import (
	"fmt"
	"math"
	"slices"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/scrape"
)

// Subject is what a check is about.
type Subject string

// The subjects of checks.
const (
	OnLatency  Subject = "latency"
	OnErrors   Subject = "errors"
	OnDelivery Subject = "delivery"
	OnServer   Subject = "server"
)

// Check is a threshold's verdict, or a fault that fails any run.
type Check struct {
	Name     string       `json:"name"`
	Subject  Subject      `json:"subject"`
	Passed   bool         `json:"passed"`
	Measured scrape.Value `json:"measured"`
	Message  string       `json:"message"`
}

func (c Check) String() string { return c.Name + ": " + c.Message }

// Failures lists the checks that did not pass.
func (s *Summary) Failures() []Check {
	return slices.DeleteFunc(slices.Clone(s.Checks), func(c Check) bool { return c.Passed })
}

func (s *Summary) judge() {
	s.Checks = []Check{}
	fail := func(name string, subject Subject, message string) {
		s.Checks = append(s.Checks, Check{Name: name, Subject: subject, Message: message})
	}
	r := s.run.Result
	for _, gap := range s.run.Gaps {
		fail("incomplete", OnDelivery, gap)
	}
	if r.Interrupted && (r.Setup.Duration() != load.Forever || r.Setup.Count > 0) {
		fail("interrupted", OnDelivery, "the run was stopped after "+show.Seconds(s.Seconds))
	}
	if r.Answered() == 0 && (r.Scheduled > 0 || !r.Interrupted && r.Setup.Shard.Count == 1) {
		fail("no answer", OnErrors, "not one request was answered ("+Outcomes(&r.Tally)+")")
	}
	if s.Undelivered != "" && !s.run.hasThreshold(Threshold.boundsShortfall) {
		fail("load not delivered", OnDelivery, s.Undelivered)
	}
	if !s.run.hasThreshold(Threshold.allowsFaults) {
		for _, hidden := range s.Server.hiddenBreakers() {
			fail("hidden open breaker", OnServer, hidden)
		}
		for _, hidden := range s.Server.hiddenFallbacks() {
			fail("on fallback", OnServer, hidden)
		}
		for _, alert := range s.Server.criticalAlerts() {
			fail("critical alert", OnServer, alert)
		}
	}
	if rest := s.run.unboundedRequests(); r.Answered() > 0 && completed(rest) > 0 {
		s.Checks = append(s.Checks, s.run.checkErrors(rest))
	}
	for _, t := range s.run.Thresholds {
		s.Checks = append(s.Checks, t.check(s))
	}
	s.Passed = len(s.Failures()) == 0
}

func (r *Run) hasThreshold(such func(Threshold) bool) bool {
	return slices.ContainsFunc(r.Thresholds, such)
}

// expectsFailures reports whether the user has said how many of these requests may
// fail. What is said of a flow holds for its steps.
func (r *Run) expectsFailures(request string) bool {
	setup := &r.Result.Setup
	for _, f := range setup.Flows {
		if slices.Contains(f.Steps, slices.Index(setup.Names, request)) && r.expectsFailures(f.Name) {
			return true
		}
	}
	return r.hasThreshold(func(t Threshold) bool { return t.BoundsFailures(request) })
}

// unboundedRequests adds up the requests whose failures no threshold limits.
func (r *Run) unboundedRequests() *load.Tally {
	rest := &load.Tally{}
	if r.expectsFailures("") {
		return rest
	}
	setup := &r.Result.Setup
	inFlow := map[int]bool{}
	for i, f := range setup.Flows {
		// A flow counts once, or its good steps would water its failures down.
		if !slices.ContainsFunc(f.Steps, func(step int) bool { return r.expectsFailures(setup.Names[step]) }) {
			rest.Merge(&r.Result.Flows[i])
			for _, step := range f.Steps {
				inFlow[step] = true
			}
		}
	}
	for i, name := range setup.Names {
		if !inFlow[i] && !r.expectsFailures(name) {
			rest.Merge(&r.Result.Requests[i])
		}
	}
	return rest
}

// checkErrors applies [DefaultErrors].
func (r *Run) checkErrors(t *load.Tally) Check {
	failed := errorShare(t)
	c := Check{Name: DefaultErrors.text, Subject: OnErrors, Measured: failed, Passed: DefaultErrors.holds(failed.Or(0)), Message: "measured " + failed.Show(show.Percent)}
	if slices.ContainsFunc(r.Result.Setup.Names, r.expectsFailures) {
		c.Message += " of the requests that have no threshold on errors"
	}
	if len(r.Result.Flows) > 0 {
		c.Message += ", counting a flow as one"
	}
	if !c.Passed {
		c.Message += " (" + Outcomes(t) + ")"
	}
	// Answers that miss their expect, and load that did not go out, are never meant.
	if !c.Passed && r.Result.ChecksFailed()+t.Unsent() == 0 {
		c.Message += "; " + ifExpected("", t)
	}
	return c
}

// ifExpected suggests a threshold, for a test whose requests are meant to fail.
func ifExpected(request string, t *load.Tally) string {
	threshold := fmt.Sprintf("errors<=%.0f%%", min(math.Ceil(200*errorShare(t).Or(1)), 100))
	for status, n := range t.Status {
		if status.Failed() && n == completed(t) && t.Overruled == 0 {
			threshold = fmt.Sprintf("status.%s>=99%%", status)
		}
	}
	if request != "" {
		threshold = request + ":" + threshold
	}
	return "if that is meant, say so with a threshold such as '" + threshold + "'"
}
