package parse

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/machine"
)

// Addr takes an IP address.
func Addr(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return addr, fmt.Errorf("%q is not an IP address", text)
	}
	return addr.Unmap(), nil
}

// Range takes a range, or one address.
func Range(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if addr, notAddr := netip.ParseAddr(text); notAddr == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return prefix, fmt.Errorf("%q is not an address range such as 10.96.0.0/12", text)
	}
	if addr := prefix.Addr(); addr.Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(addr.Unmap(), prefix.Bits()-96)
	}
	return prefix.Masked(), nil
}

// Port takes a port number.
func Port(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0, fmt.Errorf("%q is not a port number", text)
	}
	return uint16(port), nil
}

// HostPort checks an address to listen on for HTTP.
func HostPort(text string) (string, error) {
	_, port, err := net.SplitHostPort(text)
	if err != nil {
		return "", fmt.Errorf("%q is not HOST:PORT or :PORT", text)
	}
	_, err = Port(port)
	return text, err
}

// Listen takes ADDRESS:PORT, :PORT or an address, whose port is then 53.
func Listen(text string) (config.Listen, error) {
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		host, portText = strings.Trim(text, "[]"), "53"
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	addr, err := netip.ParseAddr(host)
	if err != nil && host != "" {
		return config.Listen{}, fmt.Errorf("%q is not ADDRESS:PORT or :PORT", text)
	}
	port, err := Port(portText)
	return config.NewListen(addr, port), err
}

// ServerAddr takes the address of a DNS server, whose port is 53 unless it says otherwise.
func ServerAddr(text string) (netip.AddrPort, error) {
	listen, err := Listen(text)
	if err != nil || !listen.Addr.IsValid() || listen.Port == 0 {
		return netip.AddrPort{}, fmt.Errorf("%q is not IP or IP:PORT", text)
	}
	return netip.AddrPortFrom(listen.Addr, listen.Port), nil
}

// Upstream takes an address with or without a port, the same behind dns://,
// tls:// or https://, or the path of a resolv.conf file. After an address, %NAME or #NAME
// is the name that a TLS upstream's certificate must have. With hosts, a host
// name may stand for the address.
func Upstream(m machine.Machine, text string, hosts bool) (config.Upstream, error) {
	u := config.Upstream{Port: 53}
	scheme, rest, hasScheme := strings.Cut(text, "://")
	switch scheme = strings.ToLower(scheme); {
	case !hasScheme:
		rest = text
	case scheme == "https" && strings.Contains(rest, "/"):
		return u, fmt.Errorf("%q has a path: remove it, since queries always go to /dns-query", text)
	case scheme == "tls" || scheme == "https":
		u.TLS, u.Port = true, 853
		if scheme == "https" {
			u.HTTPS, u.Port = true, 443
		}
		if at := strings.IndexAny(rest, "%#"); at >= 0 {
			end := at + strings.IndexAny(rest[at:]+":", ":]")
			u.ServerName, rest = rest[at+1:end], rest[:at]+rest[end:]
		}
	case scheme != "dns":
		return u, fmt.Errorf("%q: upstreams are reached by dns://, tls:// or https://, not %s://", text, scheme)
	}

	host := strings.Trim(rest, "[]")
	if h, port, err := net.SplitHostPort(rest); err == nil {
		if u.Port, err = Port(port); err != nil || u.Port == 0 {
			return u, fmt.Errorf("%q: %q is not a port number", text, port)
		}
		host = h
	}
	// The parser takes any text for an IPv6 zone, such as the rest of a mistyped [fe80::1%eth0]:53.
	if addr, err := netip.ParseAddr(host); err == nil && !strings.ContainsAny(addr.Zone(), "[]:/") {
		u.Addr = addr.Unmap()
		return u, nil
	}
	if !hasScheme {
		if is, err := m.File(text); is >= machine.Promised {
			return config.Upstream{File: text}, nil
		} else if strings.Contains(text, "/") {
			return u, cmp.Or(err, fmt.Errorf("%q is neither an address nor a file that exists", text))
		}
	}
	if hosts && IsHostName(host) {
		u.Host = strings.ToLower(host)
		return u, nil
	}
	return u, fmt.Errorf("%q is not an IP address, with or without a port, or the path of a resolv.conf file", text)
}
