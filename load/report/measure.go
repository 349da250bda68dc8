package report

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/resiltop/resiltop/load"
)

// lastReadingWait bounds the wait for a reading that covers a run's end.
const lastReadingWait = 5 * time.Second

// Options say what to do around a run. All are optional.
type Options struct {
	Thresholds []Threshold
	// Baseline is the run that relative thresholds refer to.
	Baseline *Summary
	Watcher  *Watcher
	// OpenFile is called once the plan has been checked. The run file is
	// written to it as the run goes.
	OpenFile func() (io.Writer, error)
	// OnFile is given a way to add a drill's records to the run file while the run lasts.
	OnFile func(writeDrill func(json.RawMessage))
	// OnEvent is told of each event on the server's side. It is never called
	// during the plan's OnInterval.
	OnEvent func(Event)
}

// measurement is one run with its watcher and its file.
type measurement struct {
	Options
	run      Run
	follower sync.WaitGroup
	ended    chan time.Time

	mu   sync.Mutex
	file *fileWriter
}

// Measure runs a plan while it watches the server and writes the run file. If
// only the file fails, it returns both the run and the error.
func Measure(ctx context.Context, plan load.Plan, options Options) (*Run, error) {
	m := &measurement{Options: options, run: Run{Thresholds: options.Thresholds}, ended: make(chan time.Time, 1)}
	watching, stopWatching := context.WithCancel(ctx)
	defer m.follower.Wait()
	defer stopWatching()

	onStart, onInterval := plan.OnStart, plan.OnInterval
	plan.OnStart = func(setup load.Setup) error {
		if err := m.begin(watching, setup); err != nil || onStart == nil {
			return err
		}
		return onStart(setup)
	}
	plan.OnInterval = func(in *load.Interval) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.file.interval(in)
		if onInterval != nil {
			onInterval(in)
		}
	}
	var err error
	if m.run.Result, err = load.Run(ctx, plan); err != nil {
		return nil, err
	}

	m.ended <- time.Now()
	defer time.AfterFunc(lastReadingWait, stopWatching).Stop()
	m.follower.Wait()
	if err := m.file.end(m.run.Result.Interrupted); err != nil {
		return &m.run, fmt.Errorf("writing the run file: %w", err)
	}
	return &m.run, nil
}

func (m *measurement) begin(watching context.Context, setup load.Setup) (err error) {
	for _, t := range m.Thresholds {
		if err := t.Fits(&setup, m.Watcher != nil); err != nil {
			return err
		}
	}
	if m.run.reference, err = newReference(m.Baseline, &setup, m.Thresholds); err != nil {
		return err
	}
	if m.OpenFile != nil {
		w, err := m.OpenFile()
		if err == nil {
			m.file, err = newFileWriter(w, header{setup, m.Thresholds, m.Watcher != nil, m.run.reference})
		}
		if err != nil {
			return fmt.Errorf("starting the run file: %w", err)
		}
	}
	if m.OnFile != nil {
		m.OnFile(m.writeDrill)
	}
	if m.Watcher != nil {
		m.run.Server = newServer(setup.Warmup)
		m.follower.Go(func() { m.Watcher.follow(watching, setup.Start, m.ended, m.addReading) })
	}
	return nil
}

func (m *measurement) writeDrill(record json.RawMessage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.file.write(line{Drill: record})
}

func (m *measurement) addReading(r *reading) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.file.write(line{Reading: r})
	server := m.run.Server
	known := len(server.Events)
	server.add(r)
	if m.OnEvent != nil {
		for _, e := range server.Events[known:] {
			m.OnEvent(e)
		}
	}
}
