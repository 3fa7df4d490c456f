package ptr

import "net/netip"

const (
	suffix4 = "\x07in-addr\x04arpa\x00"
	suffix6 = "\x03ip6\x04arpa\x00"
)

// Name is a name at or below in-addr.arpa or ip6.arpa.
type Name struct {
	// Prefix is what the labels spell, read from the right as far as they make sense.
	Prefix netip.Prefix
	// Exact is false when labels were left over.
	Exact bool

	wire   []byte
	labels int // before the suffix
}

// Parse reads a reverse name, and reports whether it is one.
func Parse(name []byte) (Name, bool) {
	var starts [128]uint8
	labels, at := 0, 0
	for string(name[at:]) != suffix4 && string(name[at:]) != suffix6 {
		if name[at] == 0 {
			return Name{}, false
		}
		starts[labels] = uint8(at)
		labels++
		at += 1 + int(name[at])
	}
	is4 := len(name[at:]) == len(suffix4)

	var raw [16]byte
	read := 0
	for ; read < labels; read++ {
		label := name[starts[labels-1-read]:]
		label = label[1 : 1+label[0]]
		if is4 {
			octet, ok := parseOctet(label)
			if !ok || read == 4 {
				break
			}
			raw[read] = octet
		} else {
			nibble, ok := parseNibble(label[0])
			if !ok || len(label) != 1 || read == 32 {
				break
			}
			raw[read/2] |= nibble << (4 * (1 - read%2))
		}
	}
	addr := netip.AddrFrom16(raw)
	if is4 {
		addr = netip.AddrFrom4([4]byte(raw[:4]))
	}
	return Name{Prefix: netip.PrefixFrom(addr, read*labelBits(addr)), Exact: read == labels, wire: name, labels: labels}, true
}

// Addr returns the address that the name stands for, if it spells a whole one and no more.
func (n Name) Addr() (netip.Addr, bool) { return n.Prefix.Addr(), n.Exact && n.Prefix.IsSingleIP() }

// Zone returns the name of the zone that holds the first bits of the prefix.
func (n Name) Zone(bits int) []byte {
	name := n.wire
	for range n.labels - bits/labelBits(n.Prefix.Addr()) {
		name = name[1+name[0]:]
	}
	return name
}

// labelBits returns how much of an address one label spells.
func labelBits(addr netip.Addr) int {
	if addr.Is4() {
		return 8
	}
	return 4
}

func parseOctet(text []byte) (byte, bool) {
	if len(text) == 0 || len(text) > 3 || len(text) > 1 && text[0] == '0' {
		return 0, false
	}
	n := 0
	for _, c := range text {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + int(c-'0')
	}
	return byte(n), n <= 255
}

func parseNibble(c byte) (byte, bool) {
	switch {
	case '0' <= c && c <= '9':
		return c - '0', true
	case 'a' <= c && c <= 'f':
		return c - 'a' + 10, true
	}
	return 0, false
}
