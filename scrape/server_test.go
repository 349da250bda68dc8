package scrape

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// network serves hosts in process, so that a test can run on a fake clock.
type network map[string]http.HandlerFunc

func (n network) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	n[req.URL.Hostname()](w, req)
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	return w.Result(), nil
}

// service is a service whose one guard ends calls at an even rate.
type service struct {
	started time.Time
	rate    float64
	// ageless leaves out the start time and the uptime.
	ageless bool
}

func (p *service) serve(w http.ResponseWriter, _ *http.Request) {
	const labels = `caller="orders",dependency="risk"`
	uptime := time.Since(p.started).Seconds()
	fmt.Fprintf(w, "resil_calls_total{%s,outcome=\"success\"} %v\n", labels, uptime*p.rate)
	fmt.Fprintf(w, "resil_requests_total{caller=\"orders\"} %v\n", 2*uptime*p.rate)
	if !p.ageless {
		fmt.Fprintf(w, "resil_start_time_seconds{%s} %d\nresil_uptime_seconds{%[1]s} %[3]v\n", labels, p.started.Unix(), uptime)
	}
}

func running(rate float64) *service {
	return &service{started: time.Now().Add(-time.Minute), rate: rate}
}

func static(page string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) }
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func open(t *testing.T, cfg Config) Feed {
	t.Helper()
	feed, err := Open(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = feed.Close() })
	return feed
}

// advance returns the nth snapshot from now.
func advance(t *testing.T, feed Feed, n int) (snap *Snapshot) {
	t.Helper()
	for range n {
		var err error
		if snap, err = feed.Next(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	return snap
}

// until returns the first snapshot that meets a condition.
func until(t *testing.T, feed Feed, done func(*Snapshot) bool) *Snapshot {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for last := new(Snapshot); ; {
		snap, err := feed.Next(ctx)
		if err != nil {
			t.Fatalf("%v; the last snapshot was %+v", err, last)
		}
		if last = snap; done(snap) {
			return snap
		}
	}
}

// drain returns every snapshot of a feed that ends.
func drain(t *testing.T, feed Feed) (all []*Snapshot) {
	t.Helper()
	for {
		snap, err := feed.Next(t.Context())
		if errors.Is(err, io.EOF) {
			return all
		}
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, snap)
	}
}

func once(t *testing.T, cfg Config) *Snapshot {
	t.Helper()
	cfg.Once = true
	all := drain(t, open(t, cfg))
	return all[len(all)-1]
}

func save(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func only(t *testing.T, snap *Snapshot) *Instance {
	t.Helper()
	if len(snap.Edges) != 1 || len(snap.Edges[0].Instances) != 1 {
		t.Fatalf("want one instance of one edge, got %+v", snap)
	}
	return &snap.Edges[0].Instances[0]
}

func rate(in *Instance) Value { return in.Window.Rate(in.Window.Arrivals) }

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q does not say %q", got, part)
		}
	}
}
