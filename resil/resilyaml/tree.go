package resilyaml

import (
	"strings"

	"github.com/goccy/go-yaml/ast"
)

// maxNodes bounds a file with its aliases expanded.
const maxNodes = 100_000

// node is a YAML value with its key, and with aliases and merges resolved.
// Scalars stay text: what "010" or "off" means depends on the setting.
type node struct {
	key      string
	line     int
	kind     kind
	text     string
	children []node
	size     int // nodes in it
}

type kind int

const (
	empty kind = iota
	scalar
	mapping
	list
)

func tooMany(line int) error {
	return errorAt(line, "over the limit of %d values, with aliases expanded", maxNodes)
}

// anchors holds the anchored values of one document so far.
type anchors map[string]node

func (a anchors) resolve(source ast.Node) (node, error) {
	if source == nil {
		return node{size: 1}, nil
	}
	n := node{line: source.GetToken().Position.Line, size: 1}
	switch source := source.(type) {
	case *ast.NullNode:
	case *ast.TagNode:
		return a.resolve(source.Value)
	case *ast.MappingKeyNode:
		return a.resolve(source.Value)
	case *ast.AnchorNode:
		value, err := a.resolve(source.Value)
		a[source.Name.GetToken().Value] = value
		return value, err
	case *ast.AliasNode:
		name := source.Value.GetToken().Value
		value, ok := a[name]
		if !ok {
			return n, errorAt(n.line, "the alias *%.60s has no anchor before it", name)
		}
		return value, nil
	case *ast.LiteralNode:
		n.kind, n.text = scalar, strings.TrimSpace(source.Value.Value)
	case *ast.MappingNode:
		return a.resolveMapping(n, source.Values)
	case *ast.SequenceNode:
		n.kind = list
		for _, item := range source.Values {
			child, err := a.resolve(item)
			if err != nil {
				return n, err
			}
			if err := n.add(child); err != nil {
				return n, err
			}
		}
	default:
		n.kind, n.text = scalar, source.GetToken().Value
	}
	return n, nil
}

func (a anchors) resolveMapping(n node, pairs []*ast.MappingValueNode) (node, error) {
	n.kind = mapping
	var merged []node
	taken := map[string]bool{}
	for _, pair := range pairs {
		key, err := a.resolve(pair.Key)
		if err != nil {
			return n, err
		}
		child, err := a.resolve(pair.Value)
		if err != nil {
			return n, err
		}
		switch {
		case pair.Key.IsMergeKey() && child.kind == list:
			merged = append(merged, child.children...)
		case pair.Key.IsMergeKey():
			merged = append(merged, child)
		default:
			child.key, child.line = key.text, key.line
			taken[child.key] = true
			if err := n.add(child); err != nil {
				return n, err
			}
		}
	}
	return n, n.merge(merged, taken)
}

// merge adds the keys of "<<" values that the mapping does not have yet.
func (n *node) merge(sources []node, taken map[string]bool) error {
	for _, source := range sources {
		if source.kind != mapping {
			return errorAt(n.line, "<< merges mappings only")
		}
		if err := n.grow(source.size); err != nil {
			return err
		}
		for _, child := range source.children {
			if !taken[child.key] {
				taken[child.key] = true
				n.children = append(n.children, child)
			}
		}
	}
	return nil
}

func (n *node) add(child node) error {
	n.children = append(n.children, child)
	return n.grow(child.size)
}

func (n *node) grow(size int) error {
	if n.size += size; n.size > maxNodes {
		return tooMany(n.line)
	}
	return nil
}

// leaves returns the values under a mapping, each keyed by its dotted path.
func (n node) leaves() []node {
	var all []node
	var walk func(prefix string, parent node)
	walk = func(prefix string, parent node) {
		for _, child := range parent.children {
			child.key = prefix + child.key
			if child.kind == mapping && len(child.children) > 0 && len(child.key) <= maxPath {
				walk(child.key+".", child)
			} else {
				all = append(all, child)
			}
		}
	}
	walk("", n)
	return all
}
