package zone

import (
	"maps"
	"slices"
)

// NameLabel is the label that the API server gives every Namespace, with its name as the value.
const NameLabel = "kubernetes.io/metadata.name"

// maxNamespaceLabels bounds the bytes of one Namespace's labels.
const maxNamespaceLabels = 16 << 10

// NamespaceLabels are a comma, and then a Namespace's labels but for [NameLabel], in the form of [PodLabels].
// The zero value means that they are not known, which no selector may take for having none.
type NamespaceLabels string

// NewNamespaceLabels packs labels. Too many are not kept, and so are not known.
func NewNamespaceLabels(all map[string]string) NamespaceLabels {
	size := 0
	for key, value := range all {
		size += len(key) + len("=,") + len(value)
	}
	if size > maxNamespaceLabels {
		return ""
	}
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(key string) bool { return key == NameLabel })
	return NamespaceLabels("," + SelectLabels(all, keys))
}

// Get returns the value of a label, and whether the Namespace has it.
func (l NamespaceLabels) Get(key string) (string, bool) { return PodLabels(l).Get(key) }

// NamespaceLabels returns those of each namespace for which they are known. Until the first sync, an earlier process's stand in.
func (z *Zone) NamespaceLabels() map[string]NamespaceLabels {
	all := map[string]NamespaceLabels{}
	if last := z.lastLabels.Load(); last != nil && !z.Synced() {
		maps.Copy(all, *last)
	}
	for name, ns := range z.namespaces.All() {
		if labels := ns.spec(name).Labels; labels != "" {
			all[name] = labels
		}
	}
	return all
}

// HasNamespaceObject reports whether the zone's feed has declared a namespace. One that may not read Namespaces declares none.
func (z *Zone) HasNamespaceObject(name string) bool {
	ns, _ := z.namespaces.Load(name)
	return ns.declared
}

// SetNamespace records the labels that a namespace had.
func (l *LastPolicies) SetNamespace(ns Namespace) {
	if l.labels == nil {
		l.labels = map[string]NamespaceLabels{}
	}
	l.labels[ns.Name] = ns.Labels
}

// assumeLabels keeps an earlier process's labels, if one of its policies needs them.
func (z *Zone) assumeLabels(last LastPolicies) {
	if slices.ContainsFunc(last.Policies, Policy.HasSelector) {
		labels := last.labels
		z.lastLabels.Store(&labels)
	}
}
