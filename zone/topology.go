package zone

import (
	"slices"

	"musterdns.io/muster/internal/wire"
)

// maxTopology is the length of a label's value, which is where a topology zone comes from.
// It keeps the zones of 1,024 endpoints within 65,536 bytes.
const maxTopology = 63

// appendTopology adds, if any endpoint has a topology zone, where each endpoint's
// begins, as two bytes; then each zone once, behind its length.
func appendTopology(data []byte, endpoints []EndpointSpec) []byte {
	if !slices.ContainsFunc(endpoints, func(m EndpointSpec) bool { return m.Zone != "" }) {
		return data
	}
	var names []byte
	starts := map[string]int{}
	for _, m := range endpoints {
		if len(m.Zone) > maxTopology {
			m.Zone = ""
		}
		start, ok := starts[m.Zone]
		if !ok {
			start, names = len(names), wire.AppendLabel(names, m.Zone)
			starts[m.Zone] = start
		}
		data = append(data, byte(start>>8), byte(start))
	}
	return append(data, names...)
}

// topology returns the endpoint's topology zone, if that was kept.
func (m endpoint) topology() string {
	n, rest := m.endpoints(), m.details()
	if m.is(namedPart) {
		rest = rest[2*n+pairAt(rest, n-1):]
	}
	if rest == "" {
		return ""
	}
	name := rest[2*n+pairAt(rest, m.place):]
	return name[1 : 1+name[0]]
}
