//go:build unix

package resilhttp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
	"github.com/resiltop/resiltop/resil/resilhttp"
)

func TestIdleConnectionThatTheServerClosedIsNoFailure(t *testing.T) {
	for _, start := range []func(http.Handler) *httptest.Server{httptest.NewServer, httptest.NewTLSServer} {
		l := &link{Rig: guardtest.New(t, resil.Policy{Timeout: 30 * time.Second}), t: t}
		server := start(l.counting(func(_ int, w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))
		defer server.Close()
		l.client, l.url = &http.Client{Transport: resilhttp.Transport(l.Guard, server.Client().Transport)}, server.URL
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
			if info.Reused {
				server.CloseClientConnections()
			}
		}})
		const rounds = 10
		for range rounds {
			for method, payload := range map[string]string{"GET": "", "POST": "charge"} {
				if _, echo, err := l.fetch(l.request(ctx, method, strings.NewReader(payload))); echo != payload || err != nil {
					t.Errorf("%s %s gave %q, %v", method, l.url, echo, err)
				}
			}
		}
		if hits := l.hits.Load(); hits != 2*rounds {
			t.Errorf("the server got %d requests, want %d", hits, 2*rounds)
		}
		if _, _, err := l.fetch(l.request(ctx, "POST", io.MultiReader(strings.NewReader("read once")))); err == nil {
			t.Error("a body that cannot be read twice was sent")
		}
		l.Expect(series{"attempt_failures_total": 0, "calls_total{failure}": 1})
	}
}
