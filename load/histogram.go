package load

import (
	"errors"
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Histogram holds durations from 1 µs to an hour, to three digits. Histograms
// merge without loss. The zero Histogram is empty.
type Histogram struct {
	micros *hdrhistogram.Histogram
}

const longestMicros = int64(time.Hour / time.Microsecond)

func (h *Histogram) counts() *hdrhistogram.Histogram {
	if h.micros == nil {
		h.micros = hdrhistogram.New(1, longestMicros, 3)
	}
	return h.micros
}

// Record adds a duration.
func (h *Histogram) Record(d time.Duration) {
	_ = h.counts().RecordValue(min(max(d.Microseconds(), 0), longestMicros)) // in range, so it cannot fail
}

// Merge adds the durations of another histogram.
func (h *Histogram) Merge(other Histogram) {
	if !other.IsZero() {
		h.counts().Merge(other.micros)
	}
}

// IsZero reports whether the histogram is empty.
func (h Histogram) IsZero() bool { return h.Count() == 0 }

// Count is the number of durations.
func (h Histogram) Count() int64 {
	if h.micros == nil {
		return 0
	}
	return h.micros.TotalCount()
}

// Quantile is the duration that the share q of all stayed within; 1 gives the
// longest. It is 0 for an empty histogram.
func (h Histogram) Quantile(q float64) time.Duration {
	if h.IsZero() {
		return 0
	}
	// The library rounds to the nearest rank, so its P99 of 60 would leave the slowest out.
	n := float64(h.Count())
	rank := max(1, math.Ceil(q*n-1e-6))
	return time.Duration(h.micros.ValueAtPercentile(100*rank/n)) * time.Microsecond
}

// MarshalText writes HdrHistogram's standard compressed encoding.
func (h Histogram) MarshalText() ([]byte, error) {
	return h.counts().Encode(hdrhistogram.V2CompressedEncodingCookieBase)
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (h *Histogram) UnmarshalText(text []byte) error {
	micros, err := hdrhistogram.Decode(text)
	if err != nil || micros.HighestTrackableValue() != longestMicros {
		return errors.New("a histogram is damaged")
	}
	h.micros = micros
	return nil
}
