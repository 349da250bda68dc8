package drill

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load/report"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/doctor"
)

// session is one run of the drills, once the load flows.
type session struct {
	*Runner
	log    log
	access access
	users
	write func(json.RawMessage)

	baseline *baseline
	needs    map[diagnose.Edge]*need
	result   *Result
}

// run returns nil on an interrupt.
func (s *session) run(ctx context.Context) error {
	targets, err := s.prepare(ctx)
	if err != nil || s.result == nil {
		return err
	}
	s.needs = map[diagnose.Edge]*need{}
	var halt string
	for i, t := range targets {
		d := s.result.Drills[i]
		if d.Reason = cmp.Or(t.whySkipped(s.baseline), halt); d.Reason == "" {
			one := &exercise{session: s, target: t, label: fmt.Sprintf("[%d/%d] %s %s", i+1, len(targets), title(t.edge), t.fault)}
			d = one.run(ctx)
			halt, err = one.halt, one.err
		}
		s.result.put(i, d)
		s.record(record{Index: i, Done: &d, Timeline: d.timeline})
	}
	return err
}

// prepare finds the drills, and measures the system while it is well.
func (s *session) prepare(ctx context.Context) ([]target, error) {
	// Connections open, guards appear and flows reach their last steps in the first moments.
	warmup := max(s.Load.Warmup, max(s.hold()/2, 2*s.Interval())+slices.Max(s.think))
	s.say("Warming up for %s.", show.Lasted(warmup))
	if !s.wait(ctx, warmup, func() bool {
		snapshot, _ := s.log.latest()
		return snapshot != nil || s.Options.Watcher == nil
	}) {
		return nil, nil
	}
	snapshot, _ := s.seen()
	targets, err := s.targets(snapshot, s.access)
	if err = errors.Join(err, checkNoFault(snapshot)); err != nil {
		return nil, err
	}
	s.baseline = &baseline{guards: guardsOf(snapshot), users: s.users}
	s.announce(targets)

	if err := s.measureBaseline(ctx); err != nil || ctx.Err() != nil {
		return nil, err
	}
	snapshot, seen := s.seen()
	// A guard that is made at its first call may have appeared since.
	if targets, err = s.targets(snapshot, s.access); err != nil {
		return nil, err
	}
	diagnosis, err := doctor.Examine(nil, snapshot, nil)
	if err != nil {
		return nil, err
	}
	s.result = &Result{
		Start: s.log.start, Requests: s.names, Rate: s.Rate, StepSeconds: s.step().Seconds(),
		Pools: s.baseline.sizePools(seen), Findings: diagnosis.Findings, Notes: s.notes(targets),
	}
	for _, t := range targets {
		s.result.Drills = append(s.result.Drills, untested(t, "the run was killed first"))
	}
	s.record(record{Planned: s.result})
	return targets, nil
}

// measureBaseline tries again, since a system may be cold or have a bad moment.
func (s *session) measureBaseline(ctx context.Context) error {
	const tries = 3
	for try := 1; ; try++ {
		s.say("Checking for %s that the system is well.", show.Age(s.baseline.step(&s.Plan)))
		from := s.log.now()
		if !s.wait(ctx, s.baseline.step(&s.Plan), nil) {
			return nil
		}
		snapshot, _ := s.seen()
		usual := s.log.since(from).between(from, from+s.step()+s.Interval()/2)
		s.baseline = newBaseline(s.users, guardsOf(snapshot), usual, s.Options.Thresholds)
		err := s.baseline.check(s.Options.Thresholds)
		if err == nil && (try == tries || s.log.generatorSince(from).strain == "") {
			return nil
		} else if try == tries {
			return fmt.Errorf("the system is not well, so no fault was injected:\n%w\nMend that, lower the rate, or allow it with a threshold", err)
		} else if err != nil {
			s.say("It is not: %s.", strings.ReplaceAll(err.Error(), "\n", "; "))
		}
	}
}

func untested(t target, reason string) Drill {
	return Drill{Edge: t.edge, Fault: t.fault, Verdict: Untested, Affected: []string{}, Reason: reason}
}

func (s *session) seen() (*scrape.Snapshot, *diagnose.Report) {
	snapshot, seen := s.log.latest()
	return cmp.Or(snapshot, &scrape.Snapshot{}), cmp.Or(seen, &diagnose.Report{})
}

func (s *session) announce(targets []target) {
	least, most := s.baseline.estimate(&s.Plan, targets)
	s.say("%s at %s will take about %s, or up to %s if the system is slow to recover.", show.Count(len(targets), "drill"), show.Rate(s.Rate), show.Age(least), show.Age(most))
	limit := fmt.Sprintf("%s of every request", show.Percent(totalOutage))
	if s.MaxHarm > 0 {
		limit = fmt.Sprintf("%s of all requests", show.Percent(s.MaxHarm))
	}
	s.say("A fault ends early if it harms over %s, or over %s of those that it has spread to.", limit, show.Percent(spreadHarm))
}

func (s *session) notes(targets []target) (notes []string) {
	unused := slices.DeleteFunc(slices.Clone(s.Options.Thresholds), func(t report.Threshold) bool {
		r, applies := t.Rule()
		return applies && (r.Request == "" || slices.Contains(s.names, r.Request))
	})
	if len(unused) > 0 {
		notes = append(notes, fmt.Sprintf("A drill judges whole requests and flows by their latency and errors, so it left out %s.", unused))
	}
	if err := s.access.none(); err != nil {
		notes = append(notes, "Only the commands ran, since no source takes faults: "+strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	var foreign []string
	for _, g := range s.baseline.guards {
		if !g.tunable && !slices.ContainsFunc(targets, func(t target) bool { return t.edge == g.Edge }) && s.chooses(g.Edge) {
			foreign = append(foreign, g.String())
		}
	}
	if len(foreign) > 0 {
		notes = append(notes, "These have no resil guard, so only a command can drill them: "+strings.Join(foreign, ", ")+".")
	}
	return notes
}

// wait waits for that long, and then from read to read until done, if given. It is false on an interrupt.
func (s *session) wait(ctx context.Context, least time.Duration, done func() bool) bool {
	for until := s.log.now() + least; ; {
		// Without a read, time must still go on.
		pause := s.Interval()
		if s.Options.Watcher != nil {
			pause *= 2
		}
		select {
		case <-ctx.Done():
			return false
		case <-s.log.nextRead():
		case <-time.After(pause):
		}
		if s.log.now() >= until && (done == nil || done()) {
			return true
		}
	}
}

func (s *session) record(r record) {
	// It holds only text, and numbers that are finite or null.
	if encoded, err := json.Marshal(r); err == nil && s.write != nil {
		s.write(encoded)
	}
}

func (s *session) say(format string, args ...any) {
	if s.Progress != nil {
		s.Progress(show.Text(fmt.Sprintf(format, args...)))
	}
}
