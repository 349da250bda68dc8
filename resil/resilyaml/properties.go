package resilyaml

import (
	"os"
	"strings"

	"github.com/resiltop/resiltop/resil/internal/spelling"
)

// properties are the values of a Spring file, keyed by dotted path.
type properties struct {
	all  []node          // in order
	last map[string]node // by folded key: the last one wins
}

func index(all []node) properties {
	p := properties{all, map[string]node{}}
	for _, property := range all {
		p.last[spelling.Fold(property.key)] = property
	}
	return p
}

func (p properties) find(key string) (node, bool) {
	property, ok := p.last[spelling.Fold(key)]
	return property, ok
}

// words returns a property's list, written as one or with commas.
func (p properties) words(property node) ([]string, error) {
	texts := []string{property.text}
	for _, item := range property.children {
		texts = append(texts, item.text)
	}
	property.text = strings.Join(texts, ",")
	joined, err := p.expand(property)
	var words []string
	for word := range strings.SplitSeq(joined, ",") {
		if word = strings.TrimSpace(word); word != "" {
			words = append(words, word)
		}
	}
	return words, err
}

var environmentName = strings.NewReplacer(".", "_", "-", "")

// variableOf returns the environment variable that stands for a key.
func variableOf(key string) string { return strings.ToUpper(environmentName.Replace(key)) }

// expand fills ${NAME:default} from the environment, the file or the default.
func (p properties) expand(property node) (string, error) {
	const most, longest = 20, 16 << 10 // these end a placeholder that refers to itself
	text := property.text
	for range most {
		start, end := outerPlaceholder(text)
		if start < 0 {
			return strings.TrimSpace(text), nil
		}
		name, fallback, hasFallback := strings.Cut(text[start+2:end], ":")
		value, ok := p.lookUp(name)
		if !ok && !hasFallback {
			return "", errorAt(property.line, "%s: ${%.60s} has no value; set it in the environment, or write ${%.60[2]s:default}", property.key, name)
		} else if !ok {
			value = fallback
		}
		if text = text[:start] + value + text[end+1:]; len(text) > longest {
			break
		}
	}
	return "", errorAt(property.line, "%s: over the limit of %d placeholders, or of %d KiB with them filled in; does one refer to itself?", property.key, most, longest>>10)
}

// outerPlaceholder finds the first "${" and the brace that closes it.
func outerPlaceholder(text string) (start, end int) {
	start = strings.Index(text, "${")
	depth := 0
	for end = start + 1; start >= 0 && end < len(text); end++ {
		switch text[end] {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return start, end
			}
		}
	}
	return -1, -1
}

func (p properties) lookUp(name string) (string, bool) {
	for _, variable := range []string{name, variableOf(name)} {
		if value, ok := os.LookupEnv(variable); ok {
			return value, true
		}
	}
	property, ok := p.find(name)
	return property.text, ok
}
