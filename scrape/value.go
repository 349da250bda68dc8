package scrape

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

// float is NaN when the value is unknown, and arithmetic keeps it so.
func (v Value) float() float64 { return math.Float64frombits(v.bits ^ nanBits) }

// Get returns the number and whether it is known.
func (v Value) Get() (float64, bool) { return v.Or(0), v.IsKnown() }

// IsKnown reports whether there is a number.
func (v Value) IsKnown() bool { return v.bits != 0 }

// Or returns the number, or fallback when it is unknown.
func (v Value) Or(fallback float64) float64 {
	if v.IsKnown() {
		return v.float()
	}
	return fallback
}

// Plus adds up whatever is known of the two.
func (v Value) Plus(w Value) Value {
	if !v.IsKnown() {
		return w
	}
	return Known(v.float() + w.Or(0))
}

// Max is the greater of whatever is known of the two.
func (v Value) Max(w Value) Value {
	if !v.IsKnown() || w.float() > v.float() {
		return w
	}
	return v
}

// Over divides. The result is unknown unless both are known and w is not 0.
func (v Value) Over(w Value) Value { return Known(v.float() / w.float()) }

// These are unknown unless every operand is known.

func (v Value) minus(w Value) Value          { return Known(v.float() - w.float()) }
func (v Value) times(factor float64) Value   { return Known(v.float() * factor) }
func (v Value) atLeast(floor float64) Value  { return Known(max(v.float(), floor)) }
func (v Value) atMost(ceiling float64) Value { return Known(min(v.float(), ceiling)) }

// Show writes the number for a table, or a dash when it is unknown.
func (v Value) Show(write func(float64) string) string {
	if !v.IsKnown() {
		return "-"
	}
	return write(v.float())
}

func (v Value) String() string {
	if !v.IsKnown() {
		return "unknown"
	}
	return strconv.FormatFloat(v.float(), 'g', -1, 64)
}

// MarshalJSON implements [json.Marshaler].
func (v Value) MarshalJSON() ([]byte, error) {
	if !v.IsKnown() {
		return []byte("null"), nil
	}
	return json.Marshal(v.float())
}

// UnmarshalJSON implements [json.Unmarshaler].
func (v *Value) UnmarshalJSON(data []byte) error {
	n := math.NaN() // null leaves it so
	err := json.Unmarshal(data, &n)
	*v = Known(n)
	return err
}
