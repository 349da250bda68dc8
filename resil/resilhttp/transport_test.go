package resilhttp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
	"github.com/resiltop/resiltop/resil/resilhttp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type series = guardtest.Series

var quietLog = log.New(io.Discard, "", 0)

// patient has limits that a busy machine does not reach.
var patient = resil.Policy{Timeout: 30 * time.Second, Retry: resil.Retry{Attempts: 3, Backoff: time.Millisecond}}

// link is a guarded client and a server that counts its requests.
type link struct {
	*guardtest.Rig
	t      *testing.T
	client *http.Client
	url    string
	hits   atomic.Int32
}

// numbered is a handler that is told which request this is, from 1.
type numbered func(n int, w http.ResponseWriter, r *http.Request)

func (l *link) counting(handle numbered) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(int(l.hits.Add(1)), w, r) })
}

// overTCP links through a real socket and the transport's own pool.
func overTCP(t *testing.T, p resil.Policy, handle numbered) *link {
	l := &link{Rig: guardtest.New(t, p), t: t}
	server := httptest.NewServer(l.counting(handle))
	l.client, l.url = &http.Client{Transport: resilhttp.Transport(l.Guard, nil)}, server.URL
	t.Cleanup(server.Close)
	t.Cleanup(l.client.CloseIdleConnections)
	return l
}

func (l *link) request(ctx context.Context, method string, body io.Reader, header ...string) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, l.url, body)
	if err != nil {
		l.t.Fatal(err)
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	return req
}

// fetch returns the status and the whole body.
func (l *link) fetch(req *http.Request) (int, string, error) {
	resp, err := l.client.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text), err
}

func (l *link) get(ctx context.Context) (int, string, error) {
	return l.fetch(l.request(ctx, http.MethodGet, nil))
}

func (l *link) expectHits(want int) {
	l.t.Helper()
	if got := int(l.hits.Load()); got != want {
		l.t.Errorf("the server got %d requests, want %d", got, want)
	}
	if got := int(l.Read().Total("attempts_total")); got != want {
		l.t.Errorf("the guard counted %d attempts, want %d", got, want)
	}
}

func answering(status int) numbered {
	return func(n int, w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, "answer ", n)
	}
}

func hangUp(w http.ResponseWriter) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		conn.Close()
	}
}

func TestStatusDecidesRetryAndBlame(t *testing.T) {
	for _, c := range []struct {
		status, hits, blamed int
		outcome              string
	}{
		{200, 1, 0, "success"}, {400, 1, 0, "ignored"}, {404, 1, 0, "ignored"}, {408, 1, 0, "ignored"},
		{409, 1, 0, "ignored"}, {429, 3, 0, "ignored"}, {500, 3, 3, "failure"}, {501, 1, 0, "failure"},
		{502, 3, 3, "failure"}, {503, 3, 3, "failure"}, {504, 3, 3, "failure"}, {507, 1, 1, "failure"},
	} {
		t.Run(strconv.Itoa(c.status), func(t *testing.T) {
			l := overTCP(t, patient, answering(c.status))
			status, body, err := l.get(t.Context())
			if want := fmt.Sprint("answer ", c.hits); status != c.status || body != want || err != nil {
				t.Errorf("got %d %q %v, want the last response, %q", status, body, err, want)
			}
			l.expectHits(c.hits)
			l.Expect(series{"calls_total{" + c.outcome + "}": 1, "attempt_failures_total": float64(c.blamed), "in_flight": 0})
		})
	}
}

