package mirror

import (
	"encoding/json"
	"maps"
	"strings"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// kindIngressHosts is in files and in streams, and only while a policy asks for hosts.
const kindIngressHosts kind = 140

func (e *encoder) ChangeIngressHosts(parent zone.Parent, add, remove []wire.Name) {
	e.put(kindIngressHosts, appendList(appendList(e.body.text(string(parent)), add, body.name), remove, body.name))
}

func (f *fields) ingressHosts() (parent zone.Parent, add, remove []wire.Name) {
	return zone.Parent(f.text()), readList(f, nil, (*fields).name), readList(f, nil, (*fields).name)
}

// spec writes a policy's spec. A reader fails the names in any field that it does not know. So if the spec has
// fields that are safe to skip, it is written without them, and then whole.
func (b body) spec(whole string) body {
	var spec map[string]json.RawMessage
	lower := strings.ToLower(whole)
	if !strings.Contains(lower, `"ingresses"`) && !strings.Contains(lower, `"gateways"`) && !strings.Contains(lower, `"addressesonly"`) ||
		json.Unmarshal([]byte(whole), &spec) != nil {
		return b.text(whole)
	}
	for key, value := range spec {
		var aliases []map[string]json.RawMessage
		if strings.EqualFold(key, "ingresses") || strings.EqualFold(key, "gateways") {
			delete(spec, key)
		} else if strings.EqualFold(key, "aliases") && json.Unmarshal(value, &aliases) == nil {
			for _, alias := range aliases {
				maps.DeleteFunc(alias, func(key string, _ json.RawMessage) bool { return strings.EqualFold(key, "addressesOnly") })
			}
			spec[key], _ = json.Marshal(aliases) // what was decoded can be encoded
		}
	}
	required, _ := json.Marshal(spec) // likewise
	return b.text(string(required)).text(whole)
}

func (f *fields) spec() string {
	spec := f.bytes()
	if len(f.rest) > 0 {
		spec = f.bytes()
	}
	return string(spec)
}
