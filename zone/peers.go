package zone

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
)

// endpointsAt returns the ready endpoints at an address, of whichever Service and namespace.
func (z *Zone) endpointsAt(addr netip.Addr) []claim {
	if !addr.IsValid() {
		return nil
	}
	all := Authority{Zone: z}
	return slices.DeleteFunc(all.claimsTo(nil, addr.AsSlice()), func(c claim) bool { return c.endpoint.part == "" })
}

// ServicesOf returns the Services in a namespace that have a ready endpoint at one of some addresses.
func (z *Zone) ServicesOf(namespace string, addrs []netip.Addr) (services []Key) {
	for _, addr := range addrs {
		for _, c := range z.endpointsAt(addr) {
			if key := Key(strings.Clone(c.key())); key.Namespace() == namespace && !slices.Contains(services, key) {
				services = append(services, key)
			}
		}
	}
	return services
}

// endpointAddrs returns the addresses of a Service's ready endpoints.
func (z *Zone) endpointAddrs(service Key) (addrs []netip.Addr) {
	if e := z.service(string(service)); e != nil {
		for _, r := range e.byAddr() {
			addrs = append(addrs, unpackAddr(e.endpoint(r).addr()))
		}
	}
	return addrs
}

// SamplePeers returns up to n endpoints of some Services, at random and without the caller's own. The smallest
// Service comes first: the DNS Service may have thousands of agents for each replica, and the mirror's has none.
func (z *Zone) SamplePeers(services []Key, own []netip.Addr, n int) (peers []netip.Addr) {
	var lists [][]netip.Addr
	for _, service := range services {
		addrs := z.endpointAddrs(service)
		rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
		lists = append(lists, addrs)
	}
	slices.SortFunc(lists, func(a, b []netip.Addr) int { return len(a) - len(b) })
	for _, addr := range slices.Concat(lists...) {
		if len(peers) < n && !slices.Contains(own, addr) && !slices.Contains(peers, addr) {
			peers = append(peers, addr)
		}
	}
	return peers
}

// IsEndpoint reports whether the Service with a cluster IP has a ready endpoint at an address.
func (z *Zone) IsEndpoint(service, addr netip.Addr) bool {
	packed := service.AsSlice()
	return slices.ContainsFunc(z.endpointsAt(addr), func(c claim) bool { return c.kind == clusterIP && c.addrs().ofSize(len(packed)) == string(packed) })
}

// HasEndpoints reports whether the zone knows of any ready endpoint of the Service with a cluster IP.
func (z *Zone) HasEndpoints(service netip.Addr) bool {
	all := Authority{Zone: z}
	return slices.ContainsFunc(all.claimsTo(nil, service.AsSlice()), func(c claim) bool {
		e := z.service(c.key())
		return c.kind == clusterIP && c.endpoint.part == "" && e != nil && len(e.byAddr()) > 0
	})
}
