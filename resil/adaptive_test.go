package resil_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
)

// workers is a dependency that serves calls in order, even those whose callers have left.
type workers struct {
	mu    sync.Mutex
	free  []time.Time
	takes time.Duration
}

func newWorkers(n int) *workers { return &workers{free: make([]time.Time, n), takes: 50 * ms} }

func (w *workers) change(n int, takes time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.free, w.takes = append(w.free, make([]time.Time, n)...)[:n], takes
}

func (w *workers) serve(ctx context.Context) (int, error) {
	w.mu.Lock()
	first := 0
	for i, at := range w.free {
		if at.Before(w.free[first]) {
			first = i
		}
	}
	wait := max(time.Until(w.free[first]), 0) + w.takes
	w.free[first] = time.Now().Add(wait)
	w.mu.Unlock()
	return taking(wait)(ctx)
}

// served is what became of one kind of call in a span of time.
type served struct {
	mu        sync.Mutex
	calls, ok float64
	seconds   float64 // of those that succeeded
}

func (s *served) share() float64   { return s.ok / s.calls }
func (s *served) latency() float64 { return s.seconds / s.ok }

// offer makes calls of each kind at that rate, at seeded random moments, and returns when the time is over.
func (b *bench) offer(rate float64, span time.Duration, kinds ...func() error) []*served {
	all := make([]*served, len(kinds))
	for i := range all {
		all[i] = new(served)
	}
	random := rand.New(rand.NewPCG(1, uint64(b.elapsed())))
	for end := time.Now().Add(span); time.Now().Before(end); {
		time.Sleep(time.Duration(random.ExpFloat64() / rate / float64(len(kinds)) * 1e9))
		i := random.IntN(len(kinds))
		call, s := kinds[i], all[i]
		b.background.Go(func() {
			began := time.Now()
			err := call()
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.calls++; err == nil {
				s.ok, s.seconds = s.ok+1, s.seconds+time.Since(began).Seconds()
			}
		})
	}
	return all
}

func through(ctx context.Context, g *resil.Guard, fn func(context.Context) (int, error), options ...resil.CallOption) func() error {
	return func() error {
		_, err := resil.Do(ctx, g, fn, append(options, resil.Idempotent())...)
		return err
	}
}

func adaptivePool(size int) resil.Policy {
	return resil.Policy{
		Timeout: time.Second, Retry: resil.Retry{Attempts: 3}, Breaker: resil.Breaker{FailureRate: 0.5},
		Bulkhead: resil.Bulkhead{Size: size, Adaptive: true},
	}
}

func TestAnOverloadedDependencyServesAllItCanAndIsNotCutOff(t *testing.T) {
	for _, queue := range []int{0, 5} {
		p := adaptivePool(30)
		p.Bulkhead.Queue = queue
		onBench(t, p, func(t *testing.T, b *bench) {
			w, rigs := newWorkers(32), []*guardtest.Rig{b.Rig, guardtest.New(t, p), guardtest.New(t, p), guardtest.New(t, p)}
			var callers []func() error
			for _, r := range rigs {
				callers = append(callers, through(t.Context(), r.Guard, w.serve))
			}
			b.offer(100, 10*time.Second, callers...)
			b.Expect(series{"bulkhead_limit": 30, "bulkhead_limited_total": 0})
			w.change(3, 50*ms)
			during := b.offer(100, time.Minute, callers...)
			got := b.Read()
			w.change(32, 50*ms)
			b.offer(100, 10*time.Second, callers...)
			after := b.offer(100, 5*time.Second, callers...)
			b.background.Wait()

			if got["bulkhead_limit"] > 5 || got["bulkhead_limited_total"] < 0.9*got["calls_total{rejected_full}"] {
				t.Errorf("under overload the limit was %v, with %v calls refused by it", got["bulkhead_limit"], got["bulkhead_limited_total"])
			}
			const fairShare = 3 / 0.05 * 60 / 4
			for i, r := range rigs {
				if during[i].ok < 0.75*fairShare || queue == 0 && during[i].latency() > 0.25 || after[i].share() < 0.99 {
					t.Errorf("caller %d got %v answers of %v in %.3f s, and %.3f afterwards", i, during[i].ok, fairShare, during[i].latency(), after[i].share())
				}
				r.Expect(series{"breaker_transitions_total{open}": 0, "bulkhead_limit": 30})
			}
		})
	}
}

func TestASlowerDependencyWithNoQueueIsNotChoked(t *testing.T) {
	for _, c := range []struct{ takes, within time.Duration }{{200 * ms, 0}, {900 * ms, 8 * time.Second}, {3 * time.Second, time.Minute}} {
		p := adaptivePool(1000)
		p.Timeout = 5 * time.Second
		onBench(t, p, func(t *testing.T, b *bench) {
			call := func(d time.Duration) func() error { return through(t.Context(), b.Guard, taking(d)) }
			b.offer(100, 10*time.Second, call(50*ms))
			b.offer(100, c.within, call(c.takes))
			later := b.offer(100, 30*time.Second, call(c.takes))[0]
			if b.background.Wait(); later.share() < 1 {
				t.Errorf("%v after calls began to take %v, %.3f of them succeeded", c.within, c.takes, later.share())
			}
		})
	}
}

