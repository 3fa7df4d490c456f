package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"
	kyaml "sigs.k8s.io/yaml"
)

// Limits on YAML's aliases. The decoder's own counts values and not bytes, and starts anew with each document.
const (
	// maxAliased bounds what the aliases of all files stand for, in bytes of text.
	maxAliased = 16 << 20
	// nodeWeight is added for each value, which costs memory even when it is empty.
	nodeWeight = 16
	// maxDepth bounds the nesting of an alias's value, and of Lists.
	maxDepth = 100
)

// checkAliases counts what the aliases in a text stand for, before anything is built from them.
func (all *objects) checkAliases(text []byte) error {
	if !bytes.Contains(text, []byte("&")) || !bytes.Contains(text, []byte("*")) {
		return nil
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := all.measure(&root, 0); err != nil {
			return err
		}
	}
}

// standsAlone returns a piece of a YAML document as JSON, if it can be read without the rest, and the rest without it.
func standsAlone(text []byte) (value []byte, ok bool) {
	if bytes.Contains(text, []byte("&")) {
		var root yaml.Node
		if yaml.Unmarshal(text, &root) != nil || hasAnchor(&root) {
			return nil, false
		}
	}
	value, err := kyaml.YAMLToJSON(text)
	return value, err == nil
}

func hasAnchor(node *yaml.Node) bool {
	return node.Anchor != "" || slices.ContainsFunc(node.Content, hasAnchor)
}

// measure takes the depth below an alias, which is zero outside one.
func (all *objects) measure(node *yaml.Node, depth int) error {
	if depth > 0 {
		all.aliased += nodeWeight + len(node.Value)
		depth++
	}
	switch {
	case all.aliased > maxAliased:
		return fmt.Errorf("its aliases stand for more than the limit of %d MiB in all", maxAliased>>20)
	case depth > maxDepth:
		return fmt.Errorf("a value contains itself, or with its aliases nests deeper than the limit of %d", maxDepth)
	case node.Kind == yaml.AliasNode:
		return all.measure(node.Alias, max(depth-1, 1))
	}
	for _, child := range node.Content {
		if err := all.measure(child, depth); err != nil {
			return err
		}
	}
	return nil
}
