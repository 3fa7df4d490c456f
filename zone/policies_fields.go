package zone

import (
	"encoding/json"
	"strings"
)

// HasSelector reports whether the policy is one of the cluster's, and is only for some namespaces.
func (p Policy) HasSelector() bool { return p.Namespace == "" && p.has("namespaceSelector") }

// HasAllowList reports whether the policy lists the only names that its clients may look up.
func (p Policy) HasAllowList() bool { return p.has("allowed") }

// has reports whether the spec sets a field. One that cannot be read does if its text names the field.
func (p Policy) has(field string) bool {
	var spec map[string]json.RawMessage
	if json.Unmarshal([]byte(p.Spec), &spec) != nil {
		return strings.Contains(strings.ToLower(p.Spec), `"`+strings.ToLower(field)+`"`)
	}
	for key, value := range spec {
		if strings.EqualFold(key, field) && string(value) != "null" {
			return true
		}
	}
	return false
}