func TestOnlyRequestsThatAreSafeToRepeatAreRetried(t *testing.T) {
	const payload = "amount=12"
	for _, c := range []struct {
		name, method string
		body         io.Reader
		key          string
		option       resil.CallOption
		hits         int
	}{
		{name: "POST", method: "POST", body: strings.NewReader(payload), hits: 1},
		{name: "PATCH", method: "PATCH", body: strings.NewReader(payload), hits: 1},
		{name: "PUT", method: "PUT", body: strings.NewReader(payload), hits: 3},
		{name: "POST with a key", method: "POST", body: bytes.NewBufferString(payload), key: "k1", hits: 3},
		{name: "POST declared idempotent", method: "POST", body: strings.NewReader(payload), option: resil.Idempotent(), hits: 3},
		{name: "body that cannot be read twice", method: "POST", body: io.MultiReader(strings.NewReader(payload)),
			key: "k1", option: resil.Idempotent(), hits: 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := overTCP(t, patient, func(n int, w http.ResponseWriter, r *http.Request) {
				if body, _ := io.ReadAll(r.Body); string(body) != payload || r.Header.Get("Idempotency-Key") != c.key {
					t.Errorf("request %d has body %q and key %q", n, body, r.Header.Get("Idempotency-Key"))
				}
				w.WriteHeader(http.StatusServiceUnavailable)
			})
			req := l.request(resilhttp.WithOptions(t.Context(), c.option), c.method, c.body, "Idempotency-Key", c.key)
			if status, _, err := l.fetch(req); status != http.StatusServiceUnavailable {
				t.Errorf("got %d %v", status, err)
			}
			l.expectHits(c.hits)
			if len(req.Header) != 1 {
				t.Errorf("the caller's request was changed: %v", req.Header)
			}
		})
	}
}

func TestRequestThatCrashesTheServerIsResentOnceAndCounted(t *testing.T) {
	for _, attempts := range []int{1, 3} {
		for _, method := range []string{"GET", "POST"} {
			t.Run(fmt.Sprint(method, attempts), func(t *testing.T) {
				const idle = 6
				p := patient
				p.Retry.Attempts = attempts
				var together sync.WaitGroup
				together.Add(idle)
				l := overTCP(t, p, func(n int, w http.ResponseWriter, r *http.Request) {
					if n > idle {
						hangUp(w)
						return
					}
					together.Done()
					together.Wait()
				})
				// Each idle connection would be one more chance to resend.
				var warming sync.WaitGroup
				for range idle {
					warming.Go(func() { _, _, _ = l.get(t.Context()) })
				}
				warming.Wait()

				_, _, err := l.fetch(l.request(t.Context(), method, strings.NewReader("x"), "Idempotency-Key", "k"))
				if err == nil || errors.Is(err, context.Canceled) {
					t.Errorf("got %v, want a dropped connection", err)
				}
				l.expectHits(idle + 1 + attempts)
				l.Expect(series{"calls_total{failure}": 1})
			})
		}
	}
}

func TestRefusedConnectionIsRetried(t *testing.T) {
	l := overTCP(t, patient, answering(200))
	l.url = "http://" + testprog.FreeAddress(t)
	if _, _, err := l.get(t.Context()); err == nil {
		t.Error("the request succeeded")
	}
	l.Expect(series{"attempts_total{retry}": 2, "calls_total{failure}": 1})
}

func TestUntrustedCertificateIsNotRetried(t *testing.T) {
	l := overTCP(t, patient, answering(200))
	server := httptest.NewUnstartedServer(nil)
	server.Config.ErrorLog = quietLog
	server.StartTLS()
	defer server.Close()
	l.url = server.URL
	if _, _, err := l.get(t.Context()); err == nil {
		t.Error("the request succeeded")
	}
	l.Expect(series{"attempts_total{retry}": 0, "calls_total{failure}": 1})
}

func TestOurOwnBadRequestIsNotTheDependencysFault(t *testing.T) {
	l := overTCP(t, patient, func(_ int, _ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) })
	broken, writer := io.Pipe()
	writer.CloseWithError(errors.New("the uploader left"))
	for _, req := range []*http.Request{
		l.request(t.Context(), "GET", nil, "X-Note", "line\nbreak"),
		l.request(t.Context(), "POST", broken),
	} {
		if _, _, err := l.fetch(req); err == nil {
			t.Errorf("the %s succeeded", req.Method)
		}
	}
	l.Expect(series{"calls_total{ignored}": 2, "attempt_failures_total": 0, "attempts_total{retry}": 0})
}

