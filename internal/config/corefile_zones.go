package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"musterdns.io/muster/internal/wire"
)

// key is one zone of a server block, and its port.
type key struct {
	zone wire.Name
	port uint16
}

// parseKeys reads words of the form [dns://]ZONE[:PORT], each of which may end in a comma.
func (l *loader) parseKeys(head *statement) (keys []key, err error) {
	words := head.words
	if strings.HasSuffix(words[len(words)-1], ",") {
		return nil, errors.New("the zones end in a comma: remove it, or add a zone")
	}
	for _, word := range words {
		if word = strings.TrimSuffix(word, ","); word == "" {
			continue
		}
		if scheme, _, found := strings.Cut(word, "://"); found && !strings.EqualFold(scheme, "dns") {
			return nil, fmt.Errorf("%q: Muster serves only dns://, over UDP and TCP: remove this key, or leave it to another server", word)
		}
		text, portText := splitKey(word)
		port := l.flags.corefile.port
		if portText != "" {
			if port, err = parsePort(portText); err != nil {
				return nil, err
			}
		}
		zones, err := parseZone(text)
		if odd, notName := wire.ParseName(text); err != nil && notName == nil && !strings.HasSuffix(text, ":") {
			if !head.stray {
				l.warnAt(head.at, "server block: %v. As in CoreDNS, the block takes only that very name", err)
			}
			zones, err = []wire.Name{odd}, nil
		}
		if err := cmp.Or(err, l.budgets.zones.spend(len(zones))); err != nil {
			return nil, err
		}
		for _, zone := range zones {
			keys = append(keys, key{zone, port})
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("it names no zone: write one, such as .:53")
	}
	return keys, nil
}

var keyForm = regexp.MustCompile(`^(?s)(?:(?i:dns)://)?(.*?)(?::([0-9]+))?$`)

func splitKey(word string) (zone, port string) {
	match := keyForm.FindStringSubmatch(word)
	return match[1], match[2]
}

// zoneForm allows the / of RFC 2317's reverse zones.
var zoneForm = regexp.MustCompile(`^(?:\.|(?:[-a-zA-Z0-9_*/]|\\[0-9]{3}|\\[^0-9])(?:[-a-zA-Z0-9_*/.]|\\.)*)$`)

// parseZone takes a domain, or an address range that stands for its reverse zones.
func parseZone(text string) ([]wire.Name, error) {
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
	step, base, suffix := 8, 10, ReverseZones[0]
	if !prefix.Addr().Is4() {
		step, base, suffix = 4, 16, ReverseZones[1]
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

// parseZones reads the zones of a directive or an option. With no words, they are the fallback.
// As in CoreDNS a word that is no zone is left out, which may leave none, and then no name matches.
func (b *serverBlock) parseZones(words []string, fallback []wire.Name) (zones []wire.Name, err error) {
	if len(words) == 0 {
		return fallback, b.budgets.zones.spend(len(fallback))
	}
	seen, fault := map[wire.Name]bool{}, errors.New("its zone is empty")
	for _, word := range words {
		if word == "" { // a variable that is not set
			continue
		}
		text, _ := splitKey(word) // people copy a block's key, and CoreDNS lets them
		some, err := parseZone(text)
		if err != nil {
			b.warn("%v. It is left out", err)
			fault = err
		}
		if err := b.budgets.zones.spend(len(some)); err != nil {
			return nil, err
		}
		for _, zone := range some {
			if !seen[zone] {
				zones, seen[zone] = append(zones, zone), true
			}
		}
	}
	if len(zones) == 0 && (b.label == "forward" || b.label == "kubernetes") {
		return nil, fault
	} else if strings.Join(words, "") == "" {
		b.warn("it holds for no name, since %v", fault)
	}
	return zones, nil
}

func everyZone() []wire.Name { return []wire.Name{wire.Root} }

func anyCovers(zones []wire.Name, name wire.Name) bool {
	return slices.ContainsFunc(zones, func(zone wire.Name) bool { return zone.Covers([]byte(name)) })
}
