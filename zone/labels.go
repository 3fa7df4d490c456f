package zone

import (
	"cmp"
	"fmt"
	"strings"

	"musterdns.io/muster/internal/wire"
)

// serviceKey returns the labels "service namespace" in wire form, which is how
// they stand in a query. An import's key has the next label too, which is svc.
func serviceKey(namespace, name string, imported bool) (string, error) {
	if err := checkLabel("namespace", namespace); err != nil {
		return "", err
	}
	if err := checkLabel("Service name", name); err != nil {
		return "", err
	}
	key := wire.AppendLabel(wire.AppendLabel(make([]byte, 0, 2+2*wire.MaxLabel+len(svcLabel)), name), namespace)
	if imported {
		key = append(key, svcLabel...)
	}
	return strings.ToLower(string(key)), nil
}

func splitKey(key string) (namespace, name string) {
	rest := key[1+key[0]:]
	return rest[1 : 1+rest[0]], key[1 : 1+key[0]]
}

// isImport reports whether a key is an import's.
func isImport(key string) bool {
	namespace, name := splitKey(key)
	return len(key) > 2+len(namespace)+len(name)
}

// compareKeys orders Services by namespace, then name.
func compareKeys(a, b string) int {
	namespaceA, nameA := splitKey(a)
	namespaceB, nameB := splitKey(b)
	return cmp.Or(cmp.Compare(namespaceA, namespaceB), cmp.Compare(nameA, nameB))
}

// checkLabel admits letters, digits and dashes. Kubernetes admits less; what
// matters here is that the text is one label, and no underscore name.
func checkLabel(what, text string) error {
	odd := func(c rune) bool {
		return c != '-' && (c < '0' || c > '9') && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z')
	}
	if text == "" || len(text) > wire.MaxLabel || strings.ContainsFunc(text, odd) {
		return fmt.Errorf("the %s %.100q is not a DNS label: it takes 1 to 63 letters, digits and dashes", what, text)
	}
	return nil
}

// Key names a Service or an import, which need not exist.
type Key string

// Namespace returns the Service's namespace.
func (k Key) Namespace() string {
	namespace, _ := splitKey(string(k))
	return namespace
}
