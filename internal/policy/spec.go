package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The limits on a policy. A test holds the CRDs to the same.
const (
	maxBlocked     = 4096
	maxListed      = 4096
	maxRecords     = 256
	maxValues      = 32
	maxValueChars  = 1024
	maxAliases     = 256
	maxStubDomains = 32
	maxServers     = 4
	maxAllowed     = 64
	maxPorts       = 16
	maxTTL         = 86400
)

// The limits on size, which no CRD can state.
const (
	maxSpecBytes           = 2 << 20 // more than etcd stores
	maxNamespacedSpecBytes = 256 << 10
	// maxEntries bounds the lists of one namespace's policies together. An entry costs far more than its text.
	maxEntries = 8192
	// maxEarlierBlocks bounds what all namespaces keep of specs that have been replaced, which the budget cannot see.
	maxEarlierBlocks = 8192
)

// spec is a policy's fields, unread. Each entry of a list is decoded by itself,
// so that a bad one takes no other with it.
type spec map[string]json.RawMessage

var fields = []string{"blocked", "allowed", "mode", "records", "aliases", "stubDomains", "upstreams"}

// readSpec reports whether every field is one that it knows.
func (o *object) readSpec() (known bool) {
	var given spec
	switch standIn, err := strings.TrimSuffix(o.Spec, listMark), decode([]byte(o.Spec), &given); {
	case standIn == oversized || len(o.Spec) > specLimit(o.Policy):
		o.problem("spec", TooLarge, "it has more than %d KiB", specLimit(o.Policy)>>10)
	case standIn == overBudget:
		o.problem("spec", TooLarge, "all DNSPolicies together may weigh %d MiB, and this namespace has more than its share: shorten or delete some", budget>>20)
	case standIn == awaited:
		o.problem("spec", TooLarge, "it was past the budget of all DNSPolicies, and counts once it has been read again")
	case standIn == surplus: // [Admit] has told of it
	case o.Spec != "" && err != nil:
		o.problem("spec", Invalid, "%v", err)
		o.withhold("spec", json.RawMessage(o.Spec), true)
		return false
	default:
		return o.readFields(given)
	}
	o.withholdAll("spec")
	return false
}

func (o *object) readFields(given spec) (known bool) {
	own := []string{"client"}
	if o.Namespace == "" {
		own = []string{"namespaceSelector", "ingresses", "gateways", "allowedServers"}
	}
	names := slices.Concat(fields, own)
	o.spec, known = spec{}, true
	for _, key := range slices.Sorted(maps.Keys(given)) {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, key) })
		switch {
		case i < 0:
			o.problem("spec", Invalid, "it has no field %.64q, only %s", key, strings.Join(names, ", "))
		case o.spec[names[i]] != nil:
			o.problem("spec", Invalid, "it has %s twice", names[i])
		default:
			o.spec[names[i]] = given[key]
			continue
		}
		known = false
		if !strings.EqualFold(key, "client") && !strings.EqualFold(key, "allowedServers") {
			o.withhold("spec", given[key], true)
		}
	}
	return known
}

// each hands the entries of a list to add, and reports whether all could be read.
func each[T any](o *object, list string, limit int, add func(field string, entry T) error) (whole bool) {
	raw, path := o.spec[list], "spec."+list
	withhold := func(field string, parts ...json.RawMessage) {
		for _, part := range parts {
			// The other lists name no names, or refuse what they lack, or have domains whose names go upstream anyway.
			if list == "blocked" || list == "records" || list == "aliases" || list == "stubDomains" {
				o.withhold(field, part, list == "blocked" || list == "stubDomains")
			}
		}
	}
	var entries []json.RawMessage
	if err := decode(raw, &entries); raw != nil && err != nil {
		o.problem(path, Invalid, "%v", err)
		withhold(path, raw)
		return false
	}
	if whole = len(entries) <= limit; !whole {
		o.problem(path, TooLarge, "it has %d entries, and only the first %d count", len(entries), limit)
		withhold(path, entries[limit:]...)
	}
	entries = entries[:min(len(entries), limit)]
	if room := maxEntries - o.scope.entries; o.Namespace != "" && len(entries) > room {
		o.problem(path, TooLarge, "the policies of a namespace may have %d entries, and only the first %d of these count", maxEntries, room)
		withhold(path, entries[room:]...)
		entries = entries[:room]
	}
	o.scope.entries += len(entries)
	for i, raw := range entries {
		field := fmt.Sprintf("%s[%d]", path, i)
		var entry T
		err := decode(raw, &entry)
		if err == nil {
			err = add(field, entry)
		}
		if err != nil {
			o.problem(field, Invalid, "%v", err)
			withhold(field, raw)
			whole = false
		}
	}
	return whole
}

// decode refuses unknown fields: one may have been meant to narrow a rule.
func decode[T any](raw []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		given := strings.NewReplacer("array", "list", "object", "mapping").Replace(mistyped.Value)
		if mistyped.Field == "" {
			return fmt.Errorf("it cannot be a %.64s", given)
		}
		return fmt.Errorf("%s cannot be a %.64s", mistyped.Field, given)
	} else if err != nil {
		return fmt.Errorf("%.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// HasRules reports whether a DNSPolicy's spec says anything to the server, as opposed to new pods.
func HasRules(specJSON string) bool {
	var given spec
	if err := json.Unmarshal([]byte(specJSON), &given); err != nil {
		return specJSON != "" // what cannot be read may have any
	}
	for key := range given {
		if !strings.EqualFold(key, "client") {
			return true
		}
	}
	return false
}
