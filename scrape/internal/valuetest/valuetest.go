// Package valuetest checks figures that may be unknown, for the tests of scrape and its parts.
package valuetest

import (
	"math"
	"testing"
)

// Value is a number that may be unknown.
type Value interface{ Get() (float64, bool) }

// Near fails the test unless got is known, and within a share of want.
func Near(t *testing.T, what string, got Value, want, share float64) {
	t.Helper()
	if n, known := got.Get(); !known || math.Abs(n-want) > share*math.Abs(want)+1e-9 {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// Equal allows only for rounding.
func Equal(t *testing.T, what string, got Value, want float64) {
	t.Helper()
	Near(t, what, got, want, 1e-9)
}

// Unknown fails the test if got is known.
func Unknown(t *testing.T, what string, got Value) {
	t.Helper()
	if n, known := got.Get(); known {
		t.Errorf("%s is %v, want it unknown", what, n)
	}
}