func TestCallKeepsItsSlotUntilTheBodyEnds(t *testing.T) {
	big := strings.Repeat("x", 1<<20)
	for _, status := range []int{200, 404, 503} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			p := patient
			p.Bulkhead.Size = 1
			l := overTCP(t, p, func(_ int, w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(status)
				fmt.Fprint(w, big)
			})
			for _, readAll := range []bool{true, false} {
				resp, err := l.client.Get(l.url)
				if err != nil {
					t.Fatal(err)
				}
				if _, _, err := l.get(t.Context()); !errors.Is(err, resil.ErrFull) {
					t.Errorf("with a body open, got %v, want ErrFull", err)
				}
				if !readAll {
					resp.Body.Close()
				} else if text, err := io.ReadAll(resp.Body); len(text) != len(big) || err != nil {
					t.Errorf("read %d bytes, then %v", len(text), err)
				}
				l.Expect(series{"in_flight": 0})
			}
			if got := l.Read().Total("calls_total"); got != 4 {
				t.Errorf("4 calls have %v outcomes", got)
			}
		})
	}
}

func TestBodyThatBreaksOffIsAFailure(t *testing.T) {
	l := overTCP(t, patient, func(_ int, w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, "short")
	})
	if _, _, err := l.get(t.Context()); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
	l.Expect(series{"calls_total{failure}": 1, "calls_total{success}": 0, "attempt_failures_total": 1, "in_flight": 0})
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

type countedBody struct {
	io.Reader
	closes *atomic.Int32
}

func (b countedBody) Close() error {
	b.closes.Add(1)
	return nil
}

func TestDiscardedResponsesAreClosed(t *testing.T) {
	for _, length := range []int64{-1, 4} {
		var closes atomic.Int32
		rig := guardtest.New(t, patient)
		client := &http.Client{Transport: resilhttp.Transport(rig.Guard, roundTripFunc(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusServiceUnavailable, ContentLength: length, Body: countedBody{strings.NewReader("down"), &closes}}, nil
		}))}
		resp, err := client.Get("http://risk.test")
		if err != nil {
			t.Fatal(err)
		}
		if closes.Load() < 2 {
			t.Errorf("%d of the 2 discarded bodies were closed", closes.Load())
		}
		text, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		if string(text) != "down" || err != nil || closes.Load() != 3 {
			t.Errorf("got %q %v, with %d of 3 bodies closed", text, err, closes.Load())
		}
	}
}

func TestRefusedRequestHasItsBodyClosed(t *testing.T) {
	l := overTCP(t, resil.Policy{Breaker: resil.Breaker{Force: resil.ForceOpen}}, answering(200))
	var closes atomic.Int32
	_, _, err := l.fetch(l.request(t.Context(), "POST", countedBody{strings.NewReader("x"), &closes}))
	if !errors.Is(err, resil.ErrOpen) || closes.Load() != 1 {
		t.Errorf("got %v and %d closes", err, closes.Load())
	}
	l.expectHits(0)
}

