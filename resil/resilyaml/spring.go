package resilyaml

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/spelling"
)

const springRoot = "resilience4j"

func hasResilience4j(document node) bool {
	return slices.ContainsFunc(document.children, func(top node) bool {
		first, _, _ := strings.Cut(top.key, ".")
		return spelling.Fold(first) == springRoot
	})
}

// springReader collects the Resilience4j settings of a file.
type springReader struct {
	properties properties
	blocks     map[blockKey]*block
	instances  []Entry // by first mention, still without policies
	// notApplied are the keys that have no counterpart here.
	notApplied []string
	notes      []string
}

// blockKey names one entry under a part's "instances" or "configs".
type blockKey struct {
	part     *springPart
	isConfig bool
	name     string
}

// block holds an entry's values by their current camel-case names.
type block struct {
	line   int
	values map[string]node
}

func parseSpring(documents []node, profiles []string) (*File, error) {
	active, notes, err := activeProperties(documents, profiles)
	if err != nil {
		return nil, err
	}
	r := &springReader{properties: active, blocks: map[blockKey]*block{}, notes: notes}
	for _, property := range active.all {
		if err := r.collect(property); err != nil {
			return nil, err
		}
	}
	file := &File{Spring: true}
	if name, ok := active.find("spring.application.name"); ok {
		file.Caller, _ = active.expand(name) // the name is optional, so one without a value is no fault
		if strings.ContainsRune(file.Caller, utf8.RuneError) {
			return nil, errorAt(name.line, "%s is not valid UTF-8; save the file as UTF-8", name.key)
		}
	}
	for _, part := range springParts {
		if b := r.blocks[blockKey{part, true, "default"}]; b != nil && file.Defaults == nil {
			file.Defaults = &Entry{Name: "default", Line: b.line}
			if err := r.translate(file.Defaults); err != nil {
				return nil, err
			}
		}
	}
	var untimed []string
	for _, entry := range r.instances {
		if err := r.translate(&entry); err != nil {
			return nil, err
		}
		if file.Guards = append(file.Guards, entry); entry.Policy.Timeout == 0 {
			untimed = append(untimed, entry.Name)
		}
	}
	if len(file.Guards) == 0 && file.Defaults != nil && file.Defaults.Policy.Timeout == 0 {
		untimed = []string{file.Defaults.Name}
	}
	if len(untimed) > 0 {
		r.note("no timelimiter applies to %.200s; Resilience4j then sets no timeout, and resil its default, %s",
			strings.Join(untimed, ", "), resil.Policy{}.WithDefaults().Get("timeout"))
	}
	if file.Defaults == nil && len(file.Guards) == 0 {
		return nil, errorAt(documents[0].line, "%s", strings.Join(append([]string{"no Resilience4j instances or default configs apply"}, r.notes...), "; "))
	}
	if len(r.notApplied) > 0 {
		r.note("not applied by resil, which has no such setting: %s", strings.Join(r.notApplied, ", "))
	}
	file.Notes = r.notes
	return file, nil
}

func (r *springReader) note(format string, args ...any) {
	const most = 100
	if note := fmt.Sprintf(format, args...); len(r.notes) < most && !slices.Contains(r.notes, note) {
		r.notes = append(r.notes, note)
	}
}

// pathPart matches one step of a path. Brackets keep a name's dots together.
var pathPart = regexp.MustCompile(`\[[^\]]*\]|[^.\[]+`)

// collect files one property: resilience4j.PART.instances.NAME.KEY.
func (r *springReader) collect(property node) error {
	path := pathPart.FindAllString(property.key, -1)
	if len(path) < 2 || spelling.Fold(path[0]) != springRoot {
		return nil
	}
	i := slices.IndexFunc(springParts, func(p *springPart) bool { return spelling.Fold(p.name) == spelling.Fold(path[1]) })
	if i < 0 {
		return r.unknown(property, path[1], partNames(), otherParts)
	}
	if len(path) < 3 {
		return r.expectEmpty(property)
	}
	key := blockKey{part: springParts[i]}
	switch group := spelling.Fold(path[2]); {
	case group == "configs":
		key.isConfig = true
	case group == "instances" || group == "backends" || group == "limiters":
	case strings.HasSuffix(group, "aspectorder"):
		r.note("line %d: %s is not applied: a guard has one order", property.line, path[2])
		return nil
	default:
		return r.unknown(property, path[2], []string{"instances", "configs"}, []string{"metrics", "tags", "enabled"})
	}
	if len(path) < 4 {
		return r.expectEmpty(property)
	}
	key.name = strings.Trim(path[3], "[]")
	b := r.block(key, property)
	if len(path) < 5 {
		return r.expectEmpty(property)
	}
	return r.collectValue(key.part, b, path[4:], property)
}

func (r *springReader) expectEmpty(property node) error {
	if property.kind == scalar && property.text != "" || property.kind == list {
		return errorAt(property.line, "%s: want settings under it, and no value of its own", property.key)
	}
	return nil
}

func (r *springReader) block(key blockKey, first node) *block {
	if r.blocks[key] != nil {
		return r.blocks[key]
	}
	known := slices.ContainsFunc(springParts, func(p *springPart) bool { return r.blocks[blockKey{p, false, key.name}] != nil })
	if !key.isConfig && !known {
		r.instances = append(r.instances, Entry{Name: key.name, Line: first.line})
	}
	r.blocks[key] = &block{line: first.line, values: map[string]node{}}
	return r.blocks[key]
}

func (r *springReader) collectValue(part *springPart, b *block, path []string, property node) error {
	known := slices.Concat([]string{"baseConfig"}, part.keys, part.unsupported, slices.Sorted(maps.Keys(oldKeys)))
	i := slices.IndexFunc(known, func(key string) bool { return spelling.Fold(key) == spelling.Fold(path[0]) })
	if i < 0 {
		return r.unknown(property, path[0], slices.Concat([]string{"baseConfig"}, part.keys, part.unsupported), monitoringKeys)
	}
	key := cmp.Or(oldKeys[known[i]], known[i])
	switch {
	case slices.Contains(part.unsupported, key):
		if !slices.Contains(r.notApplied, key) {
			r.notApplied = append(r.notApplied, key)
		}
		if len(path) > 1 { // retryExceptions[1]: an item of the list
			property.children = append(slices.Clone(b.values[key].children), property)
			property.text = ""
		}
	case key != "baseConfig" && !slices.Contains(part.keys, key):
		return r.unknown(property, path[0], nil, nil)
	case len(path) > 1 || property.kind == list || property.kind == mapping:
		return errorAt(property.line, "%s: %s needs one value", property.key, key)
	case property.text == "": // Spring leaves it unset
		return nil
	}
	b.values[key] = property
	// A ring buffer had to be full before the breaker could open.
	if _, given := b.values["minimumNumberOfCalls"]; known[i] == "ringBufferSizeInClosedState" && !given {
		b.values["minimumNumberOfCalls"] = property
	}
	return nil
}

// unknown refuses a key that looks misspelt, which Spring would skip without a
// word. Any other may come from a newer Resilience4j, and gets a note.
func (r *springReader) unknown(property node, typed string, known, harmless []string) error {
	if slices.ContainsFunc(harmless, func(key string) bool { return spelling.Fold(key) == spelling.Fold(typed) }) {
		return nil
	}
	if hint := spelling.Hint(typed, known, ""); hint != "" {
		return errorAt(property.line, "%.200s: unknown key %q%s", property.key, typed, hint)
	}
	r.note("line %d: %.200s is not applied: %.60q is unknown", property.line, property.key, typed)
	return nil
}
