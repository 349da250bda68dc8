package check

import (
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"
)

type part int

const (
	bodyPart part = iota
	jsonPart
	headerPart
	cookiePart
)

// Source is a place in an answer. The zero Source is the body.
type Source struct {
	part     part
	key      string // a header's or a cookie's name
	path     Path
	pattern  *regexp.Regexp
	shown    string
	protobuf bool
}

// ParseSource reads "body", "json", "json.PATH", "header.NAME" or "cookie.NAME".
func ParseSource(text string) (Source, error) {
	if path, ok := strings.CutPrefix(text, "json"); ok && (path == "" || path[0] == '.' || path[0] == '[') {
		keys, err := ParsePath(strings.TrimPrefix(path, "."))
		return keys.source(), err
	}
	switch kind, name, _ := strings.Cut(text, "."); {
	case text == "body":
		return Source{}, nil
	case (kind == "header" || kind == "headers") && httpguts.ValidHeaderFieldName(name):
		return Source{part: headerPart, key: name, shown: "header." + name}, nil
	case (kind == "cookie" || kind == "cookies") && name != "":
		return Source{part: cookiePart, key: name, shown: "cookie." + name}, nil
	}
	return Source{}, fmt.Errorf("%.60q is not a place in an answer; use json, json.PATH, header.NAME, cookie.NAME or body", text)
}

// Matching narrows a source to the first match of a regular expression, or to
// its group if it has one.
func (s Source) Matching(pattern string) (Source, error) {
	var err error
	if s.pattern, err = regexp.Compile(pattern); err != nil {
		return s, fmt.Errorf("the pattern: %w", err)
	}
	if s.pattern.NumSubexp() > 1 {
		return s, fmt.Errorf("the pattern has %d groups; keep the one round the value, and begin the others with (?: instead", s.pattern.NumSubexp())
	}
	return s, nil
}

// ForProtobuf lets a path spell fields as the .proto file does: protobuf's JSON
// writes in_stock as inStock.
func (s Source) ForProtobuf() Source {
	s.protobuf = true
	return s
}

// NeedsBody reports whether the source is in the body, and not in the header.
func (s *Source) NeedsBody() bool { return s.part == bodyPart || s.part == jsonPart }

func (s Source) String() string {
	if s.part == bodyPart {
		return "body"
	}
	return s.shown
}

// Value is what a source holds.
type Value struct {
	Text string
	// JSON is the value as the answer wrote it, if it came from JSON. Numbers
	// never pass through a float, so large ones stay exact.
	JSON string
	// Link is the path and query that the value leads to, if the caller follows it.
	Link string
}

// Find returns a value that lasts only as long as the answer, unless it is cloned.
func (s *Source) Find(a *Answer) (v Value, found bool) {
	if v, found = s.whole(a); !found || s.pattern == nil {
		return v, found
	}
	match := s.pattern.FindStringSubmatch(v.Text)
	if match == nil {
		return Value{}, false
	}
	return Value{Text: match[len(match)-1]}, true
}

func (s *Source) whole(a *Answer) (v Value, found bool) {
	switch s.part {
	case headerPart:
		value, found := a.Get(s.key)
		return Value{Text: view(value)}, found
	case cookiePart:
		for _, cookie := range a.Cookies() {
			if cookie.Name == s.key {
				v, found = Value{Text: cookie.Value}, true
			}
		}
		return v, found
	case jsonPart:
		return a.json(s.path, s.protobuf)
	}
	return Value{Text: view(a.Body)}, a.Unread == nil
}

// Clone returns a value that outlasts its answer.
func (v Value) Clone() Value {
	return Value{strings.Clone(v.Text), strings.Clone(v.JSON), strings.Clone(v.Link)}
}

func (v Value) isStructure() bool { return v.JSON != "" && (v.JSON[0] == '{' || v.JSON[0] == '[') }

func (v Value) isString() bool { return strings.HasPrefix(v.JSON, `"`) }

// isSecret goes by the name of the header or of the last key.
func (s *Source) isSecret() bool {
	return s.part == cookiePart || SecretName.MatchString(s.key) || len(s.path) > 0 && SecretName.MatchString(s.path[len(s.path)-1])
}

// Describe says what an answer has at this source, or else why it has nothing there.
func (s *Source) Describe(a *Answer) Quote {
	whole, found := s.whole(a)
	switch {
	case s.NeedsBody() && a.Unread != nil:
		return Quote{Before: a.Unread.Error()}
	case s.part == bodyPart:
		return quoteBody("", a)
	case s.part == jsonPart && !a.isJSON:
		return quoteBody("not JSON: ", a)
	case s.part == jsonPart && !found:
		return quoteBody("missing from ", a)
	case !found:
		return Quote{Before: "missing"}
	case s.isSecret() && !whole.IsEmpty() && (whole.JSON == "" || whole.isString()):
		return Quote{Before: `got "` + mask + `"`}
	case s.part == jsonPart:
		return NewQuote("got ", whole.JSON, "")
	}
	return NewQuote(`got "`, whole.Text, `"`)
}
