package zone

import "strings"

// namespace exists while it is declared or has a Service. A feed that may not
// read Namespaces simply declares none.
type namespace struct {
	declared bool
	services int32
}

// SetNamespace declares a namespace.
func (z *Zone) SetNamespace(name string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.declare(strings.ToLower(name), true)
}

// DeleteNamespace takes a declaration back.
func (z *Zone) DeleteNamespace(name string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.declare(strings.ToLower(name), false)
}

// ReplaceNamespaces makes these the only declared namespaces.
func (z *Zone) ReplaceNamespaces(names []string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	keep := make(map[string]bool, len(names))
	for _, name := range names {
		name = strings.ToLower(name)
		keep[name] = true
		z.declare(name, true)
	}
	for name := range z.namespaces.All() {
		if !keep[name] {
			z.declare(name, false)
		}
	}
}

// hasNamespace reports whether a namespace is declared or has a Service.
func (z *Zone) hasNamespace(name string) bool {
	_, ok := z.namespaces.Load(name)
	return ok
}

func (z *Zone) declare(name string, declared bool) {
	if ns, _ := z.namespaces.Load(name); ns.declared != declared {
		ns.declared = declared
		z.storeNamespace(name, ns)
		z.changed()
		z.mark(everyKey)
	}
}

func (z *Zone) countService(name string, change int32) {
	ns, _ := z.namespaces.Load(name)
	ns.services += change
	z.stats.Services += int(change)
	z.storeNamespace(name, ns)
}

func (z *Zone) storeNamespace(name string, ns namespace) {
	if ns == (namespace{}) {
		z.namespaces.Delete(name)
	} else {
		z.namespaces.Store(name, ns)
	}
}
