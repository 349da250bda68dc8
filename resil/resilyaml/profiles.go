package resilyaml

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/resil/internal/spelling"
)

// activeProperties joins the documents that apply under the profiles. It also
// returns a note for each document with Resilience4j settings that does not.
func activeProperties(documents []node, profiles []string) (_ properties, notes []string, err error) {
	var active []node
	profiles = profilesInEffect(documents, profiles)
	for _, document := range documents {
		own := index(document.leaves())
		condition, conditional := own.condition()
		applies := !conditional
		if conditional {
			if applies, err = own.holds(condition, profiles); err != nil {
				return properties{}, nil, err
			}
		}
		if applies {
			active = append(active, own.all...)
		} else if hasResilience4j(document) {
			notes = append(notes, fmt.Sprintf("line %d: the document is skipped, since its %s does not hold under the profiles %s",
				condition.line, condition.key, strings.Join(profiles, ", ")))
		}
	}
	return index(active), notes, nil
}

// profilesInEffect returns the active profiles, or else the default ones, with
// the members of their groups. Those that are given take the place of spring.profiles.active.
func profilesInEffect(documents []node, given []string) []string {
	var unconditional []node
	for _, document := range documents {
		own := index(document.leaves())
		if _, conditional := own.condition(); !conditional {
			unconditional = append(unconditional, own.all...)
		}
	}
	always := index(unconditional)
	if len(given) == 0 {
		given = always.profiles("active")
	}
	profiles := slices.Concat(always.profiles("include"), given)
	if len(profiles) == 0 {
		profiles = always.profiles("default")
	}
	if len(profiles) == 0 {
		profiles = []string{"default"}
	}
	var all []string
	for seen := map[string]bool{}; len(profiles) > 0; profiles = profiles[1:] {
		if name := profiles[0]; !seen[name] {
			seen[name], all = true, append(all, name)
			profiles = append(profiles, always.profiles("group."+name)...)
		}
	}
	return all
}

// profiles reads a list under spring.profiles, from the environment or else the file.
func (p properties) profiles(name string) []string {
	key := "spring.profiles." + name
	property, _ := p.find(key)
	if value := os.Getenv(variableOf(key)); value != "" {
		property = node{text: value}
	}
	// Build tools fill some of these in, so one that has no value is no fault.
	names, _ := p.words(property)
	return names
}

const onPlatform = "spring.config.activate.on-cloud-platform"

// condition returns the property that limits when a document applies.
func (p properties) condition() (node, bool) {
	for _, key := range []string{onPlatform, "spring.config.activate.on-profile", "spring.profiles"} {
		if property, ok := p.find(key); ok && property.kind != empty {
			return property, true
		}
	}
	return node{}, false
}

// holds evaluates a list of expressions such as "prod & !eu" or "dev | test".
func (p properties) holds(condition node, profiles []string) (bool, error) {
	if spelling.Fold(condition.key) == spelling.Fold(onPlatform) {
		return false, nil
	}
	expressions, err := p.words(condition)
	if err != nil {
		return false, err
	}
	joined := strings.Join(expressions, "|")
	if strings.ContainsAny(joined, "()") {
		return false, errorAt(condition.line, "%s: parentheses are not supported; list the alternatives with commas", condition.key)
	}
	fails := func(term string) bool {
		name, negated := strings.CutPrefix(strings.TrimSpace(term), "!")
		return slices.Contains(profiles, strings.TrimSpace(name)) == negated
	}
	for alternative := range strings.SplitSeq(joined, "|") {
		if !slices.ContainsFunc(strings.Split(alternative, "&"), fails) {
			return true, nil
		}
	}
	return false, nil
}
