package tui

import (
	"errors"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/fanout"
	"github.com/resiltop/resiltop/resil/resiladmin"
)

// target is one instance of the edge being tuned, and how its last request went.
type target struct {
	source, url string
	callers     []string // all that have rows from the source
	state       *resiladmin.State
	err         error
}

// targetsOf gives only addresses that the report's own sources were read from.
func targetsOf(r *diagnose.Report, d *diagnose.Dependency) []target {
	urls := map[string]string{}
	for _, s := range r.Sources {
		urls[s.Source] = s.URL
	}
	callers := map[string][]string{}
	for i := range r.Dependencies {
		row := &r.Dependencies[i]
		for j := range row.PerInstance {
			source := row.PerInstance[j].Source
			callers[source] = append(callers[source], row.Caller)
		}
	}
	var targets []target
	for i := range d.PerInstance {
		in := &d.PerInstance[i]
		to := target{source: in.Source, url: urls[in.Source], callers: callers[in.Source]}
		switch {
		case len(in.Settings) == 0:
			to.err = errors.New("only guards of the resil library can be tuned; change this one in its own configuration")
		case to.url == "":
			to.err = errors.New("resiltop does not read this service itself; give its metrics URL as a source")
		case in.StaleSeconds.IsKnown():
			to.err = errors.New("the source is down")
		}
		targets = append(targets, to)
	}
	return targets
}

// askAll makes a request to each target that has no error yet, and returns copies with the errors.
func askAll(targets []target, ask func(*target) error) []target {
	return fanout.Map(targets, func(to target) target {
		if to.err == nil {
			to.err = ask(&to)
		}
		return to
	})
}

func answered(targets []target) []target {
	return retryable(targets, func(to target) bool { return to.err == nil })
}

// retryable gives the targets to keep, ready for another request.
func retryable(targets []target, keep func(target) bool) []target {
	var kept []target
	for _, to := range targets {
		if keep(to) {
			to.err = nil
			kept = append(kept, to)
		}
	}
	return kept
}

func refused(err error) bool {
	_, ok := errors.AsType[*resiladmin.Refusal](err)
	return ok
}

func problems(targets []target) []string {
	var found []string
	for _, to := range targets {
		if to.err != nil {
			found = append(found, to.source+": "+to.err.Error())
		}
	}
	return found
}

// valuesOf lists the different values that the instances have.
func valuesOf(targets []target, value func(*resiladmin.State) string) string {
	var values []string
	for _, to := range targets {
		if to.state != nil && !slices.Contains(values, value(to.state)) {
			values = append(values, value(to.state))
		}
	}
	return strings.Join(values, " or ")
}

func overrideOf(s *resiladmin.State, setting string) *resiladmin.Override {
	for i := range s.Overrides {
		if s.Overrides[i].Setting == setting {
			return &s.Overrides[i]
		}
	}
	return nil
}
