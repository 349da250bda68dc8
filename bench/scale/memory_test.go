//go:build linux

package scale

import (
	"bytes"
	"flag"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

var (
	sourceCount = flag.Int("sources", 2, "sources in the long run")
	runLength   = flag.Duration("length", time.Hour, "simulated length of the long run")
)

// TestMemoryIsFlat runs on a fake clock. One source's guards change their
// names every minute, as if a service came and went.
func TestMemoryIsFlat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := newService("NAME"), time.Now()
		var page atomic.Pointer[[]byte]
		cfg := scrape.Config{Interval: interval, Transport: pages(func(host string) []byte {
			if host == "service-0" {
				host = fmt.Sprint("passing-", int(time.Since(began).Minutes()))
			}
			return bytes.ReplaceAll(*page.Load(), []byte("NAME"), []byte(host))
		})}
		for i := range *sourceCount {
			cfg.Sources = append(cfg.Sources, fmt.Sprintf("http://service-%d/metrics", i))
		}
		feed, err := scrape.Open(cfg)
		if err != nil {
			t.Fatal(err)
		}
		defer feed.Close()

		analyzer, metrics := diagnose.NewAnalyzer(), s.Handler()
		var heaps []float64
		for quarter := range 4 {
			for time.Since(began) < *runLength*time.Duration(quarter+1)/4 {
				s.call(20, 5*time.Millisecond)
				page.Store(new(get(metrics, "text/plain")))
				snap, err := feed.Next(t.Context())
				if err != nil {
					t.Fatal(err)
				}
				analyzer.Observe(snap)
			}
			heaps = append(heaps, liveHeapMB())
		}
		runtime.KeepAlive(analyzer)
		_, peak := usage()
		t.Logf("live heap after each quarter of %v: %.2f MB; peak RSS %.0f MB", *runLength, heaps, peak)
		if heaps[3] > heaps[1]*1.05+0.1 {
			t.Error("the heap grew in the second half")
		}
	})
}

func liveHeapMB() float64 {
	runtime.GC()
	runtime.GC() // empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1e6
}
