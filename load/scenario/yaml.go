package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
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
	text         string
	line, column int
}

func (s scalar) given() bool { return s.line > 0 }

func (s *scalar) UnmarshalYAML(node ast.Node) error {
	*s = at(node)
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

// at is a node's place, without its text.
func at(node ast.Node) scalar {
	return scalar{line: node.GetToken().Position.Line, column: node.GetToken().Position.Column}
}

// scalars is one value, or a list of them.
type scalars []scalar

func (s *scalars) UnmarshalYAML(node ast.Node) error {
	items := []ast.Node{withoutAnchor(node)}
	if list, ok := items[0].(*ast.SequenceNode); ok {
		items = list.Values
	}
	if len(items) == 0 {
		return &yaml.SyntaxError{Token: node.GetToken(), Message: "the list is empty"}
	}
	*s = make(scalars, len(items))
	for i, item := range items {
		if err := (*s)[i].UnmarshalYAML(item); err != nil {
			return err
		}
	}
	return nil
}

// tree is a value whose shape is the user's. Its Node is nil when none is given.
type tree struct{ ast.Node }

func (t *tree) UnmarshalYAML(node ast.Node) error {
	t.Node = withoutAnchor(node)
	return nil
}

func withoutAnchor(node ast.Node) ast.Node {
	if anchor, ok := node.(*ast.AnchorNode); ok {
		return anchor.Value
	}
	return node
}

func inFileOrder[V any](in map[scalar]V) []scalar {
	return slices.SortedFunc(maps.Keys(in), func(a, b scalar) int { return cmp.Or(a.line-b.line, a.column-b.column) })
}

func allGiven(values ...scalar) []scalar {
	return slices.DeleteFunc(values, func(s scalar) bool { return !s.given() })
}

func firstGiven(values ...scalar) scalar { return append(allGiven(values...), scalar{})[0] }

// tabbedBlank is an empty line that the parser would refuse.
var tabbedBlank = regexp.MustCompile(`(?m)^\t[ \t]*$`)

// plainWords say what to do about the library's commonest complaints.
var plainWords = strings.NewReplacer(
	"\t", "tab",
	"could not find flow map content", "a { } cannot be read; put quotes round text with {{ in it",
	"mapping was used where sequence is expected", "this must be a list; begin each item with -",
	"sequence was used where mapping is expected", "this must be keys with values, and not a list",
	`unknown field "check"`, `unknown field "check"; checks go under expect`,
	`unknown field "checks"`, `unknown field "checks"; they go under expect`,
	`unknown field "sleep"`, `unknown field "sleep"; a pause between steps is think`,
	`unknown field "vus"`, `unknown field "vus"; give a rate, or connections with rate: max`,
)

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
		return nil, fmt.Errorf("%s:%d: %s", path, yamlErr.GetToken().Position.Line, plainWords.Replace(yamlErr.GetMessage()))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var blank blankFinder
	if file, err := parser.ParseBytes(text, 0); err == nil {
		for _, document := range file.Docs {
			ast.Walk(blank.under(nil), document)
		}
	}
	if key := blank.key; key != nil {
		return nil, fmt.Errorf("%s:%d: %s has no value; indent what belongs to it, and put quotes round text that begins with #", path, key.Position.Line, key.Value)
	}
	return doc, nil
}

// blankFinder finds a key without a value, which the decoder passes over. In
// these places that would silently drop a check or a step.
type blankFinder struct{ key *token.Token }

type visitor func(ast.Node) ast.Visitor

func (v visitor) Visit(node ast.Node) ast.Visitor { return v(node) }

// under takes the keys that lead to the nodes which it visits.
func (f *blankFinder) under(keys []string) visitor {
	return func(node ast.Node) ast.Visitor {
		entry, ok := node.(*ast.MappingValueNode)
		if !ok {
			return f.under(keys)
		}
		key, value := entry.Key.GetToken(), entry.Value
		needed := slices.Contains(keys, "expect") || slices.Contains([]string{"expect", "save", "steps", "setup"}, key.Value)
		// Under json, a null that is written out is a value to expect.
		meant := slices.Contains(keys, "json") && value.GetToken().Type != token.ImplicitNullType
		mapping, _ := value.(*ast.MappingNode)
		if blank := value.Type() == ast.NullType || mapping != nil && len(mapping.Values) == 0 && key.Value != "json"; blank && needed && !meant && f.key == nil {
			f.key = key
		}
		return f.under(append(slices.Clip(keys), key.Value))
	}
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
