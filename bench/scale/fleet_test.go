//go:build linux

package scale

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

const (
	interval = 2 * time.Second
	// fleetVariable makes this program serve that many services instead.
	fleetVariable = "SCALE_FLEET"
)

func TestMain(m *testing.M) {
	if n, err := strconv.Atoi(os.Getenv(fleetVariable)); err == nil {
		serveFleet(n)
		return
	}
	os.Exit(m.Run())
}

// serveFleet prints the services' URLs and serves until its input is closed.
func serveFleet(n int) {
	for i := range n {
		s := newService(fmt.Sprint("service-", i))
		metrics := s.Handler()
		fmt.Println(httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.call(40, 0)
			metrics.ServeHTTP(w, r)
		})).URL)
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// startFleet runs the services in another process, so that their cost is not ours.
func startFleet(b *testing.B, n int) (urls []string) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), fmt.Sprint(fleetVariable, "=", n))
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		_ = in.Close()
		_ = cmd.Wait()
	})
	for lines := bufio.NewScanner(out); len(urls) < n && lines.Scan(); {
		urls = append(urls, lines.Text())
	}
	return urls
}

func usage() (cpu time.Duration, peakMB float64) {
	var u syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u)
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()), float64(u.Maxrss) / 1000
}

type byteCount int

func (c *byteCount) Write(p []byte) (int, error) {
	*c += byteCount(len(p))
	return len(p), nil
}

// BenchmarkFleet scrapes real services over loopback and analyses each
// snapshot. Every guard is an edge of its own. One iteration is one refresh.
func BenchmarkFleet(b *testing.B) {
	b.Run("sources=20", func(b *testing.B) { watchFleet(b, 20, false) })
	b.Run("sources=200", func(b *testing.B) { watchFleet(b, 200, false) })
	b.Run("sources=200,recorded", func(b *testing.B) { watchFleet(b, 200, true) })
}

func watchFleet(b *testing.B, sources int, record bool) {
	cfg := scrape.Config{Sources: startFleet(b, sources), Interval: interval}
	var recorded byteCount
	if record {
		cfg.Record = &recorded
	}
	refresh := follow(b, cfg)
	for range 3 {
		refresh()
	}
	recorded = 0
	measure(b, sources, refresh)
	if record {
		b.ReportMetric(float64(recorded)/1000/float64(b.N), "recorded-kB/op")
	}
}

// follow opens a feed, and analyses a snapshot at each refresh.
func follow(b *testing.B, cfg scrape.Config) (refresh func() *diagnose.Report) {
	feed, err := scrape.Open(cfg)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = feed.Close() })
	analyzer := diagnose.NewAnalyzer()
	return func() *diagnose.Report {
		snap, err := feed.Next(b.Context())
		if err != nil {
			b.Fatal(err)
		}
		return analyzer.Observe(snap)
	}
}

func measure(b *testing.B, sources int, refresh func() *diagnose.Report) {
	before, _ := usage()
	var lag time.Duration
	for b.Loop() {
		r := refresh()
		if len(r.Dependencies) != sources*guardsPerService {
			b.Fatalf("%d dependencies, want %d", len(r.Dependencies), sources*guardsPerService)
		}
		if len(r.Alerts) > 0 {
			b.Fatalf("%d alerts, such as: %s", len(r.Alerts), r.Alerts[0].Message)
		}
		lag = max(lag, time.Since(r.At))
	}
	after, peak := usage()
	b.ReportMetric((after-before).Seconds()/b.Elapsed().Seconds(), "cores")
	b.ReportMetric(peak, "peak-RSS-MB")
	b.ReportMetric(lag.Seconds(), "worst-lag-s")
}
