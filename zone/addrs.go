package zone

import (
	"fmt"
	"net/netip"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
)

// addrPair is at most one address of each family, packed with IPv4 first.
type addrPair string

func newAddrPair(addrs []netip.Addr) (addrPair, error) {
	var v4, v6 []byte
	for _, addr := range addrs {
		slot := &v6
		if addr = addr.Unmap(); addr.Is4() {
			slot = &v4
		}
		if *slot != nil {
			return "", fmt.Errorf("%s is a second address of its family", addr)
		}
		*slot = addr.AsSlice()
	}
	return addrPair(string(v4) + string(v6)), nil
}

// ofSize returns the address of 4 or of 16 bytes, or nothing.
func (p addrPair) ofSize(size int) string {
	split := len(p) % 16
	switch size {
	case 4:
		return string(p[:split])
	case 16:
		return string(p[split:])
	}
	return ""
}

func (p addrPair) count() int { return len(p)%16/4 + len(p)/16 }

func unpackAddr(packed string) netip.Addr {
	if len(packed) == 4 {
		return netip.AddrFrom4([4]byte{packed[0], packed[1], packed[2], packed[3]})
	}
	var raw [16]byte
	copy(raw[:], packed)
	return netip.AddrFrom16(raw)
}

func packAddr(buf *[16]byte, addr netip.Addr) []byte {
	*buf = addr.As16()
	return buf[16-addr.BitLen()/8:]
}

// addrKey returns the key of a packed address. Endpoints are ordered by it, so it is the address's position on the ring.
func addrKey[T string | []byte](addr T) ptr.Key { return ptr.NewKey(wire.Position(addr), len(addr)) }

func (p addrPair) appendKeys(keys []ptr.Key) []ptr.Key {
	for _, size := range [...]int{4, 16} {
		if addr := p.ofSize(size); addr != "" {
			keys = append(keys, addrKey(addr))
		}
	}
	return keys
}

// addrSize returns the size of the address that a type of record holds, or zero.
func addrSize(qtype uint16) int {
	switch qtype {
	case dns.TypeA:
		return 4
	case dns.TypeAAAA:
		return 16
	}
	return 0
}
