package sizing_test

import (
	"context"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// traffic says when calls arrive and how long they take, in seconds.
type traffic struct {
	// gaps starts a sequence of the times between arrivals.
	gaps  func(*rand.Rand) func() float64
	takes func(*rand.Rand) float64
}

func independent(rate float64) func(*rand.Rand) func() float64 { return inBursts(rate, 1) }

func inBursts(rate float64, size int) func(*rand.Rand) func() float64 {
	return bursts(func(*rand.Rand) int { return size }, func(r *rand.Rand) float64 { return r.ExpFloat64() * float64(size) / rate })
}

func bursts(size func(*rand.Rand) int, pause func(*rand.Rand) float64) func(*rand.Rand) func() float64 {
	return func(r *rand.Rand) func() float64 {
		left := 0
		return func() float64 {
			if left--; left > 0 {
				return 0
			}
			left = size(r)
			return pause(r)
		}
	}
}

// inWaves switches between two rates, and stays at each for about dwell.
func inWaves(low, high, dwell float64) func(*rand.Rand) func() float64 {
	return func(r *rand.Rand) func() float64 {
		rate, other := low, high
		return func() (gap float64) {
			for {
				gap += r.ExpFloat64() / (rate + 1/dwell)
				if r.Float64()*(rate+1/dwell) < rate {
					return gap
				}
				rate, other = other, rate
			}
		}
	}
}

func always(seconds float64) func(*rand.Rand) float64 {
	return func(*rand.Rand) float64 { return seconds }
}

func lognormal(mean, sigma float64) func(*rand.Rand) float64 {
	return func(r *rand.Rand) float64 { return mean * math.Exp(sigma*r.NormFloat64()-sigma*sigma/2) }
}

func rarely(share, slow float64, usual func(*rand.Rand) float64) func(*rand.Rand) float64 {
	return func(r *rand.Rand) float64 {
		if r.Float64() < share {
			return slow
		}
		return usual(r)
	}
}

func inSeconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// sizingRig is one real guard on a fake clock, read by the real scraper.
type sizingRig struct {
	t        *testing.T
	ctx      context.Context
	running  sync.WaitGroup
	random   *rand.Rand
	interval time.Duration
	stop     context.CancelFunc // the traffic

	mu       sync.Mutex
	registry *resil.Registry
	guard    *resil.Guard

	feed     scrape.Feed
	analyzer *diagnose.Analyzer
}

func withRig(t *testing.T, seed uint64, policy resil.Policy, run func(*testing.T, *sizingRig)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(context.Background())
		r := &sizingRig{t: t, ctx: ctx, random: rand.New(rand.NewPCG(seed, 1)), interval: time.Second, stop: func() {}}
		defer r.running.Wait()
		defer cancel()
		defer r.closeResiltop()
		r.start(policy)
		run(t, r)
	})
}

// start starts the service, or restarts it.
func (r *sizingRig) start(policy resil.Policy) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var err error
	r.registry = resil.NewRegistry("risk", resil.WithLog(slog.New(slog.DiscardHandler)))
	if r.guard, err = r.registry.Guard("credit", policy); err != nil {
		r.t.Fatal(err)
	}
}

// drive replaces the traffic. Calls in flight go on.
func (r *sizingRig) drive(tr traffic) {
	r.stop()
	ctx, stop := context.WithCancel(r.ctx)
	r.stop = stop
	random := rand.New(rand.NewPCG(r.random.Uint64(), 2))
	gap := tr.gaps(random)
	// Callers are used again, as a new goroutine costs more than its call.
	idle := make(chan time.Duration)
	r.running.Go(func() {
		defer close(idle)
		for time.Sleep(inSeconds(gap())); ctx.Err() == nil; time.Sleep(inSeconds(gap())) {
			takes := inSeconds(tr.takes(random))
			select {
			case idle <- takes:
			default:
				r.running.Go(func() {
					for more := true; more; takes, more = <-idle {
						r.call(takes)
					}
				})
			}
		}
	})
}

func (r *sizingRig) call(takes time.Duration) {
	r.mu.Lock()
	guard := r.guard
	r.mu.Unlock()
	// The guard counts the errors.
	_, _ = resil.Do(context.Background(), guard, func(ctx context.Context) (bool, error) {
		if deadline, _ := ctx.Deadline(); time.Until(deadline) <= takes {
			<-ctx.Done()
			return false, ctx.Err()
		}
		time.Sleep(takes)
		return true, nil
	}, resil.Idempotent())
}

// RoundTrip serves the metrics page.
func (r *sizingRig) RoundTrip(request *http.Request) (*http.Response, error) {
	r.mu.Lock()
	registry := r.registry
	r.mu.Unlock()
	request = request.Clone(request.Context())
	request.Header.Del("Accept-Encoding") // only to save time
	page := httptest.NewRecorder()
	registry.Handler().ServeHTTP(page, request)
	return page.Result(), nil
}

// watch opens resiltop if it is not open, and gives each row for that long.
func (r *sizingRig) watch(seconds float64, each func(diagnose.Dependency)) diagnose.Dependency {
	if r.feed == nil {
		var err error
		r.analyzer = diagnose.NewAnalyzer()
		r.feed, err = scrape.Open(scrape.Config{Sources: []string{"http://risk.test/metrics"}, Interval: r.interval, Window: max(5*time.Second, r.interval), Transport: r})
		if err != nil {
			r.t.Fatal(err)
		}
	}
	var row diagnose.Dependency
	for end := time.Now().Add(inSeconds(seconds)); time.Now().Before(end); {
		snapshot, err := r.feed.Next(r.ctx)
		if err != nil {
			r.t.Fatal(err)
		}
		if rows := r.analyzer.Observe(snapshot).Dependencies; len(rows) > 0 {
			if row = rows[0]; each != nil {
				each(row)
			}
		}
	}
	return row
}

func (r *sizingRig) after(seconds float64) *sizing.Sizes { return r.watch(seconds, nil).Sizing }

func (r *sizingRig) closeResiltop() {
	if r.feed != nil {
		_ = r.feed.Close()
		r.feed = nil
	}
}
