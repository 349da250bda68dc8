package scenario

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"
)

const (
	maxScenario = 1 << 20
	// The parser has no limits, and its cost grows with the square of the depth.
	maxTokens  = 10_000
	maxAliases = 100
)

// scalar is a value as it was typed, with its line. Read as a number, a
// header such as 1.10 or 007 would change.
type scalar struct {
	text string
	line int
}

func (s scalar) given() bool { return s.line > 0 }

func (s *scalar) UnmarshalYAML(node ast.Node) error {
	s.line = node.GetToken().Position.Line
	switch n := node.(type) {
	case *ast.AnchorNode:
		return s.UnmarshalYAML(n.Value)
	case *ast.LiteralNode:
		s.text = n.Value.Value
	case ast.ScalarNode:
		s.text = n.GetToken().Value
	default:
		return &yaml.SyntaxError{Token: node.GetToken(), Message: "this must be one value; put quotes round text that begins with { or ["}
	}
	return nil
}

func allGiven(values ...scalar) []scalar {
	return slices.DeleteFunc(values, func(s scalar) bool { return !s.given() })
}

func firstGiven(values ...scalar) scalar { return append(allGiven(values...), scalar{})[0] }

// tabbedBlank is an empty line that the parser would refuse.
var tabbedBlank = regexp.MustCompile(`(?m)^\t[ \t]*$`)

func decode(path string) (*document, error) {
	text, err := readText(path, maxScenario)
	if err != nil {
		return nil, err
	}
	text = tabbedBlank.ReplaceAll(text, nil)
	if at, problem := firstRefusal(lexer.Tokenize(string(text))); at != nil {
		return nil, fmt.Errorf("%s:%d: %s", path, at.Position.Line, problem)
	}
	doc := &document{}
	err = yaml.UnmarshalWithOptions(text, doc, yaml.DisallowUnknownField())
	// The library's full message quotes the lines around, which may hold a secret.
	if yamlErr, ok := errors.AsType[yaml.Error](err); ok && yamlErr.GetToken() != nil {
		return nil, fmt.Errorf("%s:%d: %s", path, yamlErr.GetToken().Position.Line, strings.ReplaceAll(yamlErr.GetMessage(), "\t", "tab"))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return doc, nil
}

// firstRefusal finds what the library would be slow to read, or would misread
// without a word.
func firstRefusal(tokens token.Tokens) (at *token.Token, problem string) {
	if len(tokens) > maxTokens {
		return tokens[maxTokens], fmt.Sprintf("the scenario is over the limit of %d keys, values and signs; put a long list of URLs in a target file", maxTokens)
	}
	var begun, ended bool
	var aliases int
	for _, t := range tokens {
		switch t.Type {
		case token.DocumentHeaderType, token.DocumentEndType:
			begun, ended = true, begun
		case token.MappingValueType:
			if begun = true; ended {
				return t, "there is more than one YAML document; remove the --- or ... above"
			}
		case token.StringType:
			if strings.Contains(t.Value, ":\u00a0") || strings.HasPrefix(t.Value, "\u00a0") {
				return t, "there is a no-break space, as in text copied from a web page; type a plain one"
			}
		case token.TagType:
			return t, "tags are not supported; put quotes round text that begins with !"
		case token.MergeKeyType:
			return t, "<< is not supported; headers at the top of the file go to every request"
		case token.AliasType:
			if aliases++; aliases > maxAliases {
				return t, fmt.Sprintf("the scenario is over the limit of %d aliases", maxAliases)
			}
		}
	}
	return nil, ""
}
