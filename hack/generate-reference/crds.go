package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// definition is the part of a CustomResourceDefinition that the page shows.
type definition struct {
	Spec struct {
		Group, Scope string
		Names        struct {
			Kind       string
			ShortNames []string
		}
		Versions []struct {
			Name   string
			Schema struct{ OpenAPIV3Schema schema }
		}
	}
}

type schema struct {
	Type, Description                                              string
	Properties                                                     map[string]schema
	Items                                                          *schema
	Required, Enum                                                 []string
	Default                                                        json.RawMessage
	Minimum, Maximum, MinItems, MaxItems, MaxLength, MaxProperties *int
	Validations                                                    []struct{ Message string } `json:"x-kubernetes-validations"`
}

// kubernetesTypes are the fields whose parts Kubernetes documents, with their types.
var kubernetesTypes = map[string]string{"tolerations": "list of Toleration", "conditions": "list of Condition"}

func writeCRDs(p *page) error {
	files, err := filepath.Glob("deploy/crds/musterdns.io_*.yaml")
	if len(files) == 0 {
		return errors.Join(err, errors.New("deploy/crds has no CRDs"))
	}
	p.title("Custom resources", "the types in api/",
		"`kubectl apply -k deploy/crds` installs these kinds, and `kubectl explain` shows the same descriptions.\n"+
			"The guides to [the operator](../guides/operator.md) and to [policies](../guides/policies.md) show them in use.")
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		var d definition
		if err := yaml.Unmarshal(text, &d); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		for _, version := range d.Spec.Versions {
			root := version.Schema.OpenAPIV3Schema
			fmt.Fprintf(p, "\n## %s\n\n%s\n\nIts apiVersion is `%s/%s`, its scope is %s, and its short name is `%s`.\n", d.Spec.Names.Kind,
				root.Description, d.Spec.Group, version.Name, d.Spec.Scope, strings.Join(d.Spec.Names.ShortNames, "` or `"))
			p.table("Field", "Type", "Meaning", "Rules")
			for _, name := range []string{"spec", "status"} {
				if err := writeField(p, name, name, root.Properties[name], false); err != nil {
					return fmt.Errorf("%s: %w", file, err)
				}
			}
		}
	}
	return nil
}

// writeField writes a field's row, and then those of its parts.
func writeField(p *page, path, name string, s schema, required bool) error {
	if s.Description == "" {
		return fmt.Errorf("%s has no description: give its Go field a comment", path)
	}
	kind, rules, inner := s.Type, s.rules(), s
	if required {
		rules = slices.Insert(rules, 0, "required")
	}
	if s.Type == "object" && s.Properties == nil {
		kind = "map"
	}
	prefix := path + "."
	if s.Items != nil {
		kind, inner, prefix = "list of "+s.Items.Type, *s.Items, path+"[]."
		if each := inner.rules(); len(each) > 0 {
			rules = append(rules, "each: "+strings.Join(each, "; "))
		}
	}
	p.row(code(path), cmp.Or(kubernetesTypes[name], kind), strings.ReplaceAll(s.Description, "*", `\*`), strings.Join(rules, "; "))
	if kubernetesTypes[name] != "" {
		return nil
	}
	for _, part := range slices.Sorted(maps.Keys(inner.Properties)) {
		if err := writeField(p, prefix+part, part, inner.Properties[part], slices.Contains(inner.Required, part)); err != nil {
			return err
		}
	}
	return nil
}

func (s schema) rules() (all []string) {
	if len(s.Enum) > 0 {
		all = append(all, "one of "+code(strings.Join(s.Enum, "`, `")))
	}
	if s.Default != nil && s.Type != "object" {
		all = append(all, "default "+code(strings.Trim(string(s.Default), `"`)))
	}
	for _, limit := range []struct {
		format string
		value  *int
	}{
		{"at least %d", s.Minimum}, {"at most %d", s.Maximum}, {"%d or more items", s.MinItems},
		{"up to %d items", s.MaxItems}, {"up to %d keys", s.MaxProperties}, {"up to %d characters", s.MaxLength},
	} {
		if limit.value != nil {
			all = append(all, fmt.Sprintf(limit.format, *limit.value))
		}
	}
	for _, validation := range s.Validations {
		all = append(all, validation.Message)
	}
	return all
}
