package resilhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
	"github.com/resiltop/resiltop/resil/resilhttp"
)

var touchy = resil.Policy{Breaker: resil.Breaker{Window: 1, SlowCall: time.Second}}

// trickle gives a byte every 100 ms.
type trickle struct{ left int }

func (r *trickle) Read(p []byte) (int, error) {
	if r.left--; r.left < 0 {
		return 0, io.EOF
	}
	time.Sleep(100 * ms)
	return copy(p, "x"), nil
}

func TestSlowClientOfAProxyIsNoEvidence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := overPipes(t, touchy, func(_ int, w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Limit") != "" {
				_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(450 * ms))
			}
			if _, err := io.ReadAll(r.Body); err != nil {
				panic(http.ErrAbortHandler)
			}
			time.Sleep(200 * ms)
			fmt.Fprint(w, strings.Repeat("x", 1<<20))
		})
		for length, want := range map[int]error{12: nil, 14: resil.ErrTimeout, 30: resil.ErrTimeout} {
			if _, _, err := l.fetch(l.request(t.Context(), "POST", &trickle{length})); !errors.Is(err, want) {
				t.Errorf("an upload of %d00 ms gave %v", length, err)
			}
		}
		if _, _, err := l.fetch(l.request(t.Context(), "POST", &trickle{10}, "Limit", "1")); err == nil {
			t.Error("the server took the upload")
		}
		resp, err := l.client.Get(l.url)
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(1200 * ms)
		_, _ = io.ReadAll(resp.Body)
		l.Expect(series{"breaker_state{closed}": 1, "attempt_failures_total": 0})
	})
}

func TestRequestThatIsMalformedOrNeverLeavesIsNoEvidence(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) }))
		server.EnableHTTP2, server.Config.ErrorLog = http2, quietLog
		server.StartTLS()
		defer server.Close()
		p := resil.Policy{Timeout: time.Minute, Breaker: resil.Breaker{Window: 1}}
		l := &link{Rig: guardtest.New(t, p), t: t, url: server.URL}
		l.client = &http.Client{Transport: resilhttp.Transport(l.Guard, roundTripFunc(func(r *http.Request) (*http.Response, error) {
			if r.Header.Get("Token") != "" {
				return nil, errors.New("no token for this user")
			}
			return server.Client().Transport.RoundTrip(r)
		}))}
		for _, c := range []struct {
			name  string
			spoil func(*http.Request)
		}{
			{"header", func(r *http.Request) { r.Header.Set("Note", "line\nbreak") }},
			{"scheme", func(r *http.Request) { r.URL.Scheme = "ftp" }},
			{"method", func(r *http.Request) { r.Method = "G T" }},
			{"port", func(r *http.Request) { r.URL.Host = "127.0.0.1:99999" }},
			{"short body", func(r *http.Request) { r.ContentLength, r.GetBody = 50, nil }},
			{"short body in memory", func(r *http.Request) { r.ContentLength = 50 }},
			{"long body", func(r *http.Request) { r.ContentLength = 2 }},
			{"token", func(r *http.Request) { r.Header.Set("Token", "none") }},
		} {
			req := l.request(t.Context(), "POST", strings.NewReader("amount=12"))
			c.spoil(req)
			_, _, err := l.fetch(req)
			if state := l.State(); state != resil.StateClosed {
				t.Fatalf("HTTP/2 %v: a bad %s gave %v, and left the breaker %s", http2, c.name, err, state)
			}
		}
	}
}

func TestGETSurvivesAPoolWhoseConnectionsAreAllClosing(t *testing.T) {
	const idle = 40
	var together sync.WaitGroup
	together.Add(idle)
	var used sync.Map
	l := overTCP(t, resil.Policy{Timeout: time.Minute}, func(n int, w http.ResponseWriter, r *http.Request) {
		if _, again := used.LoadOrStore(r.RemoteAddr, true); again {
			hangUp(w)
		} else if n <= idle {
			together.Done()
			together.Wait()
		}
	})
	var warming sync.WaitGroup
	for range idle {
		warming.Go(func() { _, _, _ = l.get(t.Context()) })
	}
	warming.Wait()
	if _, _, err := l.get(t.Context()); err != nil {
		t.Error(err)
	}
	l.expectHits(idle + 2)
	if _, _, err := l.get(resilhttp.WithOptions(t.Context(), resil.Once())); err == nil {
		t.Error("a request declared Once was sent again")
	}
	l.expectHits(idle + 3)
}

