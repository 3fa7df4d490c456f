package zone

import (
	"iter"
	"slices"

	"musterdns.io/muster/internal/wire"
)

// Services yields the name of each Service that has records, in order.
func (a *Authority) Services() iter.Seq[wire.Name] {
	return func(yield func(wire.Name) bool) {
		for _, e := range a.entries() {
			if !a.hides(e) && !yield(wire.Name(e.key+svcLabel)+a.Domains[0]) {
				return
			}
		}
	}
}

// entries returns the Services in the namespaces that are served, in order.
func (a *Authority) entries() (all []*entry) {
	for key, e := range a.Zone.services.All() {
		if namespace, _ := splitKey(key); e.Service != nil && a.admits(namespace) {
			all = append(all, e)
		}
	}
	slices.SortFunc(all, func(a, b *entry) int { return compareKeys(a.key, b.key) })
	return all
}
