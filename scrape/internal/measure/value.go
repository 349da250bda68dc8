// Package measure is the model that dialects write and the tracker reads:
// values, counts and states, and the readings that hold them.
package measure

import (
	"encoding/json"
	"math"
	"strconv"
)

// Value is a number that may be unknown. The zero Value is unknown, so a
// figure that nobody measured can never pass for 0. In JSON it is null.
type Value struct {
	// bits are the number's, flipped so that zero stands for NaN. A fleet has
	// millions of values, and a flag beside each would double their size.
	bits uint64
}

const nanBits = 0x7ff8_0000_0000_0000

// Known returns n as a Value. NaN and the infinities are unknown.
func Known(n float64) Value {
	if math.IsNaN(n) || math.IsInf(n, 0) {
		return Value{}
	}
	if n == 0 {
		n = 0 // not -0, so that == works
	}
	return Value{math.Float64bits(n) ^ nanBits}
}

// Float is NaN when the value is unknown, and arithmetic keeps it so.
func (v Value) Float() float64 { return math.Float64frombits(v.bits ^ nanBits) }

// Get returns the number and whether it is known.
func (v Value) Get() (float64, bool) { return v.Or(0), v.IsKnown() }

// IsKnown reports whether there is a number.
func (v Value) IsKnown() bool { return v.bits != 0 }

// Or returns the number, or fallback when it is unknown.
func (v Value) Or(fallback float64) float64 {
	if v.IsKnown() {
		return v.Float()
	}
	return fallback
}

// Plus adds up whatever is known of the two.
func (v Value) Plus(w Value) Value {
	if !v.IsKnown() {
		return w
	}
	return Known(v.Float() + w.Or(0))
}

// Max is the greater of whatever is known of the two.
func (v Value) Max(w Value) Value {
	if !v.IsKnown() || w.Float() > v.Float() {
		return w
	}
	return v
}

// Over divides. The result is unknown unless both are known and w is not 0.
func (v Value) Over(w Value) Value { return Known(v.Float() / w.Float()) }

// Minus subtracts. The result is unknown unless both are known.
func (v Value) Minus(w Value) Value { return Known(v.Float() - w.Float()) }

// Times multiplies a known value.
func (v Value) Times(factor float64) Value { return Known(v.Float() * factor) }

// AtLeast raises a known value to a floor.
func (v Value) AtLeast(floor float64) Value { return Known(max(v.Float(), floor)) }

// AtMost lowers a known value to a ceiling.
func (v Value) AtMost(ceiling float64) Value { return Known(min(v.Float(), ceiling)) }

// Show writes the number for a table, or a dash when it is unknown.
func (v Value) Show(write func(float64) string) string {
	if !v.IsKnown() {
		return "-"
	}
	return write(v.Float())
}

func (v Value) String() string {
	if !v.IsKnown() {
		return "unknown"
	}
	return strconv.FormatFloat(v.Float(), 'g', -1, 64)
}

// MarshalJSON implements [json.Marshaler].
func (v Value) MarshalJSON() ([]byte, error) {
	if !v.IsKnown() {
		return []byte("null"), nil
	}
	return json.Marshal(v.Float())
}

// UnmarshalJSON implements [json.Unmarshaler].
func (v *Value) UnmarshalJSON(data []byte) error {
	n := math.NaN() // null leaves it so
	err := json.Unmarshal(data, &n)
	*v = Known(n)
	return err
}