// mute is a connection that can stop passing bytes, as after a lost NAT entry.
type mute struct {
	net.Conn
	dead *atomic.Bool
}

func (c mute) Write(p []byte) (int, error) {
	if c.dead.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestSilentHTTP2ConnectionIsLeftWithoutHarmToItsStreams(t *testing.T) {
	for _, dies := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			var protocols http.Protocols
			protocols.SetUnencryptedHTTP2(true)
			network := guardtest.NewPipes()
			var conns []mute
			pool := &http.Transport{Protocols: &protocols, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				conn, err := network.Dial(ctx, "", "")
				conns = append(conns, mute{conn, new(atomic.Bool)})
				return conns[len(conns)-1], err
			}}
			server := &http.Server{Protocols: &protocols, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Slow") != "" {
					time.Sleep(20 * time.Second)
				}
			})}
			go func() { _ = server.Serve(network) }()
			defer server.Close()
			l := &link{Rig: guardtest.New(t, resil.Policy{}), t: t, url: "http://risk.test"}
			l.client = &http.Client{Transport: resilhttp.Transport(l.Guard, pool)}
			_, _, _ = l.get(t.Context())

			if dies {
				conns[0].dead.Store(true)
				for range 2 {
					_, _, _ = l.get(t.Context())
				}
			} else {
				go func() {
					if _, err := pool.RoundTrip(l.request(t.Context(), "GET", nil, "Slow", "1")); err != nil {
						t.Errorf("another stream on the connection got %v", err)
					}
				}()
				for range 3 {
					_, _, _ = l.fetch(l.request(t.Context(), "GET", nil, "Slow", "1"))
				}
			}
			if _, _, err := l.get(t.Context()); err != nil {
				t.Errorf("after %d connections: %v", len(conns), err)
			}
			time.Sleep(time.Minute)
		})
	}
}

func TestBodyErrorThatWrapsEOFIsNoEnd(t *testing.T) {
	reader, writer := io.Pipe()
	writer.CloseWithError(fmt.Errorf("decrypting: %w", io.EOF))
	l := &link{Rig: guardtest.New(t, patient), t: t, url: "http://risk.test"}
	l.client = &http.Client{Transport: resilhttp.Transport(l.Guard, roundTripFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: reader}, nil
	}))}
	if _, _, err := l.get(t.Context()); err == nil {
		t.Error("it passed for the whole body")
	}
}

func TestResponseThatTheCallersShortDeadlineBreaksOffIsNoEvidence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := serving(t, guardtest.New(t, resil.Policy{}), resil.Limits{}, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, "begun")
			if r.Header.Get("Flush") != "" {
				w.(http.Flusher).Flush()
			}
			select {
			case <-time.After(900 * ms):
			case <-r.Context().Done():
			}
		})
		l, _ := overPipes(t, touchy, func(_ int, w http.ResponseWriter, r *http.Request) { h.ServeHTTP(w, r) })
		for _, flush := range []string{"", "1"} {
			for left := 50 * ms; left < 900*ms; left += 200 * ms {
				ctx, cancel := context.WithTimeout(t.Context(), left)
				if _, _, err := l.fetch(l.request(ctx, "POST", nil, "Flush", flush)); err == nil {
					t.Errorf("it succeeded in %v", left)
				}
				cancel()
			}
			if _, _, err := l.get(t.Context()); err != nil {
				t.Errorf("a patient call got %v", err)
			}
		}
	})
}

func TestEventStreamMayLastAndBeQuiet(t *testing.T) {
	for accept, want := range map[string]error{"text/event-stream": nil, "*/*": resil.ErrTimeout} {
		synctest.Test(t, func(t *testing.T) {
			l, _ := overPipes(t, resil.Policy{Breaker: resil.Breaker{Window: 1}}, func(_ int, w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				for range 3 {
					fmt.Fprint(w, "x")
					w.(http.Flusher).Flush()
					time.Sleep(time.Minute)
				}
			})
			if _, _, err := l.fetch(l.request(t.Context(), "GET", nil, "Accept", accept)); !errors.Is(err, want) || l.State() != resil.StateClosed {
				t.Errorf("accepting %s gave %v, and left the breaker %s", accept, err, l.State())
			}
			time.Sleep(time.Hour)
		})
	}
}
