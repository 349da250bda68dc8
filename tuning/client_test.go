package tuning_test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/tuning"
)

const adminToken = "open-sesame-123"

func adminClient(t *testing.T, config tuning.ClientConfig) *tuning.Client {
	config.Token = adminToken + "\n"
	client, err := tuning.NewClient(config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// cannedAnswer is a transport that dials nothing.
type cannedAnswer struct {
	status   int
	header   http.Header
	body     string
	requests []*http.Request
}

func (c *cannedAnswer) RoundTrip(r *http.Request) (*http.Response, error) {
	c.requests = append(c.requests, r)
	return &http.Response{StatusCode: c.status, Header: c.header, Body: io.NopCloser(strings.NewReader(c.body))}, nil
}

func TestAdminURLIsBesideTheMetrics(t *testing.T) {
	for source, want := range map[string]string{
		"orders:9101":                         "http://orders:9101/resil/",
		":9101":                               "http://localhost:9101/resil/",
		"[::1]:9101/metrics":                  "http://[::1]:9101/resil/",
		"https://me:pw@orders/metrics/?a=b#c": "https://orders/resil/",
		"http://proxy/orders/metrics":         "http://proxy/orders/resil/",
		"http://orders/internal/resil/":       "http://orders/internal/resil/",
	} {
		if got, err := tuning.AdminURL(source); err != nil || got.String() != want {
			t.Errorf("%s gave %v, %v; want %s", source, got, err, want)
		}
	}
	for _, source := range []string{"", "/tmp/page.prom", "ftp://orders", "http://me:pw@orders:port"} {
		if got, err := tuning.AdminURL(source); err == nil || strings.Contains(err.Error(), "pw") {
			t.Errorf("%q gave %v, %v", source, got, err)
		}
	}
}

func TestTokenGoesOverPlainHTTPOnlyToLoopback(t *testing.T) {
	for _, c := range []struct {
		source      string
		allow, sent bool
	}{
		{"127.0.0.1:1", false, true},
		{"[::1]:1", false, true},
		{"localhost:1", false, true},
		{"https://orders.invalid/metrics", false, true},
		{"orders.invalid:1", false, false},
		{"HTTP://192.0.2.1:1/metrics", false, false},
		{"localhost.invalid:1", false, false},
		{"http://localhost@orders.invalid:1", false, false},
		{"orders.invalid:1", true, true},
	} {
		network := &cannedAnswer{status: http.StatusOK, header: http.Header{resiladmin.Header: {"1"}}, body: "{}"}
		_, err := adminClient(t, tuning.ClientConfig{Transport: network, AllowHTTP: c.allow}).Service(t.Context(), c.source)
		if (len(network.requests) == 1) != c.sent || !c.sent && !strings.Contains(fmt.Sprint(err), "--allow-http") {
			t.Errorf("%+v: %d requests, %v", c, len(network.requests), err)
		}
	}
}

func TestClientExplainsOddAnswersWithoutTheToken(t *testing.T) {
	admin := http.Header{resiladmin.Header: {"1"}}
	for want, network := range map[string]*cannedAnswer{
		"does not follow":         {status: http.StatusTemporaryRedirect, header: http.Header{"Location": {"/elsewhere"}}},
		"must mount AdminHandler": {status: http.StatusNotFound},
		"200, but not as":         {status: http.StatusOK, body: "{}"},
		"may have been made":      {status: http.StatusOK, header: admin, body: `{"id":`},
		"bad [token]":             {status: http.StatusUnauthorized, header: admin, body: `{"reason": "unauthorized", "message": "bad ` + adminToken + `"}`},
	} {
		_, err := adminClient(t, tuning.ClientConfig{Transport: network}).Apply(t.Context(), "localhost:1", resiladmin.Change{})
		if !strings.Contains(fmt.Sprint(err), want) || len(network.requests) != 1 {
			t.Errorf("got %v after %d requests, want %q", err, len(network.requests), want)
		}
	}
}

func TestClientChangesAndUndoesOverTLS(t *testing.T) {
	const name = "db/a&b=c d"
	registry := resil.NewRegistry("orders")
	guard, _ := registry.Guard(name, resil.Policy{Bulkhead: resil.Bulkhead{Size: 40}})
	admin, _ := registry.AdminHandler(adminToken, resil.AdminLog(slog.New(slog.DiscardHandler)))
	server := httptest.NewTLSServer(admin)
	defer server.Close()
	client := adminClient(t, tuning.ClientConfig{Operator: "on-call", TLS: server.Client().Transport.(*http.Transport).TLSClientConfig})

	state, err := client.State(t.Context(), server.URL, name)
	if err != nil {
		t.Fatal(err)
	}
	change := resiladmin.Change{Dependency: name, Set: map[string]string{"bulkhead.size": "60"}, Version: state.Version}
	made, err := client.Apply(t.Context(), server.URL, change)
	if err != nil || guard.Policy().Bulkhead.Size != 60 || made.After.Overrides[0].Operator != "on-call" {
		t.Fatalf("got %+v, %v", made, err)
	}
	_, err = client.Apply(t.Context(), server.URL, change)
	if refusal, ok := errors.AsType[*resiladmin.Refusal](err); !ok || refusal.Reason != resiladmin.Stale {
		t.Errorf("an old version gave %v", err)
	}
	if _, err := client.Apply(t.Context(), server.URL, resiladmin.Change{Dependency: name, Undo: made.ID}); err != nil || guard.Policy().Bulkhead.Size != 40 {
		t.Errorf("undo left %s, %v", guard.Policy(), err)
	}
}

func FuzzAdminURL(f *testing.F) {
	f.Add("https://me:pw@orders:9101/a/../metrics?a=b#c")
	f.Add(":9101")
	f.Fuzz(func(t *testing.T, source string) {
		admin, err := tuning.AdminURL(source)
		if err != nil {
			return
		}
		// tune prints this URL and then asks it, so it must lead to itself.
		if again, err := tuning.AdminURL(admin.String()); err != nil || again.String() != admin.String() || admin.User != nil {
			t.Errorf("%q gave %s, and that gives %v, %v", source, admin, again, err)
		}
	})
}
