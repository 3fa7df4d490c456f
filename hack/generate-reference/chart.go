package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
)

const valuesFile = "deploy/chart/values.yaml"

var commentMark = regexp.MustCompile(`(?m)^#`)

func writeChartValues(p *page) error {
	text, err := os.ReadFile(valuesFile)
	if err != nil {
		return err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return fmt.Errorf("%s: %w", valuesFile, err)
	}
	p.title("Chart values", valuesFile,
		"These are the values of [the Helm chart](../guides/helm.md). The chart refuses an unknown key, a malformed address, or a value that\n"+
			"another one overrules, before it changes anything.")
	p.table("Value", "Default", "Meaning")
	for _, values := range document.Content {
		if err := writeValues(p, "", values); err != nil {
			return err
		}
	}
	return nil
}

// writeValues writes a row for each value that has no keys below it, from the comment above it.
func writeValues(p *page, prefix string, mapping *yaml.Node) error {
	for pair := range slices.Chunk(mapping.Content, 2) {
		path, comment, value := prefix+pair[0].Value, pair[0].HeadComment, pair[1]
		if value.Kind == yaml.MappingNode && len(value.Content) > 0 {
			if err := writeValues(p, path+".", value); err != nil {
				return err
			}
			continue
		}
		if comment == "" {
			return fmt.Errorf("%s:%d: %s needs a comment above it", valuesFile, value.Line, path)
		}
		given, err := yaml.Marshal(value)
		if err != nil {
			return err
		}
		p.row(code(path), code(oneLine(string(given))), commentMark.ReplaceAllString(comment, ""))
	}
	return nil
}
