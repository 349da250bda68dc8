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
	// DefaultHeadroom multiplies Little's Law on P99 to give the suggested size.
	DefaultHeadroom = 1.5
	// DefaultRejections is the share of calls that the minimum size may reject.
	DefaultRejections = 0.001

	// tailDrivenRatio is suggested over minimum, past which the tail is pointed out.
	tailDrivenRatio = 5
	tailNote        = "The slow tail drives"
)

// Sizes holds the three pool sizes of one instance, with their inputs.
type Sizes struct {
	LittleP99 scrape.Value `json:"little_p99"`
	Minimum   scrape.Value `json:"minimum"`
	Suggested scrape.Value `json:"suggested"`

	Rate        scrape.Value `json:"rate"`
	MeanSeconds scrape.Value `json:"mean_seconds"`
	P99Seconds  scrape.Value `json:"p99_seconds"`
	// Burstiness is 1 for independent arrivals, and about n for bursts of n.
	Burstiness scrape.Value `json:"burstiness"`
	// Calls and Seconds are the healthy stretch that was measured.
	Calls   scrape.Value `json:"calls"`
	Seconds scrape.Value `json:"seconds"`
	// Rough means that the mean is not yet known within 10%.
	Rough bool `json:"rough,omitempty"`
	// Baseline means that the figures are from before some trouble, which the
	// first note names. A bigger pool is not the cure.
	Baseline bool `json:"baseline,omitempty"`
	// Arithmetic has one line for each figure, to check by hand.
	Arithmetic []string `json:"arithmetic,omitempty"`
	// Notes say why a figure is missing, or what to know about it.
	Notes []string `json:"notes,omitempty"`

	from workload
	pool littlelaw.Pool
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

// workload is what a size is worked out from.
type workload struct {
	rate      float64
	mean, p99 scrape.Value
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
	s := &Sizes{Rate: scrape.Known(w.rate), MeanSeconds: w.mean, P99Seconds: w.p99, Burstiness: w.burstiness, from: w}
	p99, hasP99 := w.p99.Get()
	if hasP99 {
		s.LittleP99 = slots(littlelaw.Little(w.rate, p99))
		s.explain("little_p99", s.LittleP99, "ceil(%s × P99 %s)", show.Rate(w.rate), show.Seconds(p99))
	}
	if w.mean.IsKnown() {
		s.addMinimum(rejections)
	}
	if hasP99 {
		s.addSuggested(headroom)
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
	var margin, bursts string
	if w.margin > 0 {
		margin = " × " + show.Number(1+w.margin) + " for sampling error"
	}
	if traffic.Burstiness > 1 {
		bursts = ", burstiness " + show.Number(traffic.Burstiness)
	}
	s.explain("minimum", s.Minimum, "Erlang B at %s (%s × mean %s%s = %s busy%s)",
		show.Percent(rejections), show.Rate(w.rate), show.Seconds(w.mean.Or(0)), margin, show.Number(traffic.Load()), bursts)
}

func (s *Sizes) addSuggested(headroom float64) {
	rate, p99 := s.from.rate, s.from.p99.Or(0)
	s.Suggested = slots(max(littlelaw.Little(rate*headroom, p99), int(s.Minimum.Or(0))))
	formula := fmt.Sprintf("ceil(%s × P99 %s × %s)", show.Rate(rate), show.Seconds(p99), show.Number(headroom))
	minimum, hasMinimum := s.Minimum.Get()
	if hasMinimum {
		formula = fmt.Sprintf("max(%s, minimum %s)", formula, show.Number(minimum))
	}
	s.explain("suggested", s.Suggested, "%s", formula)
	if ratio := s.Suggested.Or(0) / minimum; hasMinimum && ratio > tailDrivenRatio {
		s.note(tailNote+" suggested to %s times minimum. A tighter timeout would shrink it: a huge bulkhead protects nothing.",
			show.Number(math.Round(ratio*10)/10))
	}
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
