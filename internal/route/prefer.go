package route

import (
	"net"
	"net/netip"
	"slices"

	"github.com/miekg/dns"
)

// SortPreferred moves the addresses in the preferred ranges to the front of their sets.
func (r *Rules) SortPreferred(records []dns.RR) {
	rank := func(rr dns.RR) int {
		addr, _ := netip.AddrFromSlice(addressOf(rr))
		if at := slices.IndexFunc(r.Prefer, func(p netip.Prefix) bool { return p.Contains(addr.Unmap()) }); at >= 0 {
			return at
		}
		return len(r.Prefer)
	}
	for len(records) > 0 {
		first, n := records[0].Header(), 1
		for n < len(records) && records[n].Header().Rrtype == first.Rrtype && records[n].Header().Name == first.Name {
			n++
		}
		slices.SortStableFunc(records[:n], func(a, b dns.RR) int { return rank(a) - rank(b) })
		records = records[n:]
	}
}

func addressOf(rr dns.RR) net.IP {
	switch rr := rr.(type) {
	case *dns.A:
		return rr.A
	case *dns.AAAA:
		return rr.AAAA
	}
	return nil
}
