package text

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

// Sample is one series' value.
type Sample struct {
	// ID is the same for the same series on the source's next page.
	ID     uint64
	Labels Labels
	Value  float64
	// Bound stands in for a bucket's le label, which may be another bucket's.
	Bound float64
	// At is zero unless the page gives the sample's time.
	At time.Time
}

var (
	errLabels = errors.New("its labels are malformed")
	errValue  = errors.New("its value is not a number")
)

// cutLabels reads as far as the closing brace.
func cutLabels(text string) (labels Labels, rest string, err error) {
	plain := true
	for rest = skipBlanks(text); !strings.HasPrefix(rest, "}"); {
		name, value, after, ok := cutLabel(rest)
		if !ok || after == "" {
			return "", "", errLabels
		}
		bare := len(name) + len(`=""`) + len(value)
		took := len(rest) - len(after)
		plain = plain && (took == bare || took == bare+1 && rest[bare] == ',') && strings.IndexByte(name, '.') < 0 && !strings.HasSuffix(value, "=")
		rest = after
	}
	labels = Labels(skipBlanks(text[:len(text)-len(rest)]))
	if !plain {
		labels = labels.Where(func(_, _ string) bool { return true })
	}
	return labels, rest[1:], nil
}

// parseValue reads what follows the labels. An exemplar is ignored.
func parseValue(text string) (value float64, at time.Time, err error) {
	number, rest := cutWord(skipBlanks(text))
	if value, err = parseNumber(number); err != nil {
		return 0, at, errValue
	}
	if rest == "" || rest[0] == '#' {
		return value, at, nil
	}
	// Two lines run together must not pass for a value.
	number, rest = cutWord(rest)
	stamp, err := strconv.ParseFloat(number, 64)
	if err != nil || rest != "" && rest[0] != '#' {
		return 0, at, errValue
	}
	// OpenMetrics counts seconds, and Prometheus' format milliseconds.
	if stamp < 1e11 {
		stamp *= 1000
	}
	if stamp > 1e11 && stamp < 1e13 {
		at = time.UnixMilli(int64(math.Round(stamp)))
	}
	return value, at, nil
}

// parseNumber is [strconv.ParseFloat], with a short cut for plain decimals. Up to
// 15 digits and their power of ten are exact, so the one division rounds as that does.
func parseNumber[T string | []byte](text T) (float64, error) {
	var digits, scale int64 = 0, 0
	plain := len(text) > 0 && len(text) <= 15 && text[0] != '.'
	for i := 0; plain && i < len(text); i++ {
		if c := text[i]; c == '.' && scale == 0 {
			scale = 1
		} else {
			digits, scale, plain = digits*10+int64(c-'0'), scale*10, c >= '0' && c <= '9'
		}
	}
	if !plain {
		return strconv.ParseFloat(string(text), 64)
	}
	return float64(digits) / float64(max(scale, 1)), nil
}

// cutLabel takes `name="value",` off the front. The value is still escaped.
func cutLabel(text string) (name, value, rest string, ok bool) {
	end := nameLength(text)
	name, rest = text[:end], skipBlanks(text[end:])
	if name == "" {
		// Names beyond ASCII are quoted.
		if name, rest, ok = cutQuoted(rest); !ok || name == "" {
			return "", "", "", false
		}
	}
	if rest, ok = strings.CutPrefix(rest, "="); !ok {
		return "", "", "", false
	}
	if value, rest, ok = cutQuoted(skipBlanks(rest)); !ok {
		return "", "", "", false
	}
	if rest, ok = strings.CutPrefix(rest, ","); ok {
		return name, value, skipBlanks(rest), true
	}
	return name, value, rest, rest == "" || rest[0] == '}'
}

func cutQuoted(text string) (quoted, rest string, ok bool) {
	if text == "" || text[0] != '"' {
		return "", "", false
	}
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return text[1:i], skipBlanks(text[i+1:]), true
		}
	}
	return "", "", false
}

func cutWord(text string) (word, rest string) {
	for i := range len(text) {
		if isBlank(text[i]) {
			return text[:i], skipBlanks(text[i:])
		}
	}
	return text, ""
}

func skipBlanks(text string) string {
	for text != "" && isBlank(text[0]) {
		text = text[1:]
	}
	return text
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

// isNameByte has the dot too, which VictoriaMetrics writes without quotes.
var isNameByte = func() (is [256]bool) {
	for _, c := range []byte("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:.") {
		is[c] = true
	}
	return is
}()

// nameLength measures the metric or label name that text starts with.
func nameLength[T string | []byte](text T) int {
	for i := range len(text) {
		if !isNameByte[text[i]] {
			return i
		}
	}
	return len(text)
}
