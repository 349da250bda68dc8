package sizing

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/littlelaw"
	"github.com/resiltop/resiltop/scrape"
)

// Goal is the traffic to plan for. Zero fields mean today's, or the default.
type Goal struct {
	// Rate is over all instances.
	Rate float64
	// Times multiplies the rate.
	Times     float64
	Instances int
	// Headroom is the multiple of the rate that the suggested size holds.
	Headroom float64
	// Rejections is the share of calls that the minimum size may reject.
	Rejections float64
}

// Estimate is traffic that the user describes, where there is none to measure.
type Estimate struct {
	MeanSeconds, P99Seconds, Burstiness scrape.Value
}

// Plan sizes the pool of one instance. The goal must have a rate.
func (e Estimate) Plan(goal Goal) *Sizes {
	w := workload{mean: e.MeanSeconds, p99: e.P99Seconds, burstiness: e.Burstiness}
	w.rate = goal.Rate * cmp.Or(goal.Times, 1) / float64(cmp.Or(goal.Instances, 1))
	s := goal.size(w)
	if !w.mean.IsKnown() {
		s.note("Without the mean there is no minimum. P99 alone can be far too small for steady slot times, light traffic or a rare slow tail.")
	}
	if !w.p99.IsKnown() {
		s.note("Without the P99 there is no suggested size. Set with_room.")
	}
	return s
}

func (g Goal) size(w workload) *Sizes {
	return w.size(cmp.Or(g.Headroom, DefaultHeadroom), cmp.Or(g.Rejections, DefaultRejections))
}

// Plan sizes the pool of one instance for other traffic than today's, which
// is rate over that many instances. The instance keeps its share of the calls.
func (s *Sizes) Plan(goal Goal, rate float64, instances int) *Sizes {
	if s == nil || !s.Minimum.IsKnown() {
		return cmp.Or(s, new(Sizes))
	}
	today := s
	growth := cmp.Or(goal.Times, 1) * float64(instances) / float64(cmp.Or(goal.Instances, instances))
	if goal.Rate > 0 && s.from.onlyLoad {
		return &Sizes{Notes: []string{"This pool does not export its rate, so it cannot be sized for another. Use --times."}}
	} else if goal.Rate > 0 {
		growth *= goal.Rate / rate
	}
	w := today.from
	sameBursts := today.Burstiness.Or(1)
	if math.Abs(growth-1) > 1e-9 {
		w.rate *= growth
		w.curve = nil
		if today.Burstiness.IsKnown() {
			w.burstiness = scrape.Known(grownBursts(sameBursts, growth))
		}
	}
	s = goal.size(w)
	s.Calls, s.Seconds, s.Rough, s.Baseline = today.Calls, today.Seconds, today.Rough, today.Baseline
	s.pool, s.kind = today.pool, today.kind
	s.Notes = slices.Concat(slices.DeleteFunc(slices.Clone(today.Notes), isTailNote), s.Notes)
	if w.burstiness.Or(1) > sameBursts {
		w.burstiness = today.Burstiness
		if less := goal.size(w).Minimum.Or(0); less < s.Minimum.Or(0) {
			s.note("This takes the bursts to grow with the traffic. If they only become more frequent, minimum is %s.", show.Number(less))
		}
	}
	return s
}

// Pool is the pool that the instance has. Its size is 0 if it has no limit.
func (s *Sizes) Pool() littlelaw.Pool { return s.pool }

// Kind is set for a pool of database connections that is not a guard's.
func (s *Sizes) Kind() scrape.PoolKind { return s.kind }

// WithQueue is the smallest size that rejects as little as minimum does, with the
// help of that pool's queue. It is 0 where the queue saves no slot.
func (s *Sizes) WithQueue(pool littlelaw.Pool) int {
	minimum := int(s.Minimum.Or(0))
	if pool.Queue == 0 {
		return 0
	}
	size := sort.Search(minimum, func(size int) bool {
		pool.Size = size
		return size > 0 && s.from.traffic(size).Through(pool).Rejected <= s.rejections
	})
	if size == minimum {
		return 0
	}
	return size
}

// Prediction is what a pool of one size would do to the traffic.
type Prediction struct {
	Size int `json:"size"`
	// Rejections is a share of the calls offered.
	Rejections scrape.Value `json:"rejections"`
	// Waits is the share of calls that find the pool full and queue. It is unknown without a queue.
	Waits scrape.Value `json:"waits,omitzero"`
	// WaitSeconds is the mean time in the queue, over all calls that get a slot.
	WaitSeconds scrape.Value `json:"wait_seconds"`
	// Labels name the figures that have this size.
	Labels []string `json:"labels,omitempty"`
}

// Predict gives unknown figures without a mean slot time.
func (s *Sizes) Predict(pool littlelaw.Pool) Prediction {
	p := Prediction{Size: pool.Size}
	for _, figure := range []struct {
		name string
		size scrape.Value
	}{{"little_p99", s.LittleP99}, {"minimum", s.Minimum}, {"with_room", s.WithRoom}, {"suggested", s.Suggested}} {
		if figure.size == slots(pool.Size) {
			p.Labels = append(p.Labels, figure.name)
		}
	}
	if !s.from.mean.IsKnown() {
		return p
	}
	outcome := s.from.traffic(pool.Size).Through(pool)
	if pool.Queue == 0 && s.from.curve != nil {
		outcome.Rejected = s.from.curve.Rejections(pool.Size)
	}
	p.Rejections, p.WaitSeconds = scrape.Known(outcome.Rejected), scrape.Known(outcome.MeanWait)
	if pool.Queue > 0 {
		p.Waits = scrape.Known(outcome.Waited)
	}
	if s.from.onlyLoad {
		p.WaitSeconds = scrape.Value{}
	}
	return p
}

// Table predicts little_p99, minimum, the size to set, the size in pool if it has one, the least that
// its queue allows, and the sizes at which rejections fall by a power of ten. It is empty without a mean
// slot time.
func (s *Sizes) Table(pool littlelaw.Pool) []Prediction {
	if !s.from.mean.IsKnown() {
		return nil
	}
	sizes := []int{pool.Size, int(s.LittleP99.Or(0)), int(s.Minimum.Or(0)), int(s.ToSet()), s.WithQueue(pool)}
	for _, share := range []float64{0.1, 0.01, 0.001, 0.0001} {
		sizes = append(sizes, s.from.minimum(share))
	}
	return s.PredictSizes(pool, sizes)
}

// PredictSizes predicts today's pool at each size but 0, smallest first.
func (s *Sizes) PredictSizes(today littlelaw.Pool, sizes []int) []Prediction {
	var predictions []Prediction
	withQueue := s.WithQueue(today)
	for _, size := range slices.Compact(slices.Sorted(slices.Values(sizes))) {
		if size == 0 {
			continue
		}
		p := s.Predict(littlelaw.Pool{Size: size, Queue: today.Queue, Wait: today.Wait})
		if size == withQueue {
			p.Labels = append(p.Labels, "with_queue")
		}
		if size == today.Size {
			p.Labels = append(p.Labels, "now")
		}
		predictions = append(predictions, p)
	}
	return predictions
}
