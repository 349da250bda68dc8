package report

import (
	"slices"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
)

// Dependency is one edge over the whole run.
type Dependency struct {
	diagnose.Edge
	PeakSaturation    scrape.Value `json:"peak_saturation"`
	PeakAmplification scrape.Value `json:"peak_amplification"`
	PeakP99Seconds    scrape.Value `json:"peak_p99_seconds"`
	// These mark a peak that is only a lower bound.
	AmplificationAtLeast bool `json:"amplification_at_least,omitempty"`
	P99AtLeast           bool `json:"p99_at_least,omitempty"`
	// P99Rough marks one that was read from a wide bucket of a histogram.
	P99Rough bool `json:"p99_rough,omitempty"`
	// Breaker is the worst state that it was seen in.
	Breaker scrape.BreakerState `json:"breaker,omitempty"`
	// Fallbacks counts the calls that a fallback answered, and Hidden those of
	// them that an open breaker had refused.
	Fallbacks scrape.Value `json:"fallback_calls"`
	Hidden    float64      `json:"hidden_calls"`
	// The pool figures are per instance. They and the advice are the last known.
	PoolSize  scrape.Value `json:"pool_size"`
	Minimum   scrape.Value `json:"minimum"`
	Suggested scrape.Value `json:"suggested"`
	Advice    []string     `json:"advice,omitempty"`

	history []moment
	// calls ended after the warm-up, and degraded of them met the degrade switch.
	calls, degraded float64
	// peakIsThin means that PeakAmplification rests on few calls.
	peakIsThin                            bool
	retriesUnknown, sizeUnknown, tooSmall bool
}

// moment is what the charts need of a sample.
type moment struct {
	at                        time.Duration
	breaker                   scrape.BreakerState
	saturation, amplification scrape.Value
}

var mildestFirst = []scrape.BreakerState{scrape.Closed, scrape.Disabled, scrape.HalfOpen, scrape.Opened, scrape.ForcedOpen}

func (d *Dependency) add(s *sample) {
	d.PeakSaturation = d.PeakSaturation.Max(s.Saturation)
	d.PeakP99Seconds = d.PeakP99Seconds.Max(s.P99Seconds)
	if s.P99Seconds == d.PeakP99Seconds {
		d.P99AtLeast, d.P99Rough = s.P99AtLeast, s.P99Rough
	}
	// Where no call was retried, the bound is exact.
	d.AmplificationAtLeast = d.AmplificationAtLeast || s.AmplificationAtLeast && s.Amplification.Or(0) > 1
	switch {
	case s.Thin == d.peakIsThin:
		d.PeakAmplification = d.PeakAmplification.Max(s.Amplification)
	case !s.Thin:
		d.PeakAmplification, d.peakIsThin = s.Amplification, false
	}
	d.retriesUnknown = d.retriesUnknown || s.RetriesUnknown
	d.sizeUnknown = d.sizeUnknown || s.SizeUnknown
	if slices.Index(mildestFirst, s.Breaker) > slices.Index(mildestFirst, d.Breaker) {
		d.Breaker = s.Breaker
	}
	d.Fallbacks = d.Fallbacks.Plus(s.Fallbacks)
	d.Hidden += s.Hidden
	d.calls += s.Calls
	d.degraded += s.Degraded
	d.PoolSize, d.Advice = s.PoolSize, s.Advice
	if s.Minimum.IsKnown() {
		d.Minimum, d.Suggested = s.Minimum, s.Suggested
	}
}

func amplification(d *Dependency) figure {
	f := figure{Value: d.PeakAmplification}
	if d.AmplificationAtLeast {
		f.atLeast = d.String() + " counts the calls that were retried, and not their attempts"
	} else if d.retriesUnknown {
		f.atLeast = d.String() + " does not export its retries"
	}
	return f
}

func fallbackShare(d *Dependency) figure {
	return exact(d.Fallbacks.Over(scrape.Known(d.calls)).AtMost(1))
}

func saturation(d *Dependency) figure {
	f := figure{Value: d.PeakSaturation}
	if d.sizeUnknown {
		f.atLeast = d.String() + " does not export how full its pool is"
	}
	return f
}
