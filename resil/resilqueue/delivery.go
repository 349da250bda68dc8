package resilqueue

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// stopTime is how long a delivery gets to notice that its context has ended. It
// is less than a guard gives a half-open breaker's probe.
const stopTime = 50 * time.Millisecond

var errCrashed = errors.New("its delivery panicked")

// A delivery is one run of the user's function for a queued message. It has a
// goroutine of its own, so that nothing that it does can stop the queue.
type delivery struct {
	begun atomic.Bool
	done  chan struct{}
	err   error // to be read once done is closed
}

// run returns soon after ctx ends, even if deliver does not. The guard then has
// its slot back, which a message that always hangs would otherwise keep.
func (d *delivery) run(ctx context.Context, deliver func(context.Context) error) error {
	d.begun.Store(true)
	go func() {
		defer close(d.done)
		defer func() {
			if value := recover(); value != nil {
				d.err = fmt.Errorf("%w: %v", errCrashed, value)
			}
		}()
		d.err = fmt.Errorf("%w, or called runtime.Goexit", errCrashed) // stays if deliver never returns here
		err := deliver(ctx)
		_ = retryAfter(err) // A nil pointer in the error panics here, and not in the guard.
		d.err = err
	}()
	if !d.await(ctx, stopTime) {
		return ctx.Err()
	}
	return d.err
}

// await reports whether the delivery is over by the time grace after ctx ends.
func (d *delivery) await(ctx context.Context, grace time.Duration) bool {
	select {
	case <-d.done:
	case <-ctx.Done():
		select {
		case <-d.done:
		case <-time.After(grace):
		}
	}
	return d.over()
}

func (d *delivery) over() bool {
	select {
	case <-d.done:
		return true
	default:
		return false
	}
}

// isPoison reports whether a message would fail the same way for ever.
func isPoison(err error) bool {
	var refusal interface{ Ignored() }
	return errors.As(err, &refusal) || errors.Is(err, errCrashed) || errors.Is(err, errDamaged)
}
