package route

import (
	"net/netip"
	"slices"

	"musterdns.io/muster/internal/config"
)

// Judge returns what the ACLs do with a query, and the zone of the one that decided.
func (r *Rules) Judge(name []byte, qtype uint16, client netip.Addr) (config.ACLAction, string) {
	holdsClient := func(net netip.Prefix) bool { return net.Contains(client) }
	for i := range r.ACLs {
		zone := closest(r.ACLs[i].Zones, name)
		if zone == "" {
			continue
		}
		for _, p := range r.ACLs[i].Policies {
			if (len(p.Types) == 0 || slices.Contains(p.Types, qtype)) && (len(p.Nets) == 0 || slices.ContainsFunc(p.Nets, holdsClient)) {
				return p.Action, r.zoneTexts[zone]
			}
		}
	}
	return config.ACLAllow, ""
}
