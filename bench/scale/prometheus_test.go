//go:build linux

package scale

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning"
)

var targets = flag.Int("targets", 200, "services that Prometheus scrapes")

const scrapeInterval = 15 * time.Second

func startPrometheus(b *testing.B, urls []string) (address string) {
	dir := b.TempDir()
	config := filepath.Join(dir, "prometheus.yml")
	hosts := strings.ReplaceAll(strings.Join(urls, ","), "http://", "")
	text := fmt.Sprintf("scrape_configs: [{job_name: fleet, scrape_interval: %v, static_configs: [{targets: [%s]}]}]", scrapeInterval, hosts)
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		b.Fatal(err)
	}
	address = testprog.FreeAddress(b)
	testprog.Serve(b, address, "prometheus", "--web.listen-address="+address, "--config.file="+config, "--storage.tsdb.path="+dir)
	return address
}

// BenchmarkPrometheus follows a fleet through a real Prometheus, whose own cost
// is left out. One iteration is one refresh, of 5 s.
func BenchmarkPrometheus(b *testing.B) {
	cfg := scrape.Config{Prometheus: startPrometheus(b, startFleet(b, *targets))}
	// It takes 5 s to start on its targets.
	time.Sleep(6*time.Second + scrapeInterval)

	feed, err := scrape.Open(cfg)
	if err != nil {
		b.Fatal(err)
	}
	defer feed.Close()
	analyzer := tuning.NewAnalyzer()
	refresh := func() *tuning.Report {
		snap, err := feed.Next(b.Context())
		if err != nil {
			b.Fatal(err)
		}
		return analyzer.Observe(snap)
	}
	// It reads its history, and then what was scraped meanwhile.
	for range 3 {
		for now := time.Now(); refresh().At.Before(now); {
		}
	}
	before, _ := usage()
	var lag time.Duration
	for b.Loop() {
		r := refresh()
		lag = max(lag, time.Since(r.At))
		if len(r.Dependencies) != *targets*guardsPerService || len(r.Alerts) > 0 {
			b.Fatalf("%d dependencies, and the alerts %+v", len(r.Dependencies), r.Alerts)
		}
	}
	after, peak := usage()
	b.ReportMetric(lag.Seconds(), "s-worst-lag")
	b.ReportMetric((after-before).Seconds()/b.Elapsed().Seconds(), "cores")
	b.ReportMetric(peak, "peak-RSS-MB")
}
