package resilyaml

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/resiltop/resiltop/resil/internal/spelling"
)

// translation reads one entry's values in one part. It keeps the first fault,
// so that the parts read as plain assignments.
type translation struct {
	*springReader
	entry  *Entry
	values map[string]inheritedValue
	lines  map[string]int // by our setting's name
	err    error
}

func (t *translation) has(key string) bool {
	_, ok := t.values[key]
	return ok
}

// setWith reports whether a key is set in the same entry as another, or in one
// that inherits from it.
func (t *translation) setWith(key, other string) bool {
	return t.has(key) && t.values[key].distance <= t.values[other].distance
}

// value parses a key, which becomes one of our settings, or returns fallback.
func value[T any](t *translation, key, setting string, fallback T, want string, parse func(string) (T, bool)) T {
	property, ok := t.values[key]
	if !ok {
		return fallback
	}
	t.lines[setting] = property.line
	text, err := t.properties.expand(property.node)
	if err == nil && text != "" {
		if parsed, ok := parse(text); ok {
			return parsed
		}
		err = errorAt(property.line, "%s: want %s, not %.60q", property.key, want, text)
	}
	t.err = cmp.Or(t.err, err)
	return fallback
}

const durationForms = "such as 500 (milliseconds), 10s or PT10S"

// wait is a duration that may be zero.
func (t *translation) wait(key, setting string, fallback time.Duration) time.Duration {
	return value(t, key, setting, fallback, "a duration, "+durationForms, springDuration)
}

func (t *translation) duration(key, setting string, fallback time.Duration) time.Duration {
	return value(t, key, setting, fallback, "a duration above 0, "+durationForms, func(text string) (time.Duration, bool) {
		d, ok := springDuration(text)
		return d, ok && d > 0
	})
}

// The most that a policy takes. Java says "no limit" with 2147483647, which is more.
const (
	largestCount  = 1_000_000_000
	longestWindow = 1_000_000
)

func (t *translation) count(key, setting string, fallback, least int) int {
	n := value(t, key, setting, fallback, "a whole number from "+strconv.Itoa(least)+" up", func(text string) (int, bool) {
		n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 32)
		return int(n), err == nil && int(n) >= least
	})
	if n <= largestCount {
		return n
	}
	most := largestCount
	if setting == "breaker.window" || setting == "breaker.min_calls" {
		most = longestWindow
	}
	t.note("resil reads a %s of %d as %d, the most that it takes", key, n, most)
	return most
}

func (t *translation) number(key, setting string, fallback float64) float64 {
	return value(t, key, setting, fallback, "a number above 0", func(text string) (float64, bool) {
		n, err := strconv.ParseFloat(text, 64)
		return n, err == nil && n > 0 && !math.IsInf(n, 0)
	})
}

// percent returns a share from 0 to 1.
func (t *translation) percent(key, setting string, fallback float64) float64 {
	return value(t, key, setting, fallback, "a percentage from 1 up to 100", func(text string) (float64, bool) {
		n, err := strconv.ParseFloat(text, 64)
		return n, err == nil && n >= 1 && n <= 100
	}) / 100
}

func (t *translation) flag(key string) bool {
	return value(t, key, "", false, "true or false", func(text string) (bool, bool) {
		i := slices.Index([]string{"false", "true", "off", "on", "no", "yes", "0", "1"}, strings.ToLower(text))
		return i%2 == 1, i >= 0
	})
}

// choice returns one of an enum's constants; the first is the default.
func (t *translation) choice(key string, constants ...string) string {
	return value(t, key, "", constants[0], "one of "+strings.Join(constants, ", "), func(text string) (string, bool) {
		i := slices.IndexFunc(constants, func(c string) bool { return spelling.Fold(c) == spelling.Fold(text) })
		return constants[max(i, 0)], i >= 0
	})
}

func (t *translation) list(key string) []string {
	words, err := t.properties.words(t.values[key].node)
	t.err = cmp.Or(t.err, err)
	return words
}

var (
	simpleDuration = regexp.MustCompile(`^(\d+)(ns|us|ms|s|m|h|d|)$`)
	isoDuration    = regexp.MustCompile(`^p(?:(\d+)d)?(?:t((?:\d+h)?(?:\d+m)?(?:\d+(?:\.\d+)?s)?))?$`)
)

// springDuration reads 500 (milliseconds), 10s, 1d and PT10S.
func springDuration(text string) (time.Duration, bool) {
	text = strings.ToLower(text)
	var days, rest string
	if m := simpleDuration.FindStringSubmatch(text); m != nil && m[2] == "d" {
		days = m[1]
	} else if m != nil {
		rest = m[1] + cmp.Or(m[2], "ms")
	} else if m := isoDuration.FindStringSubmatch(text); m != nil {
		days, rest = m[1], m[2]
	}
	count, err := strconv.ParseUint(cmp.Or(days, "0"), 10, 16)
	if err != nil || days+rest == "" {
		return 0, false
	}
	d, err := time.ParseDuration(fmt.Sprintf("%dh%s", count*24, rest))
	return d, err == nil
}
