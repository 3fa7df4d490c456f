package parse

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

var hostName = regexp.MustCompile(`^([a-zA-Z0-9_]([-a-zA-Z0-9_]*[a-zA-Z0-9_])?\.)*[a-zA-Z0-9_]([-a-zA-Z0-9_]*[a-zA-Z0-9_])?\.?$`)

// IsHostName reports whether a text is a host name. A mistyped address, such as 10.0.0.256, is none.
func IsHostName(text string) bool {
	return hostName.MatchString(text) && strings.Trim(text, "0123456789.") != ""
}

// Domain takes a domain of ordinary host name labels.
func Domain(text string) (wire.Name, error) {
	if !hostName.MatchString(text) {
		return "", fmt.Errorf("%q is not a domain name", text)
	}
	return wire.ParseName(text)
}

// MaxClusterDomain leaves room for a Service's name under a cluster domain.
const MaxClusterDomain = wire.MaxName - 2*(1+wire.MaxLabel) - len(".svc")

// ClusterDomain takes a domain that has room for the names of Services.
func ClusterDomain(text string) (wire.Name, error) {
	name, err := Domain(text)
	if err == nil && len(name) > MaxClusterDomain {
		err = fmt.Errorf("%q leaves no room for the names of Services: it may have %d characters", text, MaxClusterDomain-2)
	}
	return name, err
}

// Namespace takes the name of a namespace.
func Namespace(text string) (string, error) {
	if _, err := Domain(text); err != nil || strings.ContainsAny(text, "._") {
		return "", fmt.Errorf("%q is not the name of a namespace", text)
	}
	return strings.ToLower(text), nil
}

// zoneForm allows the / of RFC 2317's reverse zones.
var zoneForm = regexp.MustCompile(`^(?:\.|(?:[-a-zA-Z0-9_*/]|\\[0-9]{3}|\\[^0-9])(?:[-a-zA-Z0-9_*/.]|\\.)*)$`)

// Zone takes a domain, or an address range that stands for its reverse zones.
func Zone(text string) ([]wire.Name, error) {
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return reverseZonesOf(prefix.Masked()), nil
	}
	addr, _, isRange := strings.Cut(text, "/")
	if _, err := netip.ParseAddr(addr); isRange && err == nil {
		return nil, fmt.Errorf("%q is not an address range such as 10.96.0.0/12", text)
	}
	switch {
	case text == "":
		return nil, errors.New("a zone is missing: the root is a dot, as in .:53")
	case strings.ContainsAny(text, "{}"):
		return nil, fmt.Errorf("%q is not a zone: a brace needs white space on both sides", text)
	case !zoneForm.MatchString(text):
		return nil, fmt.Errorf("%q is not a zone: write a domain name in ASCII, or an address range, with spaces between several", text)
	}
	zone, err := wire.ParseName(text)
	if err != nil {
		return nil, err
	}
	return []wire.Name{zone}, nil
}

// reverseZonesOf returns the reverse zones that make up a range. They fall on octets or nibbles, so a /17 has 128.
func reverseZonesOf(prefix netip.Prefix) (zones []wire.Name) {
	step, base, suffix := 8, 10, config.ReverseZones[0]
	if !prefix.Addr().Is4() {
		step, base, suffix = 4, 16, config.ReverseZones[1]
	}
	raw, labels := prefix.Addr().AsSlice(), (prefix.Bits()+step-1)/step
	for offset := range 1 << (labels*step - prefix.Bits()) {
		var name []byte
		for i := labels - 1; i >= 0; i-- {
			digit := int(raw[i*step/8]) >> (8 - step - i*step%8) & (1<<step - 1)
			if i == labels-1 {
				digit += offset
			}
			name = wire.AppendLabel(name, strconv.FormatInt(int64(digit), base))
		}
		zones = append(zones, wire.Name(name)+suffix)
	}
	return zones
}

// Rcode takes the name of a response code.
func Rcode(text string) (int, error) {
	code, ok := dns.StringToRcode[strings.ToUpper(text)]
	if !ok {
		return 0, fmt.Errorf("%q is not a response code such as NXDOMAIN or SERVFAIL", text)
	}
	return code, nil
}

// Type takes the name of a type of record.
func Type(text string) (uint16, error) {
	qtype, ok := dns.StringToType[strings.ToUpper(text)]
	if !ok {
		return 0, fmt.Errorf("%q is not a record type such as A, SRV or ANY", text)
	}
	return qtype, nil
}

// Class takes the name of a class.
func Class(text string) (uint16, error) {
	class, ok := dns.StringToClass[strings.ToUpper(text)]
	if !ok {
		return 0, fmt.Errorf("%q is not a class such as IN, CH or ANY", text)
	}
	return class, nil
}

// QueryType reads a type of record by its name, or as TYPE and its number (RFC 3597).
func QueryType(text string) (uint16, error) {
	upper := strings.ToUpper(text)
	if qtype, ok := dns.StringToType[upper]; ok {
		return qtype, nil
	}
	if number, err := strconv.ParseUint(strings.TrimPrefix(upper, "TYPE"), 10, 16); err == nil && strings.HasPrefix(upper, "TYPE") {
		return uint16(number), nil
	}
	return 0, fmt.Errorf("%.40q is no type of record, as A, SRV and PTR are", text)
}

// PodMode takes the mode of pod names.
var PodMode = Choice(map[string]zone.PodNames{"disabled": zone.PodsDisabled, "insecure": zone.PodsInsecure, "verified": zone.PodsVerified})
