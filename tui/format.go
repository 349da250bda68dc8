package tui

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/resiltop/resiltop/internal/show"
)

func withoutSpaces(s string) string { return strings.ReplaceAll(s, " ", "") }

// twoDigits rounds a number under 100, where a third digit is not worth its cell.
func twoDigits(n float64) float64 {
	switch {
	case n >= 10:
		return math.Round(n)
	case n >= 0.95:
		return math.Round(n*10) / 10
	}
	return n
}

// shortPercent never rounds up to 100%.
func shortPercent(share float64) string {
	if share < 0.995 {
		share = twoDigits(share*100) / 100
	}
	return show.Percent(share)
}

func roughSeconds(s float64) string {
	if s < 1 {
		return show.Seconds(twoDigits(s*1000) / 1000)
	}
	return show.Seconds(twoDigits(s))
}

func shortSeconds(s float64) string { return withoutSpaces(roughSeconds(s)) }

func times(n float64) string {
	if n >= 9.95 {
		return fmt.Sprintf("%.0f×", n)
	}
	return fmt.Sprintf("%.1f×", n)
}

// shortAge fits a duration into three cells.
func shortAge(d time.Duration) string {
	switch {
	case d < 100*time.Second:
		return strconv.Itoa(int(max(d, 0).Seconds())) + "s"
	case d < 100*time.Minute:
		return strconv.Itoa(int(d.Minutes())) + "m"
	case d < 100*time.Hour:
		return strconv.Itoa(int(d.Hours())) + "h"
	}
	return strconv.Itoa(int(d.Hours()/24)) + "d"
}
