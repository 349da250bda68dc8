package health_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/scrape"
)

// calls is traffic with lognormal times, of which a share is of a kind that takes ten times as long.
type calls struct{ rate, median, slowKind, fails float64 }

var usual = calls{rate: 50, median: 0.02}

// stream feeds a detector a step each second.
type stream struct {
	health.Detector
	random *rand.Rand
	now    time.Time
	// meansOnly leaves the buckets out.
	meansOnly bool
}

func newStream(seed uint64) *stream {
	return &stream{random: rand.New(rand.NewPCG(seed, 1)), now: time.Unix(1e9, 0)}
}

func (s *stream) sample(c calls, seconds float64) health.Sample {
	var bounds []float64
	for b := 0.001; b < 60; b *= 1.15 {
		bounds = append(bounds, b)
	}
	h := scrape.Histogram{Bounds: append(bounds, math.Inf(1)), Buckets: make([]float64, len(bounds)+1)}
	counts := health.Counts{Seconds: seconds}
	for at := s.random.ExpFloat64() / c.rate; at < seconds; at += s.random.ExpFloat64() / c.rate {
		took := c.median * math.Exp(0.4*s.random.NormFloat64())
		if s.random.Float64() < c.slowKind {
			took *= 10
		}
		if s.random.Float64() < c.fails {
			counts.Failed++
		}
		h.Buckets[sort.SearchFloat64s(h.Bounds, took)]++
		counts.Ended, counts.Spent = counts.Ended+1, counts.Spent+took
	}
	counts.Offered, counts.Tried = counts.Ended, counts.Ended
	if h.Count, h.Sum = scrape.Known(counts.Ended), scrape.Known(counts.Spent); s.meansOnly {
		h.Bounds, h.Buckets = nil, nil
	}
	return health.Sample{Counts: counts, Times: h}
}

// open starts the detector on the counters of some earlier traffic, a minute of each kind.
func (s *stream) open(past ...calls) *stream {
	var total health.Sample
	for _, c := range past {
		next := s.sample(c, 60)
		total = health.Sample{Counts: total.Plus(next.Counts), Times: total.Times.Plus(next.Times)}
	}
	s.Start(total, health.StepInfo{At: s.now})
	return s
}

// run reports for each second whether the verdict is ill.
func (s *stream) run(c calls, seconds int) (ill []bool) {
	for range seconds {
		s.now = s.now.Add(time.Second)
		s.Observe(s.sample(c, 1), health.StepInfo{At: s.now, Window: 5 * time.Second, MaxUsualErrors: 0.05})
		v := s.Verdict(s.now)
		ill = append(ill, v.Unhealthy() && !v.Easing)
	}
	return ill
}

func TestALastingFaultIsFoundInTimeHoldsSteadyAndEnds(t *testing.T) {
	for name, c := range map[string]struct {
		before, fault calls
		found, ended  int
		meansOnly     bool
	}{
		"ten times slower":      {usual, calls{50, 0.2, 0, 0}, 3, 3, false},
		"twice as slow":         {usual, calls{50, 0.042, 0, 0}, 12, 5, false},
		"three times, by means": {usual, calls{50, 0.06, 0, 0}, 30, 15, true},
		"half fail":             {usual, calls{50, 0.02, 0, 0.5}, 3, 3, false},
		"7% fail":               {usual, calls{50, 0.02, 0, 0.07}, 15, 12, false},
		"a tenth straggles":     {usual, calls{50, 0.02, 0.12, 0}, 45, 10, false},
		"a call every 3 s":      {calls{0.33, 0.02, 0, 0}, calls{0.33, 1, 0, 0}, 40, 50, false},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(20) {
				s := newStream(seed)
				s.meansOnly = c.meansOnly
				s.open(c.before, c.before).run(c.before, 30)
				onset := s.now
				ill := s.run(c.fault, 120)
				if first := slices.Index(ill, true); first < 0 || first >= c.found || slices.Contains(ill[first:], false) {
					t.Fatalf("seed %d: found after %d s, and then %v", seed, first+1, ill)
				}
				if off := s.Verdict(s.now).Since.Sub(onset).Abs().Seconds(); off > float64(c.found) {
					t.Errorf("seed %d: the onset is %v s off", seed, off)
				}
				if after := s.run(c.before, 60); slices.Contains(after[c.ended:], true) {
					t.Errorf("seed %d: afterwards %v", seed, after)
				}
			}
		})
	}
}

func TestWhatIsNoFaultGivesNoVerdict(t *testing.T) {
	for name, c := range map[string]struct{ before, then calls }{
		"no change":                  {calls{50, 0.02, 0.005, 0.01}, calls{50, 0.02, 0.005, 0.01}},
		"thin traffic":               {calls{0.3, 0.02, 0.05, 0.01}, calls{0.3, 0.02, 0.05, 0.01}},
		"more traffic, a bit slower": {usual, calls{150, 0.026, 0, 0}},
		"more of the slow kind":      {calls{50, 0.02, 0.15, 0}, calls{50, 0.02, 0.7, 0}},
		"too little to notice":       {calls{50, 0.001, 0, 0}, calls{50, 0.004, 0, 0}},
	} {
		for seed := range uint64(10) {
			s := newStream(seed).open(c.before)
			if ill := append(s.run(c.before, 60), s.run(c.then, 300)...); slices.Contains(ill, true) {
				t.Errorf("%s, seed %d: ill after %d s", name, seed, slices.Index(ill, true))
			}
		}
	}
}

func TestAPauseOfASecondIsNoFaultAtAnyRate(t *testing.T) {
	s := newStream(1).open(calls{2000, 0.02, 0, 0})
	for range 5 {
		if ill := append(s.run(calls{2000, 0.02, 0, 0}, 15), s.run(calls{2000, 0.8, 0, 0.5}, 1)...); slices.Contains(ill, true) {
			t.Fatal(ill)
		}
	}
}

func TestAPauseThatComesEveryFewSecondsIsAFaultAndStaysOne(t *testing.T) {
	s := newStream(1).open(usual)
	var ill []bool
	for range 12 {
		ill = slices.Concat(ill, s.run(calls{50, 0.4, 0, 0}, 1), s.run(usual, 5))
	}
	if slices.Contains(ill[40:], false) {
		t.Error(ill)
	}
}

func TestASlowdownThatIsInTheCountersIsFoundWithItsUsual(t *testing.T) {
	for _, times := range []float64{2.5, 5, 100} {
		for seed := range uint64(10) {
			slow := calls{100, 0.02 * times, 0, 0}
			s := newStream(seed).open(calls{100, 0.02, 0, 0}, slow)
			s.run(slow, 5)
			if v := s.Verdict(s.now); !v.Slow || !v.FromStart || math.Abs(v.Baseline.P50/0.02-1) > 0.25 {
				t.Errorf("%v times, seed %d: slow is %v, with a usual median of %v", times, seed, v.Slow, v.Baseline.P50)
			}
		}
	}
}

func TestAFewQuickCallsAtFirstDoNotMakeTheRestSlowForLong(t *testing.T) {
	s := newStream(1).open()
	s.run(calls{100, 0.002, 0, 0}, 2)
	if ill := s.run(calls{100, 0.08, 0, 0}, 30); slices.Contains(ill[15:], true) {
		t.Error(ill)
	}
}

func TestAVerdictHoldsWithoutCallsButNotForEver(t *testing.T) {
	s := newStream(1).open(usual)
	s.run(calls{50, 0.02, 0, 1}, 5)
	if ill := s.run(calls{rate: 1e-9}, 40); slices.Contains(ill[:25], false) || ill[39] {
		t.Error(ill)
	}
}
