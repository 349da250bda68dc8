package sizing_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"
	"time"
)

var sweep = flag.Int("sweep", 0, "run every sizing workload for five minutes, and this many random ones")

type sizingCase struct {
	name string
	traffic
	// pool is the size that the guard starts with; 0 is no bulkhead.
	pool int
	// best is the best size where it is known, and otherwise 0.
	best int
}

// knownWorkloads start with pools far too small.
var knownWorkloads = []struct {
	sizingCase
	quickSeconds float64
}{
	{sizingCase{"500/s, constant 50 ms", traffic{independent(500), always(0.05)}, 4, 41}, 10},
	{sizingCase{"20/s, constant 50 ms", traffic{independent(20), always(0.05)}, 1, 6}, 300},
	{sizingCase{"500/s, lognormal, mean 50 ms, P99 141 ms", traffic{independent(500), lognormal(0.05, 0.5)}, 4, 41}, 10},
	{sizingCase{"5,000/s, lognormal, mean 10 ms, P99 62 ms", traffic{independent(5000), lognormal(0.01, 1)}, 7, 71}, 4},
	{sizingCase{"500/s, 98% 10 ms and 2% 1.5 s", traffic{independent(500), rarely(0.02, 1.5, always(0.01))}, 4, 35}, 60},
	{sizingCase{"500/s, 99.5% 5 ms and 0.5% 5 s", traffic{independent(500), rarely(0.005, 5, always(0.005))}, 10, 28}, 300},
	{sizingCase{"500/s in bursts of 20, about 20 ms", traffic{inBursts(500, 20), lognormal(0.02, 0.27)}, 8, 80}, 60},
}

func randomWorkload(seed uint64, highestRate float64) sizingCase {
	r := rand.New(rand.NewPCG(seed, 3))
	between := func(low, high float64) float64 { return low * math.Pow(high/low, r.Float64()) }
	rate, mean := between(20, highestRate), between(0.005, 0.3)
	c := sizingCase{name: fmt.Sprintf("seed %d: %.0f/s", seed, rate)}
	burst := 2 + r.IntN(int(min(30, rate/10)))
	switch r.IntN(6) {
	case 0:
		c.gaps, c.name = inBursts(rate, burst), fmt.Sprintf("%s in bursts of %d", c.name, burst)
	case 1:
		size := func(r *rand.Rand) int { return 1 + r.IntN(2*burst-1) }
		pause := func(r *rand.Rand) float64 { return r.ExpFloat64() * float64(burst) / rate }
		c.gaps, c.name = bursts(size, pause), fmt.Sprintf("%s in bursts of about %d", c.name, burst)
	case 2:
		dwell := between(0.1, 3)
		c.gaps, c.name = inWaves(rate/2, rate*1.5, dwell), fmt.Sprintf("%s in waves of %.1f s", c.name, dwell)
	default:
		c.gaps = independent(rate)
	}
	switch r.IntN(3) {
	case 0:
		c.takes, c.name = always(mean), fmt.Sprintf("%s, constant %.0f ms", c.name, 1000*mean)
	case 1:
		sigma := between(0.2, 1.2)
		c.takes, c.name = lognormal(mean, sigma), fmt.Sprintf("%s, mean %.0f ms, sigma %.1f", c.name, 1000*mean, sigma)
	default:
		share, times := between(0.005, 0.05), between(5, 30)
		c.takes, c.name = rarely(share, mean*times, lognormal(mean, 0.3)), fmt.Sprintf("%s, %.0f ms and %.1f%% × %.0f", c.name, 1000*mean, 100*share, times)
	}
	c.pool = int(math.Ceil(rate * mean * []float64{0, 0.15, 0.5, 1}[r.IntN(4)]))
	return c
}

// offeredCalls are the arrival and end times of calls, for a simulation that
// shares nothing with the product.
type offeredCalls [][2]float64

func (tr traffic) sample(calls int) offeredCalls {
	r := rand.New(rand.NewPCG(99, 4))
	gap, at := tr.gaps(r), 0.0
	offered := make(offeredCalls, calls)
	for i := range offered {
		at += gap()
		offered[i] = [2]float64{at, at + tr.takes(r)}
	}
	return offered
}

