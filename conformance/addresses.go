package conformance

import (
	"crypto/rand"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// family is an address family, spelled as Kubernetes spells it.
type family string

const (
	ipv4 family = "IPv4"
	ipv6 family = "IPv6"
)

var families = []family{ipv4, ipv6}

func familyOf(addr netip.Addr) family {
	if addr.Is4() {
		return ipv4
	}
	return ipv6
}

// label is the family as part of a check's ID or an object's name.
func (f family) label() string { return strings.ToLower(string(f)) }

func (f family) qtype() uint16 {
	if f == ipv4 {
		return dns.TypeA
	}
	return dns.TypeAAAA
}

func (f family) opposite() family {
	if f == ipv4 {
		return ipv6
	}
	return ipv4
}

// documentation holds ranges that belong to nobody (RFC 5737, RFC 3849, RFC 9637).
var documentation = []netip.Prefix{
	netip.MustParsePrefix("192.0.2.0/24"),
	netip.MustParsePrefix("198.51.100.0/24"),
	netip.MustParsePrefix("203.0.113.0/24"),
	netip.MustParsePrefix("2001:db8:a::/48"),
	netip.MustParsePrefix("2001:db8:b::/48"),
	netip.MustParsePrefix("3fff::/20"),
}

// addresses hands out the addresses of hand-made endpoints.
type addresses struct {
	honest  map[family]*pool
	allowed map[family]bool  // whether the honest pool is a range in which the server gives PTRs
	forged  map[family]*pool // a family is missing if the allowed ranges cover all of its documentation ranges
}

func newAddresses(allowed []netip.Prefix) addresses {
	a := addresses{honest: map[family]*pool{}, allowed: map[family]bool{}, forged: map[family]*pool{}}
	for _, cidr := range slices.Backward(allowed) {
		f := familyOf(cidr.Addr())
		a.honest[f], a.allowed[f] = newPool(cidr), true
	}
	for _, cidr := range documentation {
		switch f := familyOf(cidr.Addr()); {
		case slices.ContainsFunc(allowed, cidr.Overlaps):
		case a.forged[f] == nil:
			a.forged[f] = newPool(cidr)
		case a.honest[f] == nil:
			a.honest[f] = newPool(cidr) // Forward records need no permission.
		}
	}
	return a
}

// lacksRange returns why hand-made endpoints of the family get no PTRs, or nothing if they do.
func (a addresses) lacksRange(f family) string {
	if !a.allowed[f] {
		return fmt.Sprintf("--endpoint-cidr has no %s range", f)
	}
	return ""
}

// pool walks a range from a random place, so that a run rarely meets answers that a cache kept
// from the run before.
type pool struct {
	cidr netip.Prefix
	last netip.Addr
}

func newPool(cidr netip.Prefix) *pool {
	cidr = cidr.Masked()
	start := cidr.Addr().AsSlice()
	wholeBytes := (cidr.Addr().BitLen() - cidr.Bits()) / 8
	rand.Read(start[len(start)-min(wholeBytes, 2):])
	last, _ := netip.AddrFromSlice(start)
	return &pool{cidr, last}
}

func (p *pool) next() netip.Addr {
	if p.last = p.last.Next(); !p.cidr.Contains(p.last) {
		p.last = p.cidr.Addr().Next()
	}
	return p.last
}

func reverseName(addr netip.Addr) string {
	name, _ := dns.ReverseAddr(addr.String()) // It fails only for text that is no address.
	return name
}

// dashed is CoreDNS's label for an address. A label may not end in a dash.
func dashed(addr netip.Addr) string {
	label := strings.NewReplacer(".", "-", ":", "-").Replace(addr.String())
	if strings.HasSuffix(label, "-") {
		label += "0"
	}
	return label
}

func randomLabel() string { return strings.ToLower(rand.Text()[:6]) }
