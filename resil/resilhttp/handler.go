package resilhttp

import (
	"bufio"
	"context"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/inbound"
)

// Handler runs next within the server's limits. The request's context gets the
// caller's priority and a deadline short of the caller's. A request that
// arrives expired gets 504, and one over the rate limit 429.
//
// When next answers with a server error because a dependency was beyond help,
// the response tells a calling [Transport] not to retry.
//
// With [resil.Stream], only the caller's deadline limits a request.
func Handler(s *resil.Server, next http.Handler, options ...resil.CallOption) http.Handler {
	server, stream := (*inbound.Server)(s), slices.Contains(options, resil.Stream())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := resil.WatchDegraded(r.Context())
		if left, ok := parseCount(r.Header.Get(deadlineHeader), time.Millisecond); ok {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, left)
			defer cancel()
		}
		if priority := r.Header.Get(priorityHeader); priority != "" {
			ctx = resil.WithPriority(ctx, resil.ParsePriority(priority))
		}
		request, refusal := server.Admit(ctx, stream)
		if refusal != nil {
			refuse(w, refusal)
			return
		}
		writer := &responseWriter{ResponseWriter: w, request: request}
		panicked := true
		defer func() { request.End(panicked || writer.status >= http.StatusInternalServerError) }()
		next.ServeHTTP(writer, r.WithContext(request.Context()))
		panicked = false
	})
}

func refuse(w http.ResponseWriter, refusal *inbound.Refusal) {
	if !refusal.Expired {
		seconds := max(math.Ceil(refusal.RetryAfter.Seconds()), 1)
		w.Header().Set(retryAfterHeader, strconv.FormatInt(int64(seconds), 10))
		http.Error(w, "over the rate limit; try again after the time in Retry-After", http.StatusTooManyRequests)
		return
	}
	w.Header().Set(retriesSpentHeader, "1")
	w.Header().Set(deadlineSpentHeader, "1")
	http.Error(w, "the request's deadline had passed when it arrived", http.StatusGatewayTimeout)
}

// responseWriter adds to an error response why the request failed.
type responseWriter struct {
	http.ResponseWriter
	request *inbound.Request
	status  int
}

func (w *responseWriter) WriteHeader(status int) {
	if w.status < http.StatusOK {
		w.status = status
	}
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
		if w.request.RetriesSpent() {
			w.Header().Set(retriesSpentHeader, "1")
		}
		if w.request.DeadlineSpent() {
			w.Header().Set(deadlineSpentHeader, "1")
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *responseWriter) Write(p []byte) (int, error) {
	w.status = max(w.status, http.StatusOK)
	return w.ResponseWriter.Write(p)
}

// Unwrap serves [http.ResponseController].
func (w *responseWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Flush and Hijack serve the handlers that look for them with a type assertion.
func (w *responseWriter) Flush() { _ = w.FlushError() }

func (w *responseWriter) FlushError() error {
	w.status = max(w.status, http.StatusOK)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *responseWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(w.ResponseWriter).Hijack()
}
