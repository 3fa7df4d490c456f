package node

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// clause is a match or an action: a few of the kernel's expressions, which use registers 1 to 3.
type clause = []expr.Any

// field is a place in a packet's headers.
type field struct {
	base         expr.PayloadBase
	offset, size uint32
	// checksum is where in the same header a write must be made good, or zero.
	checksum uint32
}

var (
	sourcePort = field{base: expr.PayloadBaseTransportHeader, offset: 0, size: 2}
	destPort   = field{base: expr.PayloadBaseTransportHeader, offset: 2, size: 2}
	tcpFlags   = field{base: expr.PayloadBaseTransportHeader, offset: 13, size: 1}
	// dnsFlags is the second word of a DNS message in a datagram.
	dnsFlags = field{base: expr.PayloadBaseTransportHeader, offset: 10, size: 2, checksum: 6}
)

// family is what differs between IPv4 and IPv6.
type family struct {
	number       byte // the same for sockets, routes and netfilter
	source, dest field
}

var (
	ipv4 = family{unix.AF_INET, field{expr.PayloadBaseNetworkHeader, 12, 4, 10}, field{expr.PayloadBaseNetworkHeader, 16, 4, 10}}
	ipv6 = family{unix.AF_INET6, field{expr.PayloadBaseNetworkHeader, 8, 16, 0}, field{expr.PayloadBaseNetworkHeader, 24, 16, 0}}
)

func familyOf(addr netip.Addr) family {
	if addr.Is4() {
		return ipv4
	}
	return ipv6
}

func word(n uint16) []byte   { return binary.BigEndian.AppendUint16(nil, n) }
func native(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }

func (f field) load() expr.Any {
	return &expr.Payload{DestRegister: 1, Base: f.base, Offset: f.offset, Len: f.size}
}

func (f field) store() expr.Any {
	write := &expr.Payload{OperationType: expr.PayloadWrite, SourceRegister: 1, Base: f.base, Offset: f.offset, Len: f.size}
	if f.checksum != 0 {
		write.CsumType, write.CsumOffset = expr.CsumTypeInet, f.checksum
	}
	return write
}

func (f field) is(value []byte) clause { return clause{f.load(), equals(value)} }

func (f field) has(mask, value []byte) clause {
	return clause{f.load(), bits(mask, make([]byte, len(mask))), equals(value)}
}

func (f field) set(value []byte) clause {
	return clause{&expr.Immediate{Register: 1, Data: value}, f.store()}
}

func (f field) copyFrom(other field) clause { return clause{other.load(), f.store()} }

func equals(value []byte) expr.Any { return &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: value} }

func bits(keep, flip []byte) expr.Any {
	return &expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: uint32(len(keep)), Mask: keep, Xor: flip}
}

func metaIs(key expr.MetaKey, value ...byte) clause {
	return clause{&expr.Meta{Key: key, Register: 1}, equals(value)}
}

func marked(mark uint32) clause {
	return clause{&expr.Meta{Key: expr.MetaKeyMARK, Register: 1}, bits(native(markMask), native(0)), equals(native(mark))}
}

func setMark(mark uint32) clause {
	return clause{
		&expr.Meta{Key: expr.MetaKeyMARK, Register: 1}, bits(native(^uint32(markMask)), native(mark)),
		&expr.Meta{Key: expr.MetaKeyMARK, Register: 1, SourceRegister: true},
	}
}

// socketAt matches if the packet belongs to a transparent socket's connection, or such a socket listens at addr and port.
func socketAt(addr netip.Addr, port uint16) clause {
	return clause{
		&expr.Immediate{Register: 1, Data: addr.AsSlice()}, &expr.Immediate{Register: 2, Data: word(port)},
		&expr.TProxy{Family: familyOf(addr).number, RegAddr: 1, RegPort: 2},
	}
}

// These five take a clause that loads a key, from register 1 on.

func in(key clause, set *nftables.Set) clause {
	return slices.Concat(key, clause{&expr.Lookup{SourceRegister: 1, SetName: set.Name}})
}

func notIn(key clause, set *nftables.Set) clause {
	return slices.Concat(key, clause{&expr.Lookup{SourceRegister: 1, SetName: set.Name, Invert: true}})
}

func add(key clause, set *nftables.Set, timeout time.Duration) clause {
	return slices.Concat(key, clause{&expr.Dynset{SrcRegKey: 1, SetName: set.Name, Operation: unix.NFT_DYNSET_OP_ADD, Timeout: timeout}})
}

// update is add, but also restarts the timeout of an element that exists.
func update(key clause, set *nftables.Set, timeout time.Duration) clause {
	return slices.Concat(key, clause{&expr.Dynset{SrcRegKey: 1, SetName: set.Name, Operation: unix.NFT_DYNSET_OP_UPDATE, Timeout: timeout}})
}

func remove(key clause, set *nftables.Set) clause {
	const opDelete = 2 // NFT_DYNSET_OP_DELETE, since Linux 5.4
	return slices.Concat(key, clause{&expr.Dynset{SrcRegKey: 1, SetName: set.Name, Operation: opDelete}})
}

func jump(chain string) clause { return clause{&expr.Verdict{Kind: expr.VerdictJump, Chain: chain}} }

// routedBy matches if the routes for the packet's two addresses lead to a link whose name has this prefix.
func routedBy(prefix string) clause {
	return clause{&expr.Fib{Register: 1, FlagDADDR: true, ResultOIFNAME: true}, equals([]byte(prefix))}
}

func differs(value []byte) expr.Any { return &expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: value} }

// loopbackIndex is the same in every network namespace.
const loopbackIndex = 1

var (
	udp         = metaIs(expr.MetaKeyL4PROTO, unix.IPPROTO_UDP)
	tcp         = metaIs(expr.MetaKeyL4PROTO, unix.IPPROTO_TCP)
	fromNode    = metaIs(expr.MetaKeyIIF, native(loopbackIndex)...)
	fromPod     = clause{&expr.Meta{Key: expr.MetaKeyIIF, Register: 1}, differs(native(loopbackIndex))}
	toPod       = clause{&expr.Meta{Key: expr.MetaKeyOIF, Register: 1}, differs(native(loopbackIndex))}
	sentHere    = metaIs(expr.MetaKeyIIF, native(0)...)
	untracked   = clause{&expr.Ct{Key: expr.CtKeySTATE, Register: 1}, bits(native(expr.CtStateBitUNTRACKED), native(0)), differs(native(0))}
	otherSocket = clause{&expr.Socket{Key: expr.SocketKeyTransparent, Register: 1}, equals([]byte{0})}
	// noRouteBack matches if a reply would not leave by the link on which the packet came.
	noRouteBack = clause{&expr.Fib{Register: 1, FlagSADDR: true, FlagIIF: true, ResultOIF: true}, equals(native(0))}

	goBack      = clause{&expr.Verdict{Kind: expr.VerdictReturn}}
	notrack     = clause{&expr.Notrack{}}
	accept      = clause{&expr.Verdict{Kind: expr.VerdictAccept}}
	drop        = clause{&expr.Verdict{Kind: expr.VerdictDrop}}
	reset       = clause{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}}
	unreachable = clause{&expr.Reject{Type: unix.NFT_REJECT_ICMPX_UNREACH, Code: unix.NFT_REJECT_ICMPX_PORT_UNREACH}}
)
