package scrape

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Open starts a feed. A source that cannot be read is not an error here: it is
// down in the snapshots, with the cause.
func Open(cfg Config) (Feed, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg = cfg.withDefaults()
	open := newPoller
	if cfg.Prometheus != "" {
		open = newPrometheusReader
	}
	frames, err := open(cfg)
	if err != nil {
		return nil, err
	}
	if cfg.Record != nil {
		if frames, err = newRecorder(frames, cfg); err != nil {
			return nil, err
		}
	}
	return newFeed(frames, newTracker(cfg.Window, cfg.Aliases)), nil
}

// frameSource is where a feed's frames come from. Its methods are never
// called at the same time.
type frameSource interface {
	next(ctx context.Context) (*frame, error)
	close() error
}

type feed struct {
	closed context.Context
	cancel context.CancelFunc

	mu      sync.Mutex // held through Next
	frames  frameSource
	tracker tracker
}

func newFeed(frames frameSource, t tracker) *feed {
	closed, cancel := context.WithCancel(context.Background())
	return &feed{closed: closed, cancel: cancel, frames: frames, tracker: t}
}

func (f *feed) Next(ctx context.Context) (*Snapshot, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(f.closed, cancel)()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.frames == nil {
		return nil, fmt.Errorf("the feed is closed: %w", context.Canceled)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	next, err := f.frames.next(ctx)
	if err != nil {
		return nil, err
	}
	return f.tracker.advance(next), nil
}

// Close also ends a Next that is waiting.
func (f *feed) Close() error {
	f.cancel()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.frames == nil {
		return nil
	}
	frames := f.frames
	f.frames = nil
	return frames.close()
}

func sleepUntil(ctx context.Context, t time.Time) error {
	timer := time.NewTimer(time.Until(t))
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// wallClock is the time without its monotonic part, as a recording gives it back.
func wallClock() time.Time { return time.Now().Round(0) }
