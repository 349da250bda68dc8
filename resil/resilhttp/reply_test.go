package resilhttp_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
	"github.com/resiltop/resiltop/resil/resilhttp"
)

// behind serves a handler through the middleware, to a plain client that waits for ever.
func behind(t *testing.T, rig *guardtest.Rig, around func(http.Handler) http.Handler, next http.HandlerFunc) *link {
	h := around(serving(t, rig, resil.Limits{}, next))
	l, pool := overPipes(t, resil.Policy{}, func(_ int, w http.ResponseWriter, r *http.Request) { h.ServeHTTP(w, r) })
	l.client.Transport = pool
	return l
}

func nothing(h http.Handler) http.Handler { return h }

func recovering(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() { _ = recover() }()
		h.ServeHTTP(w, r)
	})
}

// hiding also keeps the server's writer out of reach.
func hiding(h http.Handler) http.Handler {
	type flushWriter interface {
		http.ResponseWriter
		http.Flusher
	}
	return recovering(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.ServeHTTP(struct{ flushWriter }{w.(flushWriter)}, r) }))
}

func TestHandlerThatOutlastsItsTime(t *testing.T) {
	const timeout, broken = "504 the request ran out of time\n", "broken"
	type handler func(w http.ResponseWriter, ctx context.Context, g *resil.Guard)
	for name, c := range map[string]struct {
		handle handler
		want   string
	}{
		"returns": {func(w http.ResponseWriter, ctx context.Context, _ *resil.Guard) {
			w.Header().Set("Cache-Control", "max-age=60")
			<-ctx.Done()
		}, timeout},
		"goes by the deadline": {func(_ http.ResponseWriter, ctx context.Context, _ *resil.Guard) {
			deadline, _ := ctx.Deadline()
			time.Sleep(time.Until(deadline))
		}, timeout},
		"leaves the status to its framework": {func(w http.ResponseWriter, ctx context.Context, _ *resil.Guard) {
			<-ctx.Done()
			w.WriteHeader(http.StatusOK)
			w.(http.Flusher).Flush()
		}, timeout},
		"closes a compressor": {func(w http.ResponseWriter, ctx context.Context, _ *resil.Guard) {
			w.Header().Set("Content-Encoding", "gzip")
			defer gzip.NewWriter(w).Close()
			<-ctx.Done()
		}, timeout},
		"flushes a buffer as it gives up": {func(w http.ResponseWriter, ctx context.Context, _ *resil.Guard) {
			rows := bufio.NewWriter(w)
			defer rows.Flush()
			fmt.Fprint(rows, "a part")
			<-ctx.Done()
		}, timeout},
		"gives the length of a part afterwards": {func(w http.ResponseWriter, ctx context.Context, _ *resil.Guard) {
			fmt.Fprint(w, "part")
			<-ctx.Done()
			w.Header().Set("Content-Length", "4")
		}, broken},
		"has given its status": {func(w http.ResponseWriter, ctx context.Context, _ *resil.Guard) {
			w.WriteHeader(http.StatusCreated)
			<-ctx.Done()
		}, broken},
		"has flushed a part": {func(w http.ResponseWriter, ctx context.Context, _ *resil.Guard) {
			fmt.Fprint(w, "[1")
			w.(http.Flusher).Flush()
			<-ctx.Done()
			fmt.Fprint(w, "]")
		}, broken},
		"has written all that it announced": {func(w http.ResponseWriter, ctx context.Context, _ *resil.Guard) {
			w.Header().Set("Content-Length", "3")
			fmt.Fprint(w, "all")
			<-ctx.Done()
		}, "200 all"},
		"has answered 204": {func(w http.ResponseWriter, ctx context.Context, _ *resil.Guard) {
			w.WriteHeader(http.StatusNoContent)
			<-ctx.Done()
		}, "204 "},
		"never looks": {func(w http.ResponseWriter, _ context.Context, _ *resil.Guard) {
			fmt.Fprint(w, "slow ")
			time.Sleep(time.Minute)
			fmt.Fprint(w, "but whole")
		}, "200 slow but whole"},
		"falls back": {func(w http.ResponseWriter, ctx context.Context, g *resil.Guard) {
			got, _ := resil.DoOr(ctx, g, func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() }, resil.Default("popular"))
			fmt.Fprint(w, got)
		}, "200 popular"},
		"answers for itself": {func(w http.ResponseWriter, ctx context.Context, _ *resil.Guard) {
			<-ctx.Done()
			w.WriteHeader(http.StatusAccepted)
		}, "202 "},
	} {
		for _, around := range []func(http.Handler) http.Handler{nothing, recovering, hiding} {
			synctest.Test(t, func(t *testing.T) {
				rig := guardtest.New(t, resil.Policy{Timeout: time.Hour})
				l := behind(t, rig, around, func(w http.ResponseWriter, r *http.Request) { c.handle(w, r.Context(), rig.Guard) })
				got := broken
				if resp, err := l.client.Get(l.url); err == nil {
					if body, err := io.ReadAll(resp.Body); err == nil {
						got = fmt.Sprint(resp.StatusCode, " ", string(body), resp.Header.Get("Cache-Control"))
					}
				}
				if got != c.want {
					t.Errorf("one that %s gave %q, want %q", name, got, c.want)
				}
				synctest.Wait()
				if errs := rig.Read()["request_errors_total"]; (errs == 1) != (c.want[0] != '2') {
					t.Errorf("one that %s counted as %v errors", name, errs)
				}
			})
		}
	}
}

