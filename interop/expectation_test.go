package interop

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const tolerance = 0.05

// An expectation is what a report must show.
type expectation struct {
	system
	// lag is how old the figures may be, as they passed through other programs.
	lag time.Duration
	// copies is how many targets show each page.
	copies int
}

type findings struct{ right, wrong []string }

func (f *findings) note(right bool, format string, args ...any) {
	if line := fmt.Sprintf(format, args...); right {
		f.right = append(f.right, line)
	} else {
		f.wrong = append(f.wrong, line)
	}
}

func (e expectation) check(r report) *findings {
	f := new(findings)
	for _, s := range r.Sources {
		if !s.Up {
			f.note(false, "%s is down: %s", s.Source, s.Problem)
		}
	}
	e.checkEdges(f, r)
	e.checkServices(f, r)
	return f
}

func (e expectation) checkEdges(f *findings, r report) {
	rows := slices.Clone(r.Dependencies)
	for _, want := range e.edges {
		name := want.caller + " -> " + want.callee
		i := slices.IndexFunc(rows, func(row dependencyRow) bool {
			return row.Caller == want.caller && (row.Dependency == want.callee || row.Dependency == want.grpcService)
		})
		if i < 0 {
			f.note(false, "no row for %s", name)
			continue
		}
		f.note(rows[i].Target == want.callee, "%s leads to %q", name, rows[i].Target)
		e.compare(f, name, rows[i].shown, want.seen, r.At)
		rows = slices.Delete(rows, i, i+1)
	}
	for _, row := range rows {
		// The service graph keeps a series for spans that it could not pair in an earlier stall.
		if unpaired := strings.HasPrefix(row.Dependency, "unknown") && row.Rate != nil && *row.Rate == 0; !unpaired {
			f.note(false, "a row too many: %s -> %s", row.Caller, row.Dependency)
		}
	}
}

func (e expectation) checkServices(f *findings, r report) {
	for _, want := range e.services {
		i := slices.IndexFunc(r.Services, func(row serviceRow) bool { return row.Name == want.name })
		if i < 0 {
			f.note(false, "no service %s", want.name)
			continue
		}
		row := r.Services[i]
		if n := want.instances * e.copies; n != 0 {
			f.note(row.Instances == n, "%s has %d of its %d instances", want.name, row.Instances, n)
		}
		e.compare(f, want.name, row.shown, want.seen, r.At)
	}
}

// compare allows for any window that ended within the lag. The traffic is
// steady, so those windows differ only when the machine is busy.
func (e expectation) compare(f *findings, name string, got shown, seen []*tally, at time.Time) {
	var rates, errorShares, means []float64
	for _, tally := range seen {
		for age := time.Duration(0); age <= e.lag; age += 250 * time.Millisecond {
			truth := tally.over(window, at.Add(-age))
			if truth.rate == 0 {
				continue
			}
			rates = append(rates, truth.rate*float64(e.copies))
			errorShares = append(errorShares, truth.errorShare)
			means = append(means, truth.meanSeconds)
		}
	}
	f.within(name+": rate", got.Rate, rates)
	f.within(name+": error share", got.ErrorShare, errorShares)
	f.within(name+": mean", got.MeanSeconds, means)
}

func (f *findings) within(what string, got *float64, truths []float64) {
	if got == nil || len(truths) == 0 {
		f.note(false, "%s is unknown", what)
		return
	}
	least, most := slices.Min(truths), slices.Max(truths)
	off := max(1-*got/least, *got/most-1, 0)
	f.note(off <= tolerance, "%s is %.4g, counted %.4g to %.4g: off by %.1f%%", what, *got, least, most, 100*off)
}
