package resilkey

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/resiltop/resiltop/resil/internal/abort"
	"github.com/resiltop/resiltop/resil/internal/watched"
)

type releaseKey struct{}

// Release declares that the request being handled has had no effect. Its
// response is then not stored, and a repeat of its key runs the handler again.
// It does nothing for a request without a key.
func Release(ctx context.Context) {
	if released, ok := ctx.Value(releaseKey{}).(*atomic.Bool); ok {
		released.Store(true)
	}
}

const findOut = "; find out what it did before you use a new key"

// run serves the request that holds the claim. The response is stored before
// it is sent, so whoever has seen it can have it again.
func (k *Keys) run(w http.ResponseWriter, r bufferedRequest, next http.Handler, c *claim) {
	// A caller that leaves will ask again, and must find the work finished
	// rather than cut off halfway.
	var released atomic.Bool
	detached := context.WithValue(context.WithoutCancel(r.original.Context()), releaseKey{}, &released)
	claimed, lose := context.WithCancelCause(detached)
	defer lose(nil)
	timed, cancel := context.WithTimeout(claimed, k.config.timeoutFor(r.original))
	defer cancel()
	ctx := &watched.Context{Context: timed}
	rec := newRecorder(w, k.config.MaxResponse, ctx)

	// This answer stays if the handler panics, perhaps after it did its work.
	answer := failure(http.StatusInternalServerError, "the first request with this Idempotency-Key failed partway"+findOut)
	cutShort := false
	func() {
		stopRenewing := k.keepClaim(detached, c, lose)
		defer func() {
			stopRenewing()
			if released.Load() {
				k.claims.release(detached, c)
			} else {
				k.claims.finish(detached, c, answer)
			}
		}()
		r.lend(ctx, func(r *http.Request) {
			next.ServeHTTP(rec, r)
			cutShort = ctx.Watched() && ended(ctx) && !rec.whole()
		})
		// To run the key again after a timeout could charge twice, so that is stored too.
		if cutShort {
			answer = failure(http.StatusGatewayTimeout, "the request with this Idempotency-Key was stopped before it had finished"+findOut)
		} else {
			answer = rec.response()
		}
	}()

	switch {
	case !cutShort:
		rec.complete()
	case rec.sent:
		abort.Response(w, r.original)
	case errors.Is(context.Cause(claimed), errLost):
		refuseTaken.send(w)
	case released.Load():
		http.Error(w, "the request ran out of time and had no effect; ask again with the same key", http.StatusGatewayTimeout)
	default:
		answer.send(w)
	}
}

// keepClaim renews a claim until stop is called, and reports its loss.
func (k *Keys) keepClaim(ctx context.Context, c *claim, lose context.CancelCauseFunc) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		if err := k.claims.renew(ctx, c); err != nil {
			lose(err)
		}
	})
	return func() {
		cancel()
		renewer.Wait()
	}
}

// ended does not count as watching.
func ended(ctx *watched.Context) bool { return ctx.Expired() || ctx.Context.Err() != nil }
