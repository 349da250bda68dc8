package load

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/resiltop/resiltop/load/internal/wire"
)

const (
	// startDelay is the time to get ready in, so that the first requests are not late.
	startDelay = 5 * time.Millisecond
	// grace is how long requests in flight may go on after the run is cancelled.
	grace = 500 * time.Millisecond
)

// engine is one run.
type engine struct {
	wire.Run
	plan    *Plan
	setup   Setup
	origins []*origin
	secrets *secrets
	slots   int // for saved values
	logins  *loginRunner
	types   *typeFinder
	// joined is how far into the schedule this process started. It is negative if it came early.
	joined time.Duration
	alarm  *alarm

	mu sync.Mutex
	agenda
	pools       []*pool
	batch       batch
	spare       *flight
	mix         *mix
	interval    *Interval
	examples    examples
	outstanding int64
	inProgress  int   // flows
	measured    int64 // requests of the mix begun after the warm-up
	over        bool
}

// Run sends the plan's requests and returns what became of them. An error
// means that nothing was sent. Cancelling the context ends the run within
// about half a second, with the result so far.
func Run(ctx context.Context, plan Plan) (*Result, error) {
	e, err := newEngine(plan.withDefaults())
	if err != nil {
		return nil, err
	}
	if err := e.connect(ctx); err != nil {
		return nil, errors.New(e.secrets.hideEnv(err.Error()))
	}
	if e.mix.accounts, err = e.logins.logIn(ctx); err != nil {
		return nil, err
	}
	if err := e.types.prepareAll(ctx, e.mix.accounts); err != nil {
		return nil, err
	}
	if e.alarm, err = newAlarm(&e.Run); err != nil {
		return nil, err
	}
	defer e.alarm.close()
	if err := e.startClock(); err != nil {
		return nil, err
	}
	alive, drop := context.WithCancel(context.WithoutCancel(ctx))
	defer drop()
	e.Alive = alive
	if plan.OnStart != nil {
		if err := plan.OnStart(e.setup); err != nil {
			return nil, err
		}
	}

	done := make(chan struct{})
	go func() {
		defer close(done)
		defer e.logins.keepLoggedIn(ctx, e.countRenewal)()
		e.runSchedule(ctx)
		for _, p := range e.pools {
			p.close()
		}
		e.Workers.Wait()
	}()
	var dropper sync.WaitGroup
	defer dropper.Wait()
	dropper.Go(func() { dropAfterGrace(ctx, done, drop) })

	result := NewResult(e.setup)
	e.collect(result, done)
	result.Interrupted = ctx.Err() != nil
	return result, nil
}

func newEngine(plan Plan) (*engine, error) {
	c, requests, err := compile(&plan)
	if err != nil {
		return nil, err
	}
	e := &engine{plan: &plan, origins: c.origins, mix: newMix(&plan, requests)}
	e.secrets, e.types, e.slots = &c.secrets, c.types, len(c.saved.all)
	e.logins = &loginRunner{plan: &plan, origins: e.origins, secrets: e.secrets, types: e.types, slots: e.slots, first: c.login}
	e.secrets.addColumns()
	e.setup = newSetup(&plan, c.names)
	c.describeProtocols(&e.setup)
	e.setup.Checks = c.checks
	if e.setup.Flows = c.flows; len(c.flows) > 0 {
		e.setup.MaxFlows = plan.MaxFlows
	}
	return e, nil
}

// connect asks the network for what the requests need before they can be sent.
func (e *engine) connect(ctx context.Context) error {
	for _, o := range e.origins {
		if err := o.Resolve(ctx); err != nil {
			return fmt.Errorf("finding the address of %s: %w", o.Host, err)
		}
		e.pools = append(e.pools, &pool{engine: e, origin: o, spread: min(o.Addresses(), e.plan.Connections)})
	}
	reserveFiles(e.plan.Connections * len(e.origins))
	return nil
}

