// Package analyzer measures what it costs to judge one snapshot of a fleet.
package analyzer

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape"
)

// realInstance reads one guard after a second of calls, to be copied all over the fleet.
func realInstance(b *testing.B) scrape.Instance {
	registry := resil.NewRegistry("caller")
	guard, err := registry.Guard("dependency", resil.Policy{
		Retry: resil.Retry{Attempts: 3}, Breaker: resil.Breaker{Window: 30}, Bulkhead: resil.Bulkhead{Size: 100},
	})
	if err != nil {
		b.Fatal(err)
	}
	server := httptest.NewServer(registry.Handler())
	defer server.Close()
	feed, err := scrape.Open(scrape.Config{Sources: []string{server.URL + "/metrics"}})
	if err != nil {
		b.Fatal(err)
	}
	defer feed.Close()
	for {
		snapshot, err := feed.Next(b.Context())
		if err != nil {
			b.Fatal(err)
		}
		if len(snapshot.Edges) > 0 && snapshot.Edges[0].Instances[0].Step.Arrivals.Or(0) > 0 {
			return snapshot.Edges[0].Instances[0]
		}
		var calls sync.WaitGroup
		for range 200 {
			time.Sleep(2 * time.Millisecond)
			calls.Go(func() {
				_, _ = resil.Do(b.Context(), guard, func(context.Context) (bool, error) {
					time.Sleep(rand.N(50 * time.Millisecond))
					return true, nil
				})
			})
		}
		calls.Wait()
	}
}

// fleet has services of ten guards each.
func fleet(in scrape.Instance, services, replicas int) *scrape.Snapshot {
	s := &scrape.Snapshot{At: in.At}
	for service := range services {
		for guard := range 10 {
			target := fmt.Sprintf("s%03d", service+1+guard)
			edge := scrape.Edge{Caller: fmt.Sprintf("s%03d", service), Dependency: target, Target: target}
			for replica := range replicas {
				in.Source = fmt.Sprint(edge.Caller, "-", replica)
				edge.Instances = append(edge.Instances, in)
			}
			s.Edges = append(s.Edges, edge)
		}
	}
	return s
}

func heapMegabytes() float64 {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return float64(memory.HeapAlloc) / 1e6
}

// BenchmarkObserve reports the heap before and after its run, to show that it is flat.
func BenchmarkObserve(b *testing.B) {
	in := realInstance(b)
	for _, size := range [][2]int{{2, 10}, {20, 10}, {200, 1}} {
		services, replicas := size[0], size[1]
		b.Run(fmt.Sprintf("%d_rows_%d_instances", 10*services, 10*services*replicas), func(b *testing.B) {
			analyzer, snapshot := diagnose.NewAnalyzer(), fleet(in, services, replicas)
			observe := func() {
				snapshot.At = snapshot.At.Add(time.Second)
				for _, edge := range snapshot.Edges {
					for i := range edge.Instances {
						edge.Instances[i].At = snapshot.At
					}
				}
				if r := analyzer.Observe(snapshot); len(r.Dependencies) != 10*services {
					b.Fatalf("%d rows", len(r.Dependencies))
				}
			}
			// Five minutes fill every history.
			for range 310 {
				observe()
			}
			before := heapMegabytes()
			b.ReportAllocs()
			for b.Loop() {
				observe()
			}
			b.ReportMetric(before, "MB-before")
			b.ReportMetric(heapMegabytes(), "MB-after")
			runtime.KeepAlive(analyzer)
		})
	}
}