func TestEventStreamOutlastsTheLimitOrIsBrokenOff(t *testing.T) {
	for _, c := range []struct {
		accept, kind string
		whole        bool
	}{{"text/event-stream", "text/event-stream", true}, {"*/*", "text/event-stream", false}, {"text/event-stream", "text/csv", false}} {
		synctest.Test(t, func(t *testing.T) {
			l := behind(t, guardtest.New(t, resil.Policy{}), nothing, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", c.kind)
				for i := 0; i < 100 && r.Context().Err() == nil; i++ {
					fmt.Fprint(w, "x")
					w.(http.Flusher).Flush()
					time.Sleep(time.Second)
				}
			})
			if _, body, err := l.fetch(l.request(t.Context(), "GET", nil, "Accept", c.accept)); (err == nil) != c.whole || c.whole && len(body) != 100 {
				t.Errorf("%+v: got %d events and %v", c, len(body), err)
			}
		})
	}
}

func TestUpgradedConnectionOutlastsBothEndsLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := guardtest.New(t, resil.Policy{})
		h := serving(t, rig, resil.Limits{}, func(w http.ResponseWriter, r *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			time.Sleep(time.Hour)
			fmt.Fprint(conn, r.Context().Err())
		})
		l, _ := overPipes(t, resil.Policy{}, func(_ int, w http.ResponseWriter, r *http.Request) { h.ServeHTTP(w, r) })
		if status, got, err := l.fetch(l.request(t.Context(), "GET", nil, "Connection", "Upgrade", "Upgrade", "websocket")); got != "<nil>" {
			t.Errorf("got %d %q %v", status, got, err)
		}
		synctest.Wait()
		rig.Expect(series{"request_errors_total": 0, "request_duration_seconds_count": 0, "requests_abandoned_total": 0})
	})
}

// raw sends text over TCP to the middleware, and returns the answer's body.
func raw(t *testing.T, limits resil.Limits, next http.HandlerFunc, text string) (string, error) {
	server := httptest.NewServer(serving(t, guardtest.New(t, resil.Policy{}), limits, next))
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, text)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

func TestResponseToHTTP10IsResetWhenCutShort(t *testing.T) {
	got, err := raw(t, resil.Limits{Timeout: 200 * ms}, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "a part")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}, "GET / HTTP/1.0\r\n\r\n")
	if err == nil {
		t.Errorf("%q arrived as the whole", got)
	}
}

