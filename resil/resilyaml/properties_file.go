package resilyaml

import (
	"iter"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	java "github.com/magiconair/properties"
)

var (
	assignment = regexp.MustCompile(`(?m)^[ \t]*resilience4j\.[^\s:=]+[ \t]*=`)
	lineBreak  = regexp.MustCompile(`\r\n|\r|\n`)
	separator  = regexp.MustCompile(`^[#!]---[ \t\f]*$`)
	listIndex  = regexp.MustCompile(`\[\d*\]$`)
)

// isPropertiesFile goes by the name, or else by a line that YAML would not have.
func isPropertiesFile(path, text string) bool {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".properties":
		return true
	case ".yaml", ".yml":
		return false
	}
	return assignment.MatchString(text)
}

// parsePropertiesFile returns the documents that hold anything, each a flat
// mapping. The library knows neither line numbers nor Spring's documents, so it
// is given one property at a time.
func parsePropertiesFile(text string) ([]node, error) {
	var documents []flatDocument
	var comment byte // what the comment just above began with, if there is one
	separated := true
	for number, line := range logicalLines(text) {
		switch bare := trimIndent(line); {
		case isComment(bare):
			// Spring takes a separator that has a comment next to it for part of that comment.
			if separator.MatchString(line) && line[0] != comment {
				separated = true
			} else {
				comment, separated = bare[0], len(documents) == 0
			}
		case bare == "" || bare[0] == '=' || bare[0] == ':': // no key
			comment = 0
		default:
			property, err := parseProperty(number, bare)
			if err != nil {
				return nil, err
			}
			if separated {
				documents = append(documents, flatDocument{node{kind: mapping, line: number}, map[string]int{}})
			}
			documents[len(documents)-1].set(property)
			comment, separated = 0, false
		}
	}
	var roots []node
	for _, document := range documents {
		roots = append(roots, document.root)
	}
	return roots, nil
}

func trimIndent(line string) string { return strings.TrimLeft(line, " \t\f") }
func isComment(bare string) bool    { return bare != "" && (bare[0] == '#' || bare[0] == '!') }

// logicalLines joins each line that ends in a backslash to the next, and gives
// the number of the first.
func logicalLines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		lines := lineBreak.Split(text, -1)
		for i := 0; i < len(lines); i++ {
			number, line := i+1, lines[i]
			var joined strings.Builder
			for comment := isComment(trimIndent(line)); !comment && continues(line); {
				joined.WriteString(line[:len(line)-1])
				if line = ""; i+1 < len(lines) {
					i++
					line = trimIndent(lines[i])
				}
			}
			if !yield(number, joined.String()+line) {
				return
			}
		}
	}
}

func continues(line string) bool { return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 }

func parseProperty(number int, line string) (node, error) {
	loader := java.Loader{Encoding: java.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(line))
	if err != nil {
		return node{}, errorAt(number, `not a valid property: \u needs four hexadecimal digits; write a backslash as \\`)
	}
	property := node{line: number, kind: scalar}
	for key, value := range parsed.Map() {
		property.key, property.text = key, strings.TrimSpace(value)
	}
	// Pasted from a web page, such a character would hide the key without being seen.
	for _, r := range property.key {
		if !unicode.IsPrint(r) && strings.Contains(property.key, springRoot) {
			return node{}, errorAt(number, "the key has the invisible character %U; delete it", r)
		}
	}
	if property.text == "" {
		property.kind = empty
	}
	return property, nil
}

// A flatDocument collects properties. As in Java, the last value of a key wins.
type flatDocument struct {
	root   node
	places map[string]int // in root.children, by key
}

// set gathers key[0], key[1] and so on into one list.
func (d *flatDocument) set(property node) {
	key := listIndex.ReplaceAllString(property.key, "")
	at, known := d.places[key]
	if !known {
		at, d.places[key] = len(d.root.children), len(d.root.children)
		d.root.children = append(d.root.children, node{})
	}
	if key != property.key {
		property = node{key: key, line: property.line, kind: list, children: append(d.root.children[at].children, property)}
	}
	d.root.children[at] = property
}