func TestCallsThatHangForReasonsOfTheirOwnDoNotLimitTheOthers(t *testing.T) {
	onBench(t, resil.Policy{Timeout: time.Second, Bulkhead: resil.Bulkhead{Size: 1000, Adaptive: true}}, func(t *testing.T, b *bench) {
		quick := through(t.Context(), b.Guard, taking(50*ms))
		hung := through(t.Context(), b.Guard, hang)
		hurried := func() error { return through(b.within(10*ms), b.Guard, taking(50*ms))() }
		b.offer(100, 10*time.Second, quick)
		b.offer(100, 20*time.Second, quick, hung, hung, hung, hung, hung, hung, hung)
		b.offer(100, 20*time.Second, quick, hurried, hurried, hurried, hurried)
		b.Expect(series{"calls_total{rejected_full}": 0})
	})
}

func TestBurstsPausesAndASlowStartCostNoCall(t *testing.T) {
	p := resil.Policy{Timeout: 10 * time.Second, Bulkhead: resil.Bulkhead{Size: 300, Adaptive: true}}
	onBench(t, p, func(t *testing.T, b *bench) {
		w := newWorkers(8)
		call := through(t.Context(), b.Guard, w.serve)
		b.offer(20, 10*time.Second, call)
		for range 20 {
			for range 110 {
				b.background.Go(func() { _ = call() })
			}
			b.offer(20, time.Second, call)
		}
		b.Expect(series{"calls_total{rejected_full}": 0})
	})
	onBench(t, p, func(t *testing.T, b *bench) {
		for range 5 {
			b.offer(100, 8*time.Second, through(t.Context(), b.Guard, taking(5*ms)))
			resumes := time.Now().Add(2 * time.Second)
			b.offer(100, 1900*ms, through(t.Context(), b.Guard, func(ctx context.Context) (int, error) { return taking(time.Until(resumes))(ctx) }))
		}
		b.Expect(series{"calls_total{rejected_full}": 0})
	})
	for takes := 500 * ms; takes < 5*time.Second; takes += 300 * ms {
		onBench(t, p, func(t *testing.T, b *bench) {
			b.offer(40, 15*time.Second, through(t.Context(), b.Guard, taking(takes)))
			b.Expect(series{"calls_total{rejected_full}": 0})
		})
	}
}

func TestAFewLongCallsOnAQuietGuardDoNotShutOutTheQuickOnes(t *testing.T) {
	onBench(t, resil.Policy{Timeout: time.Hour, Bulkhead: resil.Bulkhead{Size: 100, Adaptive: true}}, func(t *testing.T, b *bench) {
		quick := through(t.Context(), b.Guard, taking(10*ms))
		b.offer(2, time.Minute, quick)
		for range 12 {
			b.background.Go(func() { _ = through(t.Context(), b.Guard, taking(5*time.Minute))() })
			time.Sleep(10 * ms)
		}
		time.Sleep(time.Second)
		beside := b.offer(2, 4*time.Minute, quick)[0]
		if b.background.Wait(); beside.share() < 0.99 {
			t.Errorf("%.3f of the quick calls succeeded", beside.share())
		}
	})
}

func TestAHungDependencyStillOpensTheBreaker(t *testing.T) {
	onBench(t, adaptivePool(100), func(t *testing.T, b *bench) {
		b.offer(100, 10*time.Second, through(t.Context(), b.Guard, taking(50*ms)))
		b.offer(100, 8*time.Second, through(t.Context(), b.Guard, hang))
		b.Expect(series{"breaker_state{open}": 1})
		b.offer(100, 12*time.Second, through(t.Context(), b.Guard, taking(50*ms)))
		b.Expect(series{"breaker_state{closed}": 1, "bulkhead_limit": 100})
	})
	p := adaptivePool(100)
	p.Breaker.Consecutive = 5
	onBench(t, p, func(_ *testing.T, b *bench) {
		for range 5 {
			b.do(resil.ErrTimeout, hang)
		}
		b.do(resil.ErrOpen, b.mustNotRun)
	})
}

