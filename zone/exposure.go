package zone

import (
	"iter"
	"net/netip"
	"slices"

	"musterdns.io/muster/internal/wire"
)

// exposure is how a Service is reached from outside the cluster.
type exposure struct {
	addrs string    // each behind its size
	host  wire.Name // only without addrs, since a CNAME stands alone
	ports ports
}

// appendExposure adds a Service's exposure, if it has one, as three fields.
func appendExposure(packed []byte, spec *ServiceSpec) []byte {
	if len(spec.ExternalAddrs) == 0 && spec.ExternalHost == "" {
		return packed
	}
	addrs := make([]netip.Addr, len(spec.ExternalAddrs))
	for i, addr := range spec.ExternalAddrs {
		addrs[i] = addr.Unmap()
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	var packedAddrs []byte
	host := spec.ExternalHost
	for _, addr := range slices.Compact(addrs) {
		packedAddrs, host = wire.AppendLabel(packedAddrs, addr.AsSlice()), ""
	}
	return appendField(appendField(appendField(packed, borrow(packedAddrs)), host), packPorts(spec.Ports))
}

// exposure returns the zero value if the Service is not exposed.
func (s Service) exposure() exposure {
	_, rest := s.detail()
	if rest == "" {
		return exposure{}
	}
	addrs, rest := cutField(rest)
	host, rest := cutField(rest)
	offered, _ := cutField(rest)
	return exposure{addrs, wire.Name(host), ports(offered)}
}

// exposure returns the zero value if there is no Service, too.
func (e *entry) exposure() exposure {
	if e == nil {
		return exposure{}
	}
	return e.service().exposure()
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
