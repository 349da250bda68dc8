// Package resilkey is the server's side of idempotency keys. Its middleware
// runs a request with an Idempotency-Key header once, and answers repeats with
// the stored response.
package resilkey

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"github.com/resiltop/resiltop/resil"
)

const replayedHeader = "Idempotent-Replayed"

var errUnseen = errors.New("middleware outside Wrap has used up the request's body, so requests cannot be compared; have it put back what it read in r.Body")

// Keys is the middleware. One serves any number of handlers.
type Keys struct {
	config   Config
	registry *resil.Registry
	metrics  *metrics
	logs     rate.Sometimes
	claims   *claims
}

// New returns the middleware of a service, and adds its metrics to the registry.
func New(reg *resil.Registry, config Config) (*Keys, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, fmt.Errorf("setting up idempotency keys: %w", err)
	}
	k := &Keys{
		config:   config,
		registry: reg,
		logs:     rate.Sometimes{Interval: 10 * time.Second},
	}
	k.metrics = newMetrics(reg.Caller(), func() int { return k.claims.countUnsaved() })
	k.claims = newClaims(config, k.metrics, k.log)
	if err := reg.Include(k.metrics); err != nil {
		return nil, fmt.Errorf("setting up idempotency keys: %w; make one Keys a registry, and wrap every handler with it", err)
	}
	return k, nil
}

// Wrap runs next at most once for each user and key. Requests without a key,
// and methods that only read, pass through.
func (k *Keys) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(keysOf(r)) == 0 || onlyReads(r.Method) {
			next.ServeHTTP(w, r)
			return
		}
		if refused := k.serve(w, r, next); refused != nil {
			k.metrics.count(refused.outcome)
			refused.send(w)
		}
	})
}

func (k *Keys) serve(w http.ResponseWriter, r *http.Request, next http.Handler) *refusal {
	key, ok := parseKey(keysOf(r))
	if !ok {
		return refuseKey
	}
	buffered, refused := buffer(w, r, k.config.MaxRequest)
	if refused != nil {
		return refused
	}
	var user string
	buffered.lend(r.Context(), func(r *http.Request) { user = k.config.User(r) })
	if user == "" {
		return refuseAnonymous
	}
	request, err := fingerprintOf(r, buffered.body)
	if err != nil {
		k.log("cannot compare a request with an idempotency key", err)
		return refuseBody
	}
	if request.Unseen {
		k.log("a repeat of this idempotency key will be refused", errUnseen)
	}

	c := newClaim(digest(k.registry.Caller(), user, key), request)
	other, err := k.claims.acquire(r.Context(), c)
	switch {
	case errors.Is(err, errFull):
		k.log("refusing new idempotency keys", err)
		return refuseFull
	case err != nil:
		return refuseDown
	case other != nil:
		return k.replay(w, request, other)
	}
	k.metrics.count(outcomeRan)
	k.run(w, buffered, next, c)
	return nil
}

// replay answers from another request's record of the same key.
func (k *Keys) replay(w http.ResponseWriter, request fingerprint, stored []byte) *refusal {
	first, err := decodeRecord(stored)
	switch {
	case err != nil:
		k.log("cannot replay an idempotency key", err)
		return refuseUnreadable
	case first.Withdrawn: // by a request that took the key just before this one could
		return refuseRunning
	case first.differs(request):
		return refuseMismatch
	case first.Response == nil:
		return refuseRunning
	case first.Unseen:
		return refuseUnseen(first.Response.Status)
	}
	w.Header().Set(replayedHeader, "true")
	if first.Response.TooLarge {
		return refuseForgotten(first.Response.Status)
	}
	k.metrics.count(outcomeReplayed)
	first.Response.send(w)
	return nil
}

// Close makes a last attempt to save the responses that the store has not
// taken, and reports any that remain. Call it after the server has shut down.
func (k *Keys) Close() error {
	if n := k.claims.close(); n > 0 {
		return fmt.Errorf("closing idempotency keys: the store did not take %d of the responses, so a repeat of those requests will run again", n)
	}
	return nil
}

// log gives the operator the cause behind a counter, without flooding.
func (k *Keys) log(message string, err error) {
	k.logs.Do(func() { k.registry.Log().Warn("resil: "+message, "error", err) })
}
