// Package sizing works out pool sizes from healthy traffic, and says which
// settings do not fit it.
package sizing

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/littlelaw"
	"github.com/resiltop/resiltop/scrape"
)

const (
	// DefaultHeadroom is the multiple of the traffic that the suggested size holds.
	DefaultHeadroom = 1.5
	// DefaultRejections is the share of calls that the minimum size may reject.
	DefaultRejections = 0.001

	// pauseSeconds is how long a healthy caller may stop, for its garbage
	// collector or its turn on a core. It then makes the calls that it owes at once.
	pauseSeconds = 0.01

	// tailDrivenRatio is suggested over minimum, past which the tail is pointed out.
	tailDrivenRatio = 5
	tailNote        = "The slow tail drives"
)

// Sizes holds the pool sizes of one instance, with their inputs.
type Sizes struct {
	LittleP99 scrape.Value `json:"little_p99"`
	Minimum   scrape.Value `json:"minimum"`
	// WithRoom is the minimum for more traffic, from a caller that pauses.
	WithRoom  scrape.Value `json:"with_room"`
	Suggested scrape.Value `json:"suggested"`

	Rate        scrape.Value `json:"rate"`
	MeanSeconds scrape.Value `json:"mean_seconds"`
	P99Seconds  scrape.Value `json:"p99_seconds"`
	// Burstiness is 1 for independent arrivals, and about n for bursts of n.
	Burstiness scrape.Value `json:"burstiness"`
	// Calls and Seconds are the healthy stretch that was measured.
	Calls   scrape.Value `json:"calls"`
	Seconds scrape.Value `json:"seconds"`
	// Rough means that the mean is not known within 10%.
	Rough bool `json:"rough,omitempty"`
	// Baseline means that the figures are from before some trouble, which the
	// first note names. A bigger pool is not the cure.
	Baseline bool `json:"baseline,omitempty"`
	// Arithmetic has one line for each figure, to check by hand.
	Arithmetic []string `json:"arithmetic,omitempty"`
	// Notes say why a figure is missing, or what to know about it.
	Notes []string `json:"notes,omitempty"`

	from workload
	// rejections is the share that minimum may reject.
	rejections float64
	pool       littlelaw.Pool
	kind       scrape.PoolKind
}

// Advice is a setting that does not fit the traffic.
type Advice struct {
	Setting string `json:"setting"`
	Message string `json:"message"`
}

// NeedsMoreThan ranks instances. Either may be nil.
func (s *Sizes) NeedsMoreThan(other *Sizes) bool {
	if s == nil || other == nil {
		return s != nil
	}
	return cmp.Or(
		cmp.Compare(s.Suggested.Or(0), other.Suggested.Or(0)),
		cmp.Compare(s.Minimum.Or(0), other.Minimum.Or(0)),
	) > 0
}

// ToSet is the size to give the pool, or 0 when none is known.
func (s *Sizes) ToSet() float64 { return s.Suggested.Or(s.WithRoom.Or(0)) }

// workload is what a size is worked out from.
type workload struct {
	rate      float64
	mean, p99 scrape.Value
	// onlyLoad means that only rate × mean is known. It is held as the rate, with a mean of 1.
	onlyLoad bool
	// margin is the share added to the mean for its sampling error.
	margin float64
	// curve is nil unless demand was measured at this rate. Then burstiness
	// holds for every size.
	curve      *littlelaw.Curve
	burstiness scrape.Value
}

func (w *workload) traffic(size int) littlelaw.Traffic {
	t := littlelaw.Traffic{Rate: w.rate, Mean: w.mean.Or(0) * (1 + w.margin), Burstiness: w.burstiness.Or(1)}
	if w.curve != nil {
		t.Burstiness = w.curve.Burstiness(size)
	}
	return t
}

func (w *workload) minimum(rejections float64) int {
	if w.curve != nil {
		return w.curve.Minimum(rejections)
	}
	return w.traffic(0).Minimum(rejections)
}

// size works out the figures that the workload allows.
func (w workload) size(headroom, rejections float64) *Sizes {
	s := &Sizes{Rate: scrape.Known(w.rate), MeanSeconds: w.mean, P99Seconds: w.p99, Burstiness: w.burstiness, from: w, rejections: rejections}
	if w.onlyLoad {
		s.Rate, s.MeanSeconds = scrape.Value{}, scrape.Value{}
	}
	p99, hasP99 := w.p99.Get()
	if hasP99 {
		s.LittleP99 = slots(littlelaw.Little(w.rate, p99))
		s.explain("little_p99", s.LittleP99, "ceil(%s × P99 %s)", show.Rate(w.rate), show.Seconds(p99))
	}
	if w.mean.IsKnown() {
		s.addMinimum(rejections)
		s.addRoom(headroom, rejections)
	}
	if hasP99 {
		s.addSuggested(headroom, rejections)
	}
	return s
}

