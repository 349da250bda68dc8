package sizing

import (
	"cmp"
	"math"
	"slices"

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
	growth := cmp.Or(goal.Rate, rate) / rate * cmp.Or(goal.Times, 1) * float64(instances) / float64(cmp.Or(goal.Instances, instances))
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
	s.Calls, s.Seconds, s.Rough, s.Baseline, s.pool = today.Calls, today.Seconds, today.Rough, today.Baseline, today.pool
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

// Prediction is what a pool of one size would do to the traffic.
type Prediction struct {
	Size int `json:"size"`
	// Rejections is a share of the calls offered.
	Rejections scrape.Value `json:"rejections"`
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
	return p
}

// Table predicts little_p99, minimum, the size to set, the size in pool if it has one, and the
// sizes at which rejections fall by a power of ten. It is empty without a mean
// slot time.
func (s *Sizes) Table(pool littlelaw.Pool) []Prediction {
	if !s.from.mean.IsKnown() {
		return nil
	}
	sizes := []int{pool.Size, int(s.LittleP99.Or(0)), int(s.Minimum.Or(0)), int(s.ToSet())}
	for _, share := range []float64{0.1, 0.01, 0.001, 0.0001} {
		sizes = append(sizes, s.from.minimum(share))
	}
	return s.PredictSizes(pool, sizes)
}

// PredictSizes predicts today's pool at each size but 0, smallest first.
func (s *Sizes) PredictSizes(today littlelaw.Pool, sizes []int) []Prediction {
	var predictions []Prediction
	for _, size := range slices.Compact(slices.Sorted(slices.Values(sizes))) {
		if size == 0 {
			continue
		}
		p := s.Predict(littlelaw.Pool{Size: size, Queue: today.Queue, Wait: today.Wait})
		if size == today.Size {
			p.Labels = append(p.Labels, "now")
		}
		predictions = append(predictions, p)
	}
	return predictions
}
