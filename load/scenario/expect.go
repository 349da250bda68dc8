package scenario

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"

	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/check"
)

// expectation is an expect key as it is written.
type expectation struct {
	Status   scalars           `yaml:"status"`
	Headers  map[scalar]scalar `yaml:"headers"`
	Body     scalars           `yaml:"body"`
	JSON     tree              `yaml:"json"`
	NotEmpty scalars           `yaml:"not_empty"`
}

func (r *reader) expect(in *expectation) (out load.Expect) {
	add := func(at scalar, c check.Check, err error) {
		r.check(at, err)
		c.Where = r.where(at)
		out.Checks = append(out.Checks, c)
	}
	for _, status := range in.Status {
		statuses, err := load.ParseStatuses(status.text)
		r.check(status, err)
		out.Status = append(out.Status, statuses)
	}
	for _, name := range inFileOrder(in.Headers) {
		if !in.Headers[name].given() {
			r.fail(name, "header %s has no value; to take any, write not_empty: header.%[1]s", name.text)
		}
		c, err := check.Header(name.text, in.Headers[name].text)
		add(name, c, err)
	}
	for _, text := range in.Body {
		if text.text == "" {
			r.fail(text, "every body has the empty text; give the text to look for")
		}
		add(text, check.Contains(text.text), nil)
	}
	if in.JSON.Node != nil {
		if _, isMap := in.JSON.Node.(ast.MapNode); !isMap && in.JSON.Type() != ast.SequenceType {
			r.fail(at(in.JSON), "json takes paths and their values, without quotes round them all, as in json: {state: paid}")
		}
		r.expectJSON(nil, in.JSON.Node, add)
	}
	for _, text := range in.NotEmpty {
		source, err := check.ParseSource(text.text)
		add(text, check.NotEmpty(source), err)
	}
	return out
}

// jsonLiteral is narrower than YAML's numbers, to which 007 and 0x1f belong.
var jsonLiteral = regexp.MustCompile(`^(?:true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?)$`)

// expectJSON makes a check of each value under a node. A mapping asks only for
// the keys that it has, and a list for exactly its items.
func (r *reader) expectJSON(path check.Path, node ast.Node, add func(scalar, check.Check, error)) {
	switch n := node.(type) {
	case *ast.AnchorNode:
		r.expectJSON(path, n.Value, add)
	case *ast.AliasNode:
		r.fail(at(n), "an alias can stand for the whole of expect, and not for a value under json")
	case ast.MapNode:
		empty := true
		for entries := n.MapRange(); entries.Next(); empty = false {
			var key scalar
			if key.UnmarshalYAML(entries.Key()) != nil {
				r.fail(at(node), "put quotes round text that begins with {")
			}
			more, err := check.ParsePath(key.text)
			r.check(key, err)
			r.expectJSON(slices.Concat(path, more), entries.Value(), add)
		}
		if empty {
			add(at(node), check.Literal(path, "{}"), nil)
		}
	case *ast.SequenceNode:
		if len(n.Values) == 0 {
			add(at(n), check.Literal(path, "[]"), nil)
			return
		}
		add(at(n), check.Literal(slices.Concat(path, check.Path{check.Length}), strconv.Itoa(len(n.Values))), nil)
		for i, item := range n.Values {
			r.expectJSON(slices.Concat(path, check.Path{strconv.Itoa(i)}), item, add)
		}
	default:
		var value scalar
		r.check(at(n), value.UnmarshalYAML(n))
		add(value, expectValue(path, n, value.text), nil)
	}
}

// expectValue takes text in quotes for a string, whatever it looks like.
func expectValue(path check.Path, node ast.Node, text string) check.Check {
	kind := node.GetToken().Type
	switch {
	case node.Type() == ast.NullType:
		return check.Literal(path, "null")
	case node.Type() == ast.BoolType:
		return check.Literal(path, strings.ToLower(text))
	case node.Type() != ast.LiteralType && kind != token.SingleQuoteType && kind != token.DoubleQuoteType && jsonLiteral.MatchString(text):
		return check.Literal(path, text)
	}
	return check.Text(path, text)
}

// saves reads "NAME: SOURCE", and "NAME: {pattern: REGEXP, in: SOURCE}".
func (r *reader) saves(in map[scalar]tree) (out []load.Save) {
	for _, name := range inFileOrder(in) {
		from, pattern := r.saveParts(name, in[name].Node)
		source, err := check.ParseSource(from.text)
		if r.check(name, err); pattern.given() {
			source, err = source.Matching(pattern.text)
			r.check(pattern, err)
		}
		out = append(out, load.Save{Name: name.text, From: source, Where: r.where(name)})
	}
	return out
}

func (r *reader) saveParts(name scalar, node ast.Node) (from, pattern scalar) {
	entries, isMap := node.(ast.MapNode)
	ok := isMap || node != nil && from.UnmarshalYAML(node) == nil
	if isMap {
		from.text = "body"
		for each := entries.MapRange(); each.Next(); {
			into := map[string]*scalar{"in": &from, "pattern": &pattern}[each.Key().GetToken().Value]
			ok = ok && into != nil && into.UnmarshalYAML(each.Value()) == nil
		}
		ok = ok && pattern.given()
	}
	if !ok {
		r.fail(name, `save %s from a place such as json.id or header.Location, or as {pattern: 'id=(\d+)', in: body}`, name.text)
	}
	return from, pattern
}
