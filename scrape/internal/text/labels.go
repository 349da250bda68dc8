package text

import (
	"iter"
	"strings"
)

// Labels are a series' labels as text, `a="1",b="2"`: finding one is cheaper
// than a map for each of a million lines. Names have underscores for dots, and
// a value that ends in "=" has that escaped, so that `="` follows names alone.
type Labels string

var (
	escaper   = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	unescaper = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n", `\=`, "=")
)

// Get returns the value of the first of these labels that has one, or "".
func (l Labels) Get(names ...string) string {
	for _, name := range names {
		for from := 0; ; {
			i := strings.Index(string(l[from:]), name)
			if i < 0 {
				break
			}
			i, from = from+i, from+i+len(name)
			if i > 0 && l[i-1] != ',' || !strings.HasPrefix(string(l[from:]), `="`) {
				continue
			}
			if value, _, _ := cutQuoted(string(l[from+1:])); value != "" {
				return unescape(value)
			}
			break
		}
	}
	return ""
}

// All gives the labels that have a value.
func (l Labels) All() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for rest := string(l); rest != ""; {
			var name, value string
			if name, value, rest, _ = cutLabel(rest); value != "" && !yield(name, unescape(value)) {
				return
			}
		}
	}
}

// Where returns the labels that pass a test.
func (l Labels) Where(keep func(name, value string) bool) Labels {
	var kept []byte
	for name, value := range l.All() {
		if keep(name, value) {
			kept = AppendLabel(kept, name, value)
		}
	}
	return Labels(kept)
}

// AppendLabel adds a label to the text of some [Labels].
func AppendLabel(labels []byte, name, value string) []byte {
	start := len(labels)
	labels = append(labels, name...)
	for i, c := range labels[start:] {
		if !isNameByte[c] || c == '.' {
			labels[start+i] = '_'
		}
	}
	value = escaper.Replace(value)
	if head, found := strings.CutSuffix(value, "="); found {
		value = head + `\=`
	}
	return append(append(append(labels, `="`...), value...), `",`...)
}

func unescape(value string) string {
	if strings.IndexByte(value, '\\') < 0 {
		return value
	}
	return unescaper.Replace(value)
}
