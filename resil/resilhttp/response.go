package resilhttp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/resiltop/resiltop/resil"
)

// answer is a response, and what its status means to the guard.
type answer struct {
	response *http.Response
	err      error
	body     body
}

// isResultOf reports whether the response is the result of a call that ended in err.
func (a *answer) isResultOf(err error) bool {
	return err == nil || err == a.err //nolint:errorlint // Wrapped, it has become a timeout or a cancellation.
}

// receive takes the response, and returns what its status means.
func (a *answer) receive(ctx context.Context, resp *http.Response) error {
	a.response, a.err = resp, statusError(resp.Request, resp)
	source := resp.Body
	if source == nil || source == http.NoBody || resp.StatusCode == http.StatusSwitchingProtocols {
		return a.err
	}
	if a.err != nil {
		ahead := readAhead(source)
		if ahead.endsSoon() {
			_ = source.Close()
			resp.Body = io.NopCloser(ahead)
			return a.err
		}
		source = ahead
	}
	a.body = body{source: source, lease: resil.Keep(ctx, func() { _ = source.Close() })}
	if strings.HasPrefix(first(resp.Header, "Content-Type"), eventStream) {
		a.body.lease.MayBeQuiet()
	}
	resp.Body = &a.body
	return a.err
}

// statusError is nil for a response that is a success.
func statusError(req *http.Request, resp *http.Response) error {
	code := resp.StatusCode
	if code < http.StatusBadRequest {
		return nil
	}
	h := resp.Header
	retriesSpent := h.Get(retriesSpentHeader) != ""
	// A 504 that gives no other reason means that the deadline it was sent ran out.
	deadlineSpent := h.Get(deadlineSpentHeader) != "" || code == http.StatusGatewayTimeout && !retriesSpent
	err := &resil.RemoteError{
		Err:        fmt.Errorf("the answer was %d %s", code, http.StatusText(code)),
		RetryAfter: retryAfter(h),
		// A stored response would only be replayed again.
		RetriesSpent:  retriesSpent || h.Get(replayedHeader) == "true",
		DeadlineSpent: deadlineSpent,
		Overloaded:    code == http.StatusServiceUnavailable && h.Get(overloadedHeader) != "",
		Throttled:     code == http.StatusTooManyRequests,
		Pending:       code == http.StatusConflict && hasKey(req.Header) && h.Get(retryAfterHeader) != "",
	}
	switch {
	case err.Throttled, err.Pending, code == http.StatusInternalServerError,
		code >= http.StatusBadGateway && code <= http.StatusGatewayTimeout:
		return err
	case code < http.StatusInternalServerError:
		return resil.Ignore(err)
	case code == http.StatusNotImplemented, code == http.StatusHTTPVersionNotSupported:
		return resil.Blameless(err) // Any client can get these, by what it asks for.
	}
	return resil.Permanent(err)
}
