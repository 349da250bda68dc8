package main

import (
	"context"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/scrape"
)

const haproxyConfig = `
global
  maxconn 400
defaults
  mode http
  retries 2
  timeout connect 1m
  timeout client 1m
  timeout server 1m
frontend front
  bind fd@3
  http-request use-service prometheus-exporter if { path /metrics }
  use_backend %%[path,word(1,/)]
backend flaky
  retry-on 503
  server one %[1]s
backend slow
  timeout queue 100ms
  server one %[1]s maxconn 2
  server two %[1]s maxconn 2
backend dead
  timeout connect 20ms
  server one %[2]s
backend checked
  server one %[2]s check inter 20ms
`

// startHAProxy hands over a listening socket: a port that is only known to be
// free can be taken before HAProxy binds it.
func startHAProxy(t *testing.T, config string) (address string) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	cmd := exec.CommandContext(t.Context(), testprog.Find(t, "haproxy"), "-db", "-f", savedAs(t, "haproxy.cfg", config))
	cmd.ExtraFiles, cmd.Stderr = []*os.File{socket}, t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return listener.Addr().String()
}

func TestARealHAProxyAgreesWithItsBackends(t *testing.T) {
	t.Parallel()
	var flakyGot, flakyAnswered, slowGot atomic.Int64
	backends := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/slow":
			slowGot.Add(1)
			time.Sleep(200 * time.Millisecond)
		case flakyGot.Add(1)%2 == 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			flakyAnswered.Add(1)
		}
	}))
	defer backends.Close()
	// Nothing listens on the near end of a connection, and nothing else can take its port.
	held, err := net.Dial("tcp", backends.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	address := startHAProxy(t, fmt.Sprintf(haproxyConfig, backends.Listener.Addr(), held.LocalAddr()))

	// One window holds the whole run, so that the figures can be exact.
	flags := sourceFlags{config: scrape.Config{Interval: 100 * time.Millisecond, Window: time.Hour, Timeout: time.Minute}}
	watch := watchThrough(t, &flags, address)
	watch.until(func(r *diagnose.Report) bool { return slices.Contains(alertKindsOn(r, "checked"), "breaker_open") })

	plan := load.Plan{Stages: []load.Stage{load.Hold(300, 2*time.Second)}, InOrder: true, Connections: 200, Timeout: time.Minute}
	for _, name := range []string{"flaky", "slow", "dead", "checked"} {
		plan.Requests = append(plan.Requests, load.Request{URL: "http://" + address + "/" + name})
	}
	const each = 150
	var ended atomic.Pointer[time.Time]
	go func() {
		if result, err := load.Run(t.Context(), plan); err != nil || result.Answered() != 4*each {
			t.Errorf("the load gave %+v, %v", result, err)
		}
		ended.Store(new(time.Now()))
	}()
	var saturated bool
	watch.until(func(r *diagnose.Report) bool {
		saturated = saturated || slices.Contains(alertKindsOn(r, "slow"), "bulkhead_saturated")
		return ended.Load() != nil && watch.snap.Sources[0].LastRead.After(ended.Load().Add(200*time.Millisecond))
	})

	report, seconds := watch.report, watch.snap.Edges[0].Instances[0].Window.Seconds
	flaky, slow, dead, checked := rowOf(t, report, "flaky"), rowOf(t, report, "slow"), rowOf(t, report, "dead"), rowOf(t, report, "checked")
	for _, c := range []struct {
		what      string
		got, want float64
	}{
		{"flaky's calls", flaky.Rate.Or(-1) * seconds, each},
		{"flaky's amplification", flaky.Amplification.Or(-1), float64(flakyGot.Load()) / each},
		{"flaky's successes", (1 - flaky.ErrorShare.Or(-1)) * each, float64(flakyAnswered.Load())},
		{"slow's size", slow.Bulkhead.Size.Or(-1), 4},
		{"slow's rejections", slow.Bulkhead.RejectRate.Or(-1) * seconds, float64(each - slowGot.Load())},
		{"slow's amplification", slow.Amplification.Or(-1), 1},
		{"dead's errors", dead.ErrorShare.Or(-1), 1},
		{"dead's amplification", dead.Amplification.Or(-1), 3},
		{"dead's rejections", dead.Bulkhead.RejectRate.Or(-1), 0},
		{"checked's refusals", checked.Outcomes["rejected_open"] * seconds, each},
	} {
		if t.Logf("%s: %.3f, counted %.3f", c.what, c.got, c.want); math.Abs(c.got-c.want) > 0.03*c.want {
			t.Errorf("%s: got %v, want %v", c.what, c.got, c.want)
		}
	}
	if !saturated || !flaky.Bulkhead.Unlimited || flaky.Breaker != nil || slow.P99Seconds.IsKnown() {
		t.Errorf("saturated %v; flaky %+v; slow %+v", saturated, flaky, slow)
	}
}

// analysedFeed follows a feed as the dashboard does.
type analysedFeed struct {
	t        *testing.T
	feed     scrape.Feed
	analyzer *diagnose.Analyzer
	snap     *scrape.Snapshot
	report   *diagnose.Report
}

func watchThrough(t *testing.T, flags *sourceFlags, sources ...string) *analysedFeed {
	feed, err := flags.open(sources)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = feed.Close() })
	return &analysedFeed{t: t, feed: feed, analyzer: diagnose.NewAnalyzer()}
}

func (a *analysedFeed) until(done func(*diagnose.Report) bool) {
	a.t.Helper()
	ctx, cancel := context.WithTimeout(a.t.Context(), longestWait)
	defer cancel()
	for {
		snap, err := a.feed.Next(ctx)
		if err != nil {
			a.t.Fatalf("%v; the last report was %+v", err, a.report)
		}
		if a.snap, a.report = snap, a.analyzer.Observe(snap); done(a.report) {
			return
		}
	}
}

func TestARealHAProxyInMaintenanceIsDownAndNotShortOfSlots(t *testing.T) {
	t.Parallel()
	address := startHAProxy(t, haproxyConfig[:strings.Index(haproxyConfig, "  use_backend")]+`
  default_backend parked
backend parked
  server one 127.0.0.1:9 maxconn 5 disabled
  server two 127.0.0.1:9 maxconn 5 disabled
`)
	for _, query := range []string{"", "?scope=backend"} {
		flags := sourceFlags{config: scrape.Config{Interval: 100 * time.Millisecond, Window: time.Hour, Timeout: time.Minute}}
		watchThrough(t, &flags, "http://"+address+"/metrics"+query).until(func(r *diagnose.Report) bool {
			if resp, err := http.Get("http://" + address); err == nil {
				_ = resp.Body.Close()
			}
			kinds := alertKindsOn(r, "parked")
			if slices.Contains(kinds, "bulkhead_saturated") {
				t.Errorf("%q gave %v", query, kinds)
			}
			return slices.Contains(kinds, "breaker_open") && r.Dependencies[0].ErrorShare.Or(0) > 0.9
		})
	}
}
