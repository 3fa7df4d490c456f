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
	n := int(m.endpoints)
	at := func(pairs string, place int) int { return int(pairs[2*place])<<8 | int(pairs[2*place+1]) }
	rest := m.data[n*int(m.size) : len(m.data)-int(m.clusterLen)]
	if m.named {
		rest = rest[2*n+at(rest, n-1):]
	}
	if rest == "" {
		return ""
	}
	name := rest[2*n+at(rest, m.place):]
	return name[1 : 1+name[0]]
}
