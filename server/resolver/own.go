package resolver

import (
	"net"
	"net/netip"
	"slices"

	"musterdns.io/muster/internal/config"
)

// ownAddrs returns the addresses at which others may reach the blocks of a configuration.
func ownAddrs(c *config.Config) []netip.Addr {
	var own []netip.Addr
	for _, b := range c.Blocks {
		for _, listen := range b.Listen {
			own = append(own, listen.Addr)
		}
	}
	if slices.Contains(own, netip.Addr{}) {
		local, _ := net.InterfaceAddrs() // without them, the name server has the addresses of kube-dns
		for _, addr := range local {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
				own = append(own, prefix.Addr())
			}
		}
	}
	own = slices.DeleteFunc(own, func(addr netip.Addr) bool { return !addr.IsGlobalUnicast() })
	slices.SortFunc(own, netip.Addr.Compare)
	return slices.Compact(own)
}
