package policy

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"musterdns.io/muster/internal/wire"
)

// maxWithheld is how many names of its unreadable parts a DNSPolicy has rules for. Past it, one rule takes all names.
const maxWithheld = 256

// withhold gives SERVFAIL to the names in a part of the spec that cannot be used, so that they do not reach
// an upstream. With below, it does so for the names below them too.
func (o *object) withhold(field string, raw json.RawMessage, below bool) {
	for _, text := range namesIn(raw, 0) {
		p, err := parsePattern(text)
		if err != nil {
			continue // no query has such a name
		}
		if o.withheld++; o.Namespace != "" && o.withheld > maxWithheld {
			o.withholdAll(field)
			return
		}
		p.below = p.below || below
		o.failures = append(o.failures, &Rule{Action: Fail, Origin: o.origin(field), pattern: p})
	}
}

// withholdAll is for a part whose names are not known. Only the scope's own clients pay for it.
func (o *object) withholdAll(field string) {
	if o.scope.leftOut.nodes == nil {
		o.scope.leftOut.add(&Rule{Action: Fail, Fallback: true, Origin: o.origin(field), pattern: everyName})
	}
}

var everyName = pattern{wire.Root, true, true}

// namesIn returns what may be meant as the names of rules, in JSON of any shape.
func namesIn(raw json.RawMessage, depth int) (names []string) {
	const deepest = 4 // each level is parsed anew
	var text string
	var list []json.RawMessage
	var mapping spec
	switch {
	case depth > deepest:
	case json.Unmarshal(raw, &text) == nil:
		if _, err := netip.ParseAddr(text); err != nil && strings.Contains(text, ".") {
			return strings.FieldsFunc(text, func(c rune) bool { return c == ',' || c <= ' ' })
		}
	case json.Unmarshal(raw, &list) == nil:
		for _, item := range list {
			names = append(names, namesIn(item, depth+1)...)
		}
	case json.Unmarshal(raw, &mapping) == nil:
		for _, key := range slices.Sorted(maps.Keys(mapping)) {
			if (strings.EqualFold(key, "name") || strings.EqualFold(key, "domain")) && json.Unmarshal(mapping[key], &text) == nil {
				return []string{text}
			}
			if strings.Contains(key, ".") { // as in kube-dns's stubDomains
				names = append(names, key)
			} else if !strings.EqualFold(key, "values") {
				names = append(names, namesIn(mapping[key], depth+1)...)
			}
		}
	}
	return names
}
