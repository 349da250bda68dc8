package resilyaml

import (
	"slices"

	"github.com/resiltop/resiltop/resil/internal/spelling"
)

// inheritedValue is a property, and how many configs away from the instance it is set.
type inheritedValue struct {
	node
	distance int
}

// inherited returns a name's values in one part with all that they inherit,
// or nil when the part has nothing for that name.
func (r *springReader) inherited(part *springPart, name string) (map[string]inheritedValue, error) {
	var values map[string]inheritedValue
	var visited []blockKey
	for key := (blockKey{part, false, name}); !slices.Contains(visited, key); {
		visited = append(visited, key)
		b := r.blocks[key]
		key = r.implicitBase(key)
		if b == nil {
			continue
		}
		if values == nil {
			values = map[string]inheritedValue{}
		}
		for setting, property := range b.values {
			if _, nearer := values[setting]; !nearer {
				values[setting] = inheritedValue{property, len(visited)}
			}
		}
		if base, ok := b.values["baseConfig"]; ok {
			var err error
			if key, err = r.base(part, base, visited); err != nil {
				return nil, err
			}
		}
	}
	return values, nil
}

// implicitBase is what an entry without baseConfig inherits from. Breakers look
// for a config of their own name first, so a breaker's config finds itself and
// inherits nothing.
func (r *springReader) implicitBase(key blockKey) blockKey {
	if named := (blockKey{key.part, true, key.name}); key.part == springBreaker && r.blocks[named] != nil {
		return named
	}
	return blockKey{key.part, true, "default"}
}

func (r *springReader) base(part *springPart, property node, visited []blockKey) (blockKey, error) {
	name, err := r.properties.expand(property)
	key := blockKey{part, true, name}
	switch {
	case err != nil:
		return key, err
	case slices.Contains(visited, key) && name != "default" || len(visited) > maxDepth:
		return key, errorAt(property.line, "%s: %q inherits from itself, or through more than %d configs", property.key, name, maxDepth)
	case r.blocks[key] != nil:
		return key, nil
	}
	var configs []string
	for other := range r.blocks {
		if other.part == part && other.isConfig {
			configs = append(configs, other.name)
		}
	}
	slices.Sort(configs)
	return key, errorAt(property.line, "%s: %s has no config %.60q%s", property.key, part.name, name, spelling.Hint(name, configs, ""))
}