func TestUnderALoweredLimitPrioritiesPartitionsAndStreamsKeepTheirPlace(t *testing.T) {
	onBench(t, adaptivePool(100), func(t *testing.T, b *bench) {
		w := newWorkers(32)
		for range 20 {
			b.do(nil, func(ctx context.Context) (int, error) {
				lease := resil.Keep(ctx, func() {})
				b.background.Go(func() {
					lease.MayBeQuiet()
					lease.End(lease.Await(func() error { time.Sleep(2 * time.Minute); return nil }))
				})
				return 0, nil
			}, resil.Stream())
		}
		flood := through(resil.WithPriority(t.Context(), resil.PriorityLow), b.Guard, w.serve)
		b.offer(300, 10*time.Second, flood)
		w.change(4, 50*ms)
		kinds := []func() error{through(resil.WithPriority(t.Context(), resil.PriorityHigh), b.Guard, w.serve)}
		for range 14 {
			kinds = append(kinds, flood)
		}
		b.offer(20, 15*time.Second, kinds...)
		byPriority := b.offer(20, 30*time.Second, kinds...)
		kinds[0] = through(t.Context(), b.Guard, w.serve, resil.Partition("small"))
		for i := 1; i < len(kinds); i++ {
			kinds[i] = through(t.Context(), b.Guard, w.serve, resil.Partition("large"))
		}
		b.offer(20, 15*time.Second, kinds...)
		byPartition := b.offer(20, 30*time.Second, kinds...)
		b.background.Wait()
		if high, low := byPriority[0].share(), byPriority[1].share(); high < 0.99 || low < 0.1 {
			t.Errorf("%.3f of the calls of high priority succeeded, and %.3f of the low", high, low)
		}
		if small, large := byPartition[0].share(), byPartition[1].share(); small < 0.8 || large < 0.1 {
			t.Errorf("%.3f of the small partition's calls succeeded, and %.3f of the large one's", small, large)
		}
	})
}

func TestTurningTheLimitOnEndsAnOverloadThatRetriesKeepUp(t *testing.T) {
	p := resil.Policy{Timeout: 500 * ms, Retry: resil.Retry{Attempts: 3, Budget: 2}, Bulkhead: resil.Bulkhead{Size: 400}}
	onBench(t, p, func(t *testing.T, b *bench) {
		w := newWorkers(10)
		call := through(t.Context(), b.Guard, w.serve)
		b.offer(150, 10*time.Second, call)
		w.change(10, 200*ms)
		b.offer(150, time.Second, call)
		w.change(10, 50*ms)
		stuck := b.offer(150, 5*time.Second, call)[0]
		p.Bulkhead.Adaptive = true
		b.set(p)
		b.offer(150, 20*time.Second, call)
		mended := b.offer(150, 10*time.Second, call)[0]
		if b.background.Wait(); stuck.share() > 0.05 || mended.share() < 0.99 {
			t.Errorf("%.3f of the calls succeeded under the fixed pool, and %.3f with the limit", stuck.share(), mended.share())
		}
	})
}

func TestAnAdaptivePoolAllocatesNoMoreThanAFixedOne(t *testing.T) {
	allocations := func(adaptive bool) float64 {
		g := guardtest.New(t, resil.Policy{Bulkhead: resil.Bulkhead{Size: 10, Adaptive: adaptive}}).Guard
		return testing.AllocsPerRun(1000, func() { _, _ = resil.Do(context.Background(), g, succeed) })
	}
	if fixed, adaptive := allocations(false), allocations(true); adaptive > fixed {
		t.Errorf("%v allocations a call, against %v", adaptive, fixed)
	}
}

func TestAnOverloadedServerShedsLowPrioritiesAtOnce(t *testing.T) {
	onBench(t, resil.Policy{}, func(t *testing.T, b *bench) {
		server, err := b.Registry.Server(resil.Limits{Concurrency: 1000})
		if err != nil {
			t.Fatal(err)
		}
		w := newWorkers(4)
		request := func(a resil.Arrival) func() error {
			return func() error {
				r, refusal := server.Admit(t.Context(), a)
				if refusal != nil {
					if !refusal.Overloaded {
						t.Errorf("refused with %+v", refusal)
					}
					return errors.New("refused")
				}
				defer r.End(false)
				if a.Exempt {
					return nil
				}
				_, err := w.serve(r.Context())
				return err
			}
		}
		low := request(resil.Arrival{Priority: "low"})
		kinds := []func() error{request(resil.Arrival{}), request(resil.Arrival{Exempt: true}), low, low, low, low, low, low, low, low}
		b.offer(5, 10*time.Second, kinds...)
		b.offer(30, 10*time.Second, kinds...)
		got := b.offer(30, 30*time.Second, kinds...)
		synctest.Wait()
		read := b.Read()
		b.background.Wait()
		if normal := got[0]; normal.share() < 0.99 || normal.latency() > 0.25 || got[1].share() < 1 || got[2].share() < 0.15 {
			t.Errorf("%.3f of the normal requests were served, in %.3f s, %.3f of the exempt and %.3f of the low", normal.share(), normal.latency(), got[1].share(), got[2].share())
		}
		if read["requests_limit"] > 12 || read["requests_ceiling"] != 1000 || read["requests_refused_total{overload}"] == 0 {
			t.Errorf("the limit reads %v of %v", read["requests_limit"], read["requests_ceiling"])
		}
	})
}
