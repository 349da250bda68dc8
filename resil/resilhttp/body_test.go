package resilhttp_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
)

func TestLastResponseIsReturnedWhenItsRetryFallsThrough(t *testing.T) {
	for _, c := range []struct {
		name        string
		size, kept  int
		stalls, cut bool
	}{
		{name: "chunked", size: 64 << 10, kept: 64 << 10},
		{name: "huge", size: 1 << 20, kept: 1 << 20},
		{name: "stalled", size: 5, kept: 5, stalls: true, cut: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := resil.Policy{Retry: resil.Retry{Backoff: time.Second, NoJitter: true}}
			l, _ := overPipes(t, p, func(_ int, w http.ResponseWriter, r *http.Request) {
				w.WriteHeader(http.StatusServiceUnavailable)
				fmt.Fprint(w, strings.Repeat("x", c.size))
				w.(http.Flusher).Flush()
				if c.stalls {
					<-r.Context().Done()
				}
			})
			p.Breaker.Force = resil.ForceOpen
			time.AfterFunc(500*time.Millisecond, func() { _ = l.SetPolicy(p) })
			status, body, err := l.get(t.Context())
			if status != http.StatusServiceUnavailable || len(body) < c.kept || (err != nil) != c.cut {
				t.Errorf("%s: got %d, %d bytes and %v", c.name, status, len(body), err)
			}
			l.expectHits(1)
			l.Expect(series{"calls_total{failure}": 1, "in_flight": 0})
		})
	}
}
