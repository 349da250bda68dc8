package sizing_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/littlelaw"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// plainPool simulates a pool in which calls wait their turn, and exports what database/sql does.
type plainPool struct {
	sizing.Sizer
	random    *rand.Rand
	freeAt    []float64
	now, next float64
	state     sizing.State
}

func newPlainPool(size int, seed uint64) *plainPool {
	return &plainPool{random: rand.New(rand.NewPCG(seed, 1)), freeAt: make([]float64, size)}
}

func (p *plainPool) run(seconds int, rate, mean float64) *sizing.Sizes {
	for range seconds {
		var waits, waited, inUse float64
		for p.now++; p.next < p.now; p.next += p.random.ExpFloat64() / rate {
			first := slices.Index(p.freeAt, slices.Min(p.freeAt))
			start := max(p.next, p.freeAt[first])
			if start > p.next {
				waits++
			}
			waited, p.freeAt[first] = waited+start-p.next, start+mean*p.random.ExpFloat64()
		}
		for _, at := range p.freeAt {
			if at > p.now {
				inUse++
			}
		}
		in := scrape.Instance{
			At: time.Unix(int64(p.now), 0), Step: scrape.Counts{Seconds: 1, Waits: scrape.Known(waits), WaitSeconds: scrape.Known(waited)},
			Bulkhead: &scrape.Bulkhead{Kind: scrape.DatabaseSQL, Size: scrape.Known(float64(len(p.freeAt))), InUse: scrape.Known(inUse)},
		}
		p.Observe(&in, p.state)
	}
	return p.Sizes()
}

func TestAnUntimedPoolIsSizedFromItsConnectionsInUse(t *testing.T) {
	for _, c := range []struct {
		size       int
		rate, mean float64
	}{{100, 500, 0.05}, {30, 100, 0.04}, {5, 100, 0.04}, {2, 40, 0.04}, {10, 1000, 0.001}} {
		best := float64(littlelaw.Traffic{Rate: c.rate, Mean: c.mean}.Minimum(0.001))
		for seed := range uint64(20) {
			s := newPlainPool(c.size, seed).run(60, c.rate, c.mean)
			if got := s.Minimum.Or(0); math.Abs(got-best) > max(2, 0.15*best) || !s.Rough || s.Rate.IsKnown() || s.MeanSeconds.IsKnown() {
				t.Errorf("%+v, seed %d: minimum is %v and the best size %v: %+v", c, seed, got, best, s)
			}
		}
	}
}

func TestAnUntimedPoolThatIsAlwaysFullGrowsByStages(t *testing.T) {
	pool := newPlainPool(2, 1)
	s := pool.run(20, 200, 0.04) // Thousands of calls wait.
	wantMinimum(t, s, 12)
	wantNote(t, s, "slow or locked")
	wantNote(t, s, "Measure again")
	if advice := pool.Advice(); len(advice) != 1 || !strings.HasSuffix(advice[0].Message, "raise MaxOpenConns to 15.") {
		t.Errorf("the advice is %+v", advice)
	}
}

func TestAnUntimedPoolWhoseDatabaseIsLockedIsGivenNoSize(t *testing.T) {
	pool := newPlainPool(10, 1)
	s := pool.run(20, 24, 2)
	if s.Minimum.IsKnown() || s.ToSet() != 0 || pool.Advice() != nil {
		t.Errorf("the sizes are %+v, and the advice %v", s, pool.Advice())
	}
	wantNote(t, s, "A lock or a slow query")
}

func TestAnUntimedPoolFollowsARiseButNotTrouble(t *testing.T) {
	pool := newPlainPool(200, 1)
	pool.run(120, 100, 0.04)
	risen := pool.run(15, 500, 0.04).Minimum.Or(0)
	if risen < 32 || risen > 40 || pool.Advice() != nil { // The best size is 35.
		t.Errorf("after a rise, minimum is %v and the advice %v", risen, pool.Advice())
	}
	pool.state = sizing.State{Trouble: "Calls to db have turned slow"}
	if s := pool.run(30, 500, 0.3); !s.Baseline || math.Abs(s.Minimum.Or(0)-risen) > 3 {
		t.Errorf("in trouble: %+v", s)
	}
}

func TestAPoolWithoutARateIsPlannedOnlyByAMultiple(t *testing.T) {
	s := newPlainPool(30, 1).run(200, 100, 0.04)
	if got := s.Plan(sizing.Goal{Times: 10, Instances: 2}, 0, 1).Minimum.Or(0); math.Abs(got-35) > 3 {
		t.Errorf("minimum for a load of 20 is %v", got)
	}
	wantNote(t, s.Plan(sizing.Goal{Rate: 1000}, 0, 1), "Use --times")
}

func TestAQueueLetsASmallerPoolHold(t *testing.T) {
	s := sizing.Estimate{MeanSeconds: scrape.Known(0.04)}.Plan(sizing.Goal{Rate: 200})
	pool := littlelaw.Pool{Size: s.WithQueue(littlelaw.Pool{Queue: 50}), Queue: 50}
	// For a load of 8, the closed formula of M/M/9/59 gives 0.02% rejected and 65% waiting.
	if waits := s.Predict(pool).Waits.Or(0); pool.Size != 9 || math.Abs(waits-0.65) > 0.01 || s.WithQueue(littlelaw.Pool{}) != 0 {
		t.Errorf("a pool of %d, in which %v wait", pool.Size, waits)
	}
}
