package check

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Path leads into a JSON value by keys and list positions. The empty Path is
// the whole value.
type Path []string

// Length, as the last key of a path, stands for the length of a list.
const Length = "#"

var (
	pathKey = regexp.MustCompile(`^(?:\.((?:[^.\[\\]|\\.)+)|\.?\[(\d+)\])`)
	escaped = regexp.MustCompile(`\\(.)`)
)

// ParsePath reads "items.0.name" or "items[0].name", with or without JSONPath's
// "$." in front. A backslash makes the next character part of the key.
func ParsePath(text string) (Path, error) {
	if strings.Contains(text, "{{") {
		return nil, fmt.Errorf("%.60q: a JSON path cannot hold a placeholder", text)
	}
	rest := "." + text
	if text == "" || text == "$" || strings.HasPrefix(text, "$.") || strings.HasPrefix(text, "$[") {
		rest = strings.TrimPrefix(text, "$")
	}
	var path Path
	for rest != "" {
		found := pathKey.FindStringSubmatch(rest)
		if found == nil || found[1] == "*" || slices.Contains(path, Length) {
			return nil, fmt.Errorf(`%.60q is not a JSON path; write one as items.0.name, or items.# for a length, and a dot in a key as a\.b`, text)
		}
		path, rest = append(path, escaped.ReplaceAllString(found[1], "$1")+found[2]), rest[len(found[0]):]
	}
	return path, nil
}

func (p Path) source() Source {
	shown := "json"
	for _, key := range p {
		shown += "." + strings.ReplaceAll(key, ".", `\.`)
	}
	return Source{part: jsonPart, path: p, shown: shown}
}
