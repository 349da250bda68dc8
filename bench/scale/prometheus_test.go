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
)

var targets = flag.Int("targets", 200, "services that Prometheus scrapes")

const scrapeInterval = 15 * time.Second

// startPrometheus scrapes groups of targets, each a static config in YAML.
func startPrometheus(b *testing.B, groups []string) (address string) {
	dir := b.TempDir()
	config := filepath.Join(dir, "prometheus.yml")
	text := fmt.Sprintf("scrape_configs: [{job_name: fleet, scrape_interval: %v, static_configs: [%s]}]", scrapeInterval, strings.Join(groups, ",\n  "))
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
	hosts := strings.ReplaceAll(strings.Join(startFleet(b, *targets), ","), "http://", "")
	cfg := scrape.Config{Prometheus: startPrometheus(b, []string{"{targets: [" + hosts + "]}"})}
	// It takes 5 s to start on its targets.
	time.Sleep(6*time.Second + scrapeInterval)

	refresh := follow(b, cfg)
	// It reads its history, and then what was scraped meanwhile.
	for range 2 {
		for now := time.Now(); refresh().At.Before(now); {
		}
	}
	measure(b, *targets, refresh)
}
