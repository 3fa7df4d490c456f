package forward

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/userfile"
)

// maxServers bounds the addresses of one file or host name.
const maxServers = 15

// resolvConf is what we take from a file in the format of resolv.conf.
type resolvConf struct {
	servers []netip.AddrPort
	// problem describes the first nameserver line that was skipped.
	problem string
}

func readResolvConf(path string) (resolvConf, error) {
	text, err := userfile.ReadText(path, config.MaxResolvConf)
	if err != nil {
		return resolvConf{}, fmt.Errorf("reading the upstreams: %w", err)
	}
	return parseResolvConf(string(text)), nil
}

// parseResolvConf skips a bad line and goes on, as the C libraries do.
func parseResolvConf(text string) resolvConf {
	var conf resolvConf
	for i, line := range strings.Split(text, "\n") {
		if comment := strings.IndexAny(line, "#;"); comment >= 0 {
			line = line[:comment]
		}
		fields := strings.Fields(line)
		if len(fields) == 0 || !strings.EqualFold(fields[0], "nameserver") {
			continue
		}
		value := append(fields, "")[1]
		switch server, ok := parseServer(value); {
		case !ok:
			conf.problem = cmp.Or(conf.problem, fmt.Sprintf("line %d: %.60q is not an IP address", i+1, value))
		case slices.Contains(conf.servers, server):
		case len(conf.servers) == maxServers:
			conf.problem = cmp.Or(conf.problem, fmt.Sprintf("line %d: only the first %d nameservers are used", i+1, maxServers))
		default:
			conf.servers = append(conf.servers, server)
		}
	}
	return conf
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
