package resil

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
)

// ErrUnknown is in the error of [DoOrAsk] when the write may have happened.
var ErrUnknown = errors.New("the outcome of the write is unknown")

// DoOrAsk makes a write that has no idempotency key. After a failure it calls
// ask, and returns what ask found if the write did happen. Only when ask says
// that it did not is the write sent again, as far as the policy allows retries.
//
// Ask may say no only if the earlier write can no longer take effect, and
// returns an error when it cannot tell.
func DoOrAsk[T any](ctx context.Context, g *Guard, write func(context.Context) (T, error),
	ask func(context.Context) (value T, happened bool, err error), options ...CallOption,
) (T, error) {
	w := &unkeyedWrite[T]{write: write, ask: ask}
	options = append([]CallOption{Keyed()}, options...)
	value, v := run(ctx, g, w.attempt, mergeOptions(options))
	err := v.err
	w.closed.Store(true)
	if err == nil || !w.inDoubt.Load() && !w.busy.Load() {
		tellRequest(ctx, &v, err)
		return value, err
	}

	// The last attempt's write has not been asked about, and its time is spent.
	found, askErr := Do(ctx, g, w.find, options...)
	switch {
	case askErr != nil:
		err = fmt.Errorf("%w: %w; asking failed too: %w", ErrUnknown, err, askErr)
	case found != nil:
		return *found, nil
	}
	tellRequest(ctx, &v, err)
	return value, err
}

type unkeyedWrite[T any] struct {
	write func(context.Context) (T, error)
	ask   func(context.Context) (T, bool, error)

	inDoubt atomic.Bool
	// In pool mode an attempt can outlast its caller's wait for it.
	busy, closed atomic.Bool
}

var errStillWriting = errors.New("an earlier attempt is still running")

func (w *unkeyedWrite[T]) attempt(ctx context.Context) (value T, err error) {
	if !w.busy.CompareAndSwap(false, true) {
		return value, errStillWriting
	}
	defer w.busy.Store(false)
	if w.inDoubt.Load() {
		found, happened, err := w.ask(ctx)
		if err != nil || happened {
			return found, err
		}
		w.inDoubt.Store(false)
	}
	if w.closed.Load() || ctx.Err() != nil {
		return value, withCause(context.DeadlineExceeded, ctx.Err())
	}
	w.inDoubt.Store(true)
	value, err = w.write(ctx)
	if _, refused := errors.AsType[*ignoredError](err); refused {
		w.inDoubt.Store(false)
	}
	return value, err
}

// find returns nil if the write did not happen.
func (w *unkeyedWrite[T]) find(ctx context.Context) (*T, error) {
	if w.busy.Load() {
		return nil, errStillWriting
	}
	value, happened, err := w.ask(ctx)
	if err != nil || !happened {
		return nil, err
	}
	return &value, nil
}
