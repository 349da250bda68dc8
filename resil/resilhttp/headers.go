package resilhttp

import (
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// deadlineHeader holds the time left in whole milliseconds, so that clocks need not agree.
	deadlineHeader = "X-Request-Deadline"
	priorityHeader = "X-Request-Priority"

	// A server error with these set carries the fields of resil.RemoteError.
	retriesSpentHeader  = "X-Retries-Spent"
	deadlineSpentHeader = "X-Deadline-Spent"
	// overloadedHeader marks a 503 from a server that sheds load, and serves the rest.
	overloadedHeader = "X-Overloaded"

	retryAfterHeader = "Retry-After"
	replayedHeader   = "Idempotent-Replayed"
)

var keyHeaders = []string{"Idempotency-Key", "X-Idempotency-Key"}

// first is Header.Get for a name that is already canonical, which costs far less.
func first(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

func hasKey(h http.Header) bool {
	return slices.ContainsFunc(keyHeaders, func(name string) bool { return first(h, name) != "" })
}

// dropEmptyKeys keeps net/http from resending a POST for the mere presence of the header.
func dropEmptyKeys(h http.Header) {
	for _, name := range keyHeaders {
		if first(h, name) == "" {
			delete(h, name)
		}
	}
}

// parseCount reads a whole number of units. One too large for a duration
// gives the largest.
func parseCount(text string, unit time.Duration) (d time.Duration, ok bool) {
	text = strings.TrimSpace(text)
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil && (!errors.Is(err, strconv.ErrRange) || strings.Trim(text, "0123456789") != "") {
		return 0, false
	}
	return time.Duration(min(n, uint64(math.MaxInt64/unit))) * unit, true
}

// retryAfter reads the wait that a response asks for. A date is measured by
// our clock and by the server's, and the longer wait holds.
func retryAfter(h http.Header) time.Duration {
	text := h.Get(retryAfterHeader)
	if wait, ok := parseCount(text, time.Second); ok {
		return wait
	}
	date, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	wait := max(time.Until(date), 0)
	if sent, err := http.ParseTime(h.Get("Date")); err == nil {
		wait = max(wait, date.Sub(sent))
	}
	return wait
}
