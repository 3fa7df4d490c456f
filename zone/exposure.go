package zone

import (
	"iter"
	"net/netip"
	"slices"
	"unique"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
)

// exposure is how a Service is reached from outside the cluster.
type exposure struct {
	addrs string    // each behind its size
	host  wire.Name // only without addrs, since a CNAME stands alone
	ports ports
}

// newExposure returns a handle, which keeps a Service comparable and costs those without one a word.
func newExposure(spec *ServiceSpec) (none unique.Handle[exposure]) {
	if len(spec.ExternalAddrs) == 0 && spec.ExternalHost == "" {
		return none
	}
	x := exposure{host: spec.ExternalHost, ports: packPorts(spec.Ports)}
	var packed []byte
	addrs := make([]netip.Addr, len(spec.ExternalAddrs))
	for i, addr := range spec.ExternalAddrs {
		addrs[i] = addr.Unmap()
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	for _, addr := range slices.Compact(addrs) {
		packed, x.host = wire.AppendLabel(packed, addr.AsSlice()), ""
	}
	x.addrs = string(packed)
	return unique.Make(x)
}

// exposure returns the zero value if there is no Service, or it is not exposed.
func (e *entry) exposure() exposure {
	if e == nil || e.Service == nil || e.exposed == (unique.Handle[exposure]{}) {
		return exposure{}
	}
	return e.exposed.Value()
}

// each yields the packed addresses.
func (x exposure) each() iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := x.addrs; rest != "" && yield(rest[1:1+rest[0]]); {
			rest = rest[1+rest[0]:]
		}
	}
}

// ofSize returns the addresses of 4, or of 16, bytes, each behind its size. The former come first.
func (x exposure) ofSize(size int) string {
	split := 0
	for split < len(x.addrs) && x.addrs[split] == 4 {
		split += 1 + 4
	}
	if size == 4 {
		return x.addrs[:split]
	}
	return x.addrs[split:]
}

// insertKeys adds the keys of the addresses to a sorted list.
func (x exposure) insertKeys(keys []ptr.Key) []ptr.Key {
	if x.addrs == "" {
		return keys
	}
	for addr := range x.each() {
		keys = append(keys, addrKey(addr))
	}
	slices.Sort(keys)
	return keys
}
