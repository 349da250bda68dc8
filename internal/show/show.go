// Package show writes numbers and foreign text the same way on every screen,
// report and alert.
package show

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Seconds writes a latency with at most three digits: "0.85 ms", "141 ms", "1.5 s".
func Seconds(s float64) string {
	if math.Abs(s) < 0.9995 {
		return digits(s*1000) + " ms"
	}
	return digits(s) + " s"
}

// Age writes how long something has lasted: "42 s", "3 min", "2 h 5 min".
func Age(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return strconv.Itoa(int(max(d, 0)/time.Second)) + " s"
	case d < 2*time.Hour:
		return strconv.Itoa(int(d/time.Minute)) + " min"
	default:
		return strconv.Itoa(int(d/time.Hour)) + " h " + strconv.Itoa(int(d%time.Hour/time.Minute)) + " min"
	}
}

// AtLeast writes a lower bound on a latency, rounded down so that it stays true.
func AtLeast(seconds float64) string { return "at least " + Seconds(RoundDown(seconds, 3)) }

// Lasted writes the length of something that was seen, so it is never "0 s".
func Lasted(d time.Duration) string { return Age(max(d.Round(time.Second), time.Second)) }

// Rate writes a rate per second: "500/s", "0.4/s", "12,000/s".
func Rate(r float64) string { return Number(r) + "/s" }

// Percent writes a share from 0 to 1. Only none is "0%" and only all is "100%".
func Percent(share float64) string {
	switch {
	case share > 0 && share < 0.0001:
		return "<0.01%"
	case share > 0.999 && share < 1:
		return ">99.9%"
	}
	return digits(share*100) + "%"
}

// Number writes three digits, or a whole number with thousands separated.
func Number(n float64) string {
	if math.Abs(n) < 999.5 {
		return digits(n)
	}
	s := strconv.FormatFloat(n, 'f', 0, 64)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// Count writes a number with its noun: "1 caller", "3 callers".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(float64(n)) + " " + noun
}

// RoundDown keeps that many significant digits of a lower bound, so that it stays true.
func RoundDown(n float64, significant int) float64 {
	if n <= 0 {
		return n
	}
	lastDigit := math.Pow(10, math.Floor(math.Log10(n))-float64(significant-1))
	return math.Floor(n/lastDigit+1e-9) * lastDigit
}

// digits writes "0" only for 0.
func digits(n float64) string {
	if n > 0 && n < 0.005 {
		return "<0.01"
	}
	decimals := 2
	if size := math.Abs(n); size >= 99.95 {
		decimals = 0
	} else if size >= 9.995 {
		decimals = 1
	}
	s := strconv.FormatFloat(n, 'f', decimals, 64)
	if decimals > 0 {
		s = strings.TrimSuffix(strings.TrimRight(s, "0"), ".")
	}
	return s
}

// Text makes foreign text safe to print on one line. It replaces whatever
// could move the cursor, start an escape sequence or reorder the line.
func Text(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// List writes "a", "a, b and c", or of many names the first few: "a, b, c and 4 more".
func List(names []string, shown int) string {
	switch n := len(names); {
	case n < 2:
		return strings.Join(names, "")
	case n > shown+1:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), n-shown)
	default:
		return strings.Join(names[:n-1], ", ") + " and " + names[n-1]
	}
}
