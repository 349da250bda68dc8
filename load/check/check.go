package check

import (
	"math/big"
	"strconv"
	"strings"
)

type test int

const (
	isText    test = iota // a JSON string
	isLiteral             // a JSON number, true, false, null, [] or {}
	readsAs               // any JSON value with this text
	hasItem
	contains
	notEmpty
)

// Check is one thing that an answer must hold.
type Check struct {
	Source
	test test
	// Want may hold placeholders, which the caller fills in.
	Want string
	// Where names the check in errors.
	Where string
}

// Header holds when the header's value is the one wanted, or has it among its
// parts: "text/html; charset=utf-8" passes for "text/html".
func Header(name, want string) (Check, error) {
	source, err := ParseSource("header." + name)
	return Check{Source: source, test: hasItem, Want: want}, err
}

// Contains holds when the body has the text in it.
func Contains(text string) Check { return Check{test: contains, Want: text} }

// NotEmpty holds when there is a value with something in it.
func NotEmpty(source Source) Check { return Check{Source: source, test: notEmpty} }

// Text holds when the path leads to this string. Text with a placeholder also
// matches a number, since a placeholder must be quoted whatever it stands for.
func Text(path Path, want string) Check {
	if strings.Contains(strings.ReplaceAll(want, "{{{{", ""), "{{") {
		return Check{Source: path.source(), test: readsAs, Want: want}
	}
	return Check{Source: path.source(), test: isText, Want: want}
}

// Literal holds when the path leads to this number, true, false, null, [] or {}.
func Literal(path Path, want string) Check {
	return Check{Source: path.source(), test: isLiteral, Want: want}
}

// ForProtobuf also lets a number match a string of its digits, which is how
// protobuf's JSON writes 64-bit integers.
func (c Check) ForProtobuf() Check {
	c.Source = c.Source.ForProtobuf()
	if _, err := strconv.ParseFloat(c.Want, 64); c.test == isLiteral && err == nil {
		c.test = readsAs
	}
	return c
}

// String names the check in a report.
func (c Check) String() string {
	switch c.test {
	case notEmpty:
		return c.Source.String() + " is not empty"
	case contains:
		return `body has "` + c.Want + `"`
	case isLiteral:
		return c.Source.String() + " is " + c.Want
	}
	if c.isSecret() && !strings.Contains(c.Want, "{{") {
		return c.Source.String() + ` is "` + mask + `"`
	}
	return c.Source.String() + ` is "` + c.Want + `"`
}

// Holds takes Want with its placeholders filled in.
func (c *Check) Holds(a *Answer, want string) bool {
	if c.test == hasItem {
		return headerHas(a, c.key, want)
	}
	got, found := c.Find(a)
	switch {
	case !found:
		return false
	case c.test == notEmpty:
		return !c.holdsNothing(a, got)
	case c.test == contains:
		return strings.Contains(got.Text, want)
	case got.isString():
		return c.test != isLiteral && got.Text == want
	case c.test == isText:
		return false
	case want == "[]" || want == "{}":
		return got.JSON[0] == want[0] && got.IsEmpty()
	}
	return got.JSON == want || sameNumber(got.JSON, want)
}

func headerHas(a *Answer, name, want string) bool {
	for value := range a.Values(name) {
		if view(value) == want {
			return true
		}
		for item := range strings.FieldsFuncSeq(view(value), func(r rune) bool { return r == ';' || r == ',' }) {
			if strings.TrimSpace(item) == want {
				return true
			}
		}
	}
	return false
}

// sameNumber is exact: as floats, 9007199254740993 would pass for its neighbour.
func sameNumber(a, b string) bool {
	if !strings.ContainsAny(a, "eE") && !strings.ContainsAny(b, "eE") {
		return withoutLastZeros(a) == withoutLastZeros(b)
	}
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	if errX != nil || errY != nil || x != y {
		return false
	}
	exactX, okX := new(big.Rat).SetString(a)
	exactY, okY := new(big.Rat).SetString(b)
	return okX && okY && exactX.Cmp(exactY) == 0
}

func withoutLastZeros(number string) string {
	if strings.Contains(number, ".") {
		return strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
	}
	return number
}