func (s *Sizes) addMinimum(rejections float64) {
	w := &s.from
	minimum := w.minimum(rejections)
	traffic := w.traffic(minimum)
	s.Minimum = slots(minimum)
	if w.curve != nil {
		s.Burstiness = scrape.Known(traffic.Burstiness)
	}
	s.explain("minimum", s.Minimum, "%s", w.erlangText(rejections, traffic, w.meanText()))
}

// addRoom takes a pause or the measured bursts, whichever needs more. Both
// together would count the pauses that were measured twice.
func (s *Sizes) addRoom(headroom, rejections float64) {
	today := s.from.traffic(0)
	traffic := littlelaw.Traffic{Rate: today.Rate * headroom, Mean: today.Mean + pauseSeconds}
	size, slotTime := traffic.Minimum(rejections), "("+s.from.meanText()+" + "+pauseText+")"
	if s.from.onlyLoad {
		traffic.Mean = today.Mean // The calls of a pause cannot be counted.
		size = traffic.Minimum(rejections)
	}
	if bursts := s.Burstiness.Or(1); bursts > 1 {
		bursty := littlelaw.Traffic{Rate: traffic.Rate, Mean: today.Mean, Burstiness: grownBursts(bursts, headroom)}
		if need := bursty.Minimum(rejections); need > size {
			traffic, size, slotTime = bursty, need, s.from.meanText()
		}
	}
	s.WithRoom = slots(size).Max(s.Minimum)
	s.explain("with_room", s.WithRoom, "%s", s.from.erlangText(rejections, traffic, slotTime))
}

// grownBursts is the burstiness of more traffic. That may come as more bursts
// or as bigger ones, and bigger ones need more.
func grownBursts(burstiness, growth float64) float64 { return 1 + (burstiness-1)*max(growth, 1) }

func (s *Sizes) addSuggested(headroom, rejections float64) {
	rate, p99 := s.from.rate, s.from.p99.Or(0)
	floor, known := s.WithRoom.Get()
	floorText := "with_room " + show.Number(floor)
	if !known {
		floor = float64(littlelaw.Traffic{Rate: rate * headroom, Mean: pauseSeconds}.Minimum(rejections))
		floorText = show.Number(floor) + " for " + pauseText
	}
	suggested := max(float64(littlelaw.Little(rate*headroom, p99)), floor)
	s.Suggested = scrape.Known(suggested)
	s.explain("suggested", s.Suggested, "max(ceil(%s × P99 %s × %s), %s)", show.Rate(rate), show.Seconds(p99), show.Number(headroom), floorText)
	// No timeout takes suggested under its floor, so it must be well over that.
	if ratio := suggested / s.Minimum.Or(math.Inf(1)); ratio > tailDrivenRatio && suggested > 2*floor {
		s.note(tailNote+" suggested to %s times minimum. A tighter timeout would shrink it: a huge bulkhead protects nothing.",
			show.Number(math.Round(ratio*10)/10))
	}
}

var pauseText = "a pause of " + show.Seconds(pauseSeconds)

func (w *workload) meanText() string { return "mean " + show.Seconds(w.mean.Or(0)) + w.marginText() }

func (w *workload) marginText() string {
	if w.margin == 0 {
		return ""
	}
	return " × " + show.Number(1+w.margin) + " for sampling error"
}

func (w *workload) erlangText(rejections float64, t littlelaw.Traffic, slotTime string) string {
	if w.onlyLoad {
		return fmt.Sprintf("Erlang B at %s (%s in use%s = %s busy)", show.Percent(rejections), show.Number(t.Rate), w.marginText(), show.Number(t.Load()))
	}
	var bursts string
	if t.Burstiness > 1 {
		bursts = ", burstiness " + show.Number(t.Burstiness)
	}
	return fmt.Sprintf("Erlang B at %s (%s × %s = %s busy%s)", show.Percent(rejections), show.Rate(t.Rate), slotTime, show.Number(t.Load()), bursts)
}

func isTailNote(note string) bool { return strings.HasPrefix(note, tailNote) }

func (s *Sizes) explain(name string, figure scrape.Value, format string, args ...any) {
	s.Arithmetic = append(s.Arithmetic, name+" = "+fmt.Sprintf(format, args...)+" = "+show.Number(figure.Or(0)))
}

func (s *Sizes) note(format string, args ...any) {
	// Copies of a Sizes share their notes, so this must not append in place.
	s.Notes = append(s.Notes[:len(s.Notes):len(s.Notes)], fmt.Sprintf(format, args...))
}

func slots(n int) scrape.Value { return scrape.Known(float64(n)) }
