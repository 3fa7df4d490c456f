package ptr

import "net/netip"

// Ranges is a list of address ranges. A cluster has a handful.
type Ranges []netip.Prefix

// Contains reports whether addr lies in one of the ranges.
func (rs Ranges) Contains(addr netip.Addr) bool {
	for _, r := range rs {
		if r.Contains(addr) {
			return true
		}
	}
	return false
}

// Zone returns the prefix length of the closest reverse zone that the ranges
// make authoritative for n, or -1.
//
// Zones fall on label boundaries: a /12 is sixteen /16 zones. A range inside
// the last label, such as a /26, is widened to one zone, of which only the apex
// and the true range are ours.
func (rs Ranges) Zone(n Name) int {
	best := -1
	addr, spelled := n.Prefix.Addr(), n.Prefix.Bits()
	step := labelBits(addr)
	for _, r := range rs {
		bits := min((r.Bits()+step-1)/step*step, addr.BitLen()-step)
		inside := spelled >= r.Bits() && r.Contains(addr)
		widenedApex := n.Exact && spelled == bits && n.Prefix.Contains(r.Addr())
		if inside || widenedApex {
			best = max(best, bits)
		}
	}
	return best
}
