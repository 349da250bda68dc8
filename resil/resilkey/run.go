package resilkey

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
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

// run serves the request that holds the claim. The response is stored before
// it is sent, so whoever has seen it can have it again.
func (k *Keys) run(w http.ResponseWriter, r *http.Request, next http.Handler, c *claim) {
	// A caller that leaves will ask again, and must find the work finished
	// rather than cut off halfway.
	var released atomic.Bool
	detached := context.WithValue(context.WithoutCancel(r.Context()), releaseKey{}, &released)
	ctx, abort := context.WithCancelCause(detached)
	defer abort(nil)
	ctx, cancel := context.WithTimeout(ctx, k.config.timeoutFor(r))
	defer cancel()

	renewing, stopRenewing := context.WithCancel(detached)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		if err := k.renew(renewing, c); err != nil {
			abort(err)
		}
	})

	rec := newRecorder(w, k.config.MaxResponse)
	returned := false
	defer func() {
		stopRenewing()
		renewer.Wait()
		switch {
		case released.Load():
			k.release(detached, c)
		case returned:
			k.finish(detached, c, rec.response())
		default:
			// The handler may have done its work before it panicked.
			k.finish(detached, c, panicked())
		}
		if returned {
			rec.send()
		}
	}()
	next.ServeHTTP(rec, r.WithContext(ctx))
	returned = true
}

func panicked() *response {
	return &response{
		Status: http.StatusInternalServerError,
		Header: []field{{"Content-Type", [][]byte{[]byte("text/plain; charset=utf-8")}}},
		Body:   []byte("the first request with this Idempotency-Key failed partway; find out what it did before you use a new key\n"),
	}
}
