package resil

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"net/http"

	"github.com/resiltop/resiltop/resil/internal/watched"
)

var errOutlived = fmt.Errorf("the result depends on the guarded function's context, which ends when the function returns; "+
	"use it inside the function, call resil.Keep, or make it through resilsql or resilhttp: %w", context.Canceled)

// explainEnd wraps a function whose type of result dies with its context, so that
// to use the result afterwards gives an error that says why.
func explainEnd[T any](fn func(context.Context) (T, error)) func(context.Context) (T, error) {
	var usesCause bool
	switch any((*T)(nil)).(type) {
	case **http.Response, *io.ReadCloser, *io.Reader:
		usesCause = true
	case **sql.Rows, **sql.Row, **sql.Tx: // These would lose rows, or roll back, with no cause given.
	default:
		return fn
	}
	return func(ctx context.Context) (T, error) {
		a := ctx.Value(attemptKey{}).(*attempt)
		inner, cancel := context.WithCancelCause(ctx)
		given := &watched.Context{Context: inner}
		value, err := fn(given)
		var none T
		if err != nil || !usesCause && any(value) == any(none) || a.isKept() || !given.Watched() {
			a.onEnd(func() { cancel(nil) })
			return value, err
		}
		if cancel(errOutlived); usesCause {
			return value, nil
		}
		return none, Blameless(errOutlived)
	}
}

// isKept reports whether the result has a lease, or came through an adapter that would have taken one.
func (a *attempt) isKept() bool {
	a.call.g.lock()
	defer a.call.g.unlock()
	return a.leases > 0 || a.joined
}
