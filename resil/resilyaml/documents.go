package resilyaml

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// The parser has no limits, and its cost grows with the square of each of these.
const (
	maxTokens = 15_000 // a key, its colon and its value are three
	maxDepth  = 50
	maxPath   = 500 // bytes of a key, or of the dotted path down to one
)

// lineEnd matches what the parser trips over: it counts CRLF after a comment as
// two lines, and refuses a tab on an empty line.
var lineEnd = regexp.MustCompile(`[ \t\r]+\n`)

// parseDocuments returns the documents that hold anything.
func parseDocuments(text string) ([]node, error) {
	tokens := lexer.Tokenize(lineEnd.ReplaceAllString(text, "\n"))
	// The parser stops without a word at a document that is empty.
	tokens = slices.DeleteFunc(tokens, func(t *token.Token) bool { return t.Type == token.CommentType })
	tokens = slices.CompactFunc(tokens, func(a, b *token.Token) bool {
		return a.Type == token.DocumentHeaderType && b.Type == token.DocumentHeaderType
	})
	if err := checkTokens(tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		return nil, errorAt(syntax.GetToken().Position.Line, "not valid YAML: %.200s", syntax.GetMessage())
	} else if err != nil {
		return nil, errorAt(1, "not valid YAML: %.200v", err)
	}
	var documents []node
	room := maxNodes
	for _, document := range file.Docs {
		if document.Body == nil || document.Body.Type() == ast.DirectiveType {
			continue
		}
		root, err := anchors{}.resolve(document.Body)
		if err != nil {
			return nil, err
		}
		if room -= root.size; room < 0 {
			return nil, tooMany(root.line)
		}
		if root.kind != empty {
			documents = append(documents, root)
		}
	}
	return documents, nil
}

// checkTokens refuses what the parser would take long over, or misread.
func checkTokens(tokens token.Tokens) error {
	if len(tokens) > maxTokens {
		return errorAt(tokens[maxTokens].Position.Line, "over the limit of about %d keys", maxTokens/3)
	}
	var brackets, dashes int
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets--
		case token.SequenceEntryType, token.MappingKeyType:
			dashes++
		default:
			dashes = 0
		}
		switch line := t.Position.Line; {
		case brackets+dashes > maxDepth:
			return errorAt(line, "nested deeper than the limit of %d", maxDepth)
		case len(t.Value) > maxPath && t.NextType() == token.MappingValueType:
			return errorAt(line, "a key over the limit of %d bytes", maxPath)
		case t.Type == token.TagType && !strings.HasPrefix(t.Value, "!!"):
			return errorAt(line, "YAML reads %.60q as a tag, and leaves it out of the value; put the value in quotes", t.Value)
		case t.Type == token.StringType && (strings.HasPrefix(t.Value, "\u00a0") || strings.Contains(t.Value, ":\u00a0")):
			// Pasted from a web page, it looks like a space and is read as a letter.
			return errorAt(line, "a no-break space (U+00A0); type a plain space instead")
		}
	}
	return nil
}