func TestUnannouncedRequestTrailerArrives(t *testing.T) {
	got, err := raw(t, resil.Limits{}, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadAll(r.Body)
		fmt.Fprint(w, r.Trailer.Get("Sum"))
	}, "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\nSum: 12\r\n\r\n")
	if got != "12" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestUploadLeavesNoTemporaryFile(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	var form bytes.Buffer
	parts := multipart.NewWriter(&form)
	file, _ := parts.CreateFormFile("f", "video")
	fmt.Fprint(file, strings.Repeat("x", 5000))
	parts.Close()
	r := httptest.NewRequest(http.MethodPost, "/", &form)
	r.Header.Set("Content-Type", parts.FormDataContentType())
	var during []os.DirEntry
	serving(t, guardtest.New(t, resil.Policy{}), resil.Limits{}, func(_ http.ResponseWriter, r *http.Request) {
		_ = r.ParseMultipartForm(100)
		during, _ = os.ReadDir(dir)
	}).ServeHTTP(httptest.NewRecorder(), r)
	if after, _ := os.ReadDir(dir); len(during) != 1 || len(after) != 0 {
		t.Errorf("there were %d files in the handler, and %d after it", len(during), len(after))
	}
}

func TestWriterHasTheSameInterfacesAsWithout(t *testing.T) {
	list := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, flusher := w.(http.Flusher)
		_, hijacker := w.(http.Hijacker)
		_, pusher := w.(http.Pusher)
		_, readerFrom := w.(io.ReaderFrom)
		_, stringWriter := w.(io.StringWriter)
		_, notifier := w.(interface{ CloseNotify() <-chan bool })
		fmt.Fprint(w, flusher, hijacker, pusher, readerFrom, stringWriter, notifier)
	})
	for _, http2 := range []bool{false, true} {
		var got []string
		for _, h := range []http.Handler{list, serving(t, guardtest.New(t, resil.Policy{}), resil.Limits{}, list)} {
			server := httptest.NewUnstartedServer(h)
			server.EnableHTTP2 = http2
			server.StartTLS()
			_, body, _ := (&link{t: t, client: server.Client(), url: server.URL}).get(t.Context())
			server.Close()
			got = append(got, body)
		}
		if got[0] != got[1] || got[0] == "" {
			t.Errorf("with HTTP/2 %v: %q without the middleware, and %q with it", http2, got[0], got[1])
		}
	}
}

func TestOnlyATrustedCallerRaisesItsPriority(t *testing.T) {
	for _, c := range []struct {
		trusted     bool
		asked, want string
	}{{false, "high", "normal"}, {false, "low", "low"}, {true, "high", "high"}, {true, "", "normal"}} {
		r, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		r.Header.Set("X-Request-Priority", c.asked)
		server, _ := resil.NewRegistry("orders").Server(resil.Limits{TrustCallers: c.trusted})
		resilhttp.Handler(server, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, resil.PriorityOf(r.Context()))
		})).ServeHTTP(w, r)
		if w.Body.String() != c.want {
			t.Errorf("%+v: got %s", c, w.Body)
		}
	}
}

func TestRequestsAreTimedAndCountedInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := guardtest.New(t, resil.Policy{})
		go serve(serving(t, rig, resil.Limits{}, func(http.ResponseWriter, *http.Request) { time.Sleep(2 * time.Second) }), "")
		time.Sleep(time.Second)
		rig.Expect(series{"requests_in_flight": 1, "request_duration_seconds_count": 0})
		time.Sleep(time.Minute)
		rig.Expect(series{"requests_in_flight": 0, "request_duration_seconds_count": 1, "request_duration_seconds_sum": 2})
	})
}

func TestClientErrorsAreCountedApart(t *testing.T) {
	rig := guardtest.New(t, resil.Policy{})
	for _, status := range []int{200, 304, 401, 404, 500} {
		serve(serving(t, rig, resil.Limits{}, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }), "")
	}
	rig.Expect(series{"requests_total": 5, "request_errors_total": 1, "request_client_errors_total": 2})
}

func TestErrorAfterTheCallerHungUpIsNotTheServices(t *testing.T) {
	rig := guardtest.New(t, resil.Policy{})
	ctx, hangUp := context.WithCancel(t.Context())
	serving(t, rig, resil.Limits{}, func(w http.ResponseWriter, _ *http.Request) {
		hangUp()
		w.WriteHeader(http.StatusInternalServerError)
	}).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	rig.Expect(series{"requests_total": 1, "request_errors_total": 0})
}
