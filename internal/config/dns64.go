package config

import (
	"net/netip"

	"musterdns.io/muster/internal/wire"
)

// DNS64 holds the settings of the dns64 directive. They are here, and not in its folder, because replicas send them to their agents.
// A Corefile gives a block one rule, for the root. An agent has one for each of the replica's blocks.
type DNS64 []DNS64Rule

// Directive returns the directive's name.
func (DNS64) Directive() string { return "dns64" }

// DNS64Rule says how IPv6 addresses are made from IPv4 ones (RFC 6147), for the names in a zone.
type DNS64Rule struct {
	Zone wire.Name
	// Prefix is the zero value if none are made.
	Prefix netip.Prefix
	// TranslateAll also replaces the IPv6 addresses that a name has, and AllowIPv4 also serves clients that ask over IPv4.
	TranslateAll, AllowIPv4 bool
}

// IsDNS64Prefix reports whether an IPv4 address can be embedded behind a prefix (RFC 6052 section 2.2). Like CoreDNS, it takes /72, /80 and /88 too.
func IsDNS64Prefix(p netip.Prefix) bool {
	return p.Addr().Is6() && p.Bits() >= 32 && p.Bits() <= 96 && p.Bits()%8 == 0
}

// For returns the rule of the closest zone, or the zero value.
func (rules DNS64) For(name []byte) (closest DNS64Rule) {
	for i := range rules {
		if len(rules[i].Zone) > len(closest.Zone) && rules[i].Zone.Covers(name) {
			closest = rules[i]
		}
	}
	return closest
}
