package resilhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilhttp"
)

const ms = time.Millisecond

func silent(_ int, _ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// dripping sends a byte at each of the intervals, and then stalls.
func dripping(intervals ...time.Duration) numbered {
	return func(_ int, w http.ResponseWriter, r *http.Request) {
		for _, interval := range intervals {
			time.Sleep(interval)
			fmt.Fprint(w, "x")
			_ = http.NewResponseController(w).Flush()
		}
		<-r.Context().Done()
	}
}

func expectTimeout(t *testing.T, err error, phase resil.Phase) {
	t.Helper()
	e, ok := errors.AsType[*resil.Error](err)
	if !ok || e.Phase != phase || !errors.Is(err, resil.ErrTimeout) || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want a timeout in the phase %s", err, phase)
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && !netErr.Timeout() {
		t.Errorf("%v does not say that it is a timeout", err)
	}
}

func TestTimeoutsAreToldApart(t *testing.T) {
	limits := resil.Transport{Connect: 100 * ms, Write: 200 * ms, FirstByte: 300 * ms, Idle: 400 * ms}
	const upload = 1 << 20
	for _, c := range []struct {
		phase  resil.Phase
		limits resil.Transport
		handle numbered
		body   int
		took   time.Duration
	}{
		{resil.PhaseConnect, limits, silent, 0, 100 * ms},
		{resil.PhaseWrite, limits, func(int, http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) }, upload, 200 * ms},
		{resil.PhaseFirstByte, limits, silent, 0, 300 * ms},
		{resil.PhaseIdle, limits, dripping(0, 250*ms), 0, 650 * ms},
		{resil.PhaseAttempt, limits, dripping(0, 390*ms, 390*ms, 390*ms, 390*ms), 0, 1500 * ms},
		// With no limit of its own, a phase is still named.
		{resil.PhaseConnect, resil.Transport{}, silent, 0, 1500 * ms},
		{resil.PhaseFirstByte, resil.Transport{}, silent, 0, 1500 * ms},
	} {
		t.Run(fmt.Sprint(c.phase, "/", c.took), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, pool := overPipes(t, resil.Policy{Transport: c.limits}, c.handle)
				if c.phase == resil.PhaseConnect {
					pool.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
						<-ctx.Done()
						return nil, ctx.Err()
					}
				}
				began := time.Now()
				_, _, err := l.fetch(l.request(t.Context(), "POST", strings.NewReader(strings.Repeat("x", c.body))))
				expectTimeout(t, err, c.phase)
				if took := time.Since(began); took != c.took {
					t.Errorf("it took %v", took)
				}
				synctest.Wait()
				l.Expect(series{"timeouts_total{" + string(c.phase) + "}": 1, "calls_total{timeout}": 1, "attempt_failures_total": 1, "in_flight": 0})
			})
		})
	}
}

func TestTimeoutIsRetriedAlsoInsideDoOr(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := overPipes(t, resil.Policy{Retry: resil.Retry{Attempts: 3}}, func(n int, w http.ResponseWriter, r *http.Request) {
			if n%3 != 0 {
				<-r.Context().Done()
			}
			fmt.Fprint(w, "live")
		})
		if got, err := l.text(t.Context()); got != "live" {
			t.Errorf("got %q %v", got, err)
		}
		if got, err := resil.DoOr(t.Context(), l.Guard, l.text, resil.Default("popular")); got != "live" {
			t.Errorf("got %q %v", got, err)
		}
		l.expectHits(6)
		l.Expect(series{"calls_total{success}": 2, "timeouts_total{first_byte}": 4, "in_flight": 0})
	})
}

func TestClientTimeoutAndCancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := overPipes(t, resil.Policy{Retry: resil.Retry{Attempts: 3}}, silent)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(10*ms, cancel)
		if _, _, err := l.get(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		l.client.Timeout = 50 * ms
		if _, _, err := l.get(t.Context()); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		l.expectHits(2)
		l.Expect(series{"calls_total{canceled}": 1, "calls_total{timeout}": 1, "attempt_failures_total": 0})
	})
}

