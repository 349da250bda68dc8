// Package adaptive measures the adaptive limit beside failsafe-go's and a fixed
// pool: on a fake clock over seeded cases, and on real sockets.
//
//	go test -v ./adaptive -cases 100 -first-seed 1001
//	go test -v ./adaptive -run Sockets -sockets
package adaptive

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var (
	cases     = flag.Int("cases", 6, "how many seeded cases each test runs")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first case")
)

// A shape is a distribution of latency, in seconds.
type shape struct {
	name         string
	mean, median float64
	draw         func(*rand.Rand) float64
}

var shapes = []shape{
	{"constant", 0.05, 0.05, func(*rand.Rand) float64 { return 0.05 }},
	{"lognormal", 0.05, 0.0441, func(r *rand.Rand) float64 { return 0.0441 * math.Exp(0.5*r.NormFloat64()) }},
	{"2% at 1 s", 0.0494, 0.03, func(r *rand.Rand) float64 {
		if r.Float64() < 0.02 {
			return 1
		}
		return 0.03
	}},
}

// eachWorld gives healthy systems, at 55 to 75% of their capacity, with pools of 1
// to 5 times what they need.
func eachWorld(change func(*world, *rand.Rand), test func(world)) {
	for seed := *firstSeed; seed < *firstSeed+uint64(*cases); seed++ {
		r := rand.New(rand.NewPCG(seed, 1))
		w := world{seed: seed, shape: shapes[seed%uint64(len(shapes))], callers: 1 + int(20*r.Float64()*r.Float64()), burst: 1}
		if seed%10 == 0 {
			w.callers = 20
		}
		w.timeout = seconds(1 + r.Float64())
		if w.shape.median < 0.04 {
			w.timeout += time.Second // Its slow calls take 1 s by themselves.
		}
		w.usual = conditions{workers: 20 + r.IntN(45), slower: 1}
		w.usual.rate = between(r, 0.55, 0.75) * float64(w.usual.workers) / w.shape.mean
		load := w.usual.rate * w.shape.mean / float64(w.callers)
		w.ceiling = int((load + 4*math.Sqrt(load) + 4) * between(r, 1, 5))
		w.during = w.usual
		change(&w, r)
		test(w)
	}
}

// between is uniform in the logarithm.
func between(r *rand.Rand, least, most float64) float64 {
	return least * math.Pow(most/least, r.Float64())
}

func (w world) String() string {
	return fmt.Sprintf("seed %d: %s, %d callers, pools of %d, %.1f s, bursts of %d, %.2v -> %.2v",
		w.seed, w.shape.name, w.callers, w.ceiling, w.timeout.Seconds(), w.burst, w.usual, w.during)
}

// score counts the cases that meet each target, and keeps each figure's values.
type score struct {
	names  []string
	values map[string][]float64
	met    map[string]int
}

func (s *score) add(t *testing.T, w world, name string, value float64, met bool) {
	if s.values == nil {
		s.values, s.met = map[string][]float64{}, map[string]int{}
	}
	if s.values[name] == nil {
		s.names = append(s.names, name)
	}
	if s.values[name] = append(s.values[name], value); met {
		s.met[name]++
	} else {
		t.Logf("%s is %.4f in %v", name, value, w)
	}
}

// report fails the test if a target is met in under that share of the cases.
// Indented figures are only shown.
func (s *score) report(t *testing.T, least float64) {
	for _, name := range s.names {
		values := slices.Sorted(slices.Values(s.values[name]))
		t.Logf("%-38s least %.4f, median %.4f, most %.4f; met in %d of %d", name, values[0], values[len(values)/2], values[len(values)-1], s.met[name], len(values))
		if name[0] != ' ' && float64(s.met[name]) < least*float64(len(values)) {
			t.Errorf("%s misses its target too often", name)
		}
	}
}

func overload(t *testing.T, change func(*world, *rand.Rand)) {
	var s score
	eachWorld(change, func(w world) {
		ours, peer, fixed := w.figures(w.run(t, adaptivePool)), w.figures(w.run(t, failsafeLimiter)), w.figures(w.run(t, fixedPool))
		s.add(t, w, "useful answers", ours.useful, ours.useful >= 0.85)
		s.add(t, w, "  failsafe-go's", peer.useful, true)
		s.add(t, w, "  a fixed pool's", fixed.useful, true)
		s.add(t, w, "  ours less failsafe-go's", ours.useful-peer.useful, ours.useful >= peer.useful-0.01)
		s.add(t, w, "ours over failsafe-go's", ours.useful/peer.useful, ours.useful >= 0.95*peer.useful)
		s.add(t, w, "median latency over its bound", ours.median/w.latencyBound(), ours.median <= w.latencyBound())
		s.add(t, w, "  failsafe-go's, over the same", peer.median/w.latencyBound(), true)
		s.add(t, w, "fairness", ours.fairness, ours.fairness >= 0.85)
		s.add(t, w, "success 10 s after the end", ours.recovered, ours.recovered >= 0.99)
	})
	s.report(t, 0.75)
}

func TestCapacityFalls(t *testing.T) {
	overload(t, func(w *world, r *rand.Rand) {
		w.during.workers = int(math.Round(float64(w.usual.workers) / between(r, 2, 20)))
	})
}

func TestTrafficRises(t *testing.T) {
	overload(t, func(w *world, r *rand.Rand) { w.during.rate *= between(r, 2, 10) })
}

func TestNoOverload(t *testing.T) {
	const plenty = 1 << 20
	for name, change := range map[string]func(*world, *rand.Rand){
		"steady": func(*world, *rand.Rand) {},
		"bursts": func(w *world, r *rand.Rand) { w.burst = 2 + r.IntN(19); w.ceiling += 2 * w.burst },
		"heavier mix": func(w *world, r *rand.Rand) {
			w.usual.workers, w.during.workers, w.during.heavy, w.ceiling, w.timeout = plenty, plenty, 0.8*r.Float64(), 4*w.ceiling, 5*w.timeout
		},
		"slower": func(w *world, r *rand.Rand) {
			w.usual.workers, w.during.workers, w.during.slower, w.ceiling, w.timeout = plenty, plenty, between(r, 2, 5), 4*w.ceiling, 5*w.timeout
		},
	} {
		t.Run(name, func(t *testing.T) {
			var s score
			eachWorld(change, func(w world) {
				more := w.figures(w.run(t, adaptivePool)).refused - w.figures(w.run(t, fixedPool)).refused
				s.add(t, w, "refused, beyond a fixed pool's", more, more <= 0.001)
			})
			s.report(t, 0.9)
		})
	}
}
