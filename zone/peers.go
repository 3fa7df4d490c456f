package zone

import (
	"net/netip"
	"slices"
)

// ServicesOf returns the Services in a namespace that have a ready endpoint at one of some addresses.
func (z *Zone) ServicesOf(namespace string, addrs []netip.Addr) (services []Key) {
	for key := range z.services.All() {
		if Key(key).Namespace() == namespace && slices.ContainsFunc(z.Endpoints(Key(key)), func(addr netip.Addr) bool { return slices.Contains(addrs, addr) }) {
			services = append(services, Key(key))
		}
	}
	return services
}

// Endpoints returns the addresses of a Service's ready endpoints.
func (z *Zone) Endpoints(service Key) (addrs []netip.Addr) {
	if e := z.service(string(service)); e != nil {
		for _, r := range e.byAddr() {
			addrs = append(addrs, unpackAddr(e.member(r).addr()))
		}
	}
	return addrs
}
