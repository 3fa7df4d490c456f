package watch

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on YAML, within those on its bytes. docs/reference/limits.md states them.
const (
	maxDepth = 100
	// maxKeys bounds one mapping, since the decoder compares each key with every other.
	maxKeys = 4096
	// maxAliased bounds what the aliases of all files stand for, in bytes of text.
	maxAliased = 16 << 20
	// nodeWeight is added for each value, which costs memory even when it is empty.
	nodeWeight = 16
)

// measure checks a value before anything is built from it, and counts what its aliases stand for.
func (all *objects) measure(node *yaml.Node, depth int, aliased bool) error {
	if aliased {
		if all.aliased += nodeWeight + len(node.Value); all.aliased > maxAliased {
			return fmt.Errorf("its aliases stand for more than the limit of %d MiB in all", maxAliased>>20)
		}
	}
	switch {
	case depth > maxDepth && aliased:
		return fmt.Errorf("a value contains itself, or with its aliases nests deeper than the limit of %d", maxDepth)
	case depth > maxDepth:
		return fmt.Errorf("it nests deeper than the limit of %d", maxDepth)
	case node.Kind == yaml.AliasNode:
		return all.measure(node.Alias, depth, true)
	}
	for _, child := range node.Content {
		if err := all.measure(child, depth+1, aliased); err != nil {
			return err
		}
	}
	return nil
}

// checkKeys spares the decoder a large mapping, and one with repeats, each pair of which it would report.
func checkKeys(node *yaml.Node) error {
	node = resolved(node)
	if node.Kind == yaml.MappingNode {
		if len(node.Content) > 2*maxKeys {
			return fmt.Errorf("the mapping at line %d has more than the limit of %d keys", node.Line, maxKeys)
		}
		lines := map[string]int{}
		for i := 0; i < len(node.Content); i += 2 {
			key := node.Content[i]
			if first, ok := lines[key.Value]; ok {
				return fmt.Errorf("the key %.100q at line %d is already defined at line %d", key.Value, key.Line, first)
			}
			lines[key.Value] = key.Line
		}
	}
	for _, child := range node.Content {
		if err := checkKeys(child); err != nil {
			return err
		}
	}
	return nil
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// field returns the value of a mapping's key, in any letter case, or an empty node. It follows aliases and merges (<<).
func field(node *yaml.Node, key string) *yaml.Node {
	var merged []*yaml.Node
	for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		switch name, value := node.Content[i], resolved(node.Content[i+1]); {
		case strings.EqualFold(name.Value, key):
			return value
		case name.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case name.Tag == "!!merge":
			merged = append(merged, value)
		}
	}
	for _, other := range merged {
		if value := field(resolved(other), key); !value.IsZero() {
			return value
		}
	}
	return new(yaml.Node)
}
