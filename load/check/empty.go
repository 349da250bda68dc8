package check

import (
	"encoding/json"
	"slices"
	"strings"
)

// IsEmpty reports no text, null, or a list or object with nothing in it.
func (v Value) IsEmpty() bool {
	if v.isStructure() {
		return strings.TrimSpace(v.JSON[1:len(v.JSON)-1]) == ""
	}
	return v.JSON == "null" || strings.TrimSpace(v.Text) == ""
}

// holdsNothing goes by what the value stands for at this source, and so finds
// more than IsEmpty does.
func (s *Source) holdsNothing(a *Answer, v Value) bool {
	if s.part == bodyPart && s.pattern == nil {
		if whole, isJSON := a.json(nil, false); isJSON {
			v = whole
		}
	}
	switch {
	case v.IsEmpty():
		return true
	case len(s.path) > 0 && s.path[len(s.path)-1] == Length:
		return v.JSON == "0"
	case s.protobuf && v.JSON != "":
		var value any
		return json.Unmarshal([]byte(v.JSON), &value) == nil && isDefault(value)
	}
	return false
}

// isDefault reports what protobuf's JSON shows for a field that was never set.
// An enum's default is known only by its customary name.
func isDefault(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		for _, field := range value {
			if !isDefault(field) {
				return false
			}
		}
		return true
	case []any:
		return len(value) == 0
	case string:
		return value == "" || value == "0" || slices.Contains([]string{"UNSPECIFIED", "UNKNOWN"}, value[strings.LastIndex(value, "_")+1:])
	}
	return value == nil || value == false || value == 0.0
}
