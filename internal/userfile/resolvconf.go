package userfile

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

const (
	// MaxResolvConf bounds the bytes of a resolv.conf file.
	MaxResolvConf  = 64 << 10
	maxNameservers = 15
	dnsPort        = 53
)

// ResolvConf is what Muster takes from a file in the format of resolv.conf.
type ResolvConf struct {
	Nameservers []netip.AddrPort
	// Search is from the last search or domain line.
	Search []string
	// Problem describes the first nameserver line that was skipped.
	Problem string
}

// ReadResolvConf reads a resolv.conf file.
func ReadResolvConf(path string) (ResolvConf, error) {
	text, err := ReadText(path, MaxResolvConf)
	return parseResolvConf(string(text)), err
}

// parseResolvConf skips a bad line and goes on, as the C libraries do.
func parseResolvConf(text string) ResolvConf {
	var conf ResolvConf
	for i, line := range strings.Split(text, "\n") {
		if comment := strings.IndexAny(line, "#;"); comment >= 0 {
			line = line[:comment]
		}
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		switch values := fields[1:]; strings.ToLower(fields[0]) {
		case "nameserver":
			conf.addNameserver(i+1, append(values, "")[0])
		case "search":
			conf.Search = values
		case "domain":
			conf.Search = values[:min(len(values), 1)]
		}
	}
	return conf
}

func (c *ResolvConf) addNameserver(line int, value string) {
	switch server, ok := parseServer(value); {
	case !ok:
		c.Problem = cmp.Or(c.Problem, fmt.Sprintf("line %d: %.60q is not an IP address", line, value))
	case slices.Contains(c.Nameservers, server):
	case len(c.Nameservers) == maxNameservers:
		c.Problem = cmp.Or(c.Problem, fmt.Sprintf("line %d: only the first %d nameservers are used", line, maxNameservers))
	default:
		c.Nameservers = append(c.Nameservers, server)
	}
}

func parseServer(text string) (netip.AddrPort, bool) {
	// A zone may hold any bytes, and ends up in logs and metric labels.
	if strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return netip.AddrPort{}, false
	}
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.AddrPortFrom(addr.Unmap(), dnsPort), true
	}
	server, err := netip.ParseAddrPort(text)
	return netip.AddrPortFrom(server.Addr().Unmap(), server.Port()), err == nil && server.Port() != 0
}