func (offered offeredCalls) rejections(size int) float64 {
	freeAt, rejected := make([]float64, size), 0 // rising
	for _, call := range offered {
		if size == 0 || freeAt[0] > call[0] {
			rejected++
			continue
		}
		place, _ := slices.BinarySearch(freeAt[1:], call[1])
		copy(freeAt, freeAt[1:place+1])
		freeAt[place] = call[1]
	}
	return float64(rejected) / float64(len(offered))
}

// bestNear finds the smallest pool that rejects at most 0.1%, up to twice size.
func (offered offeredCalls) bestNear(size int) int {
	return sort.Search(2*size, func(n int) bool { return offered.rejections(n) <= 0.001 })
}

// trialRun says how thoroughly a workload is run.
type trialRun struct {
	seconds   float64
	interval  time.Duration
	simulated int
}

func (run trialRun) check(t *testing.T, c sizingCase, seed uint64) {
	t.Run(fmt.Sprintf("%s, pool %d", c.name, c.pool), func(t *testing.T) {
		var minimum int
		withRig(t, seed, patient(c.pool), func(t *testing.T, r *sizingRig) {
			r.interval = run.interval
			r.drive(c.traffic)
			sizing := r.after(run.seconds)
			if minimum = int(sizing.Minimum.Or(0)); minimum == 0 {
				t.Fatalf("no minimum: %q", sizing.Notes)
			}
			t.Logf("%s, from %v s", sizing.Arithmetic[1], sizing.Seconds.Or(0))
		})
		offered := c.sample(run.simulated)
		rejected, best := offered.rejections(minimum), c.best
		if best == 0 {
			best = offered.bestNear(minimum)
		}
		t.Logf("%s | pool %d | best %d | minimum %d | rejects %.3f%%", c.name, c.pool, best, minimum, 100*rejected)
		if rejected > 0.002 || math.Abs(float64(minimum-best)) > max(2, 0.15*float64(best)) {
			t.Errorf("minimum %d rejects %.3f%%, and the best size is %d", minimum, 100*rejected, best)
		}
	})
}

// Without -sweep, the workloads that need less than five minutes get less, and
// the random ones are light.
func TestMinimumHoldsInSimulation(t *testing.T) {
	full, highestRate, random := trialRun{300, time.Second, 1_000_000}, 1000.0, *sweep
	if *sweep == 0 {
		full, highestRate, random = trialRun{300, 10 * time.Second, 100_000}, 40, 3
	}
	for i, c := range knownWorkloads {
		run := full
		if *sweep == 0 {
			run = trialRun{c.quickSeconds, inSeconds(max(1, c.quickSeconds/30)), 150_000}
		}
		run.check(t, c.sizingCase, uint64(i))
		if c.pool = 0; *sweep > 0 {
			run.check(t, c.sizingCase, uint64(i))
		}
	}
	for seed := range uint64(random) {
		full.check(t, randomWorkload(seed, highestRate), seed)
	}
}

// A tiny pool lets so few calls of a rare slow tail through that each looks
// like a stall. The mean is then known only roughly, and the size errs high.
func TestARareSlowTailIsSizedForBehindATinyPool(t *testing.T) {
	tail, pool, best, seeds := traffic{independent(50), rarely(0.02, 2, always(0.1))}, 1, 17, 1
	if *sweep > 0 {
		tail, pool, best, seeds = knownWorkloads[5].traffic, 3, knownWorkloads[5].best, 20
	}
	var sizes []int
	for seed := range uint64(seeds) {
		withRig(t, seed, patient(pool), func(t *testing.T, r *sizingRig) {
			r.interval = 2 * time.Second
			if *sweep > 0 {
				r.interval = time.Second
			}
			r.drive(tail)
			sizes = append(sizes, int(r.after(300).Minimum.Or(0)))
		})
	}
	slices.Sort(sizes)
	t.Logf("from a pool of %d, with a best size of %d: %v", pool, best, sizes)
	if sizes[0] < best-1 || sizes[seeds-1] > best*5/4 {
		t.Fail()
	}
}
