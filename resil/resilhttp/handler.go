package resilhttp

import (
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/resiltop/resiltop/resil"
)

// Handler runs next within the server's limits. The request's context gets the
// caller's priority and a deadline short of the caller's. A request that
// arrives expired gets 504, one over the rate limit 429, and one over the limit
// on concurrency 503.
//
// If next stops because its time has run out, the caller gets 504, or a broken
// connection if the response has begun. When next answers with a server error
// because a dependency was beyond help, the response tells a calling [Transport]
// not to retry.
//
// The time limits do not hold for a websocket or an event stream once it is
// open. With [resil.Stream], only the caller's deadline limits a request.
func Handler(s *resil.Server, next http.Handler, options ...resil.CallOption) http.Handler {
	stream := slices.Contains(options, resil.Stream())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arrival := resil.Arrival{Priority: r.Header.Get(priorityHeader), Stream: stream, MayOpen: asksToLast(r)}
		if left, ok := parseCount(r.Header.Get(deadlineHeader), time.Millisecond); ok {
			arrival.Deadline = time.Now().Add(left)
		}
		request, refusal := s.Admit(r.Context(), arrival)
		if refusal != nil {
			refuse(w, refusal)
			return
		}
		if r.Trailer == nil && len(r.TransferEncoding) > 0 {
			r.Trailer = http.Header{} // net/http puts unannounced trailers in its own request, not in our copy.
		}
		inner, out, failed := r.WithContext(request.Context()), newReply(w, request), true
		defer func() {
			request.End(failed)
			// net/http cleans up only after its own request.
			if inner.MultipartForm != nil && inner.MultipartForm != r.MultipartForm {
				_ = inner.MultipartForm.RemoveAll()
			}
		}()
		next.ServeHTTP(out.writer(), inner)
		r.Pattern = inner.Pattern // Middleware further out names its metrics by it.
		failed = out.finish(r)
	})
}

// asksToLast reports whether a request is for a websocket, a tunnel or an event stream.
func asksToLast(r *http.Request) bool {
	upgrade := r.Header.Get("Upgrade")
	// Some clients offer h2c with every request.
	return upgrade != "" && upgrade != "h2c" || r.Method == http.MethodConnect || asksForEvents(r)
}

func asksForEvents(r *http.Request) bool {
	return strings.Contains(first(r.Header, "Accept"), eventStream)
}

func refuse(w http.ResponseWriter, refusal *resil.Refusal) {
	switch h := w.Header(); {
	case refusal.Expired:
		h.Set(retriesSpentHeader, "1")
		h.Set(deadlineSpentHeader, "1")
		http.Error(w, "the request's deadline had passed when it arrived", http.StatusGatewayTimeout)
	case refusal.Overloaded: // With no Retry-After, which some clients take for leave to retry.
		h.Set(retriesSpentHeader, "1")
		h.Set(overloadedHeader, "1")
		http.Error(w, "the service is overloaded; do not retry", http.StatusServiceUnavailable)
	default:
		seconds := max(math.Ceil(refusal.RetryAfter.Seconds()), 1)
		h.Set(retryAfterHeader, strconv.FormatInt(int64(seconds), 10))
		http.Error(w, "over the rate limit; try again after the time in Retry-After", http.StatusTooManyRequests)
	}
}