func TestForgottenBodyFreesItsSlotAndBlamesNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := overPipes(t, resil.Policy{}, answering(200))
		for _, toRead := range []int{0, 1} {
			resp, err := l.client.Get(l.url)
			if err != nil {
				t.Fatal(err)
			}
			_, _ = io.ReadFull(resp.Body, make([]byte, toRead))
			time.Sleep(2 * time.Second)
			l.Expect(series{"in_flight": 0, "attempt_failures_total": 0})
			_, err = io.ReadAll(resp.Body)
			expectTimeout(t, err, resil.PhaseAttempt)
		}
		l.Expect(series{"calls_total{success}": 1, "calls_total{timeout}": 1})
	})
}

func TestStreamHasAnIdleTimeoutInPlaceOfATotalOne(t *testing.T) {
	for _, joined := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			l, _ := overPipes(t, resil.Policy{}, dripping(0, time.Second, time.Second, time.Second, time.Second))
			began := time.Now()
			var got string
			var err error
			if joined {
				got, err = resil.Do(t.Context(), l.Guard, l.text, resil.Stream())
			} else {
				got, err = l.text(resilhttp.WithOptions(t.Context(), resil.Stream()))
			}
			expectTimeout(t, err, resil.PhaseIdle)
			if got != "xxxxx" || time.Since(began) != 5500*ms {
				t.Errorf("got %q in %v", got, time.Since(began))
			}
			synctest.Wait()
			l.Expect(series{"timeouts_total{idle}": 1, "calls_total{timeout}": 1, "attempt_failures_total": 0, "in_flight": 0})
		})
	}
}

func TestStreamMustOpenInTimeAndAnswersItsProbeAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := overPipes(t, resil.Policy{Breaker: resil.Breaker{Consecutive: 1, Probes: 1}}, func(n int, w http.ResponseWriter, r *http.Request) {
			if n == 1 {
				silent(n, w, r)
			}
			dripping(0)(n, w, r)
		})
		ctx := resilhttp.WithOptions(t.Context(), resil.Stream())
		_, _, err := l.get(ctx)
		expectTimeout(t, err, resil.PhaseAttempt)
		time.Sleep(10 * time.Second)
		resp, err := l.client.Do(l.request(ctx, "GET", nil))
		if err != nil {
			t.Fatal(err)
		}
		l.Expect(series{"breaker_state{closed}": 1, "in_flight": 1})
		resp.Body.Close()
		l.Expect(series{"calls_total{success}": 1, "in_flight": 0})
	})
}

func TestRetryAfterIsNeverUndercut(t *testing.T) {
	date := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
	for name, c := range map[string]struct {
		headers func() (retryAfter, date string)
		least   time.Duration // negative: no retry fits the deadline
	}{
		"seconds":             {func() (string, string) { return " 2 ", date(0) }, 2 * time.Second},
		"date":                {func() (string, string) { return date(3 * time.Second), date(0) }, 3 * time.Second},
		"server clock behind": {func() (string, string) { return date(3*time.Second - time.Hour), date(-time.Hour) }, 3 * time.Second},
		"past date":           {func() (string, string) { return date(-time.Hour), date(0) }, 0},
		"malformed":           {func() (string, string) { return "-3", date(0) }, 0},
		"past the deadline":   {func() (string, string) { return "3600", date(0) }, -1},
		"past any integer":    {func() (string, string) { return strings.Repeat("9", 40), date(0) }, -1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, _ := overPipes(t, resil.Policy{Retry: resil.Retry{Attempts: 2}}, func(n int, w http.ResponseWriter, _ *http.Request) {
					if n == 1 {
						retryAfter, date := c.headers()
						w.Header()["Retry-After"], w.Header()["Date"] = []string{retryAfter}, []string{date}
						w.WriteHeader(http.StatusTooManyRequests)
					}
				})
				began := time.Now()
				status, _, err := l.get(t.Context())
				want := http.StatusOK
				if c.least < 0 {
					want = http.StatusTooManyRequests
				}
				if took := time.Since(began); status != want || took < c.least || took > c.least*11/10+100*ms {
					t.Errorf("got %d %v after %v", status, err, took)
				}
			})
		})
	}
}