func (e *engine) startClock() error {
	e.Start = time.Now().Add(startDelay)
	e.setup.Start = e.Start
	if at := e.plan.StartAt; !at.IsZero() {
		// Adding keeps the monotonic reading, which StartAt lacks.
		e.joined = e.Start.Sub(at)
		e.Start, e.setup.Start = e.Start.Add(-e.joined), at
		if e.joined >= e.plan.Warmup+e.setup.Duration() {
			return fmt.Errorf("the start time was %s ago, so the run is already over; give a time in the future", e.joined.Round(time.Second))
		}
	}
	e.interval = e.newInterval()
	e.interval.At = max(e.joined, 0)
	return nil
}

func dropAfterGrace(ctx context.Context, done <-chan struct{}, drop func()) {
	select {
	case <-done:
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-time.After(grace):
		drop()
	}
}

// collect ends an interval on each whole second, until done is closed.
func (e *engine) collect(result *Result, done <-chan struct{}) {
	cpu := cpuTime()
	for last := false; !last; {
		next := max(e.Now(), 0).Truncate(time.Second) + time.Second
		select {
		case <-time.After(next - e.Now()):
		case <-done:
			last = true
		}
		interval, used := e.endInterval(last), cpuTime()-cpu
		if cpu += used; interval.At >= e.plan.Warmup {
			interval.CPU, interval.CPULimit = used, interval.Length*time.Duration(runtime.GOMAXPROCS(0))
		}
		result.Add(interval)
		if e.plan.OnInterval != nil {
			e.plan.OnInterval(interval)
		}
	}
}

func (e *engine) newInterval() *Interval {
	return &Interval{Requests: make([]Tally, len(e.setup.Names)), Flows: make([]Tally, len(e.setup.Flows)), Measures: Measures{Details: map[Failure]string{}}}
}

func (e *engine) endInterval(last bool) *Interval {
	next := e.newInterval()
	e.mu.Lock()
	ended := e.interval
	e.interval, next.At = next, max(e.Now(), 0)
	ended.Length = next.At - ended.At
	ended.Sent, ended.Connections, ended.Outstanding = e.Sent.Swap(0), e.Open.Load(), e.outstanding
	until := next.At
	if last {
		until = never
	}
	due := e.examples.takeDue(until)
	e.mu.Unlock()
	for _, example := range due {
		example.put(ended)
	}
	return ended
}

// countScheduled counts a request that has come due. The caller holds the lock.
func (e *engine) countScheduled(j *job) {
	e.tally(j).Scheduled++
	e.outstanding++
}

func (e *engine) tally(j *job) *Tally {
	if j.warmup {
		return &e.interval.Warmup
	}
	return &e.interval.Requests[j.request.name]
}

// record is where every request ends. The caller holds the lock.
func (e *engine) record(j *job, o *outcome) {
	e.countEnded(j, o)
	e.queueNext(j, o)
}

func (e *engine) latency(j *job, o *outcome) time.Duration {
	if o.Obstacle != "" && o.Obstacle != Interrupted {
		// Giving up early must not flatter the percentiles.
		return e.plan.Timeout
	}
	return o.Ended - j.due
}

func (e *engine) countEnded(j *job, o *outcome) {
	e.outstanding--
	latency := e.latency(j, o)
	e.tally(j).count(o, latency)
	if j.flow == nil {
		e.tellEnded(j, o, timing{j.due, latency})
	}
	e.keepExample(j, o)
	in := e.interval
	if j.warmup {
		return
	}
	if !e.plan.ClosedLoop && o.Obstacle != LateStart {
		in.Lateness.Record(j.released - j.due)
	}
	if o.Written > 0 {
		in.ServiceTime.Record(o.Ended - o.Written)
		in.Bytes += o.Bytes
		if j.flow == nil || j.request.step.isFirst {
			in.LastSent = max(in.LastSent, o.Written)
		}
	}
}

func (e *engine) countRenewal(late bool, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.interval.Renewals.count(late, err != nil)
	if err != nil && e.examples.isFirst(exampleKind{}) {
		e.holdExample(func(in *Interval) { in.Renewals.Example = err.Error() })
	}
}
