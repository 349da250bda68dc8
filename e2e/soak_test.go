//go:build soak && linux

package e2e

import (
	"context"
	"flag"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/resiltop/resiltop/cmd/resiltop/demo"
	"github.com/resiltop/resiltop/fixtures"
	"github.com/resiltop/resiltop/internal/testterm"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tui"
	"github.com/resiltop/resiltop/tuning"
)

var (
	soakMinutes = flag.Int("minutes", 15, "length of the soak, at least 6")
	soakSeed    = flag.Uint64("seed", 1, "seed of the faults")
)

// TestSoak runs the shop, the load and the dashboard together. A minute has
// 45 s of trouble, or every third one a dependency's drills. Calm follows, and
// then resources are measured.
func TestSoak(t *testing.T) {
	books := &books{called: map[string]float64{}, scraped: map[string]float64{}, read: map[string]time.Time{}}
	shop, err := fixtures.Start(fixtures.Config{Trace: books.add, Concurrency: 150})
	check(t, err)
	defer shop.Close()
	settings := fixtures.Sound()
	settings.Recommendations.Bulkhead.Adaptive, settings.Credit.Bulkhead.Adaptive = true, true
	check(t, shop.Apply(settings))
	books.Feed, err = scrape.Open(scrape.Config{Sources: shop.Sources()})
	check(t, err)
	defer books.Close()
	client, err := tuning.NewClient(tuning.ClientConfig{Token: shop.Token()})
	check(t, err)

	var result *load.Result
	running, stop := context.WithCancel(t.Context())
	defer stop()
	group, ctx := errgroup.WithContext(running)
	keys, terminal := openTerminal(t)
	group.Go(func() error { return tui.Run(ctx, tui.Options{Feed: books, Client: client, Terminal: terminal}) })
	group.Go(func() (err error) {
		result, err = load.Run(ctx, demo.UsualTraffic.Plan(shop, load.Forever))
		return err
	})

	c := chaos{t: t, shop: shop, client: client, keys: keys, random: rand.New(rand.NewPCG(*soakSeed, 0))}
	var samples []resources
	var sent load.Tally
	for minute := range *soakMinutes {
		end := time.After(time.Minute)
		if minute%3 == 2 {
			sent.Merge(runDrills(t, shop, client, everyEdge[minute/3%len(everyEdge)]))
		} else {
			c.disturb()
		}
		<-end
		samples = append(samples, measure(t))
		t.Logf("minute %2d: %+v", minute+1, samples[minute])
	}
	stop()
	check(t, group.Wait())
	sent.Merge(&result.Tally)
	t.Logf("%d faults, %d restarts, %d changes", c.faults, c.restarts, c.changes)
	checkFlat(t, samples)
	books.audit(t, &sent)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openTerminal(t *testing.T) (keys io.Writer, terminal tui.Terminal) {
	user, program := testterm.Open(t, 160, 50)
	var reading sync.WaitGroup
	reading.Go(func() { _, _ = io.Copy(io.Discard, user) })
	t.Cleanup(func() {
		program.Close()
		reading.Wait()
	})
	return user, tui.Terminal{Input: program, Output: program}
}

type chaos struct {
	t      *testing.T
	shop   *fixtures.Shop
	client *tuning.Client
	keys   io.Writer
	random *rand.Rand

	faults, restarts, changes int
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func (c *chaos) disturb() {
	for range 15 {
		c.strike()
		time.Sleep(3 * time.Second)
	}
	c.shop.Heal()
}

func (c *chaos) strike() {
	_, err := io.WriteString(c.keys, pick(c.random, "\t", "j", "k", "s", "\r"))
	check(c.t, err)
	switch service := pick(c.random, c.shop.Services()...); c.random.IntN(6) {
	case 0:
		c.restarts++
		check(c.t, service.Restart())
	case 1, 2:
		c.faults++
		service.SetFault(pick(c.random,
			fixtures.Fault{Latency: 300 * time.Millisecond}, fixtures.Fault{Latency: 30 * time.Second},
			fixtures.Fault{Hang: true}, fixtures.Fault{Errors: 0.5}, fixtures.Fault{Drops: 0.3}, fixtures.Fault{Workers: make(fixtures.Workers, 2)}))
	case 3:
		c.shop.Heal()
	default:
		c.changes++
		edge := pick(c.random, [2]string{c.shop.Gateway.URL(), "orders"}, [2]string{c.shop.Gateway.URL(), "recommendations"},
			[2]string{c.shop.Orders.URL(), "risk"}, [2]string{c.shop.Risk.URL(), "credit"})
		set := pick(c.random, map[string]string{"bulkhead.size": strconv.Itoa(1 + c.random.IntN(80))},
			map[string]string{"bulkhead.queue": "20"}, map[string]string{"breaker.force": "open"},
			map[string]string{"degrade": "true"}, map[string]string{"hedge.delay": "80ms"}, map[string]string{"bulkhead.adaptive": pick(c.random, "true", "false")},
			map[string]string{"fault.errors": "1"}, map[string]string{"fault.delay": "450ms"}, map[string]string{"fault.hang": "on"})
		_, err := c.client.Apply(c.t.Context(), edge[0]+"/metrics", resiladmin.Change{Dependency: edge[1], Set: set, TTLSeconds: 8})
		check(c.t, err)
	}
}

type resources struct{ HeapKB, Goroutines, Files int }

func measure(t *testing.T) resources {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	files, err := os.ReadDir("/dev/fd")
	check(t, err)
	return resources{int(memory.HeapAlloc >> 10), runtime.NumGoroutine(), len(files)}
}

// checkFlat compares the last third with the first. Idle connections come and
// go with the faults, so it takes the least of the last and the most of the first.
func checkFlat(t *testing.T, samples []resources) {
	third := len(samples) / 3
	for name, of := range map[string]func(resources) int{
		"heap":       func(r resources) int { return r.HeapKB },
		"goroutines": func(r resources) int { return r.Goroutines },
		"files":      func(r resources) int { return r.Files },
	} {
		byAmount := func(a, b resources) int { return of(a) - of(b) }
		early, late := of(slices.MaxFunc(samples[:third], byAmount)), of(slices.MinFunc(samples[len(samples)-third:], byAmount))
		if late > early+early/10 {
			t.Errorf("%s grew from %d to %d", name, early, late)
		}
	}
}

// books is the dashboard's feed. It adds up what resiltop counts, and what the
// services count over the same stretches.
type books struct {
	scrape.Feed
	ledger
	received        atomic.Int64 // by the gateway
	called, scraped map[string]float64
	read            map[string]time.Time
}

func (b *books) add(e fixtures.Event) {
	if e.Kind == fixtures.Received && e.Service == "gateway" {
		b.received.Add(1)
	}
	if e.Kind == fixtures.Called {
		b.ledger.add(e)
	}
}

func (b *books) Next(ctx context.Context) (*scrape.Snapshot, error) {
	snapshot, err := b.Feed.Next(ctx)
	if err != nil {
		return nil, err
	}
	for _, edge := range snapshot.Edges {
		in := edge.Instances[0]
		// A page arrives a little after it was written, so a step's own length would leave gaps
		// and overlaps between the stretches. From one read to the next, those cancel out.
		if in.Step.Seconds > 0 {
			b.scraped[edge.Dependency] += in.Step.Arrivals.Or(0)
			b.called[edge.Dependency] += b.over(in.At, in.At.Sub(b.read[edge.Dependency]).Seconds(), edge.Dependency).calls
		}
		b.read[edge.Dependency] = in.At
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.entries = slices.DeleteFunc(b.entries, func(e entry) bool { return time.Since(e.at) > 10*time.Second })
	return snapshot, nil
}

func (b *books) audit(t *testing.T, result *load.Tally) {
	received, answered, unsent := b.received.Load(), result.Answered(), result.Unsent()
	t.Logf("loadgen: %d scheduled, %d answered, errors %v, %d not sent; the gateway received %d",
		result.Scheduled, answered, result.Errors, unsent, received)
	// A request that broke with a restart may or may not have arrived.
	if result.Ended() != result.Scheduled || received < answered || received > result.Scheduled-unsent {
		t.Error("loadgen and the gateway disagree")
	}
	for _, edge := range everyEdge {
		t.Logf("%s: its caller counted %.0f calls, and resiltop %.0f", edge, b.called[edge], b.scraped[edge])
		if !(math.Abs(b.scraped[edge]/b.called[edge]-1) < 0.002) {
			t.Errorf("resiltop and the caller of %s disagree", edge)
		}
	}
}
