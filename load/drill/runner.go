package drill

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/report"
	"github.com/resiltop/resiltop/tuning"
)

// Runner holds a steady load, and runs a plan's drills under it.
type Runner struct {
	Plan
	// Load is sent at Rate for as long as it takes, whatever its stages.
	Load load.Plan
	Rate float64
	// Options has the thresholds, the watcher and the run file.
	Options report.Options
	// Client is nil without a token. Then only commands can run.
	Client   *tuning.Client
	Progress func(line string)
}

// Run leaves no fault on, however it ends. When ctx is cancelled or a step
// fails, the result has the drills until then, if there were any.
func (r *Runner) Run(ctx context.Context) (*Result, error) {
	s := &session{Runner: r}
	plan, options := r.steadyLoad(), r.Options
	if err := errors.Join(r.Check(), plan.Check()); err != nil {
		return nil, err
	}
	if watcher := options.Watcher; watcher != nil {
		s.access, watcher.OnRead = askAccess(ctx, r.Client, watcher.Sources), s.log.read
		if err := s.access.none(); err != nil && len(r.Commands) == 0 {
			return nil, fmt.Errorf("no source takes faults:\n%w", err)
		}
	}

	started := make(chan struct{})
	options.OnFile = func(write func(json.RawMessage)) { s.write = write }
	plan.OnRequest, plan.OnInterval = s.log.request, s.log.interval
	plan.OnStart = func(setup load.Setup) error {
		s.users = usersOf(&plan, &setup)
		if err := r.checkRequests(s.names); err != nil {
			return err
		}
		s.log.begin(setup.Start, s.users)
		close(started)
		return nil
	}
	// The load outlives an interrupt, so that the run file gets the last records.
	loading, stopLoad := context.WithCancel(context.WithoutCancel(ctx))
	drilling, stopDrills := context.WithCancel(ctx)
	var loadErr, err error
	var sender sync.WaitGroup
	sender.Go(func() {
		defer stopDrills()
		_, loadErr = report.Measure(loading, plan, options)
	})
	select {
	case <-started:
		err = s.run(drilling)
	case <-drilling.Done():
	}
	stopLoad()
	sender.Wait()
	if err = errors.Join(loadErr, err); err == nil && s.result == nil {
		err = errors.New("interrupted before the first fault; nothing was changed")
	}
	return s.result, err
}

func usersOf(plan *load.Plan, setup *load.Setup) users {
	u := users{names: setup.MixNames(), timeout: setup.Timeout}
	u.think = make([]time.Duration, len(u.names))
	flows := slices.DeleteFunc(slices.Clone(plan.Requests), func(r load.Request) bool { return len(r.Steps) == 0 })
	for i, flow := range setup.Flows {
		u.think[slices.Index(u.names, flow.Name)] = flows[i].LongestThink()
	}
	return u
}

func (r *Runner) steadyLoad() load.Plan {
	plan := r.Load.Steady(r.Rate)
	// Requests that hang must not take the connections of the others.
	held := 2 * r.Rate * cmp.Or(plan.Timeout, load.DefaultTimeout).Seconds()
	plan.Connections = cmp.Or(plan.Connections, int(min(max(held, load.DefaultConnections), 60_000)))
	return plan
}
