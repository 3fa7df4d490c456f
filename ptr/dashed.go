package ptr

import (
	"bytes"
	"net/netip"
)

// AppendDashed appends the label that stands for an address: 10-1-2-3, or
// fd00--1. A label must not end in a dash, so fd00:: becomes fd00--0.
func AppendDashed(dst []byte, addr netip.Addr) []byte {
	start := len(dst)
	dst = addr.AppendTo(dst)
	for i, c := range dst[start:] {
		if c == '.' || c == ':' {
			dst[start+i] = '-'
		}
	}
	if dst[len(dst)-1] == '-' {
		dst = append(dst, '0')
	}
	return dst
}

// ParseDashed reads any spelling of an address with dashes for its dots or
// colons. It exists because netip's parser allocates for a label that is not one.
func ParseDashed(label []byte) (netip.Addr, bool) {
	head, tail, gap := bytes.Cut(label, []byte("--"))
	if !gap && bytes.Count(label, []byte("-")) == 3 {
		var raw [4]byte
		for i := range raw {
			var field []byte
			var ok bool
			field, label, _ = bytes.Cut(label, []byte("-"))
			if raw[i], ok = parseOctet(field); !ok {
				return netip.Addr{}, false
			}
		}
		return netip.AddrFrom4(raw), true
	}
	var raw, back [16]byte
	headLen, tailLen := parseGroups(&raw, head), parseGroups(&back, tail)
	if headLen < 0 || tailLen < 0 || gap && headLen+tailLen >= 16 || !gap && headLen != 16 {
		return netip.Addr{}, false
	}
	copy(raw[16-tailLen:], back[:tailLen])
	return netip.AddrFrom16(raw).Unmap(), true
}

// parseGroups reads hexadecimal groups, and returns the bytes that they fill, or -1.
func parseGroups(raw *[16]byte, text []byte) int {
	n := 0
	for more := len(text) > 0; more; n += 2 {
		var group []byte
		group, text, more = bytes.Cut(text, []byte("-"))
		if len(group) == 0 || len(group) > 4 || n == len(raw) {
			return -1
		}
		value := 0
		for _, c := range group {
			nibble, ok := parseNibble(c)
			if !ok {
				return -1
			}
			value = value<<4 | int(nibble)
		}
		raw[n], raw[n+1] = byte(value>>8), byte(value)
	}
	return n
}
