package xds

import (
	"cmp"
	"net/netip"
	"slices"
)

// Backend is one address at which a name's port is served.
type Backend struct {
	Addr netip.AddrPort
	// Host is the same for addresses that may belong to one server, and empty if nothing is known.
	Host string
	Zone string
}

// endpoint is one server, which has a second address if it is known in both families.
type endpoint struct{ first, second netip.AddrPort }

type locality struct {
	zone      string
	endpoints []endpoint
}

// localities groups backends by zone, with each server once: a client refuses an assignment that
// repeats an address, and would send a double share to a server that came once for each family.
//
// The servers are the addresses of the client's family or, if there are none, those of the other.
// A server gains its address in the other family when those two alone share a host.
func localities(backends []Backend, clientIs6 bool) []locality {
	backends = slices.SortedFunc(slices.Values(backends), func(a, b Backend) int {
		return cmp.Or(a.Addr.Compare(b.Addr), cmp.Compare(b.Host, a.Host), cmp.Compare(b.Zone, a.Zone))
	})
	backends = slices.CompactFunc(backends, func(a, b Backend) bool { return a.Addr == b.Addr })
	own := func(b Backend) bool { return b.Addr.Addr().Is6() == clientIs6 }

	type host struct {
		own, other int // how many addresses it has in each family
		second     netip.AddrPort
	}
	hosts := map[string]host{}
	anyOwn := slices.ContainsFunc(backends, own)
	for _, b := range backends {
		if b.Host == "" {
			continue
		}
		h := hosts[b.Host]
		if own(b) {
			h.own++
		} else {
			h.other, h.second = h.other+1, b.Addr
		}
		hosts[b.Host] = h
	}

	var all []locality
	for _, b := range backends {
		h, e := hosts[b.Host], endpoint{first: b.Addr}
		if !own(b) && anyOwn {
			continue
		}
		if h.own == 1 && h.other == 1 {
			e.second = h.second
		}
		i, found := slices.BinarySearchFunc(all, b.Zone, func(l locality, zone string) int { return cmp.Compare(l.zone, zone) })
		if !found {
			all = slices.Insert(all, i, locality{zone: b.Zone})
		}
		all[i].endpoints = append(all[i].endpoints, e)
	}
	return all
}
