package timecalc

import (
	"math"
	"testing"
	"time"
)

func TestFromSecondsNeverOverflows(t *testing.T) {
	const century = 100 * 365 * 24 * time.Hour
	for seconds, want := range map[float64]time.Duration{1.5: 1500 * time.Millisecond, -2: -2 * time.Second, 1e300: century, math.Inf(-1): -century} {
		if got := FromSeconds(seconds); got != want {
			t.Errorf("%v seconds gave %v, want %v", seconds, got, want)
		}
	}
}
