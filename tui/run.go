// Package tui draws reports: as a dashboard that takes keys, and as plain text.
// It works out nothing that a report does not say, and keeps only the history
// for its charts.
package tui

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	tea "charm.land/bubbletea/v2"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning"
)

// Terminal says where and how to draw. The zero Terminal is the process's own.
type Terminal struct {
	Input  io.Reader
	Output io.Writer
	Look
}

// Options sets up a dashboard. Only Feed is required.
type Options struct {
	// Feed stays open when the dashboard ends.
	Feed scrape.Feed
	// Client applies changes. Without one the dashboard is read-only.
	Client *tuning.Client
	// Aliases are the feed's, by which a row may differ from its service's own name.
	Aliases map[string]string
	Story   Story
	Terminal
}

// Run shows the dashboard until the user quits or ctx ends. When it returns,
// the terminal is restored and nothing that it started is running.
func Run(ctx context.Context, o Options) error {
	s := newSession(ctx, o.Terminal)
	s.model.story = o.Story
	if o.Client != nil {
		s.model.tuner = &tuner{client: o.Client, aliases: o.Aliases, background: s.background, notify: s.model.notify}
	}
	s.start(func(ctx context.Context) error { return s.watch(ctx, o.Feed, o.Story) })
	return s.run()
}

// session owns the program and every goroutine beside it.
type session struct {
	ctx     context.Context
	stop    context.CancelCauseFunc
	model   *model
	program *tea.Program
	workers sync.WaitGroup
}

// failure is what a worker ends the session with.
type failure struct{ error }

func newSession(ctx context.Context, t Terminal) *session {
	s := &session{model: newModel(t.Look)}
	s.ctx, s.stop = context.WithCancelCause(ctx)
	// Signals reach us through ctx. The highest frame rate is the shortest wait after a key.
	options := []tea.ProgramOption{tea.WithoutSignalHandler(), tea.WithFPS(120), tea.WithOutput(t.Output)}
	if t.Input != nil {
		options = append(options, tea.WithInput(t.Input))
	}
	s.program = tea.NewProgram(s.model, options...)
	return s
}

func (s *session) start(work func(context.Context) error) {
	s.workers.Go(func() {
		if err := work(s.ctx); err != nil {
			s.stop(failure{err})
		}
	})
}

func (s *session) background(work func(context.Context) (then func())) {
	s.workers.Go(func() { s.program.Send(update(work(s.ctx))) })
}

func (s *session) run() error {
	s.workers.Go(func() {
		<-s.ctx.Done()
		s.program.Send(tea.Quit())
	})
	_, err := s.program.Run()
	s.stop(nil)
	s.workers.Wait()
	if err != nil {
		return fmt.Errorf("drawing the dashboard: %w", err)
	}
	if failed, ok := errors.AsType[failure](context.Cause(s.ctx)); ok {
		return failed.error
	}
	return nil
}

// watch analyses snapshots off the screen's goroutine, so that keys never wait for it.
func (s *session) watch(ctx context.Context, feed scrape.Feed, story Story) error {
	analyzer := diagnose.NewAnalyzer()
	var now moment
	for ctx.Err() == nil {
		snapshot, err := feed.Next(ctx)
		if errors.Is(err, io.EOF) {
			s.program.Send(update(func() { s.model.ended = true }))
			return nil
		} else if err != nil {
			return err
		}
		now = now.then(analyzer.Observe(snapshot))
		if story != nil {
			story.Observe(now.report)
		}
		s.program.Send(now)
	}
	return nil
}
