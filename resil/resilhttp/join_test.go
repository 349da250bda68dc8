package resilhttp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/resil"
)

// text is what users wrap in DoOr: a request, with a plain error for a bad status.
func (l *link) text(ctx context.Context) (string, error) {
	status, body, err := l.get(ctx)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("status %d", status)
	}
	return body, err
}

// eachWayAround runs a test with the outer call declared or not, in each mode.
func eachWayAround(t *testing.T, test func(*testing.T, resil.Policy, resil.CallOption)) {
	for name, option := range map[string]resil.CallOption{"undeclared": {}, "idempotent": resil.Idempotent()} {
		for mode, change := range map[string]func(*resil.Policy){
			"semaphore": func(*resil.Policy) {},
			"pool":      func(p *resil.Policy) { p.Bulkhead.Pool = true },
			"hedged":    func(p *resil.Policy) { p.Hedge.Delay = time.Hour },
		} {
			p := patient
			p.Bulkhead.Size = 1
			change(&p)
			t.Run(name+"/"+mode, func(t *testing.T) { test(t, p, option) })
		}
	}
}

func TestDoOrAroundTheClientIsOneCall(t *testing.T) {
	eachWayAround(t, func(t *testing.T, p resil.Policy, option resil.CallOption) {
		l := overTCP(t, p, func(n int, w http.ResponseWriter, r *http.Request) {
			if n <= 4 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			fmt.Fprint(w, "live")
		})
		for _, want := range []string{"popular", "live"} {
			if got, err := resil.DoOr(t.Context(), l.Guard, l.text, resil.Default("popular"), option); got != want || err != nil {
				t.Errorf("got %q %v, want %q", got, err, want)
			}
		}
		l.expectHits(5)
		l.Expect(series{
			"arrivals_total": 2, "calls_total{failure}": 1, "calls_total{success}": 1, "call_duration_seconds_count": 2,
			"attempts_total{first}": 2, "attempt_failures_total": 4, "attempt_duration_seconds_count": 5,
			"fallbacks_total{success}": 1, "in_flight": 0,
		})
	})
}

func TestJoined4xxIsNeitherRetriedNorHeldAgainstTheDependency(t *testing.T) {
	eachWayAround(t, func(t *testing.T, p resil.Policy, option resil.CallOption) {
		p.Breaker.Consecutive = 1
		l := overTCP(t, p, answering(404))
		if got, err := resil.DoOr(t.Context(), l.Guard, l.text, resil.Default("none"), option); got != "none" {
			t.Errorf("got %q %v, want the fallback for the function's own error", got, err)
		}
		l.expectHits(1)
		l.Expect(series{"calls_total{ignored}": 1, "breaker_state{closed}": 1})
	})
}

func TestResponseReturnedThroughDoOrStaysReadable(t *testing.T) {
	big := strings.Repeat("x", 1<<20)
	eachWayAround(t, func(t *testing.T, p resil.Policy, option resil.CallOption) {
		l := overTCP(t, p, func(n int, w http.ResponseWriter, _ *http.Request) {
			if n == 1 {
				w.WriteHeader(http.StatusBadGateway)
			}
			fmt.Fprint(w, big)
		})
		resp, err := resil.DoOr(t.Context(), l.Guard, func(ctx context.Context) (*http.Response, error) {
			return l.client.Do(l.request(ctx, "GET", nil))
		}, resil.Default[*http.Response](nil), option)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		l.Expect(series{"in_flight": 1, "calls_total{success}": 0})
		if text, err := io.ReadAll(resp.Body); len(text) != len(big) || err != nil {
			t.Errorf("read %d bytes, then %v", len(text), err)
		}
		l.Expect(series{"in_flight": 0, "calls_total{success}": 1})
	})
}

func TestJoinedPOSTIsSentOnceEvenWhenAGETBesideItIsRetried(t *testing.T) {
	var posts int
	l := overTCP(t, patient, func(_ int, w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			posts++
			return
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	_, err := resil.Do(t.Context(), l.Guard, func(ctx context.Context) (string, error) {
		if _, _, err := l.fetch(l.request(ctx, "POST", nil)); err != nil {
			return "", err
		}
		return l.text(ctx)
	})
	if err == nil || posts != 1 {
		t.Errorf("got %v after %d POSTs", err, posts)
	}
	l.expectHits(4)
}

func TestFunctionThatFailsWithABodyOpenLeaksNoSlot(t *testing.T) {
	l := overTCP(t, patient, answering(200))
	_, err := resil.Do(t.Context(), l.Guard, func(ctx context.Context) (int, error) {
		_, _ = l.client.Do(l.request(ctx, "GET", nil))
		return 0, io.ErrNoProgress
	})
	if err == nil {
		t.Error("the error was lost")
	}
	l.Await(series{"in_flight": 0, "calls_total{failure}": 1, "attempt_failures_total": 1})
}

func TestAPlainClientsBodyNamesKeepWhenItIsReadAfterDo(t *testing.T) {
	l := overTCP(t, patient, dripping(0))
	pool := &http.Transport{}
	defer pool.CloseIdleConnections()
	resp, err := resil.Do(t.Context(), l.Guard, func(ctx context.Context) (*http.Response, error) {
		return pool.RoundTrip(l.request(ctx, "GET", nil))
	})
	if err == nil {
		defer resp.Body.Close()
		_, err = io.ReadAll(resp.Body)
	}
	if err == nil || !strings.Contains(err.Error(), "resil.Keep") {
		t.Errorf("got %v", err)
	}
}