func TestHTTP2(t *testing.T) {
	l := &link{Rig: guardtest.New(t, patient), t: t}
	server := httptest.NewUnstartedServer(l.counting(func(n int, w http.ResponseWriter, r *http.Request) {
		if n == 2 {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprint(w, r.Proto)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	l.client, l.url = &http.Client{Transport: resilhttp.Transport(l.Guard, server.Client().Transport)}, server.URL
	for range 2 {
		if _, body, err := l.get(t.Context()); body != "HTTP/2.0" {
			t.Errorf("got %q %v", body, err)
		}
	}
	l.expectHits(3)
}

func TestBaseMayAnswerAChallengeWithASecondRequest(t *testing.T) {
	l := overTCP(t, patient, func(n int, w http.ResponseWriter, _ *http.Request) {
		if n == 1 {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	pool := &http.Transport{}
	defer pool.CloseIdleConnections()
	l.client.Transport = resilhttp.Transport(l.Guard, roundTripFunc(func(r *http.Request) (*http.Response, error) {
		if resp, err := pool.RoundTrip(r); err == nil {
			resp.Body.Close()
		}
		return pool.RoundTrip(r)
	}))
	if status, _, err := l.get(t.Context()); status != http.StatusOK {
		t.Errorf("got %d %v", status, err)
	}
	l.Expect(series{"attempt_failures_total": 0})
}

func TestGuardAndServerAgreeUnderConcurrentLoad(t *testing.T) {
	const size, callers, each = 4, 12, 25
	p := patient
	p.Bulkhead = resil.Bulkhead{Size: size, Queue: callers}
	var running atomic.Int32
	l := overTCP(t, p, func(n int, w http.ResponseWriter, _ *http.Request) {
		if now := running.Add(1); now > size {
			t.Errorf("%d requests at once through a pool of %d", now, size)
		}
		time.Sleep(time.Millisecond)
		running.Add(-1)
		switch n % 7 {
		case 0:
			w.WriteHeader(http.StatusBadGateway)
			w.(http.Flusher).Flush()
			hangUp(w)
		case 1:
			http.Error(w, "down", http.StatusServiceUnavailable)
		default:
			fmt.Fprint(w, "live")
		}
	})
	var live atomic.Int32
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for range each {
				if got, _ := resil.DoOr(t.Context(), l.Guard, l.text, resil.Default("")); got == "live" {
					live.Add(1)
				}
			}
		})
	}
	all.Wait()
	l.expectHits(int(l.hits.Load()))
	l.Expect(series{
		"calls_total{success}": float64(live.Load()), "fallbacks_total{success}": float64(callers*each - live.Load()),
		"attempt_failures_total": float64(l.hits.Load() - live.Load()), "in_flight": 0,
	})
}

func TestPOSTWithAnEmptyKeyIsSentOnce(t *testing.T) {
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		l := overTCP(t, patient, func(n int, _ http.ResponseWriter, r *http.Request) {
			if _, _ = io.ReadAll(r.Body); n == 2 {
				panic(http.ErrAbortHandler)
			}
		})
		_, _, _ = l.get(t.Context()) // leaves a connection to reuse
		_, _, err := l.fetch(l.request(t.Context(), "POST", strings.NewReader("charge"), name, ""))
		if posts := l.hits.Load() - 1; posts != 1 || err == nil {
			t.Errorf("with an empty %s the server got %d POSTs, and the caller %v", name, posts, err)
		}
	}
}

func TestForwardedPriorityGivesWayToTheContexts(t *testing.T) {
	l := overTCP(t, patient, func(_ int, w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("X-Request-Priority"))
	})
	ctx := resil.WithPriority(t.Context(), resil.PriorityNormal)
	if _, got, err := l.fetch(l.request(ctx, "GET", nil, "X-Request-Priority", "high")); got != "" || err != nil {
		t.Errorf("the server got priority %q, %v", got, err)
	}
}

func TestARetryAfterAnInjectedHangSendsTheWholeBodyOnce(t *testing.T) {
	l := overTCP(t, patient, func(_ int, w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	l.Inject("fault.hang=on")
	go func() {
		l.Await(series{"faults_injected_total": 1})
		l.Heal()
	}()
	req, _ := http.NewRequest(http.MethodPut, l.url, strings.NewReader("whole"))
	resp, err := l.client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); string(body) != "whole" || l.hits.Load() != 1 {
		t.Errorf("the server got %d requests, and the body %q", l.hits.Load(), body)
	}
	l.Expect(series{"attempts_total{retry}": 1})
}