func TestKeyedWriteWaitsOutA409AndIsNeverHedged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := resil.Policy{Deadline: 10 * time.Second, Retry: resil.Retry{Attempts: 2}, Hedge: resil.Hedge{Delay: ms}}
		charged := time.Now().Add(5 * time.Second)
		l, _ := overPipes(t, p, func(n int, w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); string(body) != "12" || r.Header.Get("Idempotency-Key") != "order-1" {
				t.Errorf("request %d has the body %q and the headers %v", n, body, r.Header)
			}
			switch {
			case n == 1:
				time.Sleep(time.Until(charged))
			case time.Now().Before(charged):
				w.Header().Set("Retry-After", "1")
				http.Error(w, "still running", http.StatusConflict)
			}
		})
		if status, _, err := l.fetch(l.request(t.Context(), "POST", strings.NewReader("12"), "Idempotency-Key", "order-1")); status != http.StatusOK {
			t.Errorf("got %d %v", status, err)
		}
		l.expectHits(6)
		l.Expect(series{"attempts_total{hedge}": 0, "attempt_failures_total": 1, "calls_total{success}": 1})
	})
}

func TestReplayedErrorIsNotRetried(t *testing.T) {
	for _, status := range []int{http.StatusConflict, http.StatusTooManyRequests, http.StatusInternalServerError} {
		l := overTCP(t, patient, func(_ int, w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Idempotent-Replayed", "true")
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(status)
		})
		if got, _, err := l.fetch(l.request(t.Context(), "POST", nil, "Idempotency-Key", "k")); got != status {
			t.Errorf("got %d %v, want %d", got, err, status)
		}
		l.expectHits(1)
	}
}

func TestHedgedGETCancelsTheLoser(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var loserLasted time.Duration
		l, _ := overPipes(t, resil.Policy{Hedge: resil.Hedge{Delay: 50 * ms}}, func(n int, w http.ResponseWriter, r *http.Request) {
			if n == 1 {
				<-r.Context().Done()
				loserLasted = time.Since(began)
			}
			fmt.Fprint(w, "answer ", n)
		})
		got, err := l.text(t.Context())
		synctest.Wait()
		if got != "answer 2" || loserLasted != 50*ms {
			t.Errorf("got %q %v, and the loser lasted %v", got, err, loserLasted)
		}
		l.Expect(series{"attempts_total{hedge}": 1, "attempt_failures_total": 0, "calls_total{success}": 1, "in_flight": 0})
	})
}

func TestFailureInsideDoIsCountedOnceAndKeepsItsKind(t *testing.T) {
	for name, c := range map[string]struct {
		handle  numbered
		left    time.Duration
		timeout bool
		want    series
	}{
		"stalled body":        {dripping(0), time.Hour, true, series{"timeouts_total{attempt}": 1, "attempt_failures_total": 1}},
		"impatient caller":    {silent, 100 * ms, true, series{"timeouts_total{deadline}": 1, "attempt_failures_total": 0}},
		"retried past 1500ms": {answering(503), time.Hour, false, series{"calls_total{failure}": 1, "attempt_failures_total": 2}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, _ := overPipes(t, resil.Policy{Retry: resil.Retry{Attempts: 2, Backoff: 4 * time.Second}}, c.handle)
				ctx, cancel := context.WithTimeout(t.Context(), c.left)
				defer cancel()
				if _, err := resil.Do(ctx, l.Guard, l.text); err == nil || errors.Is(err, resil.ErrTimeout) != c.timeout {
					t.Errorf("got %v", err)
				}
				l.Expect(c.want)
				l.Expect(series{"in_flight": 0})
			})
		})
	}
}
