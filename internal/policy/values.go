package policy

import (
	"fmt"
	"net/netip"
	"strings"

	"musterdns.io/muster/internal/wire"
)

const dnsPort = 53

func isLabel(text string) bool {
	return text != "" && len(text) <= wire.MaxLabel && !strings.ContainsFunc(text, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '-' && c != '_'
	})
}

// parseName is stricter than DNS, so that a URL or a stray "*" is reported instead of never matching.
func parseName(text string) (wire.Name, error) {
	text = strings.TrimSpace(text)
	for label := range strings.SplitSeq(strings.TrimSuffix(text, "."), ".") {
		if !isLabel(label) {
			return "", fmt.Errorf(`%.100q is not a domain name: a label has 1 to 63 letters, digits, "-" and "_"`, text)
		}
	}
	return wire.ParseName(text)
}

func parsePattern(text string) (pattern, error) {
	text, wild := strings.CutPrefix(strings.TrimSpace(text), "*.")
	name, err := parseName(text)
	return pattern{name: name, self: !wild, below: wild}, err
}

func parseServer(text string) (netip.AddrPort, error) {
	text = strings.TrimSpace(text)
	server, err := netip.ParseAddrPort(text)
	if addr, bare := netip.ParseAddr(text); bare == nil {
		server, err = netip.AddrPortFrom(addr, dnsPort), nil
	}
	switch addr := server.Addr(); {
	case err != nil || server.Port() == 0 || addr.Zone() != "" || addr.Is4In6():
		return server, fmt.Errorf("%.64q is not an IP address with an optional port, such as 10.0.0.53 or [fd00::53]:5353", text)
	case addr.IsUnspecified() || addr.IsMulticast():
		return server, fmt.Errorf("%s is not the address of one server", addr)
	}
	return server, nil
}
